//! Where times, names, values and qualities are in a JSON message. Each vendor's format is one layout.

use serde::Deserialize;

use super::tape::Node;
use crate::payload::Format;
use crate::payload::quality::QualityCodes;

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
    /// The node that each alternative leads to, in order.
    pub fn find_all<'a>(&self, from: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        self.0.iter().filter_map(move |keys| keys.iter().try_fold(from, |node, key| node.child(key)))
    }

    pub fn find<'a>(&self, from: Node<'a>) -> Option<Node<'a>> {
        self.find_all(from).next()
    }
}

/// The members of OPC UA's DataValue, Variant and ExtensionObject. An object with any other is a structure.
const OPC_UA_WRAPPING: &[&str] = &[
    "Value",
    "Status",
    "Body",
    "Type",
    "UaType",
    "TypeId",
    "UaTypeId",
    "Encoding",
    "Dimensions",
    "StatusCode",
    "Timestamp",
];

/// A message holds records, a record holds values, and a value may be an entry with details of its own.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// In the message: its list of records. Without one, the message is the record.
    pub(super) records: Path,
    /// In a record: its time.
    pub(super) time: Path,
    /// In a record: values that distinguish its source from others on the same topic. Every alternative is used.
    pub(super) source: Path,
    /// In a record: its values, as an object or as a list of entries.
    pub(super) values: Path,
    /// In a record: a key which shows that the record's members are metadata and not values, as in a keep-alive.
    pub(super) header: Path,
    /// In a record: an object whose keys are the signals that could not be read.
    pub(super) errors: Path,
    /// In an entry: its name, value, time and quality.
    pub(super) name: Path,
    pub(super) value: Path,
    pub(super) value_time: Path,
    pub(super) quality: Path,
    pub(super) quality_codes: QualityCodes,
    /// In the message or a record: its publisher, which comes before the topic in a full name.
    #[serde(skip)]
    pub(super) publisher: Path,
    /// In a record: a status as Telegraf spells it, which holds for all its values.
    #[serde(skip)]
    pub(super) status: Path,
    /// The only keys that an entry without a time may have. An object with other keys is a structure of values.
    #[serde(skip)]
    wrapping: &'static [&'static str],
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
            publisher: Path::default(),
            status: Path::default(),
            wrapping: &[],
        }
    }
}

impl Layout {
    /// Whether an object is one value with its details. `is_inside` says that it is the value of such an entry.
    pub(super) fn is_entry(&self, node: Node<'_>, is_inside: bool) -> bool {
        if self.value.find(node).is_none() && self.quality.find(node).is_none() {
            return false;
        }
        let has_only =
            |keys: &[&str]| node.children().all(|member| keys.iter().any(|key| key.eq_ignore_ascii_case(member.key())));
        // A value does not have a status twice, so a second one is a member of a structure.
        let is_structure = || is_inside && node.child("Status").is_some() && has_only(&["Value", "Status"]);
        self.wrapping.is_empty()
            || self.value_time.find(node).is_some()
            || self.name.find(node).is_some()
            || (has_only(self.wrapping) && !is_structure())
    }

    pub(super) fn is_good(&self, node: Node<'_>) -> bool {
        // OPC UA may leave a good status empty.
        let is_good = |quality: Node<'_>| match quality.value() {
            Some(value) => self.quality_codes.is_good(value),
            None => quality.children().next().is_none(),
        };
        self.quality.find(node).is_none_or(is_good)
    }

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
            Format::Telegraf => Self {
                records: "metrics".into(),
                source: "name|tags".into(),
                values: "fields".into(),
                status: "fields.Quality".into(),
                ..flat
            },
            Format::Opcua => Self {
                records: "Messages".into(),
                source: "DataSetWriterId|DataSetWriterName".into(),
                values: "Payload|.".into(),
                header: "MessageType|DataSetWriterId|SequenceNumber".into(),
                publisher: "PublisherId".into(),
                wrapping: OPC_UA_WRAPPING,
                name: "DisplayName|NodeId".into(),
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
