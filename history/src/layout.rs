//! What each column of a file is for.

use anyhow::{Context, Result};
use levee_shared::{Value, words};

use crate::names::{self, is_among};
use crate::text::{Block, Cell};
use crate::time::{TimeColumn, holds_times, is_time_name};
use crate::{Options, labels};

const TAG_NAMES: &[&str] = &[
    "tagname",
    "tag",
    "varname",
    "tagpath",
    "tagid",
    "path",
    "name",
    "signal",
    "sensor",
    "sensorid",
    "variable",
    "point",
    "pointname",
    "item",
    "itemid",
    "nodeid",
    "metric",
    "field",
    "key",
    "topic",
    "id",
];
const VALUE_NAMES: &[&str] = &["value", "varvalue", "tagvalue", "val", "v", "reading", "wert"];
const QUALITY_NAMES: &[&str] = &["quality", "dataquality", "qualitycode", "validity", "q", "status", "statuscode"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    /// The time of the row, or another time.
    Time,
    /// The label in use, or another one.
    Label,
    Ignored,
    /// In a long file, anything but the tag, the value and its quality.
    Spare,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub names: Vec<String>,
    pub roles: Vec<Role>,
    pub time: Option<TimeColumn>,
    pub label: Option<usize>,
    pub long: Option<Long>,
    /// Whether some of the names stand for fields that Zeek calls otherwise.
    pub is_zeek: bool,
}

/// The columns of a file with a row for each reading.
#[derive(Clone, Copy, Debug)]
pub struct Long {
    pub tag: usize,
    pub value: usize,
    quality: Option<usize>,
    /// OPC UA's status codes are 0 when good, where a quality of 0 is bad.
    zero_is_good: bool,
}

impl Layout {
    pub fn new(written: &[String], sample: &Block, options: &Options) -> Result<Self> {
        let names: Vec<_> = (0..written.len()).map(|column| name_of(column, written)).collect();
        let kept: Vec<_> = (0..names.len()).filter(|&column| !options.ignores(&names[column])).collect();
        let time = match &options.time_column {
            Some(wanted) => {
                Some(TimeColumn::at(column_named(wanted, &names).context("--time-column")?, sample, written))
            }
            None => TimeColumn::find(sample, written, &kept),
        };
        let long = time.and_then(|time| Long::find(written, &kept, time, sample));
        let claims = (0..names.len()).filter_map(|column| Some((labels::claim(&names[column], options)?, column)));
        let label = claims.min().map(|(_, column)| column);
        if let (Some(wanted), None) = (&options.label, long) {
            column_named(wanted, &names).context("--label")?;
        }
        let role = |(column, name): (usize, &String)| match time {
            _ if labels::is_label(name, options) => Role::Label,
            _ if options.ignores(name) => Role::Ignored,
            Some(time) if time.column == column || holds_times(sample, column) => Role::Time,
            Some(_) if is_time_name(name) && name.len() > 2 => Role::Time,
            _ if long.is_some_and(|long| ![Some(long.tag), Some(long.value), long.quality].contains(&Some(column))) => {
                Role::Spare
            }
            _ => Role::Value,
        };
        let is_zeek = names.iter().zip(written).any(|(name, written)| name != written && !written.is_empty());
        Ok(Self { roles: names.iter().enumerate().map(role).collect(), names, time, label, long, is_zeek })
    }

    /// The labels in a block, whether they have a column or a tag.
    pub fn labels_in<'a>(&self, block: &'a Block, options: &Options) -> impl Iterator<Item = Value<'a>> + Clone {
        (0..block.rows()).filter_map(move |row| {
            let tagged = || self.long.filter(|long| labels::claim(block.text(row, long.tag), options).is_some());
            block.value(row, self.label.or_else(|| Some(tagged()?.value))?)
        })
    }

    pub fn columns(&self, role: Role) -> impl Iterator<Item = (usize, &str)> {
        self.names.iter().map(String::as_str).enumerate().filter(move |&(column, _)| self.roles[column] == role)
    }
}

impl Long {
    fn find(written: &[String], kept: &[usize], time: TimeColumn, sample: &Block) -> Option<Self> {
        let others =
            || kept.iter().copied().filter(|&column| column != time.column && Some(column) != time.clock_column);
        let named = |names: &[&str], fits: &dyn Fn(usize) -> bool| {
            names.iter().find_map(|&name| others().find(|&column| is_among(&[name], &written[column]) && fits(column)))
        };
        let is_name = |text: &str| !text.is_empty() && !words::is_status(text) && words::digital_state(text).is_none();
        let is_text = |column| (0..sample.rows()).all(|row| is_name(sample.text(row, column)));
        let (tag, value) = if written.iter().all(String::is_empty) {
            let [first, second]: [usize; 2] = others().collect::<Vec<_>>().try_into().ok()?;
            is_text(first).then_some((first, second))?
        } else {
            // A numeric `id` numbers the rows.
            let tag = named(TAG_NAMES, &|column| is_text(column) || !is_among(&["id"], &written[column]))?;
            (tag, named(VALUE_NAMES, &|column| written[column].len() > 1 || written.len() <= 4)?)
        };
        let quality = named(QUALITY_NAMES, &|_| true);
        let zero_is_good = quality.is_some_and(|column| is_among(&["status", "statuscode"], &written[column]));
        Some(Self { tag, value, quality, zero_is_good })
    }

    /// Marks as bad each value that is absent or whose quality says so.
    pub fn apply_quality(&self, block: &mut Block) {
        for row in 0..block.rows() {
            let quality = self.quality.and_then(|column| block.value(row, column));
            if block.value(row, self.value).is_none() || quality.is_some_and(|quality| !self.is_good(quality)) {
                block.set(row, self.value, Cell::BAD);
            }
        }
    }

    /// Good is 1 in WinCC's validity, 100 in GE's percentage, 128 in Siemens' codes and from 192 in OPC's.
    fn is_good(&self, quality: Value<'_>) -> bool {
        match quality {
            Value::Number(0.0) => self.zero_is_good,
            Value::Number(code) => matches!(code, 1.0 | 100.0 | 128.0 | 192.0..256.0),
            Value::Text(text) => {
                text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("good"))
                    || is_among(&["ok", "true", "valid"], text)
            }
            Value::Bad => false,
        }
    }
}

/// Zeek's fields take the names that ToN_IoT gives them, and a nameless column takes its number.
fn name_of(column: usize, written: &[String]) -> String {
    match (written[column].as_str(), words::flow_field(&written[column])) {
        ("", _) => format!("column_{}", column + 1),
        (name, field) if name == field || written.iter().any(|other| other == field) => name.to_owned(),
        (_, field) => field.to_owned(),
    }
}

fn column_named(wanted: &str, names: &[String]) -> Result<usize> {
    names::position(wanted, names)
        .with_context(|| format!("it has no column {}", names::with_nearest(wanted, names.iter().map(String::as_str))))
}
