//! Assigns each column of a file its role: value, time, label, key or quality.

use anyhow::{Context, Result, bail};
use levee_shared::{Value, words};

use crate::keys::KeySample;
use crate::long::{DataColumns, LongFormat};
use crate::quality::{Quality, holds_qualities};
use crate::text::Block;
use crate::time::{TimeColumn, holds_times, is_time_name};
use crate::{Options, labels, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    /// The time of the row, or another time.
    Time,
    /// The label in use, or another one.
    Label,
    Ignored,
    /// Says which series a row belongs to.
    Key,
    /// Says whether another column's value is good.
    Quality,
    /// In a long file, anything but the tag, the value and its quality.
    Unused,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub names: Vec<String>,
    pub roles: Vec<Role>,
    pub time: Option<TimeColumn>,
    pub label: Option<usize>,
    pub long: Option<LongFormat>,
    pub qualities: Vec<Quality>,
    /// Whether some columns were renamed from Zeek's field names.
    pub is_zeek: bool,
}

impl Layout {
    /// `extend_key_sample` may add later rows of the file for finding keys. Rows of totals are removed from `sample`.
    pub fn new(
        written: &[String],
        sample: &mut Block,
        options: &Options,
        extend_key_sample: impl FnOnce(&mut KeySample) -> Result<()>,
    ) -> Result<Self> {
        let names: Vec<_> = (0..written.len()).map(|column| name_of(column, written)).collect();
        let kept: Vec<_> = (0..names.len()).filter(|&column| !options.ignores(&names[column])).collect();
        let time = match &options.time_column {
            Some(wanted) => {
                Some(TimeColumn::at(column_named(wanted, &names).context("--time-column")?, sample, written))
            }
            None => TimeColumn::find(sample, written, &kept),
        };
        if let Some(time) = time {
            time.check_clock(sample, written, &kept)?;
            if (0..sample.rows()).any(|row| time.approximate(sample, row).is_some()) {
                sample.remove_summary(time.column, |sample, row| time.approximate(sample, row).is_some());
            }
        }
        let sample = &*sample;
        let looks_like_label = |column: usize| labels::looks_like_label(&names[column], sample, column);
        let ranked = (0..names.len()).filter_map(|column| Some((labels::priority(&names[column], options)?, column)));
        let may_guess = options.label.is_none() && options.labels.is_none();
        let likely = || kept.iter().copied().find(|&column| may_guess && looks_like_label(column));
        let label = ranked.min().map(|(_, column)| column).or_else(likely);
        let role = |(column, name): (usize, &String)| match time {
            _ if labels::is_label(name, options) => Role::Label,
            _ if options.ignores(name) => Role::Ignored,
            _ if looks_like_label(column) => Role::Label,
            Some(time) if time.columns().any(|own| own == column) || holds_times(sample, column, name) => Role::Time,
            Some(_) if is_time_name(name) && name.len() > 2 => Role::Time,
            _ => Role::Value,
        };
        let is_zeek = names.iter().zip(written).any(|(name, written)| name != written && !written.is_empty());
        let roles = names.iter().enumerate().map(role).collect();
        let mut layout = Self { roles, names, time, label, long: None, qualities: Vec::new(), is_zeek };
        layout.find_keys(written, sample, options, extend_key_sample)?;
        layout.find_qualities(sample);
        if let (Some(wanted), None) = (&options.label, &layout.long) {
            column_named(wanted, &layout.names).context("--label")?;
        }
        Ok(layout)
    }

    fn find_keys(
        &mut self,
        written: &[String],
        sample: &Block,
        options: &Options,
        extend_key_sample: impl FnOnce(&mut KeySample) -> Result<()>,
    ) -> Result<()> {
        let kept: Vec<_> = self.columns(Role::Value).map(|(column, _)| column).collect();
        let columns =
            DataColumns { kept: &kept, count: kept.len() + self.columns(Role::Ignored).count(), written, sample };
        self.long = match (&options.key[..], self.time) {
            ([none], _) if none == "none" => None,
            ([], None) => None,
            ([], Some(time)) if options.are_records || self.is_zeek => {
                LongFormat::find(&columns, &KeySample::new(sample, time, &[], written))?
            }
            (_, None) => bail!("--key: it has no time by which to line its series up"),
            ([], Some(time)) => {
                let mut key_sample = KeySample::new(sample, time, &kept, written);
                extend_key_sample(&mut key_sample)?;
                LongFormat::find(&columns, &key_sample)?
            }
            (keys, Some(_)) => {
                let keys = keys.iter().map(|key| column_named(key, &self.names)).collect::<Result<_>>();
                Some(LongFormat::with_keys(keys.context("--key")?, None, &columns))
            }
        };
        let Some(long) = &self.long else { return Ok(()) };
        for column in kept {
            if long.keys.contains(&column) {
                self.roles[column] = Role::Key;
            } else if long.value.is_some() && long.value != Some(column) {
                self.roles[column] = Role::Unused;
            }
        }
        Ok(())
    }

    /// In a wide file, a quality column follows its value column, and has that column's name as a prefix or `qual` in
    /// it.
    fn find_qualities(&mut self, sample: &Block) {
        self.qualities.extend(self.long.as_ref().and_then(|long| long.quality));
        for column in 1..self.names.len() {
            let (before, name) = (self.names[column - 1].to_lowercase(), self.names[column].to_lowercase());
            let name_fits = name.starts_with(&before) || name.contains("qual");
            if self.roles[column - 1..=column] == [Role::Value; 2] && name_fits && holds_qualities(sample, column) {
                self.qualities.push(Quality::new(column - 1, column, &name, sample));
            }
        }
        self.qualities.iter().for_each(|quality| self.roles[quality.column] = Role::Quality);
    }

    /// The labels in a block, whether they have a column or a tag.
    pub fn labels_in<'a>(&self, block: &'a Block, options: &Options) -> impl Iterator<Item = Value<'a>> + Clone {
        (0..block.rows()).filter_map(move |row| {
            let tagged =
                || self.long.as_ref().filter(|long| labels::priority(block.text(row, long.tag()), options).is_some());
            block.value(row, self.label.or_else(|| tagged()?.value)?)
        })
    }

    pub fn columns(&self, role: Role) -> impl Iterator<Item = (usize, &str)> {
        self.names.iter().map(String::as_str).enumerate().filter(move |&(column, _)| self.roles[column] == role)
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
