//! Writes rows of values as each kind of source would send them.

use anyhow::{Context, Result, bail};
use levee_shared::{Time, Value, wire, words};
use serde_json::{Map, Value as Json, json};

use super::sparkplug::EdgeNode;
use super::sparkplug::proto::{Datum, Metric, datatype};
use super::{Format, Publication, records};
use crate::mqtt::validate_topic;

/// The measurement, node or group, where a format needs one.
const SOURCE: &str = "plant";

pub struct Encoder {
    format: Format,
    topic: String,
    names: Vec<String>,
    /// For Sparkplug: the edge node, and whether it has sent its birth.
    node: Option<(EdgeNode, bool)>,
}

impl Encoder {
    /// For Sparkplug the topic is `GROUP/NODE`. Formats with a topic for each signal publish under it.
    pub fn new(format: Format, topic: &str, names: Vec<String>) -> Result<Self> {
        validate_topic(topic)?;
        if matches!(format, Format::Bare | Format::Umh) {
            let checked = names.iter().try_for_each(|name| validate_topic(name));
            checked.with_context(|| format!("{format} puts each signal's name in a topic; choose another format"))?;
        }
        let node = match (format, topic.split('/').collect::<Vec<_>>().as_slice()) {
            (Format::Sparkplug, ["spBv1.0", group, _, node] | ["spBv1.0", group, node]) => {
                Some(EdgeNode::new(group, node)?)
            }
            (Format::Sparkplug, ["spBv1.0", group] | [group]) => Some(EdgeNode::new(group, "replay")?),
            (Format::Sparkplug, [group, node]) => Some(EdgeNode::new(group, node)?),
            (Format::Sparkplug, _) => bail!("for Sparkplug, give the topic as GROUP/NODE, not {topic:?}"),
            _ => None,
        };
        Ok(Self { format, topic: topic.to_owned(), names, node: node.map(|node| (node, false)) })
    }

    /// A topic filter that matches every message.
    pub fn filter(&self) -> String {
        match (&self.node, self.format) {
            (Some((node, _)), _) => node.topic("+") + "/#",
            (_, Format::Bare | Format::Umh) => format!("{}/#", self.topic),
            _ => self.topic.clone(),
        }
    }

