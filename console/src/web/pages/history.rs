//! The page that lists past and present alarms, with search and filters.

use anyhow::Result;
use axum::response::Response;
use axum::{Extension, extract};
use maud::{Markup, html};

use super::parts::alarm_table;
use super::{Layout, Page};
use crate::store::Store;
use crate::web::query::Query;
use crate::web::{Visit, Visitor};

const ROWS: u32 = 100;

pub async fn show(Extension(visit): Visitor, extract::Query(query): extract::Query<Query>) -> Response {
    visit.answer(move |visit, store| render(visit, store, &query)).await
}

fn render(visit: &Visit, store: &Store, query: &Query) -> Result<Page> {
    let layout = Layout::new(visit, "/alarms");
    let mut alarms = store.find_alarms(&query.filter()?, ROWS + 1)?;
    let has_more = alarms.len() > ROWS as usize;
    alarms.truncate(ROWS as usize);
    let detectors: Vec<_> =
        store.detectors()?.into_iter().map(|it| (it.id.to_string(), format!("{} / {}", it.agent, it.name))).collect();
    let priorities = [("high", "High"), ("medium", "Medium or high")];
    let statuses =
        [("open", "Open"), ("ended", "Ended"), ("unacknowledged", "Unacknowledged"), ("accepted", "Accepted")];

    let content = html! {
        h1 { "Alarms" }
        form.filters action="/alarms" role="search" {
            label { "Search" input type="search" name="search" value=(query.search) placeholder="A signal, or any words"; }
            (choice("Detector", "detector", &query.detector, &detectors))
            (choice("Kind", "kind", &query.kind, &[("alarm", "Alarms"), ("advisory", "Advisories")]))
            (choice("Priority", "priority", &query.priority, &priorities))
            (choice("Status", "status", &query.status, &statuses))
            label { "From" input type="date" name="from" value=(query.from); }
            label { "To" input type="date" name="to" value=(query.to); }
            button { "Find" }
        }
        p { a href=(query.link("/alarms.csv", None)) download { "Export all that match as CSV" } }
        div #alarms data-live {
            (alarm_table(&alarms, "No alarm matches."))
            p.links {
                @if query.before.is_some() { a href=(query.link("/alarms", None)) { "Latest" } }
                @if has_more { a href=(query.link("/alarms", alarms.last().map(|alarm| alarm.id))) { "Earlier" } }
            }
        }
    };
    Ok(layout.wrap("Alarms", content))
}

fn choice<T: AsRef<str>>(label: &str, name: &str, chosen: &str, options: &[(T, T)]) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { "Any" }
                @for (value, text) in options {
                    option value=(value.as_ref()) selected[value.as_ref() == chosen] { (text.as_ref()) }
                }
            }
        }
    }
}
