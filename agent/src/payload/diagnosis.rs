//! Says in plain words why signals are not arriving.

use std::collections::BTreeSet;
use std::time::Duration;

use levee_shared::words::list;
use levee_shared::{Signal, nearest_names, wire};

use super::names::Names;
use super::sink::Rejection;
use super::{Format, Message, Refusal};

const MAPPING: &str = "--map SIGNAL=NAME, or `names` in a config";
/// How much of a message is kept to guess its format from, and how much of that is shown.
const KEPT_BYTES: usize = 1024;
const SHOWN_BYTES: usize = 100;
/// How long an unreadable message stays in the diagnosis while other messages are read.
const RELEVANT_FOR: Duration = Duration::from_secs(60);
/// Comparing names is slow, so only this many of those that arrived are searched for near matches.
const COMPARED_NAMES: usize = 1000;

/// Keys that identify each vendor's JSON, most specific first.
const FORMAT_KEYS: [(Format, &[&str]); 7] = [
    (Format::Kepware, &["\"values\"", "\"id\"", "\"v\""]),
    (Format::Opcua, &["\"Payload\""]),
    (Format::Telegraf, &["\"fields\""]),
    (Format::Neuron, &["\"node\"", "\"group\""]),
    (Format::Umh, &["\"timestamp_ms\""]),
    (Format::Zeek, &["\"id.orig_h\""]),
    (Format::Json, &[]),
];

/// The start of a message that gave no readings.
#[derive(Debug, Default)]
pub(super) struct FailedMessage {
    topic: String,
    start: Vec<u8>,
    refusal: Option<Refusal>,
    uptime: Duration,
}

impl FailedMessage {
    pub fn keep(&mut self, message: Message<'_>, refusal: Refusal, uptime: Duration) {
        shown_topic(message).clone_into(&mut self.topic);
        message.payload[..message.payload.len().min(KEPT_BYTES)].clone_into(&mut self.start);
        (self.refusal, self.uptime) = (Some(refusal), uptime);
    }

    /// Only a good message on the same topic, or age, makes this one irrelevant.
    pub fn is_outdated_by(&self, good: Message<'_>, uptime: Duration) -> bool {
        shown_topic(good) == self.topic || uptime.saturating_sub(self.uptime) > RELEVANT_FOR
    }

    pub fn explain(&self, format: Format) -> String {
        let topic = &self.topic;
        let why = self.refusal.map(|refusal| refusal.to_string()).unwrap_or_default();
        if self.refusal == Some(Refusal::NoBirth) {
            return format!(
                "a message on {topic:?} cannot be read: {why}; restart the edge node, or pass --rebirth to ask it for another"
            );
        }
        let advice = match self.looks_like() {
            Some(likely) if likely != format => format!("; it looks like --format {likely}"),
            _ => String::new(),
        };
        let shown = self.start[..self.start.len().min(SHOWN_BYTES)].escape_ascii().to_string().replace("\\\"", "\"");
        format!("a message on {topic:?} gives nothing as {format}: {why} (it begins `{shown}`){advice}")
    }

    fn looks_like(&self) -> Option<Format> {
        let text = String::from_utf8_lossy(&self.start);
        let text = text.trim();
        if self.topic.starts_with("spBv1.0/") {
            Some(Format::Sparkplug)
        } else if self.start.starts_with(&wire::MAGIC) {
            Some(Format::Postcard)
        } else if text.starts_with(['{', '[']) {
            FORMAT_KEYS.iter().find(|(_, keys)| keys.iter().all(|key| text.contains(key))).map(|&(format, _)| format)
        } else if text.contains(' ') && text.contains('=') {
            Some(Format::Influx)
        } else {
            text.parse::<f64>().is_ok().then_some(Format::Bare)
        }
    }
}

fn shown_topic(message: Message<'_>) -> &str {
    &message.topic[..message.topic.floor_char_boundary(SHOWN_BYTES)]
}

pub(super) fn rejected(rejection: &Rejection, signals: &[Signal], uptime: Duration) -> Option<String> {
    let Rejection { signal, text, uptime: heard } = rejection;
    heard.filter(|&heard| uptime.saturating_sub(heard) <= RELEVANT_FOR)?;
    Some(format!("{:?} came as {text:?}, which is no value of it", signals[*signal].name))
}

pub(super) fn conflict(signal: &str, names: &BTreeSet<String>) -> String {
    format!("more than one name could be {signal:?}, so none is believed: {names:?}; choose with {MAPPING}")
}

pub(super) fn absent(absent: &[usize], signals: &[Signal], names: &Names) -> String {
    let own_names = || names.unmatched_names.iter().map(|(full, name)| &full[name.own_start..]).take(COMPARED_NAMES);
    let describe = |&signal: &usize| {
        let wanted = &names.wanted[signal];
        match nearest_names(wanted, own_names()).as_slice() {
            [] => format!("{wanted:?}"),
            nearest => format!("{wanted:?} (nearest: {})", list(nearest.iter().map(|name| format!("{name:?}")))),
        }
    };
    let measured = signals.iter().filter(|signal| signal.is_measured()).count();
    let needed = format!(
        "{} of the model's {measured} signals have never arrived: {}",
        absent.len(),
        list(absent.iter().map(describe))
    );
    if names.unmatched_names.is_empty() {
        return needed;
    }
    let arrived = list(names.unmatched_names.keys().map(|name| format!("{name:?}")));
    format!("{needed}. These arrived and match no signal: {arrived}; pair them with {MAPPING}")
}
