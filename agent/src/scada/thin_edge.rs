//! thin-edge.io alarms: retained on `<entity>/a/<type>`, and cleared by an empty message.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use levee_shared::Time;
use serde_json::{Value, json};

use super::{Board, Condition, Translator};
use crate::event::State;
use crate::payload::Publication;

pub(super) struct ThinEdge {
    /// What every alarm's topic starts with.
    prefix: String,
    /// The last payload on each topic. thin-edge.io forwards every message, so none is repeated.
    published: HashMap<String, Vec<u8>>,
}

impl ThinEdge {
    pub fn new(entity: &str, agent: &str) -> Result<Self> {
        let is_entity = entity.split('/').count() == 5 && !entity.contains(['+', '#']);
        ensure!(
            is_entity,
            "a thin-edge.io entity has five topic levels, like te/device/main//, and {entity:?} does not"
        );
        Ok(Self { prefix: format!("{entity}/a/levee_{agent}"), published: HashMap::default() })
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

    fn greet(&mut self, board: &Board, now: Time) -> Vec<Publication> {
        self.published.clear();
        let online = self.alarm("offline", None);
        board.iter().flat_map(|(detector, condition)| self.report(detector, condition, now)).chain([online]).collect()
    }

    fn report(&mut self, detector: &str, condition: &Condition, _now: Time) -> Vec<Publication> {
        // Until a detector has spoken, an alarm that it left open before a restart must stand.
        if condition.is_alarm.is_none() {
            return Vec::new();
        }
        let mut alarms = vec![
            self.alarm(&format!("{detector}_alarm"), anomaly(detector, condition)),
            self.alarm(&format!("{detector}_sight"), poor_sight(detector, condition)),
        ];
        alarms.retain(|alarm| {
            self.published.insert(alarm.topic.clone(), alarm.payload.clone()).as_ref() != Some(&alarm.payload)
        });
        alarms
    }
}

fn anomaly(detector: &str, condition: &Condition) -> Option<Value> {
    condition.is_alarm?.then(|| match &condition.event {
        Some(event) => {
            let text = match event.count {
                Some(count) => format!("{detector}: {count} hostile flows"),
                None => format!("{detector}: anomaly, suspects {}", condition.suspects()),
            };
            json!({"text": text, "severity": "critical", "time": event.onset, "levee": event})
        }
        None => json!({"text": format!("{detector}: {}", condition.reason()), "severity": "critical"}),
    })
}

fn poor_sight(detector: &str, condition: &Condition) -> Option<Value> {
    let report = condition.report.as_ref().filter(|report| report.blind || report.state == State::Degraded)?;
    let severity = if report.blind { "major" } else { "warning" };
    Some(json!({"text": format!("{detector}: {}", report.reason), "severity": severity}))
}
