//! The page of one alarm: its reason, trends, controls and history.

use anyhow::Result;
use axum::Extension;
use axum::extract::Path;
use axum::response::Response;
use levee_protocol::event::{AlarmEvent, EventKind};
use maud::{Markup, html};

use super::controls::Controls;
use super::parts::{Condition, action_table, date_time, detector_link, explanation, priority_badge, status, table};
use super::{Layout, Page, charts};
use crate::store::Store;
use crate::web::{HttpError, Visit, Visitor};

const MAX_ROWS: u32 = 50;

pub async fn show(Extension(visit): Visitor, Path(id): Path<i64>) -> Response {
    visit.answer(move |visit, store| render(visit, store, id)).await
}

fn render(visit: &Visit, store: &Store, id: i64) -> Result<Page> {
    let layout = Layout::new(visit, "/alarms");
    let alarm = store.alarm(id)?.ok_or_else(|| HttpError::missing("alarm"))?;
    let detector = store.detector(alarm.detector)?.ok_or_else(|| HttpError::missing("detector"))?;
    let (events, actions) = (store.events_of(id, MAX_ROWS)?, store.actions_on_alarm(id, MAX_ROWS)?);
    let trend = events.iter().find_map(|event| event.trend.as_ref());
    let suspects = events.iter().rfind(|event| event.is_open()).map_or(&[][..], |event| &event.suspects);
    let controls = Controls { visit, detector: detector.id, alarm: Some(id) };
    let kind = if alarm.kind == EventKind::Alarm { "Alarm" } else { "Advisory" };
    let title = if alarm.signal.is_empty() { kind.into() } else { format!("{kind} on {}", alarm.signal) };

    let content = html! {
        div #summary data-live {
            h1 { (priority_badge(&alarm)) " " (title) }
            p.reason { (alarm.reason) }
            @if let Some(first) = events.first().filter(|first| first.sequence == 0 && first.reason != alarm.reason) {
                p.muted { "At first: " (first.reason) }
            }
            @if !alarm.is_open() && events.last().is_none_or(AlarmEvent::is_open) {
                p { "No event cleared it, but its detector no longer lists it as open." }
            }
            @if alarm.is_open() && Condition::of(&detector).is_unwatched() {
                p { (Condition::of(&detector).badge()) " " (explanation(&detector)) }
            }
            dl.facts {
                div { dt { "Status" } dd { (status(&alarm)) } }
                div { dt { "Acknowledged by" } dd { (alarm.acknowledged_by.as_deref().unwrap_or("Nobody yet")) } }
                div { dt { "Began" } dd { (date_time(alarm.onset)) } }
                @if let Some(ended) = alarm.ended { div { dt { "Ended" } dd { (date_time(ended)) } } }
                div { dt { "Detector" } dd { (detector_link(detector.id, &detector.agent, &detector.name)) } }
            }
            @if !suspects.is_empty() {
                h2 { "Where to look" }
                ol { @for suspect in suspects { li { b { (suspect.signal) } " " (suspect.text) } } }
            }
            @if let Some(trend) = trend {
                h2 { "Up to the moment it was raised" }
                (charts::trends(trend))
            }
        }
        h2 { "Act" }
        div.grid {
            div.grid #acknowledge data-live { (controls.acknowledge(&alarm)) }
            div.grid #accept data-live { (controls.accept(&alarm)) }
            div.grid #shelve data-live { (controls.shelve(&alarm.signal)) }
        }
        div #history data-live {
            h2 { "What operators did" }
            (action_table(&actions))
            h2 { "What the agent reported" }
            (table(&["When", "Event", "Priority", "Size", "Reason"], events.iter().rev().map(event_row).collect(), "No event has arrived."))
            p.muted { "Its id is " code { (alarm.name) } "." }
        }
    };
    Ok(layout.wrap(&title, content))
}

fn event_row(event: &AlarmEvent) -> Markup {
    html! {
        tr {
            td.short { (date_time(event.time)) }
            td.short { (event.state.name()) @if event.standing && event.is_open() { ", standing" } }
            td.short { (event.priority.name()) }
            td.short data-label="Size" { (format!("{:.1}", event.size)) }
            td { @if let Some(operator) = &event.accepted_by { "Accepted as normal by " (operator) } @else if event.is_open() { (event.reason) } }
        }
    }
}
