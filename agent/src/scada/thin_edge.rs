//! thin-edge.io alarms: retained on `<entity>/a/<type>`, and cleared by an empty message.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use levee_shared::Time;
use serde_json::{Value, json};

use super::{Condition, Conditions, Translator, suspects};
use crate::event::{AlarmEvent, State};
use crate::payload::Publication;

pub(super) struct ThinEdge {
    /// What every alarm's topic starts with.
    prefix: String,
    /// The last payload on each topic. thin-edge.io forwards every message, so none is repeated.
    published: HashMap<String, Vec<u8>>,
    /// For each detector, how many slots its alarms have ever taken: each is a topic that may need clearing.
    slots: HashMap<String, u32>,
}

impl ThinEdge {
    pub fn new(entity: &str, agent: &str) -> Result<Self> {
        let is_entity = entity.split('/').count() == 5 && !entity.contains(['+', '#']);
        ensure!(
            is_entity,
            "a thin-edge.io entity has five topic levels, like te/device/main//, and {entity:?} does not"
        );
        let prefix = format!("{entity}/a/levee_{agent}");
        Ok(Self { prefix, published: HashMap::default(), slots: HashMap::default() })
    }

    fn alarm(&self, kind: &str, body: Option<Value>) -> Publication {
        let payload = body.map(|body| body.to_string()).unwrap_or_default();
        Publication { retain: true, ..Publication::new(format!("{}_{kind}", self.prefix), payload) }
    }
}

impl Translator for ThinEdge {
    fn name(&self) -> &'static str {
        "thin-edge"
    }

    fn will(&mut self) -> Publication {
        self.alarm("offline", Some(json!({"text": "The Levee agent is offline", "severity": "major"})))
    }

    fn full_state(&mut self, conditions: &Conditions, now: Time) -> Vec<Publication> {
        self.published.clear();
        let online = self.alarm("offline", None);
        let reports = conditions.iter().flat_map(|(detector, condition)| self.report(detector, condition, now));
        reports.chain([online]).collect()
    }

    fn report(&mut self, detector: &str, condition: &Condition, _now: Time) -> Vec<Publication> {
        // Before a detector's first update, an alarm that it left open before a restart must not be cleared.
        if condition.is_alarm.is_none() {
            return Vec::new();
        }
        let slots = self.slots.entry(detector.to_owned()).or_insert(1);
        *slots = condition.alarms.iter().map(|alarm| alarm.slot + 1).fold(*slots, u32::max);
        let in_slot = |slot: u32| {
            let kind = if slot == 0 { format!("{detector}_alarm") } else { format!("{detector}_alarm_{slot}") };
            let alarm = condition.alarms.iter().find(|alarm| alarm.slot == slot);
            self.alarm(&kind, alarm.map(|alarm| anomaly(detector, alarm)))
        };
        let mut alarms: Vec<_> = (0..self.slots[detector]).map(in_slot).collect();
        alarms.push(self.alarm(&format!("{detector}_sight"), health_alarm(detector, condition)));
        alarms.retain(|alarm| {
            self.published.insert(alarm.topic.clone(), alarm.payload.clone()).as_ref() != Some(&alarm.payload)
        });
        alarms
    }
}

fn anomaly(detector: &str, alarm: &AlarmEvent) -> Value {
    let text = match alarm.count {
        Some(count) => format!("{detector}: {count} hostile flows"),
        None => format!("{detector}: anomaly, suspects {}", suspects(alarm)),
    };
    let severity = if alarm.standing { "minor" } else { "critical" };
    json!({"text": text, "severity": severity, "time": alarm.onset, "levee": alarm})
}

fn health_alarm(detector: &str, condition: &Condition) -> Option<Value> {
    let report = condition.report.as_ref().filter(|report| report.blind || report.state == State::Degraded)?;
    let severity = if report.blind { "major" } else { "warning" };
    Some(json!({"text": format!("{detector}: {}", report.reason), "severity": severity}))
}
