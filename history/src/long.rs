//! A file with several series in the same columns, and a key on each row that says which.

use anyhow::Result;
use levee_shared::Value;

use crate::keys::{Excerpt, is_name};
use crate::names::is_among;
use crate::text::{Block, Cell};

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

#[derive(Clone, Debug)]
pub struct Long {
    /// At least one. Once a block is [prepared](Self::prepare), the first holds them all, joined by dots.
    pub keys: Vec<usize>,
    /// `None` if there are several columns of values, so that a signal is named by its key and its column.
    pub value: Option<usize>,
    pub quality: Option<usize>,
    pub good: GoodCodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoodCodes {
    /// 1 in WinCC's validity, 100 in GE's percentage, 128 in Siemens' codes and from 192 in OPC's.
    Positive,
    /// As OPC UA's status codes.
    AlsoZero,
    /// As in Wonderware, where 1 is bad.
    ZeroButNotOne,
}

/// The columns that are neither times nor labels, and what the first rows show of them.
pub struct Columns<'a> {
    pub kept: &'a [usize],
    /// With those that `--ignore` names, which must not change what the other signals are called.
    pub count: usize,
    pub written: &'a [String],
    pub sample: &'a Block,
}

impl Long {
    /// By the usual names if it has them, and otherwise by its content.
    pub fn find(columns: &Columns<'_>, excerpt: &Excerpt) -> Result<Option<Self>> {
        let (tag, value) = columns.tag_and_value().unzip();
        let others = columns.count - usize::from(columns.quality().is_some());
        let keys = match (excerpt.keys(tag, others, columns.written), tag) {
            (Ok(keys), _) if !keys.is_empty() => keys,
            (_, Some(tag)) => vec![tag],
            (found, None) => return found.map(|_| None),
        };
        Ok(Some(Self::with_keys(keys, value, columns)))
    }

    pub fn with_keys(keys: Vec<usize>, value: Option<usize>, columns: &Columns<'_>) -> Self {
        let quality = columns.quality();
        let mut rest = columns.kept.iter().copied().filter(|&it| !keys.contains(&it) && Some(it) != quality);
        let is_narrow = columns.count == keys.len() + 1 + usize::from(quality.is_some());
        let value = value.or_else(|| rest.next().filter(|_| is_narrow)).or_else(|| columns.value());
        let quality = quality.filter(|column| value.is_some() && !keys.contains(column));
        let good =
            value.zip(quality).map_or(GoodCodes::Positive, |(value, quality)| columns.good_codes(value, quality));
        Self { keys, value, quality, good }
    }

    pub fn tag(&self) -> usize {
        self.keys[0]
    }

    /// Joins the keys, and marks as bad each value that is absent or whose quality says so.
    pub fn prepare(&self, block: &mut Block) {
        for row in 0..block.rows() {
            if self.keys.len() > 1 {
                let key = self.keys.iter().map(|&column| block.spelling(row, column)).collect::<Vec<_>>().join(".");
                block.set_text(row, self.tag(), &key);
            }
            let Some(value) = self.value else { continue };
            let quality = self.quality.and_then(|column| block.value(row, column));
            if block.value(row, value).is_none() || quality.is_some_and(|quality| !self.is_good(quality)) {
                block.set(row, value, Cell::BAD);
            }
        }
    }

    fn is_good(&self, quality: Value<'_>) -> bool {
        match quality {
            Value::Number(0.0) => self.good != GoodCodes::Positive,
            Value::Number(1.0) => self.good != GoodCodes::ZeroButNotOne,
            Value::Number(code) => matches!(code, 100.0 | 128.0 | 192.0..256.0),
            Value::Text(text) => {
                text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("good"))
                    || is_among(&["ok", "true", "valid"], text)
            }
            Value::Bad => false,
        }
    }
}

impl Columns<'_> {
    fn named(&self, names: &[&str], fits: impl Fn(usize) -> bool) -> Option<usize> {
        let called = |name| self.kept.iter().copied().find(|&it| is_among(&[name], &self.written[it]) && fits(it));
        names.iter().copied().find_map(called)
    }

    fn is_text(&self, column: usize) -> bool {
        (0..self.sample.rows()).all(|row| is_name(self.sample.text(row, column)))
    }

    fn tag_and_value(&self) -> Option<(usize, usize)> {
        if self.written.iter().all(String::is_empty) {
            let [first, second]: [usize; 2] = self.kept.try_into().ok()?;
            return self.is_text(first).then_some((first, second));
        }
        // A numeric `id` numbers the rows.
        self.named(TAG_NAMES, |column| self.is_text(column) || !is_among(&["id"], &self.written[column]))
            .zip(self.value())
    }

    fn value(&self) -> Option<usize> {
        self.named(VALUE_NAMES, |column| self.written[column].len() > 1 || self.written.len() <= 4)
    }

    fn quality(&self) -> Option<usize> {
        let is_code = |row, column| {
            self.sample.value(row, column).is_none_or(|it| !matches!(it, Value::Number(code) if code.fract() != 0.0))
        };
        let is_quality = |&column: &usize| {
            self.written[column].to_lowercase().ends_with("quality")
                && (0..self.sample.rows()).all(|row| is_code(row, column))
        };
        // Beside columns of measurements, Q is a flow and Status a pump's.
        let named = self.value().and_then(|_| self.named(QUALITY_NAMES, |_| true));
        named.or_else(|| self.kept.iter().copied().find(is_quality))
    }

    /// Most readings are good, so if most that have a value have the code 0, and none has a usual good one, 0 is good.
    fn good_codes(&self, value: usize, quality: usize) -> GoodCodes {
        let has_number = |&row: &usize| matches!(self.sample.value(row, value), Some(Value::Number(_)));
        let codes: Vec<_> = (0..self.sample.rows())
            .filter(has_number)
            .map(|row| self.sample.cells(row)[quality].number_or_nan())
            .collect();
        let is_mostly_zero = 10 * codes.iter().filter(|&&code| code == 0.0).count() > 8 * codes.len();
        match &self.written[quality] {
            name if is_among(&["status", "statuscode"], name) => GoodCodes::AlsoZero,
            name if is_mostly_zero && codes.iter().all(|&code| code < 100.0) && !is_among(&["validity"], name) => {
                GoodCodes::ZeroButNotOne
            }
            _ => GoodCodes::Positive,
        }
    }
}
