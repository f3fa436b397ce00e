//! What each column of a file is for.

use anyhow::{Context, Result, bail};
use levee_shared::{Value, words};

use crate::keys::Excerpt;
use crate::long::{Columns, Long};
use crate::quality::{Quality, holds_qualities};
use crate::text::Block;
use crate::time::{TimeColumn, gives_times, is_time_name};
use crate::{Options, labels, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Value,
    /// The time of the row, or another time.
    Time,
    /// The label in use, or another one.
    Label,
    Ignored,
    /// It says which series a row belongs to.
    Key,
    /// It says whether another column's value is good.
    Quality,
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
    pub qualities: Vec<Quality>,
    /// Whether some of the names stand for fields that Zeek calls otherwise.
    pub is_zeek: bool,
}

impl Layout {
    /// `look_further` adds to an excerpt what the rest of the file shows of its keys. The sample loses any summary.
    pub fn new(
        written: &[String],
        sample: &mut Block,
        options: &Options,
        look_further: impl FnOnce(&mut Excerpt) -> Result<()>,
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
            if (0..sample.rows()).any(|row| time.roughly(sample, row).is_some()) {
                sample.remove_summary(time.column, |sample, row| time.roughly(sample, row).is_some());
            }
        }
        let sample = &*sample;
        let looks_like_label = |column: usize| labels::looks_like_one(&names[column], sample, column);
        let claims = (0..names.len()).filter_map(|column| Some((labels::claim(&names[column], options)?, column)));
        let is_open = options.label.is_none() && options.labels.is_none();
        let likely = || kept.iter().copied().find(|&column| is_open && looks_like_label(column));
        let label = claims.min().map(|(_, column)| column).or_else(likely);
        let role = |(column, name): (usize, &String)| match time {
            _ if labels::is_label(name, options) => Role::Label,
            _ if options.ignores(name) => Role::Ignored,
            _ if looks_like_label(column) => Role::Label,
            Some(time) if time.columns().any(|own| own == column) || gives_times(sample, column, name) => Role::Time,
            Some(_) if is_time_name(name) && name.len() > 2 => Role::Time,
            _ => Role::Value,
        };
        let is_zeek = names.iter().zip(written).any(|(name, written)| name != written && !written.is_empty());
        let roles = names.iter().enumerate().map(role).collect();
        let mut layout = Self { roles, names, time, label, long: None, qualities: Vec::new(), is_zeek };
        layout.find_keys(written, sample, options, look_further)?;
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
        look_further: impl FnOnce(&mut Excerpt) -> Result<()>,
    ) -> Result<()> {
        let kept: Vec<_> = self.columns(Role::Value).map(|(column, _)| column).collect();
        let columns = Columns { kept: &kept, count: kept.len() + self.columns(Role::Ignored).count(), written, sample };
        self.long = match (&options.key[..], self.time) {
            ([none], _) if none == "none" => None,
            ([], None) => None,
            ([], Some(time)) if options.are_records || self.is_zeek => {
                Long::find(&columns, &Excerpt::new(sample, time, &[], written))?
            }
            (_, None) => bail!("--key: it has no time by which to line its series up"),
            ([], Some(time)) => {
                let mut excerpt = Excerpt::new(sample, time, &kept, written);
                look_further(&mut excerpt)?;
                Long::find(&columns, &excerpt)?
            }
            (keys, Some(_)) => {
                let keys = keys.iter().map(|key| column_named(key, &self.names)).collect::<Result<_>>();
                Some(Long::with_keys(keys.context("--key")?, None, &columns))
            }
        };
        let Some(long) = &self.long else { return Ok(()) };
        for column in kept {
            if long.keys.contains(&column) {
                self.roles[column] = Role::Key;
            } else if long.value.is_some() && long.value != Some(column) {
                self.roles[column] = Role::Spare;
            }
        }
        Ok(())
    }

    /// In a file with a column for each signal, a quality follows its value, under a name that says so.
    fn find_qualities(&mut self, sample: &Block) {
        self.qualities.extend(self.long.as_ref().and_then(|long| long.quality));
        for column in 1..self.names.len() {
            let (before, name) = (self.names[column - 1].to_lowercase(), self.names[column].to_lowercase());
            let is_called_so = name.starts_with(&before) || name.contains("qual");
            if self.roles[column - 1..=column] == [Role::Value; 2] && is_called_so && holds_qualities(sample, column) {
                self.qualities.push(Quality::new(column - 1, column, &name, sample));
            }
        }
        self.qualities.iter().for_each(|quality| self.roles[quality.column] = Role::Quality);
    }

    /// The labels in a block, whether they have a column or a tag.
    pub fn labels_in<'a>(&self, block: &'a Block, options: &Options) -> impl Iterator<Item = Value<'a>> + Clone {
        (0..block.rows()).filter_map(move |row| {
            let tagged =
                || self.long.as_ref().filter(|long| labels::claim(block.text(row, long.tag()), options).is_some());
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
