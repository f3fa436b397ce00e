//! Follows edge nodes through their births, data and deaths.

use std::time::Duration;

use foldhash::HashMap;
use prost::Message as _;

use super::catalog::{Catalog, Stamping};
use super::proto::{self, Datum, Metric, Outline, Payload, datatype};
use super::{BIRTH_NUMBER, REBIRTH, Topic, node_topic};
use crate::payload::{Decoder, LONGEST_NAME, Message, Publication, Refusal, Sink};

const MOST_METRICS: usize = 30_000;
const MOST_NODES: usize = 1000;
/// Devices, aliases and integer types, over all nodes.
const MOST_DECLARATIONS: usize = 100_000;
/// The least time between two rebirth requests to one node.
const REBIRTH_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Node {
    /// The `bdSeq` of its birth, if that was seen.
    birth_number: Option<u64>,
    /// The `seq` of its last message, and when that was sent.
    last: Option<(u8, Option<u64>)>,
    /// For the node itself and each of its devices, by source name.
    catalogs: HashMap<String, Catalog>,
    /// The size of the catalogs, with one more for each.
    declarations: usize,
    asked: Option<Duration>,
    heard: Duration,
}

impl Node {
    fn end_values(&self, sink: &mut Sink) {
        self.catalogs.keys().for_each(|source| sink.end(source));
    }

    fn forget(&mut self) {
        *self = Self { asked: self.asked, heard: self.heard, ..Self::default() };
    }

    /// Whether no message was missed before this one.
    fn follows(&mut self, payload: &Payload) -> Result<bool, Refusal> {
        let Some(seq) = payload.seq.map(|seq| seq as u8) else { return Ok(true) };
        match self.last.replace((seq, payload.timestamp)) {
            Some(last) if last == (seq, payload.timestamp) => Err(Refusal::Repeated),
            last => Ok(last.is_none_or(|(last, _)| seq == last.wrapping_add(1))),
        }
    }

    fn remove(&mut self, source: &str, sink: &mut Sink) {
        if let Some(catalog) = self.catalogs.remove(source) {
            self.declarations -= catalog.size() + 1;
            sink.end(source);
        }
    }
}

pub(in crate::payload) struct Host {
    may_ask_rebirth: bool,
    /// By `group/node`.
    nodes: HashMap<String, Node>,
}

impl Host {
    pub fn new(may_ask_rebirth: bool) -> Self {
        Self { may_ask_rebirth, nodes: HashMap::default() }
    }

    fn node(&mut self, name: &str, sink: &mut Sink) -> &mut Node {
        if self.nodes.len() == MOST_NODES && !self.nodes.contains_key(name) {
            let quietest = self.nodes.iter().min_by_key(|(_, node)| node.heard).map(|(name, _)| name.clone());
            quietest.and_then(|name| self.nodes.remove(&name)).inspect(|node| node.end_values(sink));
        }
        let node = self.nodes.entry(name.to_owned()).or_default();
        node.heard = sink.uptime;
        node
    }

    fn declare(&mut self, node: &str, source: &str, catalog: Catalog, sink: &mut Sink) -> Result<(), Refusal> {
        if self.nodes.values().map(|node| node.declarations).sum::<usize>() + catalog.size() >= MOST_DECLARATIONS {
            return Err(Refusal::Limit("100,000 Sparkplug devices, aliases and types"));
        }
        let node = self.node(node, sink);
        node.declarations += catalog.size() + 1;
        node.catalogs.insert(source.to_owned(), catalog);
        Ok(())
    }

