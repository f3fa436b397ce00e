//! Components that several pages share: times, badges and tables.

use jiff::tz::TimeZone;
use levee_protocol::Clock;
use levee_protocol::event::{EventKind, State};
use levee_shared::{Priority, Time};
use maud::{Markup, html};

use crate::store::{Action, Alarm, Detector, Reply};

pub fn local_time(time: Time, format: &str) -> String {
    time.timestamp().to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

pub fn date_time(time: Time) -> String {
    local_time(time, "%Y-%m-%d %H:%M:%S")
}

/// Shows `if_empty` in place of a table without rows.
pub fn table(headings: &[&str], rows: Vec<Markup>, if_empty: &str) -> Markup {
    html! {
        @if rows.is_empty() {
            p.empty { (if_empty) }
        } @else {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { @for row in rows { (row) } }
            }
        }
    }
}

/// In colour only while the alarm is active.
pub fn priority_badge(alarm: &Alarm) -> Markup {
    let text = match (alarm.kind, alarm.priority) {
        (EventKind::Advisory, _) => "◇ Advisory",
        (_, Priority::High) => "■ High",
        (_, Priority::Medium) => "▲ Medium",
        (_, Priority::Low) => "● Low",
    };
    let class = match (alarm.is_active(), alarm.is_open()) {
        (true, _) => alarm.priority.name(),
        (_, true) => "open",
        _ => "quiet",
    };
    html! { span.badge.(class) { (text) } }
}

pub fn status(alarm: &Alarm) -> &'static str {
    match (alarm.is_open(), alarm.is_standing, alarm.is_accepted) {
        (_, _, true) => "Accepted",
        (true, true, _) => "Standing",
        (true, false, _) => "Open",
        (false, ..) => "Ended",
    }
}

pub fn detector_link(id: i64, agent: &str, name: &str) -> Markup {
    html! { a href={ "/detectors/" (id) } { (agent) " / " (name) } }
}

pub fn alarm_table(alarms: &[Alarm], if_empty: &str) -> Markup {
    let row = |alarm: &Alarm| {
        let reason = [&alarm.reason, &alarm.signal].into_iter().find(|text| !text.trim().is_empty());
        html! {
            tr.new[alarm.is_active() && alarm.acknowledged_by.is_none()] {
                td.short { (priority_badge(alarm)) }
                td.short { (date_time(alarm.onset)) }
                td { a href={ "/alarms/" (alarm.id) } { (reason.map_or("No reason was given", String::as_str)) } }
                td.name { (detector_link(alarm.detector, &alarm.agent, &alarm.detector_name)) }
                td.short {
                    (status(alarm))
                    @if !alarm.is_accepted {
                        br; small { @if alarm.acknowledged_by.is_some() { "acknowledged" } @else { "unacknowledged" } }
                    }
                }
            }
        }
    };
    table(&["Priority", "Began", "Reason", "Detector", "Status"], alarms.iter().map(row).collect(), if_empty)
}

pub fn action_table(actions: &[Action]) -> Markup {
    let row = |action: &Action| {
        html! {
            tr {
                td.short { (date_time(action.time)) }
                td.name { (action.operator) }
                td.name { (action.what) }
                td { (action.comment) }
                td {
                    @match &action.reply {
                        None => {}
                        Some(Reply::Obeyed) => "✓ The agent confirms",
                        Some(Reply::Refused(why)) => { span.badge.unknown { "✕ Refused" } " " (why) }
                        Some(Reply::Awaited { expires }) if *expires > Clock::wall() => "Waiting for the agent…",
                        Some(Reply::Awaited { .. }) => { span.badge.unknown { "✕ No answer" } " It has expired" }
                    }
                }
            }
        }
    };
    table(&["When", "Who", "What", "Comment", "Answer"], actions.iter().map(row).collect(), "Nothing yet.")
}

/// A detector's overall condition, worst first. A detector that cannot be judged is never shown as normal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Offline,
    Unknown,
    Blind,
    Alarm,
    Maintenance,
    Shelved,
    Degraded,
    Normal,
}

impl Condition {
    pub fn of(detector: &Detector) -> Self {
        match (detector.is_online, &detector.report) {
            (Some(false), _) => Self::Offline,
            (None, _) | (_, None) => Self::Unknown,
            (_, Some(report)) => match report.state {
                State::Alarm if !report.blind => Self::Alarm,
                _ if report.maintenance.iter().any(|group| group.is_empty() || !report.blind) => Self::Maintenance,
                State::Blind | State::Alarm => Self::Blind,
                _ if !report.shelved.is_empty() => Self::Shelved,
                State::Degraded => Self::Degraded,
                State::Normal => Self::Normal,
            },
        }
    }

    pub fn is_unwatched(self) -> bool {
        self <= Self::Blind
    }

    pub fn badge(self) -> Markup {
        let (class, text) = match self {
            Self::Offline => ("unknown", "✕ Offline"),
            Self::Unknown => ("unknown", "? Unknown"),
            Self::Blind => ("unknown", "✕ Blind"),
            Self::Alarm => ("open", "! In alarm"),
            Self::Maintenance => ("open", "‖ Maintenance"),
            Self::Shelved => ("open", "‖ Shelved"),
            Self::Degraded => ("open", "◐ Degraded"),
            Self::Normal => ("quiet", "Normal"),
        };
        html! { span.badge.(class) { (text) } }
    }
}

/// Why a detector is in its [`Condition`].
pub fn explanation(detector: &Detector) -> String {
    match (detector.is_online, detector.since, &detector.report) {
        (Some(false), Some(since), _) => format!("Its agent has been offline since {}", date_time(since)),
        (Some(true), _, Some(report)) => report.reason.clone(),
        _ => "Its agent has not said how it is".into(),
    }
}
