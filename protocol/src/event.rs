//! What the agent publishes about a detector. These topics and payloads are a contract.

use levee_shared::{Change, Priority, Scope, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// A sudden or large departure.
    #[default]
    Alarm,
    /// Drift that the detector has followed past what training saw.
    Advisory,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Alarm => "alarm",
            Self::Advisory => "advisory",
        }
    }
}

/// The payload of `levee/<agent>/<detector>/alarm`, and of `.../advisory`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AlarmEvent {
    /// Names the alarm from raising to clearing, through restarts and model swaps.
    pub id: String,
    /// Counts the alarm's events from 0. Two with the same `id` and `sequence` are one, delivered twice.
    pub sequence: u32,
    #[serde(default)]
    pub kind: EventKind,
    pub state: Change,
    /// Its cause has lasted or keeps returning, and its checks now watch for a change from the new level.
    #[serde(default)]
    pub standing: bool,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default)]
    pub reason: String,
    /// The departure, in multiples of what is tolerated. Unlike the score it has no ceiling.
    #[serde(default)]
    pub size: f32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The lowest number that no other open alarm of the detector had when this was raised.
    #[serde(default)]
    pub slot: u32,
    /// The frame that caused this event.
    pub time: Time,
    /// The frame that raised the alarm.
    pub onset: Time,
    /// Above 1 is a failure.
    pub score: f32,
    pub suspects: Vec<NamedSuspect>,
    /// In a `raised` event: its first suspects over the latest frames.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trend: Option<Trend>,
    /// In a `cleared` event: who said that it was normal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_by: Option<String>,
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

impl AlarmEvent {
    /// An otherwise empty event, at the time of its alarm's onset.
    pub fn new(state: Change, onset: Time) -> Self {
        Self { state, time: onset, onset, ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        self.state != Change::Cleared
    }

    /// The event of highest priority and size. It sums up an alarm that has ended, whose last event shows it fading.
    pub fn worst(events: &[Self]) -> Option<&Self> {
        events.iter().max_by(|a, b| a.priority.cmp(&b.priority).then(a.size.total_cmp(&b.size)))
    }

    /// An alarm that wants an operator now: neither standing nor cleared.
    pub fn is_active(&self) -> bool {
        self.kind == EventKind::Alarm && self.is_open() && !self.standing
    }

    /// Raises the sequence number past any events of this alarm that were published and then lost from the agent's
    /// state. The seconds since 2026 serve as a counter that survives the loss.
    pub fn skip_lost_sequences(&mut self, now: Time) {
        const START_OF_2026: Time = Time::from_seconds(1_767_225_600);
        /// The least increase, for a gateway whose clock is not set.
        const MIN_SKIP: u32 = 1000;
        let seconds = u32::try_from(now.since(START_OF_2026).as_secs()).unwrap_or(0);
        self.sequence = self.sequence.saturating_add(MIN_SKIP).max(seconds);
    }

    /// Whether two events are about the same alarm, identified by its onset, or the same advisory, by its signal.
    pub fn is_same_alarm(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (EventKind::Alarm, EventKind::Alarm) => self.onset == other.onset,
            (EventKind::Advisory, EventKind::Advisory) => self.suspect_names().eq(other.suspect_names()),
            _ => false,
        }
    }

