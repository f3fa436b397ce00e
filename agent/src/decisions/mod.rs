//! Operators' decisions, with their authors and reasons, in an append-only log in the state folder.
//!
//! What is in force is derived from the log, so a decision outlasts restarts and model swaps until it is withdrawn.

mod file;
mod in_force;
mod verifier;

use std::time::Duration;

use levee_shared::Time;
use serde::{Deserialize, Serialize};

pub use self::file::{append, parse, path, read};
pub(crate) use self::file::{note_applied, wait_until_applied};
pub use self::in_force::{Outage, Subject, acceptances, outages};
pub(crate) use self::verifier::{CommandVerifier, UsedCommands};
use crate::event::{AlarmEvent, EventKind};

pub const MAX_OUTAGE: Duration = Duration::from_hours(30 * 24);
/// Each acceptance is relearnt at every start. A plant that needs more should be retrained.
pub const MAX_ACCEPTANCES: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub time: Time,
    pub by: String,
    pub reason: String,
    /// `None` for every detector.
    pub detector: Option<String>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Accept(Acceptance),
    Unaccept {
        id: String,
    },
    Shelve {
        signal: String,
        until: Time,
    },
    Unshelve {
        signal: String,
    },
    /// Without a group it is for the whole plant.
    Maintenance {
        group: Option<String>,
        until: Time,
    },
    EndMaintenance {
        group: Option<String>,
    },
}

/// An alarm or advisory that an operator has declared normal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub id: String,
    pub kind: EventKind,
    pub onset: Time,
    /// `None` if it was still open.
    pub end: Option<Time>,
    /// Every suspect that its events had named.
    pub signals: Vec<String>,
    /// For an advisory, in its signal's units.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift: Option<f32>,
}

impl Acceptance {
    /// From all the events of one alarm, in order.
    pub fn of(events: &[AlarmEvent]) -> Option<Self> {
        let latest = events.last()?;
        let mut signals: Vec<_> = events.iter().flat_map(AlarmEvent::suspect_names).map(String::from).collect();
        signals.sort();
        signals.dedup();
        let drift = latest.suspects.first().filter(|_| latest.kind == EventKind::Advisory);
        Some(Self {
            id: latest.id.clone(),
            kind: latest.kind,
            onset: latest.onset,
            end: (!latest.is_open()).then_some(latest.time),
            signals,
            drift: drift.and_then(|suspect| Some(suspect.observed? - suspect.expected?)),
        })
    }
}

impl Decision {
    pub fn is_for(&self, detector: &str) -> bool {
        self.detector.as_ref().is_none_or(|only| only == detector)
    }

    /// One line for a log, in which users' text is quoted.
    pub fn describe(&self) -> String {
        let what = |group: &Option<String>| group.as_ref().map_or("the plant".into(), |group| format!("{group:?}"));
        let action = match &self.action {
            Action::Accept(acceptance) => format!("{:?} is accepted as normal", acceptance.id),
            Action::Unaccept { id } => format!("{id:?} is no longer accepted"),
            Action::Shelve { signal, until } => format!("{} is shelved until {until:.0}", signal.escape_debug()),
            Action::Unshelve { signal } => format!("{} is watched again", signal.escape_debug()),
            Action::Maintenance { group, until } => format!("{} is in maintenance until {until:.0}", what(group)),
            Action::EndMaintenance { group } => format!("the maintenance of {} is over", what(group)),
        };
        format!("{action} (by {:?}: {:?})", self.by, self.reason)
    }
}
