//! Alarms in the forms that SCADA takes in, beside the agent's own JSON.
//!
//! A [`Translator`] decides what to publish and does no I/O. The [`Bridge`] gives each its own connection,
//! because each needs its own last will.

mod bridge;
mod sparkplug;
mod thin_edge;

use std::collections::BTreeMap;

use anyhow::Result;
use levee_shared::{Change, Time};
use serde::Deserialize;

use crate::event::{AlarmEvent, State, StateReport};
use crate::payload::{Message, Publication};
pub use bridge::Bridge;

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

/// How one detector stands now. SCADA shows conditions, not events.
#[derive(Clone, Debug, Default)]
struct Condition {
    /// `None` until the detector has spoken.
    is_alarm: Option<bool>,
    /// The latest event of the open alarm. One that outlived a restart has none.
    event: Option<AlarmEvent>,
    report: Option<StateReport>,
}

/// Each detector's condition, by its name.
type Board = BTreeMap<String, Condition>;

impl Condition {
    fn apply(&mut self, update: Update) {
        match update {
            Update::Alarm(event) => {
                self.is_alarm = Some(event.state != Change::Cleared);
                self.event = Some(event);
            }
            Update::State(report) => {
                self.is_alarm = Some(report.state == State::Alarm);
                self.report = Some(report);
            }
        }
        self.event.take_if(|_| self.is_alarm != Some(true));
    }

    fn is_blind(&self) -> bool {
        self.report.as_ref().is_none_or(|report| report.blind)
    }

    fn reason(&self) -> &str {
        self.report.as_ref().map_or("starting", |report| &report.reason)
    }

    fn suspects(&self) -> String {
        let suspects = self.event.iter().flat_map(|event| &event.suspects);
        suspects.map(|suspect| suspect.signal.as_str()).collect::<Vec<_>>().join(", ")
    }
}

trait Translator: Send {
    fn name(&self) -> &'static str;

    /// Begins a new connection, and returns what says that the agent is gone.
    fn will(&mut self) -> Publication;

    /// Everything, as the connection begins and whenever a command asks for it.
    fn greet(&mut self, board: &Board, now: Time) -> Vec<Publication>;

    fn report(&mut self, detector: &str, condition: &Condition, now: Time) -> Vec<Publication>;

    /// The topic on which commands come.
    fn commands(&self) -> Option<String> {
        None
    }

    fn asks_for_greeting(&self, _command: Message<'_>) -> bool {
        false
    }
}

#[cfg(test)]
mod tests;
