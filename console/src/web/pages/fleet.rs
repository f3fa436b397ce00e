//! The fleet page: the alarms that need an operator now, and then the detectors that are not fully working.

use std::time::Duration;

use anyhow::Result;
use axum::Extension;
use axum::response::Response;
use levee_protocol::Clock;
use maud::{Markup, html};

use super::parts::{Condition, alarm_table, detector_link, explanation, table};
use super::{Layout, Page};
use crate::store::{Detector, Store};
use crate::web::{Visit, Visitor};

/// Rows of each table. The rest are a link away.
const MAX_ROWS: u32 = 100;
const MAX_MISSED: u32 = 20;
const MISSED_WITHIN: Duration = Duration::from_hours(24);

pub async fn show(Extension(visit): Visitor) -> Response {
    visit.answer(render).await
}

fn render(visit: &Visit, store: &Store) -> Result<Page> {
    let layout = Layout::new(visit, "/");
    let (active, active_count) = store.open_alarms(true, MAX_ROWS)?;
    let (standing, standing_count) = store.open_alarms(false, MAX_ROWS)?;
    let missed = store.missed_alarms(Clock::wall() - MISSED_WITHIN, MAX_MISSED)?;
    let detectors = store.detectors()?;
    let unwatched = detectors.iter().filter(|detector| Condition::of(detector).is_unwatched()).count();
    let mut impaired: Vec<_> = detectors.iter().filter(|detector| is_impaired(detector)).collect();
    impaired.sort_by_key(|detector| Condition::of(detector));
    let rows = impaired.iter().take(MAX_ROWS as usize).map(|detector| impaired_row(detector)).collect();
    let if_none = if detectors.is_empty() { "No agent has published on this broker yet." } else { "None." };

    let content = html! {
        h1 { "Fleet" }
        div #fleet data-live {
            dl.facts.counts {
                div { dt { "Open alarms" } dd { (active_count) } }
                div { dt { "Offline or blind" } dd { (unwatched) } }
                div { dt { "Standing or advisory" } dd { (standing_count) } }
                div { dt { "Detectors" } dd { (detectors.len()) } }
            }
            h2 { "Open alarms" }
            (alarm_table(&active, "None."))
            (more(active_count, "/alarms?status=open&kind=alarm"))
            h2 { "Not fully watched" }
            (table(&["State", "Detector", "Why"], rows, if_none))
            (more(impaired.len() as u32, "/detectors"))
            @if !standing.is_empty() {
                h2 { "Standing alarms and advisories" }
                (alarm_table(&standing, ""))
                (more(standing_count, "/alarms?status=open"))
            }
            @if !missed.is_empty() {
                h2 { "Ended in the last day, unacknowledged" }
                (alarm_table(&missed, ""))
                p { a href="/alarms?status=unacknowledged" { "All that are unacknowledged" } }
            }
        }
    };
    Ok(layout.wrap(&if active_count > 0 { format!("({active_count}) Fleet") } else { "Fleet".into() }, content))
}

/// A detector in alarm already appears under the open alarms, so it counts only if some of its checks do not run.
fn is_impaired(detector: &Detector) -> bool {
    match (Condition::of(detector), &detector.report) {
        (Condition::Alarm, Some(report)) => {
            [&report.missing, &report.shelved, &report.maintenance].iter().any(|names| !names.is_empty())
        }
        (condition, _) => condition != Condition::Normal,
    }
}

fn impaired_row(detector: &Detector) -> Markup {
    html! {
        tr {
            td.short { (Condition::of(detector).badge()) }
            td.name { (detector_link(detector.id, &detector.agent, &detector.name)) }
            td { (explanation(detector)) }
        }
    }
}

fn more(count: u32, link: &str) -> Markup {
    html! { @if count > MAX_ROWS { p { a href=(link) { "And " (count - MAX_ROWS) " more" } } } }
}
