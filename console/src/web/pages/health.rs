//! The detector pages: each detector's state, alarm rate, most blamed signals and latency.

use anyhow::Result;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use levee_protocol::Clock;
use levee_shared::words::list as in_words;
use maud::{Markup, html};

use super::controls::Controls;
use super::parts::{Condition, action_table, date_time, detector_link, explanation, table};
use super::{Layout, Page, charts};
use crate::live::Percentiles;
use crate::store::{Detector, RATE_DAYS, Store};
use crate::web::{HttpError, Visit, Visitor};

const MAX_ROWS: u32 = 20;
const WORST_SIGNALS: u32 = 5;

pub async fn list(Extension(visit): Visitor) -> Response {
    visit.answer(render_list).await
}

pub async fn show(Extension(visit): Visitor, Path(id): Path<i64>) -> Response {
    visit.answer(move |visit, store| render_one(visit, store, id)).await
}

fn render_list(visit: &Visit, store: &Store) -> Result<Page> {
    let (layout, now) = (Layout::new(visit, "/detectors"), Clock::wall());
    let mut detectors = store.detectors()?;
    detectors.sort_by_key(Condition::of);
    let row = |detector: &Detector| {
        Ok(html! {
            tr {
                td.short { (Condition::of(detector).badge()) }
                td.name { (detector_link(detector.id, &detector.agent, &detector.name)) }
                td.short data-label="Alarms a day" { (format!("{:.2}", store.alarms_a_day(detector.id, now)?)) }
                td { (explanation(detector)) }
            }
        })
    };
    let rows = detectors.iter().map(row).collect::<Result<_>>()?;
    let content = html! {
        h1 { "Detectors" }
        div #detectors data-live {
            (table(&["State", "Detector", "Alarms a day", "Why"], rows, "No agent has published on this broker yet."))
        }
    };
    Ok(layout.wrap("Detectors", content))
}

fn render_one(visit: &Visit, store: &Store, id: i64) -> Result<Page> {
    let (layout, now) = (Layout::new(visit, "/detectors"), Clock::wall());
    let detector = store.detector(id)?.ok_or_else(|| HttpError::missing("detector"))?;
    let (title, report) = (format!("{} / {}", detector.agent, detector.name), detector.report.as_ref());
    let controls = Controls { visit, detector: id, alarm: None };
    let worst = store.worst_signals(id, now, WORST_SIGNALS)?.into_iter();
    let worst = worst.map(|(signal, count)| html! { tr { td.name { (signal) } td.short { (count) } } }).collect();
    let changes = store.state_changes(id, MAX_ROWS)?.into_iter().map(|change| {
        html! { tr { td.short { (date_time(change.received)) } td.short { (change.state) } td { (change.reason) } } }
    });

    let content = html! {
        div #health data-live {
            h1 { (Condition::of(&detector).badge()) " " (title) }
            p.reason { (explanation(&detector)) }
            dl.facts {
                div { dt { "Alarms a day" } dd { (format!("{:.2}", store.alarms_a_day(id, now)?)) } }
                @if let Some(report) = report {
                    div { dt { "Model" } dd { (report.model) } }
                    div { dt { "Retraining" } dd { @if report.retrain { "Due: the plant has changed" } @else { "Not due" } } }
                    div { dt { "Missing signals" } dd { @if report.missing.is_empty() { "None" } @else { (in_words(&report.missing)) } } }
                }
            }
            p { a href={ "/alarms?detector=" (id) } { "Its alarms" } }
            div.grid {
                section { h2 { "The last " (RATE_DAYS) " days" } (charts::alarms_by_day(&store.alarms_by_day(id, now)?, now)) }
                section { h2 { "Worst signals" } (table(&["First suspect", "Alarms"], worst, "No alarms.")) }
                section { h2 { "Speed of its agent" } (speed(visit, &detector.agent)) }
            }
        }
        h2 { "Act" }
        div.grid #controls data-live {
            @for group in report.iter().flat_map(|report| &report.maintenance) { (controls.end_maintenance(group)) }
            @for signal in report.iter().flat_map(|report| &report.shelved) { (controls.unshelve(signal)) }
            (controls.maintenance())
            (controls.shelve(""))
        }
        div #history data-live {
            h2 { "What operators did" }
            (action_table(&store.actions_on_detector(id, MAX_ROWS)?))
            h2 { "Changes of state" }
            (table(&["Heard", "State", "Why"], changes.collect(), "None."))
        }
    };
    Ok(layout.wrap(&title, content))
}

fn speed(visit: &Visit, agent: &str) -> Markup {
    let Some((heard, metrics)) = visit.app.live.state().metrics.get(agent).cloned() else {
        return html! { p.empty { "No metrics have arrived yet." } };
    };
    let row = |(stage, Percentiles { p50, p99, max }): (&str, Percentiles)| {
        html! {
            tr {
                td { (stage) }
                @for (label, micros) in [("Median", p50), ("99%", p99), ("Worst", max)] {
                    td.short data-label=(label) { @if max > 0.0 { (format!("{micros:.0} µs")) } @else { "–" } }
                }
            }
        }
    };
    let times = &metrics.latency_us;
    let stages = [("Decode", times.decode), ("Inference", times.inference), ("End to end", times.end_to_end)];
    html! {
        (table(&["Stage", "Median", "99%", "Worst"], stages.map(row).into(), ""))
        p { small {
            (format!("Load {:.1}%, memory {} MB, ", 100.0 * metrics.load, metrics.memory_bytes / 1_000_000))
            (metrics.outbox_pending) " events unsent, at " (date_time(heard)) "."
        } }
    }
}
