//! How a detector's messages are to be read, from flags or from its config.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer};

use super::{Format, Layout, sparkplug};
use crate::{duration, mqtt};

/// A source that reports by exception is presumed dead after this many periods of silence.
const SILENT_PERIODS: u32 = 3;
const MIN_DEFAULT_SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[group(id = "payload")]
pub struct Config {
    /// The form that messages take
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// The name under which one of the model's signals arrives; may be repeated
    #[arg(long = "map", value_name = "SIGNAL=NAME", value_parser = parse_mapping)]
    #[serde(deserialize_with = "pairs")]
    pub names: Vec<(String, String)>,
    /// Whether sources send only changes [default: true for sparkplug, kepware and opcua]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub by_exception: Option<bool>,
    /// How long a source that sends only changes may be silent, such as 5m [default: 3 periods, at least 10s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    #[serde(deserialize_with = "duration::deserialize")]
    pub silence: Option<Duration>,
    /// Ask Sparkplug nodes for a rebirth when theirs was missed. This publishes a command (NCMD) to the plant
    #[arg(long)]
    pub rebirth: bool,
    /// Where things are in a JSON message that no preset fits.
    #[arg(skip)]
    pub paths: Option<Layout>,
}

impl From<Format> for Config {
    fn from(format: Format) -> Self {
        Self { format, ..Self::default() }
    }
}

impl Config {
    /// Refuses a topic filter that would miss messages that the format depends on.
    pub fn check_topic(&self, filter: &str) -> Result<()> {
        ensure!(
            self.format != Format::Sparkplug || (!mqtt::is_shared(filter) && sparkplug::covers_whole_nodes(filter)),
            "the topic filter {filter:?} would miss Sparkplug births, deaths or devices; \
             use spBv1.0/GROUP/# or spBv1.0/GROUP/+/NODE/#"
        );
        Ok(())
    }

    pub(super) fn validate(&self) -> Result<()> {
        let format = self.format;
        ensure!(self.paths.is_none() || format == Format::Json, "`paths` needs the format json, not {format}");
        ensure!(!self.rebirth || format == Format::Sparkplug, "`rebirth` needs the format sparkplug, not {format}");
        Ok(())
    }

    pub(crate) fn is_by_exception(&self) -> bool {
        self.by_exception.unwrap_or(matches!(self.format, Format::Sparkplug | Format::Kepware | Format::Opcua))
    }

    pub(super) fn longest_silence(&self, period: Duration) -> Duration {
        self.silence.unwrap_or(period.saturating_mul(SILENT_PERIODS).max(MIN_DEFAULT_SILENCE))
    }
}

fn parse_mapping(text: &str) -> Result<(String, String), &'static str> {
    let (signal, name) = text.split_once('=').ok_or("write the model's signal, then =, then the name that arrives")?;
    Ok((signal.to_owned(), name.to_owned()))
}

fn pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, String)>, D::Error> {
    Ok(BTreeMap::<String, String>::deserialize(deserializer)?.into_iter().collect())
}
