//! Decodes the payload formats that plants send into readings, with no I/O.
//!
//! ```text
//! message --Decoder--> named values --Names--> readings of the model's signals --Feeds--> readings to trust
//! ```
//!
//! [`Intake`] runs these steps for one detector. [`Encoder`] goes the other way, for replays and tests.

mod bare;
mod config;
mod diagnosis;
mod encoder;
mod feeds;
mod format;
mod influx;
mod intake;
mod json;
mod names;
mod quality;
mod records;
mod sink;
pub mod sparkplug;
#[cfg(test)]
mod tests;
mod wire;

pub use config::Config;
pub use encoder::Encoder;
pub use format::Format;
pub use intake::{Intake, IntakeOutput};
pub use json::Layout;
pub(crate) use names::{UnmatchedName, suffixes};
use sink::Sink;

pub use crate::mqtt::Message;

pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
/// How deep JSON values and Sparkplug templates may nest.
const MAX_NESTING: usize = 16;
/// The most bytes in a name, with its topic.
const MAX_NAME_BYTES: usize = 512;

/// A message for the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retain: bool,
}

impl Publication {
    pub fn new(topic: impl Into<String>, payload: impl Into<Vec<u8>>) -> Self {
        Self { topic: topic.into(), payload: payload.into(), retain: false }
    }

    /// As a subscriber that is already listening receives it.
    pub fn as_message(&self) -> Message<'_> {
        Message { topic: &self.topic, payload: &self.payload, retained: false }
    }
}

/// Why a message gave no readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Malformed(&'static str),
    #[error("{0}")]
    Wire(#[from] levee_shared::wire::Error),
    #[error("it is past the limit of {0}")]
    Limit(&'static str),
    #[error("it was retained, and may be of any age")]
    Retained,
    #[error("it repeats an earlier message")]
    Repeated,
    #[error("its aliases and types are in a birth message that was missed")]
    NoBirth,
    #[error("it names none of the model's signals")]
    Unmatched,
}

impl Refusal {
    pub const REASONS: [&'static str; 6] = ["malformed", "past_limit", "retained", "repeated", "no_birth", "unmatched"];

    /// One of [`Self::REASONS`], to count it under.
    pub fn reason(self) -> &'static str {
        let [malformed, past_limit, retained, repeated, no_birth, unmatched] = Self::REASONS;
        match self {
            Self::Malformed(_) | Self::Wire(_) => malformed,
            Self::Limit(_) => past_limit,
            Self::Retained => retained,
            Self::Repeated => repeated,
            Self::NoBirth => no_birth,
            Self::Unmatched => unmatched,
        }
    }
}

/// Reads one format. Values that it put in the sink before an error are discarded.
trait Decoder: Send {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal>;

    /// Stops waiting for whatever is overdue at the sink's uptime.
    fn expire(&mut self, _sink: &mut Sink) {}

    /// Forgets what earlier messages declared, since later ones may have been missed.
    fn forget(&mut self) {}
}

fn decoder(config: &Config) -> Box<dyn Decoder> {
    match config.format {
        Format::Postcard => Box::new(wire::Wire),
        Format::Sparkplug => Box::new(sparkplug::Host::new(config.rebirth)),
        Format::Bare => Box::new(bare::Bare),
        Format::Influx => Box::new(influx::Influx::default()),
        format => Box::new(json::Json::new(config.paths.clone().unwrap_or_else(|| Layout::preset(format)))),
    }
}

fn text_of(payload: &[u8]) -> Result<&str, Refusal> {
    let text = str::from_utf8(payload).map_err(|_| Refusal::Malformed("it is not UTF-8 text"))?;
    // Firmware in C often sends its string's terminator too.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\0'))
}
