//! The pages and their shared layout. Maud escapes all text, and no text from the broker goes into a chart.

pub mod alarm;
mod charts;
mod controls;
pub mod fleet;
pub mod health;
pub mod history;
mod parts;

use std::time::Duration;

use axum::response::Html;
use jiff::ZonedDateTime;
use levee_protocol::Clock;
use maud::{DOCTYPE, Markup, html};

use self::parts::date_time;
use super::{App, Visit};
use crate::live::BrokerStatus;

/// Metrics, rates and expiries change with no event, so pages are fetched again this often anyway.
const MAX_AGE_MICROS: i64 = 10_000_000;
const SHOW_UNREADABLE: Duration = Duration::from_hours(1);
const SECTIONS: [(&str, &str); 3] = [("/", "Fleet"), ("/alarms", "Alarms"), ("/detectors", "Detectors")];

pub type Page = Html<String>;

/// A version token that changes whenever a page may have changed. Browsers poll it to know when to refetch.
pub fn pulse(app: &App) -> String {
    format!("{}-{}-{}", std::process::id(), app.live.state().version, Clock::wall().micros() / MAX_AGE_MICROS)
}

struct Layout<'a> {
    visit: &'a Visit,
    /// Taken before the database is read, so that a change meanwhile is fetched next.
    pulse: String,
    /// The path of one of [`SECTIONS`]; `None` for the answer to a form, which cannot be fetched again.
    section: Option<&'static str>,
}

impl<'a> Layout<'a> {
    fn new(visit: &'a Visit, section: &'static str) -> Self {
        Self { visit, pulse: pulse(&visit.app), section: Some(section) }
    }

    fn wrap(self, title: &str, content: Markup) -> Page {
        let is_lost = !matches!(self.visit.app.live.state().broker, BrokerStatus::Up);
        let body = html! {
            body data-pulse=(self.pulse) data-source=[self.section.is_none().then_some("/")] {
                a.skip href="#main" { "Skip to the content" }
                header {
                    b { "Levee" }
                    nav {
                        @for (path, name) in SECTIONS {
                            a href=(path) aria-current=[(self.section == Some(path)).then_some("page")] { (name) }
                        }
                    }
                    @if let Some(user) = &self.visit.user {
                        form method="post" action="/sign-out" { (user) " " button { "Sign out" } }
                    }
                }
                p #unreachable .banner.lost role="alert" hidden {
                    b { "✕ The console does not answer" } "What you see is out of date."
                }
                div #banners data-live role="alert" { (banners(&self.visit.app)) }
                main #main { (content) }
                footer { "Times are in " (ZonedDateTime::now().strftime("%Z")) "." }
                script type="module" src="/console.js" {}
            }
        };
        document(&format!("{}{title}", if is_lost { "NO BROKER · " } else { "" }), body)
    }
}

fn document(title: &str, body: Markup) -> Page {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Levee" }
                link rel="stylesheet" href="/console.css";
                link rel="icon" href="/icon.svg";
            }
            (body)
        }
    };
    Html(page.into_string())
}

fn banners(app: &App) -> Markup {
    let state = app.live.state();
    let unreadable = state.unreadable.as_ref().filter(|it| Clock::wall().since(it.since) < SHOW_UNREADABLE);
    html! {
        @match &state.broker {
            BrokerStatus::Up => {}
            BrokerStatus::Starting => p.banner.lost { b { "✕ No broker yet" } "What you see is out of date." },
            BrokerStatus::Lost(failure) => p.banner.lost {
                b { "✕ No broker since " (date_time(failure.since)) }
                "No alarm can arrive, and what you see is out of date. Cause: " (failure.cause) "."
            },
        }
        @for failure in state.forwarding.values() {
            p.banner { b { "✕ Events are waiting" } " since " (date_time(failure.since)) ": " (failure.cause) }
        }
        @if let Some(failure) = unreadable {
            p.banner { b { "✕ A message could not be used" } " at " (date_time(failure.since)) ": " (failure.cause) }
        }
    }
}

pub fn notice(visit: &Visit, message: &str) -> Page {
    let content = html! { h1 { "That did not work" } p.reason { (message) } p { "Go back to try again." } };
    Layout { section: None, ..Layout::new(visit, "/") }.wrap("That did not work", content)
}

pub fn run_on_gateway(visit: &Visit, obstacle: &str, agent: &str, line: &str, back: &str) -> Page {
    let content = html! {
        h1 { "Run this on the gateway" }
        p.reason { (obstacle) ", so nothing has changed yet. On " b { (agent) } ", as the agent's user, run:" }
        pre tabindex="0" { code { (line) } }
        p.muted { "Unless its config is /etc/levee/agent.toml, put --config and its path after the second word." }
        p { a href=(back) { "Back" } }
    };
    Layout { section: None, ..Layout::new(visit, "/") }.wrap("Run this on the gateway", content)
}

pub fn sign_in(has_failed: bool) -> Page {
    let body = html! {
        body {
            header { b { "Levee" } nav { a href="/sign-in" aria-current="page" { "Sign in" } } }
            main {
                form.card.narrow method="post" action="/sign-in" {
                    h1 { "Sign in" }
                    @if has_failed { p role="alert" { b { "That name and password do not match." } } }
                    label { "Name" input name="name" autocomplete="username" required autofocus; }
                    label { "Password" input name="password" type="password" autocomplete="current-password" required; }
                    button { "Sign in" }
                }
            }
        }
    };
    document("Sign in", body)
}