    pub fn suspect_names(&self) -> impl Iterator<Item = &str> {
        self.suspects.iter().map(|suspect| suspect.signal.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NamedSuspect {
    pub signal: String,
    /// `None` where the signal is missing.
    pub observed: Option<f32>,
    /// `None` where the model predicts no value, or predicts what was observed.
    pub expected: Option<f32>,
    /// Both in words, with units and the names of states.
    #[serde(default)]
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// The time of the first value. The last value is from the event's frame.
    pub start: Time,
    pub period_s: f64,
    pub signals: Vec<Series>,
}

/// `None` where a value is missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub signal: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
    pub observed: Vec<Option<f32>>,
    pub expected: Vec<Option<f32>>,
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
    /// Some checks cannot run, or an alarm is standing.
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
    /// The plant is no longer as it was in training: an alarm is standing, or something has drifted.
    pub retrain: bool,
    pub model: String,
    /// Every alarm and advisory that is open. Whatever a consumer has as open and is not here has ended.
    #[serde(default)]
    pub open: Vec<OpenAlarm>,
    /// The ids of the alarms and advisories that have been accepted as normal.
    #[serde(default)]
    pub accepted: Vec<String>,
    /// The groups that are in maintenance, where an empty name is the whole plant.
    #[serde(default)]
    pub maintenance: Vec<String>,
    /// The agent has an operator key.
    #[serde(default)]
    pub takes_commands: bool,
}

/// Enough of the latest event of an alarm or advisory to carry on with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenAlarm {
    pub id: String,
    pub sequence: u32,
    pub kind: EventKind,
    pub standing: bool,
    pub priority: Priority,
    pub slot: u32,
    pub onset: Time,
    pub suspects: Vec<String>,
}

impl From<&AlarmEvent> for OpenAlarm {
    fn from(event: &AlarmEvent) -> Self {
        let &AlarmEvent { sequence, kind, standing, priority, slot, onset, .. } = event;
        let suspects = event.suspect_names().map(String::from).collect();
        Self { id: event.id.clone(), sequence, kind, standing, priority, slot, onset, suspects }
    }
}

impl From<OpenAlarm> for AlarmEvent {
    fn from(OpenAlarm { id, sequence, kind, standing, priority, slot, onset, suspects }: OpenAlarm) -> Self {
        let suspects = suspects.into_iter().map(|signal| NamedSuspect { signal, ..NamedSuspect::default() });
        let reason = "it was open when the agent lost its state".into();
        let blank = Self::new(Change::Updated, onset);
        Self { id, sequence, kind, standing, priority, slot, reason, suspects: suspects.collect(), ..blank }
    }
}

pub fn to_json(payload: &impl Serialize) -> String {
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

    /// The topic on which the `check` command tests the broker.
    pub fn check(&self) -> String {
        format!("{}check", self.prefix)
    }

    pub fn command(&self) -> String {
        format!("{}command", self.prefix)
    }

    pub fn answer(&self) -> String {
        format!("{}answer", self.prefix)
    }

    pub fn events(&self, detector: &str, kind: EventKind) -> String {
        format!("{}{detector}/{}", self.prefix, kind.name())
    }

    pub fn state(&self, detector: &str) -> String {
        format!("{}{detector}/state", self.prefix)
    }

    /// What `topic` carries, if it is one of this agent's and not a plant's.
    pub fn channel<'a>(&self, topic: &'a str) -> Option<Channel<'a>> {
        Channel::named(topic.strip_prefix(&self.prefix)?)
    }
}

/// What one of an agent's topics carries, with the name of the detector where it is about one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel<'a> {
    Status,
    Metrics,
    Check,
    Command,
    Answer,
    Events(&'a str),
    State(&'a str),
}

impl<'a> Channel<'a> {
    /// Parses a topic into its agent's name and its channel.
    pub fn of(topic: &'a str) -> Option<(&'a str, Self)> {
        let (agent, rest) = topic.strip_prefix("levee/")?.split_once('/')?;
        Some((agent, Self::named(rest)?))
    }

    fn named(rest: &'a str) -> Option<Self> {
        match (rest, rest.split_once('/')) {
            (_, Some((detector, "alarm" | "advisory"))) => Some(Self::Events(detector)),
            (_, Some((detector, "state"))) => Some(Self::State(detector)),
            ("status", _) => Some(Self::Status),
            ("metrics", _) => Some(Self::Metrics),
            ("check", _) => Some(Self::Check),
            ("command", _) => Some(Self::Command),
            ("answer", _) => Some(Self::Answer),
            _ => None,
        }
    }
}