    fn follow(&mut self, topic: Topic<'_>, payload: &Payload, sink: &mut Sink) -> Result<(), Refusal> {
        let name = format!("{}/{}", topic.group, topic.node);
        let source = topic.device.map_or_else(|| name.clone(), |device| format!("{name}/{device}"));
        let node = self.node(&name, sink);
        if matches!(topic.verb, "NBIRTH" | "NDEATH") {
            let number = payload.metrics.iter().find(|metric| metric.name() == BIRTH_NUMBER).and_then(Metric::bits);
            let is_of_earlier_life = node.birth_number.zip(number).is_some_and(|(born, number)| born != number);
            if topic.verb == "NDEATH" && is_of_earlier_life {
                return Ok(());
            }
            node.end_values(sink);
            node.forget();
            if topic.verb == "NDEATH" {
                return Ok(());
            }
            node.birth_number = number;
        }
        let follows = node.follows(payload)?;
        if !follows {
            // The missed message may have changed any value.
            node.end_values(sink);
        }
        let is_birth = topic.verb.ends_with("BIRTH");
        if is_birth || topic.verb == "DDEATH" {
            node.remove(&source, sink);
        }
        // A late joiner lacks the values that have not changed since the birth.
        let is_unborn = !is_birth && topic.verb != "DDEATH" && !node.catalogs.contains_key(&source);
        if is_birth || is_unborn {
            let catalog = if is_birth { Catalog::of_birth(&payload.metrics)? } else { Catalog::default() };
            self.declare(&name, &source, catalog, sink)?;
        }
        let mut is_complete = true;
        if let Some(catalog) = self.nodes.get(&name).and_then(|node| node.catalogs.get(&source)) {
            sink.enter(&source);
            is_complete =
                catalog.read(&payload.metrics, Stamping { sent: proto::time(payload.timestamp), is_birth }, sink)?;
        }
        if self.may_ask_rebirth && (is_unborn || !follows || !is_complete) {
            ask_rebirth(self.node(&name, sink), topic, payload, sink);
        }
        if is_complete || sink.count() > 0 { Ok(()) } else { Err(Refusal::NoBirth) }
    }
}

/// An empty metric is two bytes in a message and over a hundred in memory, so a large message is counted first.
fn parse(bytes: &[u8]) -> Result<Payload, Refusal> {
    let malformed = |_| Refusal::Malformed("it is not a Sparkplug B payload");
    if bytes.len() > 2 * MOST_METRICS && Outline::decode(bytes).map_err(malformed)?.count_metrics() > MOST_METRICS {
        return Err(Refusal::Limit("30,000 metrics in a message"));
    }
    Payload::decode(bytes).map_err(malformed)
}

fn ask_rebirth(node: &mut Node, topic: Topic<'_>, cause: &Payload, sink: &mut Sink) {
    if node.asked.is_none_or(|asked| sink.uptime.saturating_sub(asked) >= REBIRTH_INTERVAL) {
        node.asked = Some(sink.uptime);
        let rebirth = Metric::named(REBIRTH, datatype::BOOLEAN, Some(Datum::Boolean(true)));
        let metrics = vec![Metric { timestamp: cause.timestamp, ..rebirth }];
        let command = Payload { timestamp: cause.timestamp, metrics, seq: None };
        sink.requests.push(Publication::new(node_topic(topic.group, "NCMD", topic.node), command.encode_to_vec()));
    }
}

impl Decoder for Host {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        if message.topic.starts_with("spBv1.0/STATE/") {
            return Ok(());
        }
        let topic = Topic::parse(message.topic).filter(|_| message.topic.len() <= LONGEST_NAME);
        let topic = topic.filter(|_| !message.topic.contains(['+', '#']));
        let topic = topic.ok_or(Refusal::Malformed("its topic is not spBv1.0/GROUP/TYPE/NODE[/DEVICE]"))?;
        match (topic.verb, topic.device) {
            ("NCMD" | "DCMD", _) => Ok(()),
            // A kept birth may declare the aliases of an earlier life.
            _ if message.retained => Err(Refusal::Retained),
            ("NBIRTH" | "NDATA" | "NDEATH", None) | ("DBIRTH" | "DDATA" | "DDEATH", Some(_)) => {
                self.follow(topic, &parse(message.payload)?, sink)
            }
            _ => Err(Refusal::Malformed("its topic has no Sparkplug message type")),
        }
    }

    fn forget(&mut self) {
        self.nodes.values_mut().for_each(Node::forget);
    }
}
