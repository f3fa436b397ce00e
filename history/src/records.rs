//! Rows as independent records, such as network flows: in the order written, and never resampled.

use anyhow::{Context, Result};
use levee_shared::words::list;
use levee_shared::{Frame, Kind, Signal, Time, Value};

use crate::input::InputFile;
use crate::layout::Role;
use crate::rows::{Row, Timing};
use crate::{History, Label, Options, names};

impl History {
    /// Visits one file's rows that are not excluded. Rows without a time are counted on from `start`, which advances.
    pub(crate) fn for_each_record(
        &self,
        input: usize,
        start: &mut Time,
        mut visit: impl FnMut(&Row<'_>, Label) -> Result<()>,
    ) -> Result<()> {
        // Times have to be right only if they select or label rows.
        let is_strict = self.files.attacks.is_some() || !self.files.excluded.is_empty();
        let timing = Timing { start: *start, period: self.files.row_period(), is_strict };
        self.files.for_each_row(input, timing, |row| {
            *start = *start + timing.period;
            if self.files.excluded.contain(row.time) {
                return Ok(());
            }
            let written =
                row.input.layout.label.map(|column| row.label(column, &self.files.legend)).transpose()?.flatten();
            visit(&row, self.files.label_from_intervals(row.time).or(written).unwrap_or(Label::Unknown))
        })
    }

    pub(crate) fn for_each_encoded_record(
        &self,
        signals: &[Signal],
        visit: &mut dyn FnMut(&Frame<'_>, Label) -> Result<()>,
    ) -> Result<()> {
        let columns = self
            .files
            .inputs
            .iter()
            .map(|input| columns_of(input, signals, &self.files.options))
            .collect::<Result<Vec<_>>>()?;
        let mut start = Time::EPOCH;
        let mut values = vec![f32::NAN; signals.len()];
        let mut missing = vec![0_u64; signals.len()];
        for (input, columns) in columns.iter().enumerate() {
            let mut skipped = Frame::RESTART;
            self.for_each_record(input, &mut start, |row, label| {
                for (position, (signal, &column)) in signals.iter().zip(columns).enumerate() {
                    values[position] = match (signal.kind, column) {
                        (Kind::Calendar(term), _) => term.at(row.time),
                        (_, Some(column)) => {
                            row.encode(row.value(column).unwrap_or(Value::Text("")), column, signal)?
                        }
                        (_, None) => f64::NAN,
                    } as f32;
                    missing[position] += u64::from(values[position].is_nan());
                }
                visit(&Frame { time: row.time, values: &values, skipped: std::mem::take(&mut skipped) }, label)
            })?;
        }
        let missing = signals.iter().zip(missing).filter(|&(_, count)| count > 0);
        let counts = list(missing.map(|(signal, count)| format!("{} {count}", signal.name)));
        if !counts.is_empty() {
            self.files.notes.warn(format!("cells without a value count as missing: {counts}"));
        }
        Ok(())
    }
}

/// For each signal, its column in the file. `None` for a signal that is not measured.
pub fn columns_of(input: &InputFile, signals: &[Signal], options: &Options) -> Result<Vec<Option<usize>>> {
    let usable = || input.layout.columns(Role::Value).chain(input.layout.columns(Role::Time));
    let names: Vec<_> = usable().map(|(_, name)| name).collect();
    let slots = names::match_signals(&names, signals, input.layout.is_zeek, &options.map)
        .with_context(|| input.source.name.clone())?;
    let mut columns = vec![None; signals.len()];
    for (column, name) in usable() {
        slots.get(name).into_iter().for_each(|&signal| columns[signal] = Some(column));
    }
    Ok(columns)
}
