//! The command-line options for reading history.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use levee_shared::manifest::MAX_PERIOD;

#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "history")]
pub struct Options {
    /// The column that marks attacks [default: one named like ATT_FLAG, label or anomaly]
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    pub label: Option<String>,

    /// A file with the start and the end of each attack, ends included
    #[arg(long, value_name = "FILE", conflicts_with = "label", help_heading = HEADING)]
    pub labels: Option<PathBuf>,

    /// The labels that mean normal, so that all others are attacks [default: 0, or a word like normal or benign]
    #[arg(long, value_name = "LABEL,...", value_delimiter = ',', allow_negative_numbers = true)]
    #[arg(conflicts_with = "labels", help_heading = HEADING)]
    pub normal_labels: Vec<String>,

    /// Columns or tags to leave out
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', help_heading = HEADING)]
    pub ignore: Vec<String>,

    /// The column or tag that holds one of the model's signals, if it has been renamed; may be repeated
    #[arg(long, value_name = "SIGNAL=NAME", value_parser = mapping, help_heading = HEADING)]
    pub map: Vec<(String, String)>,

    /// A time range to leave out, ends included, such as 2026-03-01..2026-03-04T12:00
    #[arg(long, value_name = "FROM..TO", help_heading = HEADING)]
    pub exclude: Vec<TimeRange>,

    /// The column that holds the time [default: the first that reads as one]
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    pub time_column: Option<String>,

    /// The columns that say which series a row belongs to, or `none` [default: settled from the data]
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', help_heading = HEADING)]
    pub key: Vec<String>,

    /// How to read a date such as 03/04/26 [default: settled from the data]
    #[arg(long, value_name = "ORDER", help_heading = HEADING)]
    pub date_order: Option<DateOrder>,

    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get, help_heading = HEADING)]
    pub time_zone: Option<TimeZone>,

    /// The time between frames, such as 10s or 1h [default: the data's own, or 1s where it has no times]
    #[arg(long, value_name = "TIME", value_parser = period, help_heading = HEADING)]
    pub period: Option<Duration>,

    /// The decimal mark in a number such as 1,234 [default: settled from the data]
    #[arg(long, value_name = "MARK", help_heading = HEADING)]
    pub decimal: Option<DecimalMark>,

    /// Words or numbers that stand for no value, beside the usual status text
    #[arg(long, value_name = "TEXT,...", value_delimiter = ',', allow_negative_numbers = true, help_heading = HEADING)]
    pub missing: Vec<String>,

    /// Whether a value holds until its next one, as in an export on change [default: settled from the data]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(help_heading = HEADING)]
    pub on_change: Option<bool>,

    /// Each row is judged alone, as a network flow is, so a column that takes turns is a field and no key.
    #[arg(skip)]
    pub are_records: bool,
}

const HEADING: &str = "Reading history";

impl Options {
    pub fn as_records_if(&self, are_records: bool) -> Self {
        Self { are_records, ..self.clone() }
    }

    pub(crate) fn ignores(&self, name: &str) -> bool {
        self.ignore.iter().any(|typed| crate::names::means(typed, name))
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DecimalMark {
    #[default]
    Point,
    Comma,
}

/// Two times as typed. They are parsed later, once the files have shown the order of day and month.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub from: String,
    pub to: String,
}

impl FromStr for TimeRange {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text.split_once("..").ok_or("write a range as FROM..TO")?;
        Ok(Self { from: from.trim().into(), to: to.trim().into() })
    }
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let (signal, name) = text.split_once('=').ok_or("write the model's signal, then =, then its name in the file")?;
    Ok((signal.to_owned(), name.to_owned()))
}

fn period(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<SignedDuration>().ok().and_then(|span| Duration::try_from(span).ok());
    span.filter(|span| (Duration::from_micros(1)..=MAX_PERIOD).contains(span))
        .ok_or("write a span from a microsecond to a year, such as 500ms, 10s, 5m or 24h")
}
