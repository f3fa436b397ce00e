//! The Sparkplug decoder: a host application that follows edge nodes through their births, data and deaths.

use std::time::Duration;

use foldhash::HashMap;
use prost::Message as _;

use super::catalog::{Catalog, Stamping};
use super::order::{REORDER_TIMEOUT, ReorderBuffer, SeqStatus, Waiting};
use super::proto::{self, Datum, Metric, Payload, datatype};
use super::{BIRTH_NUMBER, REBIRTH, Topic, envelope, node_topic};
use crate::payload::{Decoder, MAX_NAME_BYTES, Message, Publication, Refusal, Sink};

/// The limit over all nodes for the messages that wait for an earlier one.
const MAX_WAITING_BYTES: usize = 2 << 20;
const MAX_NODES: usize = 1000;
/// Devices, aliases and integer types, over all nodes.
const MAX_DECLARATIONS: usize = 100_000;
/// The least time between two rebirth requests to one node.
const REBIRTH_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Node {
    /// The `bdSeq` of its birth, and when that was sent.
    birth: Option<(Option<u64>, Option<u64>)>,
    order: ReorderBuffer,
    /// The uptime at a death whose `bdSeq` did not match the birth, unless the node has been heard since.
    mismatched_death: Option<Duration>,
    /// The node's values have been suspended because of that death.
    is_suspended: bool,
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

    /// Handles a node's own birth or death, and returns whether the message has values to read.
    fn begin_or_end(&mut self, topic: Topic<'_>, payload: &Payload, sink: &mut Sink) -> Result<bool, Refusal> {
        let number = payload.metrics.iter().find(|metric| metric.name() == BIRTH_NUMBER).and_then(Metric::bits);
        let is_birth = topic.verb == "NBIRTH";
        if is_birth && payload.timestamp.is_some() && self.birth == Some((number, payload.timestamp)) {
            return Err(Refusal::Repeated);
        }
        // A mismatched death is the will of an earlier connection, or comes from a client that numbers deaths wrongly.
        let born = self.birth.and_then(|(born, _)| born);
        if let Some((born, died)) = born.zip(number).filter(|(born, died)| !is_birth && born != died) {
            if self.mismatched_death.is_none() {
                self.mismatched_death = Some(sink.uptime);
                let node = format!("{}/{}", topic.group, topic.node);
                sink.warnings.push(format!(
                    "the death of {node:?} has bdSeq {died} and its birth had {born}; \
                     unless it speaks, its signals will be missing"
                ));
            }
            return Ok(false);
        }
        self.end_values(sink);
        self.forget();
        self.birth = is_birth.then_some((number, payload.timestamp));
        Ok(is_birth)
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
    /// An upper bound: the size of the waiting messages at the last expiry, plus all that have been added since.
    waiting_bytes: usize,
}

impl Host {
    pub fn new(may_ask_rebirth: bool) -> Self {
        Self { may_ask_rebirth, nodes: HashMap::default(), waiting_bytes: 0 }
    }

    fn node(&mut self, name: &str, sink: &mut Sink) -> &mut Node {
        if self.nodes.len() == MAX_NODES && !self.nodes.contains_key(name) {
            let quietest = self.nodes.iter().min_by_key(|(_, node)| node.heard).map(|(name, _)| name.clone());
            quietest.and_then(|name| self.nodes.remove(&name)).inspect(|node| node.end_values(sink));
        }
        let node = self.nodes.entry(name.to_owned()).or_default();
        node.heard = sink.uptime;
        node
    }

    fn declare(&mut self, node: &str, source: &str, catalog: Catalog, sink: &mut Sink) -> Result<(), Refusal> {
        if self.nodes.values().map(|node| node.declarations).sum::<usize>() + catalog.size() >= MAX_DECLARATIONS {
            return Err(Refusal::Limit("100,000 Sparkplug devices, aliases and types"));
        }
        let node = self.node(node, sink);
        node.declarations += catalog.size() + 1;
        node.catalogs.insert(source.to_owned(), catalog);
        Ok(())
    }

    fn receive(&mut self, message: Message<'_>, topic: Topic<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        let (name, payload) = (format!("{}/{}", topic.group, topic.node), envelope::open(message.payload)?);
        let has_room = self.waiting_bytes + message.payload.len() <= MAX_WAITING_BYTES;
        let node = self.node(&name, sink);
        if matches!(topic.verb, "NBIRTH" | "NDEATH") && !node.begin_or_end(topic, &payload, sink)? {
            return Ok(());
        }
        match node.order.classify(&payload) {
            SeqStatus::Repeated => return Err(Refusal::Repeated),
            SeqStatus::Early if has_room => {
                let (topic, bytes, seq) = (message.topic.to_owned(), message.payload.to_vec(), payload.seq() as u8);
                node.order.waiting.push(Waiting { topic, bytes, seq, since: sink.uptime });
                self.waiting_bytes += message.payload.len();
                return Ok(());
            }
            SeqStatus::Next => {}
            SeqStatus::Early | SeqStatus::AfterGap => self.read_waiting(&name, true, sink),
        }
        let result = self.read(&name, topic, &payload, sink);
        let count = sink.count();
        self.read_waiting(&name, false, sink);
        if sink.count() > count { Ok(()) } else { result }
    }

    fn read_waiting(&mut self, name: &str, is_giving_up: bool, sink: &mut Sink) {
        while let Some(waiting) = self.nodes.get_mut(name).and_then(|node| node.order.take(is_giving_up)) {
            if let (Some(topic), Ok(payload)) = (Topic::parse(&waiting.topic), envelope::open(&waiting.bytes))
                && self.read(name, topic, &payload, sink).is_err()
            {
                self.nodes.get(name).inspect(|node| node.end_values(sink));
            }
        }
    }

    fn read(&mut self, name: &str, topic: Topic<'_>, payload: &Payload, sink: &mut Sink) -> Result<(), Refusal> {
        let source = topic.device.map_or_else(|| name.to_owned(), |device| format!("{name}/{device}"));
        let node = self.node(name, sink);
        let follows = node.order.classify(payload) == SeqStatus::Next;
        node.order.advance(payload);
        node.mismatched_death = None;
        if std::mem::take(&mut node.is_suspended) {
            node.catalogs.keys().for_each(|source| sink.enter(source));
        }
        if !follows {
            // The missed message may have changed any value.
            node.end_values(sink);
        }
        let is_birth = topic.verb.ends_with("BIRTH");
        if is_birth || topic.verb == "DDEATH" {
            node.remove(&source, sink);
        }
        // Without the birth, the values that have not changed since then are unknown.
        let lacks_birth = !is_birth && topic.verb != "DDEATH" && !node.catalogs.contains_key(&source);
        if is_birth || lacks_birth {
            let catalog = if is_birth { Catalog::of_birth(&payload.metrics)? } else { Catalog::default() };
            self.declare(name, &source, catalog, sink)?;
        }
        let mut is_complete = true;
        if let Some(catalog) = self.nodes.get(name).and_then(|node| node.catalogs.get(&source)) {
            sink.enter(&source);
            is_complete =
                catalog.read(&payload.metrics, Stamping { sent: proto::time(payload.timestamp), is_birth }, sink)?;
        }
        if self.may_ask_rebirth && (lacks_birth || !follows || !is_complete) {
            ask_rebirth(self.node(name, sink), name, payload.timestamp, sink);
        }
        if is_complete || sink.count() > 0 { Ok(()) } else { Err(Refusal::NoBirth) }
    }
}

/// `name` is `group/node`.
fn ask_rebirth(node: &mut Node, name: &str, timestamp: Option<u64>, sink: &mut Sink) {
    let Some((group, own_name)) = name.split_once('/') else { return };
    if node.asked.is_none_or(|asked| sink.uptime.saturating_sub(asked) >= REBIRTH_INTERVAL) {
        node.asked = Some(sink.uptime);
        let rebirth = Metric::named(REBIRTH, datatype::BOOLEAN, Some(Datum::Boolean(true)));
        let command = Payload { timestamp, metrics: vec![Metric { timestamp, ..rebirth }], ..Payload::default() };
        sink.requests.push(Publication::new(node_topic(group, "NCMD", own_name), command.encode_to_vec()));
    }
}

impl Decoder for Host {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        if message.topic.starts_with("spBv1.0/STATE/") {
            return Ok(());
        }
        let topic = Topic::parse(message.topic).filter(|_| message.topic.len() <= MAX_NAME_BYTES);
        let topic = topic.filter(|_| !message.topic.contains(['+', '#']));
        let topic = topic.ok_or(Refusal::Malformed("its topic is not spBv1.0/GROUP/TYPE/NODE[/DEVICE]"))?;
        match (topic.verb, topic.device) {
            ("NCMD" | "DCMD", _) => Ok(()),
            // A retained birth may declare the aliases of an earlier session.
            _ if message.retained => Err(Refusal::Retained),
            ("NBIRTH" | "NDATA" | "NDEATH", None) | ("DBIRTH" | "DDATA" | "DDEATH", Some(_)) => {
                self.receive(message, topic, sink)
            }
            _ => Err(Refusal::Malformed("its topic has no Sparkplug message type")),
        }
    }

    fn expire(&mut self, sink: &mut Sink) {
        let overdue = self.nodes.iter().filter(|(_, node)| node.order.is_overdue(sink.uptime));
        for name in overdue.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.read_waiting(&name, true, sink);
        }
        self.waiting_bytes = 0;
        for (name, node) in &mut self.nodes {
            self.waiting_bytes += node.order.waiting.iter().map(|waiting| waiting.bytes.len()).sum::<usize>();
            if !node.is_suspended && node.mismatched_death.is_some_and(|since| sink.uptime >= since + REORDER_TIMEOUT) {
                node.is_suspended = true;
                node.catalogs.keys().for_each(|source| sink.suspend(source));
                if self.may_ask_rebirth {
                    ask_rebirth(node, name, node.birth.and_then(|(_, sent)| sent), sink);
                }
            }
        }
    }

    fn forget(&mut self) {
        self.nodes.values_mut().for_each(Node::forget);
    }
}
