//! Long files, in which several series share the same columns and a key on each row names the series.

use anyhow::Result;

use crate::keys::{KeySample, holds_names};
use crate::names::is_among;
use crate::quality::{Quality, holds_codes, holds_qualities};
use crate::text::{Block, Cell};

#[rustfmt::skip]
const TAG_NAMES: &[&str] = &[
    "tagname", "tag", "varname", "tagpath", "tagid", "path", "name", "signal", "sensor", "sensorid", "variable",
    "point", "pointname", "item", "itemid", "nodeid", "metric", "field", "key", "topic", "id",
];
const VALUE_NAMES: &[&str] = &["value", "varvalue", "tagvalue", "val", "v", "reading", "wert"];
const QUALITY_NAMES: &[&str] =
    &["quality", "dataquality", "qualitycode", "validity", "q", "qc", "isgood", "isvalid", "status", "statuscode"];

#[derive(Clone, Debug)]
pub struct LongFormat {
    /// The key columns, at least one. [`Self::prepare`] joins their cells with dots into the first, to make the tag.
    pub keys: Vec<usize>,
    /// `None` if there are several columns of values, so that a signal is named by its key and its column.
    pub value: Option<usize>,
    pub quality: Option<Quality>,
}

/// The columns that are neither times nor labels (`kept`), with the file's header and sample.
pub struct DataColumns<'a> {
    pub kept: &'a [usize],
    /// Their number, including ignored columns, so that `--ignore` does not change the names of other signals.
    pub count: usize,
    pub written: &'a [String],
    pub sample: &'a Block,
}

impl LongFormat {
    /// Recognises a long file by the usual column names, or else by its content.
    pub fn find(columns: &DataColumns<'_>, key_sample: &KeySample) -> Result<Option<Self>> {
        let (tag, value) = columns.tag_and_value().unzip();
        let others = columns.count - usize::from(columns.quality().is_some());
        let keys = match (key_sample.keys(tag, others, columns.written), tag) {
            (Ok(keys), _) if !keys.is_empty() => keys,
            (_, Some(tag)) => vec![tag],
            (found, None) => return found.map(|_| None),
        };
        Ok(Some(Self::with_keys(keys, value, columns)))
    }

    pub fn with_keys(keys: Vec<usize>, value: Option<usize>, columns: &DataColumns<'_>) -> Self {
        let quality = columns.quality();
        let mut rest = columns.kept.iter().copied().filter(|&it| !keys.contains(&it) && Some(it) != quality);
        let is_narrow = columns.count == keys.len() + 1 + usize::from(quality.is_some());
        let value = value.or_else(|| rest.next().filter(|_| is_narrow)).or_else(|| columns.value());
        let quality = value.zip(quality.filter(|column| !keys.contains(column)));
        let quality =
            quality.map(|(value, column)| Quality::new(value, column, &columns.written[column], columns.sample));
        Self { keys, value, quality }
    }

    pub fn tag(&self) -> usize {
        self.keys[0]
    }

    /// Joins the keys, and marks as bad each value that is absent.
    pub fn prepare(&self, block: &mut Block) {
        for row in 0..block.rows() {
            if self.keys.len() > 1 {
                let key = self.keys.iter().map(|&column| block.display(row, column)).collect::<Vec<_>>().join(".");
                block.set_text(row, self.tag(), &key);
            }
            if let Some(value) = self.value.filter(|&value| block.value(row, value).is_none()) {
                block.set(row, value, Cell::BAD);
            }
        }
    }
}

impl DataColumns<'_> {
    fn named(&self, names: &[&str], fits: impl Fn(usize) -> bool) -> Option<usize> {
        let called = |name| self.kept.iter().copied().find(|&it| is_among(&[name], &self.written[it]) && fits(it));
        names.iter().copied().find_map(called)
    }

    fn tag_and_value(&self) -> Option<(usize, usize)> {
        if self.written.iter().all(String::is_empty) {
            let [first, second]: [usize; 2] = self.kept.try_into().ok()?;
            return holds_names(self.sample, first).then_some((first, second));
        }
        // A numeric `id` numbers the rows.
        self.named(TAG_NAMES, |column| holds_names(self.sample, column) || !is_among(&["id"], &self.written[column]))
            .zip(self.value())
    }

    fn value(&self) -> Option<usize> {
        self.named(VALUE_NAMES, |column| self.written[column].len() > 1 || self.written.len() <= 4)
    }

    fn quality(&self) -> Option<usize> {
        let is_quality = |&&column: &&usize| {
            let name_fits = self.written[column].to_lowercase().contains("qualit");
            (name_fits && holds_codes(self.sample, column)) || holds_qualities(self.sample, column)
        };
        // Trust these names only beside a value column. In a wide file, `Q` is a flow and `Status` is a pump's.
        let named = self.value().and_then(|_| self.named(QUALITY_NAMES, |_| true));
        named.or_else(|| self.kept.iter().find(is_quality).copied())
    }
}
