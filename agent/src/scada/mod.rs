//! Publishes alarms in formats that SCADA systems read, in addition to the agent's own JSON.
//!
//! A [`Translator`] decides what to publish and does no I/O. The [`Bridge`] gives each its own connection,
//! because each needs its own last will.

mod bridge;
mod sparkplug;
mod thin_edge;

use std::collections::BTreeMap;

use anyhow::Result;
pub use bridge::Bridge;
use levee_shared::{Change, Time};
use serde::Deserialize;

use crate::event::{AlarmEvent, EventKind, State, StateReport};
use crate::payload::{Message, Publication};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[group(id = "scada")]
pub struct Config {
    /// Also report alarms as a Sparkplug B edge node in this group, named after the agent
    #[arg(long, value_name = "GROUP")]
    pub sparkplug_group: Option<String>,
    /// Also report alarms to thin-edge.io, as those of this entity
    #[arg(long, value_name = "TOPIC", num_args = 0..=1, default_missing_value = "te/device/main//")]
    pub thin_edge: Option<String>,
}

impl Config {
    pub fn validate(&self, agent: &str) -> Result<()> {
        self.translators(agent).map(drop)
    }

    fn translators(&self, agent: &str) -> Result<Vec<Box<dyn Translator>>> {
        let mut translators: Vec<Box<dyn Translator>> = Vec::new();
        if let Some(group) = &self.sparkplug_group {
            translators.push(Box::new(sparkplug::Sparkplug::new(group, agent)?));
        }
        if let Some(entity) = &self.thin_edge {
            translators.push(Box::new(thin_edge::ThinEdge::new(entity, agent)?));
        }
        Ok(translators)
    }
}

#[derive(Clone, Debug)]
enum Update {
    Alarm(AlarmEvent),
    State(StateReport),
}

/// One detector's present condition. SCADA shows conditions, not events.
#[derive(Clone, Debug, Default)]
struct Condition {
    /// `None` until the detector's first update.
    is_alarm: Option<bool>,
    /// The latest event of each open alarm, oldest first.
    alarms: Vec<AlarmEvent>,
    report: Option<StateReport>,
}

/// Each detector's condition, by its name.
type Conditions = BTreeMap<String, Condition>;

impl Condition {
    fn apply(&mut self, update: Update) {
        match update {
            Update::Alarm(event) if event.kind == EventKind::Advisory => {}
            Update::Alarm(event) => {
                self.alarms.retain(|open| open.id != event.id);
                self.alarms.extend(Some(event).filter(|event| event.state != Change::Cleared));
                self.alarms.sort_by_key(|open| open.onset);
                self.is_alarm = Some(self.newest_active().is_some());
            }
            Update::State(report) => {
                self.is_alarm = Some(report.state == State::Alarm);
                self.alarms.retain(|alarm| report.state == State::Alarm || alarm.standing);
                self.report = Some(report);
            }
        }
    }

    fn newest_active(&self) -> Option<&AlarmEvent> {
        self.alarms.iter().rfind(|alarm| alarm.is_active())
    }

    fn is_blind(&self) -> bool {
        self.report.as_ref().is_none_or(|report| report.blind)
    }

    fn reason(&self) -> &str {
        self.report.as_ref().map_or("starting", |report| &report.reason)
    }
}

fn suspects(alarm: &AlarmEvent) -> String {
    alarm.suspect_names().collect::<Vec<_>>().join(", ")
}

trait Translator: Send {
    fn name(&self) -> &'static str;

    /// Called for each new connection. Returns the message that says that the agent is offline.
    fn will(&mut self) -> Publication;

    /// The messages that give every condition. They are sent on connecting, and whenever a command asks for them.
    fn full_state(&mut self, conditions: &Conditions, now: Time) -> Vec<Publication>;

    fn report(&mut self, detector: &str, condition: &Condition, now: Time) -> Vec<Publication>;

    /// The topic on which commands come.
    fn commands(&self) -> Option<String> {
        None
    }

    fn asks_for_state(&self, _command: Message<'_>) -> bool {
        false
    }
}

#[cfg(test)]
mod tests;