    /// The messages for one row, which has a value for each name.
    pub fn encode(&mut self, time: Option<Time>, values: &[Value<'_>]) -> Result<Vec<Publication>> {
        let row = self.names.iter().map(String::as_str).zip(values.iter().map(|&value| finite(value)));
        let own_topic = |name| format!("{}/{name}", self.topic);
        let payloads = match (self.format, &mut self.node) {
            (_, Some((node, is_born))) => return Ok(vec![sparkplug(node, is_born, time, row)]),
            (Format::Bare, _) => {
                return Ok(row.map(|(name, value)| Publication::new(own_topic(name), bare(value))).collect());
            }
            (Format::Umh, _) => {
                let body = |value| json!({"timestamp_ms": time.map(millis), "value": to_json(value)}).to_string();
                return Ok(row.map(|(name, value)| Publication::new(own_topic(name), body(value))).collect());
            }
            (Format::Postcard, _) => {
                let row: Vec<_> = row.collect();
                row.chunks(wire::MAX_SAMPLES).map(|chunk| postcard(time, chunk)).collect::<Result<_>>()?
            }
            (Format::Influx, _) => vec![influx(time, row).into_bytes()],
            (format, _) => vec![serde_json::to_vec(&json_message(format, time, row))?],
        };
        Ok(payloads.into_iter().map(|payload| Publication::new(&self.topic, payload)).collect())
    }

    /// The Sparkplug death to send at a gap or at the end. The next row is then a new birth.
    pub fn leave(&mut self) -> Option<Publication> {
        let (node, is_born) = self.node.as_mut().filter(|(_, is_born)| *is_born)?;
        let death = node.death();
        node.start_next_session();
        *is_born = false;
        Some(death)
    }
}

fn finite(value: Value<'_>) -> Value<'_> {
    if matches!(value, Value::Number(number) if !number.is_finite()) { Value::Bad } else { value }
}

fn millis(time: Time) -> i64 {
    time.micros().div_euclid(1000)
}

fn to_json(value: Value<'_>) -> Json {
    match value {
        Value::Number(number) if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
        Value::Number(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Bad => Json::Null,
    }
}

fn json_message<'a>(
    format: Format,
    time: Option<Time>,
    row: impl Iterator<Item = (&'a str, Value<'a>)> + Clone,
) -> Json {
    let member = |(name, value): (&str, Value<'_>)| (name.to_owned(), to_json(value));
    let good: Map<_, _> = row.clone().filter(|&(_, value)| value != Value::Bad).map(member).collect();
    let (stamp, seconds) = (time.map(millis), time.map(|time| time.micros() as f64 / 1e6));
    match format {
        Format::Kepware => {
            let entry = |(name, value)| json!({"id": name, "v": to_json(value), "q": value != Value::Bad, "t": stamp});
            json!({"timestamp": stamp, "values": row.map(entry).collect::<Json>()})
        }
        Format::Telegraf => json!({"fields": good, "name": SOURCE, "tags": {}, "timestamp": seconds}),
        Format::Opcua => {
            let entry = |value| match value {
                Value::Bad => json!({"Status": {"Code": 0x8000_0000_u32, "Symbol": "Bad"}, "SourceTimestamp": time}),
                value => json!({"Value": to_json(value), "SourceTimestamp": time}),
            };
            let payload: Map<_, _> = row.map(|(name, value)| (name.to_owned(), entry(value))).collect();
            json!({"MessageType": "ua-data", "Messages": [{"Timestamp": time, "Payload": payload}]})
        }
        Format::Neuron => {
            let bad = row.filter(|&(_, value)| value == Value::Bad);
            let errors: Map<_, _> = bad.map(|(name, _)| (name.to_owned(), json!(3000))).collect();
            json!({"timestamp": stamp, "node": SOURCE, "group": SOURCE, "values": good, "errors": errors})
        }
        Format::Zeek => {
            let is_unset = |value| matches!(value, Value::Text(text) if words::is_unset(text));
            let set = row.filter(|&(name, value)| !(is_unset(value) && records::is_optional(name)));
            seconds.map(|seconds| ("ts".to_owned(), json!(seconds))).into_iter().chain(set.map(member)).collect()
        }
        _ => time.map(|time| ("time".to_owned(), json!(time))).into_iter().chain(row.map(member)).collect(),
    }
}

fn bare(value: Value<'_>) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        Value::Text(text) => text.to_owned(),
        Value::Bad => "NaN".to_owned(),
    }
}

fn influx<'a>(time: Option<Time>, row: impl Iterator<Item = (&'a str, Value<'a>)>) -> String {
    let escape = |text: &str, special: &str| -> String {
        text.chars().flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter])).collect()
    };
    let field = |(name, value)| match value {
        Value::Number(number) => format!("{}={number}", escape(name, ",= \\")),
        // The protocol has no null.
        value => format!("{}=\"{}\"", escape(name, ",= \\"), escape(&bare(value), "\"\\")),
    };
    let stamp = time.map(|time| format!(" {}000", time.micros())).unwrap_or_default();
    format!("{SOURCE} {}{stamp}", row.map(field).collect::<Vec<_>>().join(","))
}

fn postcard(time: Option<Time>, row: &[(&str, Value<'_>)]) -> Result<Vec<u8>> {
    let mut message: wire::Message<'_> = wire::Message { time: time.map(Time::micros), ..Default::default() };
    for &(signal, value) in row {
        let value = match value {
            Value::Number(number) => Some(number),
            Value::Text(text) => {
                bail!("postcard carries only numbers, and {signal:?} is {text:?}; choose another format")
            }
            Value::Bad => None,
        };
        message.samples.push(wire::Sample { signal, value }).ok().context("too many samples for one message")?;
    }
    let room = row.iter().map(|(name, _)| name.len() + 16).sum::<usize>() + 32;
    Ok(message.encode(&mut vec![0; room])?.to_vec())
}

/// A birth with names and aliases, and after that data with aliases alone.
fn sparkplug<'a>(
    node: &mut EdgeNode,
    is_born: &mut bool,
    time: Option<Time>,
    row: impl Iterator<Item = (&'a str, Value<'a>)>,
) -> Publication {
    let was_born = std::mem::replace(is_born, true);
    let metrics = row.zip(1..).map(|((name, value), alias)| {
        let declared = match value {
            Value::Number(number) => Metric::named(name, datatype::DOUBLE, Some(Datum::Double(number))),
            Value::Text(text) => Metric::named(name, datatype::STRING, Some(Datum::Text(text.to_owned()))),
            Value::Bad => Metric::named(name, datatype::DOUBLE, None),
        };
        let metric = Metric { alias: Some(alias), ..declared };
        if was_born { Metric { name: None, datatype: None, ..metric } } else { metric }
    });
    let time = time.unwrap_or(Time::EPOCH);
    if was_born { node.data(time, metrics.collect()) } else { node.birth(time, metrics.collect()) }
}
