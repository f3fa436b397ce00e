//! The agent as a Sparkplug B edge node, with a folder of metrics for each detector.

use anyhow::Result;
use levee_shared::Time;

use super::{Condition, Conditions, Translator, suspects};
use crate::event::State;
use crate::payload::sparkplug::EdgeNode;
use crate::payload::sparkplug::proto::{self, Datum, Metric, datatype};
use crate::payload::{Message, Publication};

pub(super) struct Sparkplug {
    node: EdgeNode,
    has_connected: bool,
}

impl Sparkplug {
    pub fn new(group: &str, agent: &str) -> Result<Self> {
        Ok(Self { node: EdgeNode::new(group, agent)?, has_connected: false })
    }
}

impl Translator for Sparkplug {
    fn name(&self) -> &'static str {
        "sparkplug"
    }

    fn will(&mut self) -> Publication {
        if std::mem::replace(&mut self.has_connected, true) {
            self.node.start_next_session();
        }
        self.node.death()
    }

    fn full_state(&mut self, conditions: &Conditions, now: Time) -> Vec<Publication> {
        let all = conditions.iter().flat_map(|(detector, condition)| metrics(detector, condition)).collect();
        vec![self.node.birth(now, all)]
    }

    fn report(&mut self, detector: &str, condition: &Condition, now: Time) -> Vec<Publication> {
        vec![self.node.data(now, metrics(detector, condition).into())]
    }

    fn commands(&self) -> Option<String> {
        Some(self.node.topic("NCMD"))
    }

    fn asks_for_state(&self, command: Message<'_>) -> bool {
        self.node.is_rebirth_request(command)
    }
}

fn metrics(detector: &str, condition: &Condition) -> [Metric; 11] {
    let metric = |name, datatype, value| Metric::named(&format!("{detector}/{name}"), datatype, value);
    let text = |name, text: &str| metric(name, datatype::STRING, Some(Datum::Text(text.to_owned())));
    let count = |name, count: usize| metric(name, datatype::INT64, Some(Datum::Long(count as u64)));
    let event = condition.newest_active();
    let standing = condition.alarms.iter().filter(|alarm| alarm.standing).count();
    let lines: Vec<_> = condition.alarms.iter().map(|alarm| format!("{}: {}", alarm.id, alarm.reason)).collect();
    let reported = condition.report.as_ref().map_or(State::Blind, |report| report.state);
    [
        metric("Alarm", datatype::BOOLEAN, condition.is_alarm.map(Datum::Boolean)),
        metric("Blind", datatype::BOOLEAN, Some(Datum::Boolean(condition.is_blind()))),
        text("State", if condition.is_alarm == Some(true) { State::Alarm } else { reported }.name()),
        text("Reason", condition.reason()),
        text("Alarm Id", event.map_or("", |event| &event.id)),
        text("Suspects", &event.map(suspects).unwrap_or_default()),
        metric("Score", datatype::DOUBLE, event.map(|event| Datum::Double(event.score.into()))),
        metric("Onset", datatype::DATE_TIME, event.map(|event| Datum::Long(proto::millis(event.onset)))),
        count("Active Alarms", condition.alarms.len() - standing),
        count("Standing Alarms", standing),
        text("Alarms", &lines.join("\n")),
    ]
}
