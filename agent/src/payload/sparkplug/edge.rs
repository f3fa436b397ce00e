//! Builds the messages of one Sparkplug edge node, and keeps its `seq` and `bdSeq` counters.

use anyhow::Result;
use levee_shared::Time;
use prost::Message as _;

use super::proto::{self, Datum, Metric, Payload, datatype};
use super::{BIRTH_NUMBER, REBIRTH, node_topic};
use crate::mqtt::validate_level;
use crate::payload::{Message, Publication};

#[derive(Clone, Debug)]
pub struct EdgeNode {
    group: String,
    node: String,
    birth_number: u8,
    seq: u8,
}

impl EdgeNode {
    pub fn new(group: &str, node: &str) -> Result<Self> {
        validate_level("the Sparkplug group", group)?;
        validate_level("the Sparkplug node", node)?;
        Ok(Self { group: group.to_owned(), node: node.to_owned(), birth_number: 0, seq: 0 })
    }

    pub fn topic(&self, verb: &str) -> String {
        node_topic(&self.group, verb, &self.node)
    }

    pub fn birth(&mut self, time: Time, mut metrics: Vec<Metric>) -> Publication {
        let rebirth = Metric::named(REBIRTH, datatype::BOOLEAN, Some(Datum::Boolean(false)));
        metrics.splice(..0, [self.birth_number(), rebirth]);
        self.seq = 0;
        self.numbered("NBIRTH", time, metrics)
    }

    pub fn data(&mut self, time: Time, metrics: Vec<Metric>) -> Publication {
        self.numbered("NDATA", time, metrics)
    }

    /// The death that matches the current birth, to publish or to register as the last will.
    pub fn death(&self) -> Publication {
        let payload = Payload { metrics: vec![self.birth_number()], ..Payload::default() };
        Publication::new(self.topic("NDEATH"), payload.encode_to_vec())
    }

    pub fn start_next_session(&mut self) {
        self.birth_number = self.birth_number.wrapping_add(1);
    }

    pub fn is_rebirth_request(&self, message: Message<'_>) -> bool {
        let asks = |metric: &Metric| metric.name() == REBIRTH && metric.value == Some(Datum::Boolean(true));
        message.topic == self.topic("NCMD")
            && Payload::decode(message.payload).is_ok_and(|command| command.metrics.iter().any(asks))
    }

    fn birth_number(&self) -> Metric {
        Metric::named(BIRTH_NUMBER, datatype::INT64, Some(Datum::Long(self.birth_number.into())))
    }

    fn numbered(&mut self, verb: &str, time: Time, mut metrics: Vec<Metric>) -> Publication {
        let timestamp = Some(proto::millis(time));
        metrics.iter_mut().for_each(|metric| metric.timestamp = metric.timestamp.or(timestamp));
        let payload = Payload { timestamp, metrics, seq: Some(self.seq.into()), ..Payload::default() };
        self.seq = self.seq.wrapping_add(1);
        Publication::new(self.topic(verb), payload.encode_to_vec())
    }
}
