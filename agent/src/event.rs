//! What the agent publishes about a detector. These topics and payloads are a contract.

use levee_shared::{Change, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The payload of `levee/<agent>/<detector>/alarm`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlarmEvent {
    /// Names the alarm from raising to clearing, through restarts and model swaps.
    pub id: String,
    /// Counts the alarm's events from 0. Two with the same `id` and `sequence` are one, delivered twice.
    pub sequence: u32,
    pub state: Change,
    /// The frame that caused this event.
    pub time: Time,
    /// The frame that raised the alarm.
    pub onset: Time,
    /// Above 1 is a failure.
    pub score: f32,
    pub suspects: Vec<NamedSuspect>,
    /// From a flow classifier: how many hostile flows the incident holds so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// From a flow classifier: the id, addresses and ports of the latest hostile flow, as its record gives them.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub flow: Map<String, Value>,
    /// The start of the model file's SHA-256.
    pub model: String,
    pub timing_us: Timing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedSuspect {
    pub signal: String,
    /// `None` where the signal is missing.
    pub observed: Option<f32>,
    /// `None` where the model has no opinion.
    pub expected: Option<f32>,
}

/// In microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub decode: f32,
    pub inference: f32,
    /// From taking up the message that closed the frame to the decision.
    pub end_to_end: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Every check ran on the latest frame, and none fails.
    Normal,
    Alarm,
    /// Some checks cannot run.
    Degraded,
    /// No check can run.
    Blind,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Alarm => "alarm",
            Self::Degraded => "degraded",
            Self::Blind => "blind",
        }
    }
}

/// The payload of `levee/<agent>/<detector>/state`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateReport {
    pub state: State,
    pub reason: String,
    /// No check can run. An open alarm keeps the state at `alarm`, so this says it separately.
    pub blind: bool,
    pub missing: Vec<String>,
    pub shelved: Vec<String>,
    /// The model's residuals have crept up, and false alarms will follow.
    pub retrain: bool,
    pub model: String,
}

pub(crate) fn to_json(payload: &impl Serialize) -> String {
    serde_json::to_string(payload).expect("the keys of every payload are text")
}

/// The topics of one agent.
#[derive(Clone, Debug)]
pub struct Topics {
    prefix: String,
}

impl Topics {
    pub fn of(agent: &str) -> Self {
        Self { prefix: format!("levee/{agent}/") }
    }

    pub fn status(&self) -> String {
        format!("{}status", self.prefix)
    }

    pub fn metrics(&self) -> String {
        format!("{}metrics", self.prefix)
    }

    pub fn alarm(&self, detector: &str) -> String {
        format!("{}{detector}/alarm", self.prefix)
    }

    pub fn state(&self, detector: &str) -> String {
        format!("{}{detector}/state", self.prefix)
    }

    /// Whether this agent publishes on `topic`, as opposed to a plant.
    pub fn holds(&self, topic: &str) -> bool {
        topic.strip_prefix(&self.prefix).is_some_and(|rest| match rest.split_once('/') {
            Some((_, leaf)) => matches!(leaf, "alarm" | "state"),
            None => matches!(rest, "status" | "metrics"),
        })
    }
}
