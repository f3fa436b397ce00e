//! A recording, and the ways in which it may travel to the agent.

use std::ops::Range;

use levee_agent::payload::sparkplug::EdgeNode;
use levee_agent::payload::sparkplug::proto::{Datum, Metric, datatype};
use levee_agent::payload::{Format, Publication};
use levee_shared::Time;
use levee_tests::Table;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

/// A row a second.
pub struct Recording {
    pub table: Table,
    /// The Unix time of the first.
    pub start: i64,
}

/// One publisher, with a share of the signals.
#[derive(Clone, Debug)]
pub struct Source {
    /// It sends its samples every so many seconds, starting at `phase`.
    pub batch: usize,
    pub phase: usize,
    /// How many seconds its clock is ahead. `None` if it has none.
    pub offset: Option<i64>,
    /// The most milliseconds that a message takes.
    pub delay: u64,
}

#[derive(Clone, Debug)]
pub struct Journey {
    pub seed: u64,
    pub format: Format,
    pub sources: Vec<Source>,
    /// Rows that no source sends in time. They follow later, between live ones.
    pub outage: Range<usize>,
    /// The seconds at which each source sends its last 33 messages again, and at which the agent restarts.
    pub repeats: Vec<usize>,
    pub restarts: Vec<usize>,
}

pub enum Step {
    Message(Publication),
    Restart,
}

impl Journey {
    pub fn random(seed: u64, rows: usize) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let format = *[Format::Json, Format::Telegraf, Format::Kepware, Format::Sparkplug].choose(&mut rng).unwrap();
        let source = |index: usize| {
            let batch = *[1, 1, 2, 5, 10].choose(&mut rng).unwrap();
            let offset = if index == 0 { 0 } else { *[0, 0, 5, -5, 3600, -3600].choose(&mut rng).unwrap() };
            let has_clock = index == 0 || batch > 1 || format != Format::Json || rng.random_bool(0.5);
            Source { batch, phase: rng.random_range(0..batch), offset: has_clock.then_some(offset), delay: 200 }
        };
        let sources = (0..1 + seed as usize % 3).map(source).collect();
        let mut moments = |most| (0..rng.random_range(0..=most)).map(|_| rng.random_range(40..rows - 40)).collect();
        let (repeats, restarts, outages): (_, _, Vec<_>) = (moments(3), moments(2), moments(1));
        let mut journey = Self { seed, format, sources, outage: 0..0, repeats, restarts };
        if let Some(&start) = outages.first().filter(|_| !journey.is_by_exception()) {
            journey.outage = start..start + 20;
        }
        journey
    }

    pub fn is_by_exception(&self) -> bool {
        matches!(self.format, Format::Kepware | Format::Sparkplug)
    }

    /// What happens, and at how many milliseconds from the first row.
    pub fn steps(&self, recording: &Recording) -> Vec<(u64, Step)> {
        let mut steps: Vec<_> =
            self.restarts.iter().map(|&second| (second as u64 * 1000 + 700, Step::Restart)).collect();
        let names: Vec<_> =
            recording.table.names.iter().filter(|name| !["time", "label"].contains(&&***name)).collect();
        for (index, source) in self.sources.iter().enumerate() {
            let own = names.iter().skip(index).step_by(self.sources.len());
            let columns = own.map(|&name| (name.clone(), recording.table.numbers(name))).collect();
            let node = EdgeNode::new("plant", &format!("plc{index}")).unwrap();
            let start = source.offset.map(|offset| recording.start + offset);
            let publisher = Publisher { format: self.format, topic: format!("plant/plc{index}"), node, columns, start };
            let rng = StdRng::seed_from_u64(self.seed * 10 + index as u64);
            steps.extend(self.messages(source, publisher, recording.table.row_count(), rng));
        }
        steps.sort_by_key(|&(millis, _)| millis);
        steps
    }

    fn messages(&self, source: &Source, mut publisher: Publisher, rows: usize, mut rng: StdRng) -> Vec<(u64, Step)> {
        let (mut steps, mut sent, mut unsent) = (Vec::new(), Vec::new(), Vec::new());
        let mut backlog = self.outage.clone().filter(|_| source.offset.is_some());
        for second in 0..rows {
            let mut messages = Vec::new();
            unsent.extend(Some(second).filter(|second| !self.outage.contains(second)));
            if !unsent.is_empty() && (second == 0 || second + 1 == rows || second % source.batch == source.phase) {
                messages = publisher.encode(&std::mem::take(&mut unsent));
                sent.extend(messages.clone());
                if second >= self.outage.end + 15 {
                    messages.extend(backlog.by_ref().take(5).flat_map(|row| publisher.encode(&[row])));
                }
            }
            if self.repeats.contains(&second) && source.offset.is_some() {
                messages.extend_from_slice(&sent[sent.len().saturating_sub(33)..]);
            }
            let millis = second as u64 * 1000 + rng.random_range(0..=source.delay);
            steps.extend(messages.into_iter().map(|message| (millis, Step::Message(message))));
        }
        steps
    }
}

struct Publisher {
    format: Format,
    topic: String,
    node: EdgeNode,
    columns: Vec<(String, Vec<f64>)>,
    /// What its clock read at the first row.
    start: Option<i64>,
}

impl Publisher {
    fn encode(&mut self, rows: &[usize]) -> Vec<Publication> {
        let stamp = |row: usize| self.start.map(|start| (start + row as i64) * 1000);
        let fields = |row: usize| -> Map<_, _> {
            self.columns.iter().map(|(name, values)| (name.clone(), values[row].into())).collect()
        };
        let changes = rows.iter().flat_map(|&row| {
            let changed = self.columns.iter().filter(move |(_, values)| row == 0 || values[row] != values[row - 1]);
            changed.map(move |(name, values)| (name, values[row], stamp(row)))
        });
        let payloads = match self.format {
            Format::Sparkplug => {
                let metric = |(name, value, stamp): (&String, f64, Option<i64>)| Metric {
                    timestamp: stamp.map(i64::cast_unsigned),
                    ..Metric::named(name, datatype::DOUBLE, Some(Datum::Double(value)))
                };
                let metrics = changes.map(metric).collect();
                let sent = Time::from_micros(stamp(rows[rows.len() - 1]).unwrap() * 1000);
                return vec![if rows[0] == 0 { self.node.birth(sent, metrics) } else { self.node.data(sent, metrics) }];
            }
            Format::Kepware => {
                let entries =
                    changes.map(|(name, value, stamp)| json!({"id": name, "v": value, "q": true, "t": stamp}));
                vec![json!({"values": entries.collect::<Value>()})]
            }
            Format::Telegraf => {
                rows.iter().map(|&row| json!({"fields": fields(row), "timestamp": stamp(row)})).collect()
            }
            _ => {
                let record = |&row: &usize| {
                    Value::from_iter(fields(row).into_iter().chain([("time".into(), stamp(row).into())]))
                };
                vec![rows.iter().map(record).collect()]
            }
        };
        payloads.into_iter().map(|payload| Publication::new(&self.topic, payload.to_string())).collect()
    }
}
