//! Where times, names, values and qualities are in a JSON message. Each maker's format is one layout.

use levee_shared::Value;
use serde::Deserialize;

use super::tape::Node;
use crate::payload::Format;

/// Keys joined by `.`, with alternatives joined by `|`. A lone `.` is the object itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(super) struct Path(Vec<Vec<String>>);

impl<T: AsRef<str>> From<T> for Path {
    fn from(text: T) -> Self {
        let keys = |choice: &str| choice.split('.').filter(|key| !key.is_empty()).map(str::to_owned).collect();
        Self(text.as_ref().split('|').filter(|choice| !choice.is_empty()).map(keys).collect())
    }
}

impl Path {
    /// What each alternative leads to, in order.
    pub fn find_all<'a>(&self, from: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        self.0.iter().filter_map(move |keys| keys.iter().try_fold(from, |node, key| node.child(key)))
    }

    pub fn find<'a>(&self, from: Node<'a>) -> Option<Node<'a>> {
        self.find_all(from).next()
    }
}

/// Which numbers mean good quality.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum QualityCodes {
    /// `true`, 1, or 192 to 219.
    OpcDa,
    /// A status code whose two severity bits are clear.
    OpcUa,
    /// An error code of 0.
    Zero,
}

impl QualityCodes {
    pub fn is_good(self, quality: Node<'_>) -> bool {
        let is_good_code = |code: f64| match self {
            Self::OpcDa => code == 1.0 || (192.0..220.0).contains(&code),
            Self::OpcUa => (0.0..f64::from(1 << 30)).contains(&code),
            Self::Zero => code == 0.0,
        };
        let is_good_word = |word: &str| {
            let starts_with =
                |good: &&str| word.get(..good.len()).is_some_and(|start| start.eq_ignore_ascii_case(good));
            ["good", "ok", "true"].iter().any(starts_with)
        };
        match quality.value() {
            Some(Value::Number(code)) => is_good_code(code),
            Some(Value::Text(text)) => text.parse().map_or_else(|_| is_good_word(text), is_good_code),
            // OPC UA leaves a good status null or empty.
            Some(Value::Bad) | None => quality.children().next().is_none(),
        }
    }
}

/// A message holds records, a record holds values, and a value may be an entry with details of its own.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// In the message: its list of records. Without one, the message is the record.
    pub(super) records: Path,
    /// In a record: its time.
    pub(super) time: Path,
    /// In a record: words that tell its source from others on the same topic. Every alternative counts.
    pub(super) source: Path,
    /// In a record: its values, as an object or as a list of entries.
    pub(super) values: Path,
    /// In a record: a key that shows that its own members are no values, as in a keep-alive.
    pub(super) header: Path,
    /// In a record: an object whose keys are the signals that could not be read.
    pub(super) errors: Path,
    /// In an entry: its name, value, time and quality.
    pub(super) name: Path,
    pub(super) value: Path,
    pub(super) value_time: Path,
    pub(super) quality: Path,
    pub(super) quality_codes: QualityCodes,
}

/// Flat JSON.
impl Default for Layout {
    fn default() -> Self {
        Self {
            records: Path::default(),
            time: "time|timestamp|ts|datetime".into(),
            source: Path::default(),
            values: ".".into(),
            header: Path::default(),
            errors: Path::default(),
            name: Path::default(),
            value: Path::default(),
            value_time: Path::default(),
            quality: Path::default(),
            quality_codes: QualityCodes::OpcDa,
        }
    }
}

impl Layout {
    pub(in crate::payload) fn preset(format: Format) -> Self {
        let flat = Self::default();
        match format {
            Format::Kepware => Self {
                values: "values".into(),
                name: "id".into(),
                value: "v".into(),
                value_time: "t".into(),
                quality: "q".into(),
                ..flat
            },
            Format::Telegraf => {
                Self { records: "metrics".into(), source: "name|tags".into(), values: "fields".into(), ..flat }
            }
            Format::Opcua => Self {
                records: "Messages".into(),
                source: "DataSetWriterId|DataSetWriterName".into(),
                values: "Payload|.".into(),
                header: "MessageType|DataSetWriterId|SequenceNumber".into(),
                value: "Value|Body".into(),
                value_time: "SourceTimestamp|ServerTimestamp".into(),
                quality: "Status.Code|StatusCode.Code|Status.Symbol|StatusCode.Symbol|Status|StatusCode".into(),
                quality_codes: QualityCodes::OpcUa,
                ..flat
            },
            Format::Neuron => Self {
                source: "node|group".into(),
                values: "values|tags".into(),
                errors: "errors".into(),
                name: "name".into(),
                value: "value".into(),
                quality: "error".into(),
                quality_codes: QualityCodes::Zero,
                ..flat
            },
            Format::Umh => Self { time: "timestamp_ms".into(), value: "value".into(), ..flat },
            Format::Zeek => Self { time: "ts".into(), ..flat },
            _ => flat,
        }
    }
}
