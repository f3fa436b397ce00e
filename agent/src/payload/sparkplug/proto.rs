//! The parts of the Sparkplug B payload schema that Levee uses. Decoding skips every other field.

use levee_shared::Time;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Payload {
    /// Milliseconds since 1970.
    #[prost(uint64, optional, tag = "1")]
    pub timestamp: Option<u64>,
    #[prost(message, repeated, tag = "2")]
    pub metrics: Vec<Metric>,
    #[prost(uint64, optional, tag = "3")]
    pub seq: Option<u64>,
    /// Says what the body is.
    #[prost(string, optional, tag = "4")]
    pub uuid: Option<String>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub body: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Metric {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(uint64, optional, tag = "2")]
    pub alias: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = "4")]
    pub datatype: Option<u32>,
    #[prost(bool, tag = "5")]
    pub is_historical: bool,
    #[prost(bool, tag = "7")]
    pub is_null: bool,
    #[prost(message, optional, boxed, tag = "9")]
    pub properties: Option<Box<PropertySet>>,
    #[prost(oneof = "Datum", tags = "10, 11, 12, 13, 14, 15, 18")]
    pub value: Option<Datum>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Datum {
    #[prost(uint32, tag = "10")]
    Int(u32),
    #[prost(uint64, tag = "11")]
    Long(u64),
    #[prost(float, tag = "12")]
    Float(f32),
    #[prost(double, tag = "13")]
    Double(f64),
    #[prost(bool, tag = "14")]
    Boolean(bool),
    #[prost(string, tag = "15")]
    Text(String),
    #[prost(message, tag = "18")]
    Template(Template),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Template {
    #[prost(message, repeated, tag = "2")]
    pub metrics: Vec<Metric>,
    #[prost(bool, tag = "5")]
    pub is_definition: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PropertySet {
    #[prost(string, repeated, tag = "1")]
    pub keys: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<PropertyValue>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PropertyValue {
    #[prost(uint32, optional, tag = "3")]
    pub int_value: Option<u32>,
    #[prost(uint64, optional, tag = "4")]
    pub long_value: Option<u64>,
}

/// A payload or a template with nothing but its nesting, which takes little memory to decode.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Outline {
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<MetricOutline>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct MetricOutline {
    #[prost(message, optional, boxed, tag = "18")]
    template: Option<Box<Outline>>,
}

impl Outline {
    pub fn count_metrics(&self) -> usize {
        self.metrics.iter().map(|metric| 1 + metric.template.as_deref().map_or(0, Self::count_metrics)).sum()
    }
}

/// The schema's `DataType`.
pub mod datatype {
    pub const INT8: u32 = 1;
    pub const INT16: u32 = 2;
    pub const INT32: u32 = 3;
    pub const INT64: u32 = 4;
    pub const DOUBLE: u32 = 10;
    pub const BOOLEAN: u32 = 11;
    pub const STRING: u32 = 12;
    pub const DATE_TIME: u32 = 13;
}

const GOOD_QUALITY: u64 = 192;

impl Metric {
    /// A metric with its name and type, as a birth declares it. Without a value it is null.
    pub fn named(name: &str, datatype: u32, value: Option<Datum>) -> Self {
        Self { name: Some(name.into()), datatype: Some(datatype), is_null: value.is_none(), value, ..Self::default() }
    }

    pub fn is_good(&self) -> bool {
        let mut properties = self.properties.iter().flat_map(|set| set.keys.iter().zip(&set.values));
        let quality = properties.find(|(key, _)| key.eq_ignore_ascii_case("Quality"));
        let code = quality.and_then(|(_, quality)| quality.int_value.map(u64::from).or(quality.long_value));
        !self.is_null && code.is_none_or(|code| code == GOOD_QUALITY)
    }

    /// The bits of an integer, whichever field carries them.
    pub fn bits(&self) -> Option<u64> {
        match self.value {
            Some(Datum::Int(bits)) => Some(bits.into()),
            Some(Datum::Long(bits)) => Some(bits),
            _ => None,
        }
    }
}

/// A device without a clock sends 0.
pub fn time(millis: Option<u64>) -> Option<Time> {
    let millis = i64::try_from(millis?).unwrap_or(i64::MAX);
    (millis > 0).then(|| Time::from_micros(millis.saturating_mul(1000)))
}

pub fn millis(time: Time) -> u64 {
    (time.micros() / 1000).max(0) as u64
}
