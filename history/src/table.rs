//! A labelled table with its columns as they are written, for classifiers to choose and encode.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use levee_shared::words::list;
use levee_shared::{Time, Value};

use crate::layout::Role;
use crate::rows::{is_absence, not_a_number};
use crate::{History, Label, limits};

/// All columns except labels and ignored ones. An unset cell is NaN in a numeric column, and keeps its text otherwise.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<Column>,
    pub labels: Vec<Label>,
    /// The name of the column that `labels` came from.
    pub label_column: Option<String>,
    /// The name of the column that holds times. It is among `columns`.
    pub time_column: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Numbers(Vec<f64>),
    /// Each distinct text, and each row's position among them.
    Texts {
        words: Vec<String>,
        codes: Vec<u32>,
    },
}

impl History {
    /// Every row in the order written. Files may have different columns; a row is unset in those that its file lacks.
    pub fn table(&self) -> Result<Table> {
        let (mut builders, mut labels, mut start) = (Vec::<ColumnBuilder>::new(), Vec::new(), Time::EPOCH);
        for (number, input) in self.files.inputs.iter().enumerate() {
            let (name, layout) = (&input.source.name, &input.layout);
            ensure!(
                layout.long.is_none(),
                "{name}: it has a row for each reading, and a classifier needs a column for each field"
            );
            let mut columns: Vec<_> = layout.columns(Role::Value).chain(layout.columns(Role::Time)).collect();
            columns.sort_unstable();
            let mut slots = Vec::new();
            for &(column, name) in &columns {
                let slot = builders.iter().position(|builder| builder.name == name).unwrap_or_else(|| {
                    builders.push(ColumnBuilder { name: name.to_owned(), ..ColumnBuilder::default() });
                    builders.len() - 1
                });
                builders[slot].pad_to(labels.len());
                slots.push((column, slot));
            }
            self.for_each_record(number, &mut start, |row, label| {
                labels.push(label);
                slots.iter().for_each(|&(column, slot)| builders[slot].push(row.value(column), || row.place(column)));
                limits::check_values((labels.len() * builders.len()) as u64).with_context(|| name.clone())
            })?;
        }
        ensure!(!labels.is_empty(), "no rows are left to read; check --exclude");
        self.files.legend.note_attack_kinds(&self.files.notes);
        builders.iter_mut().for_each(|builder| builder.pad_to(labels.len()));
        let with_status =
            list(builders.iter().filter(|builder| builder.has_status_among_numbers()).map(|builder| &builder.name));
        if !with_status.is_empty() {
            self.files.notes.warn(format!("status text or NaN counts as missing in {with_status}"));
        }
        let layout = &self.files.inputs[0].layout;
        Ok(Table {
            columns: builders.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?,
            labels,
            label_column: layout.label.map(|column| layout.names[column].clone()),
            time_column: layout.time.map(|time| layout.names[time.column].clone()),
        })
    }
}

/// A column whose type is not known until its last row.
#[derive(Default)]
struct ColumnBuilder {
    name: String,
    /// NaN where the row has text. Empty until there is a number.
    numbers: Vec<f64>,
    /// For each row without a number, the index of its text in `words`.
    codes: Vec<u32>,
    words: Vec<String>,
    positions: HashMap<String, u32>,
    /// The place and the text of the first word that does not mean "no value".
    first_word: Option<(String, String)>,
}

impl ColumnBuilder {
    fn push(&mut self, value: Option<Value<'_>>, place: impl FnOnce() -> String) {
        let text = match value {
            Some(Value::Number(number)) => {
                if self.numbers.is_empty() {
                    self.numbers.resize(self.codes.len(), f64::NAN);
                }
                return self.numbers.push(number);
            }
            Some(Value::Text(text)) => text,
            Some(Value::Bad) => "NaN",
            None => "",
        };
        let known = self.words.len();
        let code = self.code_of(text);
        if code as usize == known && self.first_word.is_none() && !is_absence(text) {
            self.first_word = Some((place(), text.to_owned()));
        }
        self.codes.push(code);
        if !self.numbers.is_empty() {
            self.numbers.push(f64::NAN);
        }
    }

    fn pad_to(&mut self, rows: usize) {
        (self.numbers.len().max(self.codes.len())..rows).for_each(|_| self.push(None, String::new));
    }

    fn code_of(&mut self, text: &str) -> u32 {
        // Most rows of a flow log repeat the previous row's text, so try that before hashing.
        let last = self.codes.last().copied().filter(|&last| self.words[last as usize] == text);
        last.or_else(|| self.positions.get(text).copied()).unwrap_or_else(|| {
            self.positions.insert(text.to_owned(), self.words.len() as u32);
            self.words.push(text.to_owned());
            self.words.len() as u32 - 1
        })
    }

    fn has_status_among_numbers(&self) -> bool {
        !self.numbers.is_empty()
            && self.first_word.is_none()
            && self.words.iter().any(|word| levee_shared::words::is_status(word))
    }

    fn finish(mut self) -> Result<Column> {
        let values = match self.first_word.take() {
            _ if self.numbers.is_empty() => Values::Texts { words: self.words, codes: self.codes },
            None => Values::Numbers(self.numbers),
            Some((place, text)) => {
                // A few typing errors (a tenth of the numbers, or fewer) must not turn a numeric column into
                // categories.
                let is_word: Vec<_> = self.words.iter().map(|word| !is_absence(word)).collect();
                let words = self.codes.iter().filter(|&&code| is_word[code as usize]).count();
                ensure!(words * 10 > self.numbers.len() - self.codes.len(), not_a_number(&text, &place));
                let mut texts = std::mem::take(&mut self.codes).into_iter();
                let numbers = std::mem::take(&mut self.numbers);
                let code = |number: f64| {
                    if number.is_nan() { texts.next().unwrap_or_default() } else { self.code_of(&number.to_string()) }
                };
                let codes = numbers.into_iter().map(code).collect();
                Values::Texts { words: self.words, codes }
            }
        };
        Ok(Column { name: self.name, values })
    }
}
