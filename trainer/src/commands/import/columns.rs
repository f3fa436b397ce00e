//! Reads the data in the column order and encoding that the imported model was trained with.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_history::{Column, History, Label, Values};
use levee_shared::{Kind, Signal, SignalIndex, words};

use crate::models::TrainingSet;

const MAX_STATES: usize = 1000;
const MAX_LISTED: usize = 60;
const MAX_SAMPLE_ROWS: usize = 500;

/// The signals of a table's columns. Their ranges are left to [`read`].
pub(super) fn of_table(history: &History) -> Result<Vec<Signal>> {
    let table = history.table()?;
    let signal = |Column { name, values }: Column| match values {
        Values::Numbers(numbers) => {
            let is_whole = numbers.iter().all(|number| number.is_nan() || number.fract() == 0.0);
            Signal { resolution: f32::from(is_whole), ..Signal::new(name, Kind::Analog, 0.0, 0.0) }
        }
        Values::Texts { words, .. } => {
            Signal { states: words, resolution: 1.0, ..Signal::new(name, Kind::Category, 0.0, 0.0) }
        }
    };
    let columns = table.columns.into_iter().filter(|column| table.time_column.as_ref() != Some(&column.name));
    Ok(columns.map(signal).collect())
}

/// The frames of the `named` signals, or else of all those `offered`.
pub(super) fn read(
    history: &History,
    offered: Vec<Signal>,
    named: &[String],
    inputs: usize,
    period: Option<Duration>,
) -> Result<TrainingSet> {
    let mut signals = choose(offered, named, inputs)?;
    signals.iter_mut().try_for_each(use_foreign_encoding)?;
    let frames = history.frames(&signals, period)?;
    for (position, signal) in signals.iter_mut().enumerate() {
        let values = || frames.values.iter().skip(position).step_by(inputs).copied().filter(|value| value.is_finite());
        let range = values().reduce(f32::min).zip(values().reduce(f32::max));
        (signal.min, signal.max) = range.with_context(|| format!("the column {:?} has no value", signal.name))?;
    }
    Ok(TrainingSet { signals, period, frames, ..TrainingSet::default() })
}

/// The rows that have a wanted label and no missing value, concatenated.
pub(super) fn complete_rows(data: &TrainingSet, is_wanted: impl Fn(Label) -> bool) -> Result<Vec<f32>> {
    let rows = data.frames.values.chunks(data.frames.width).zip(&data.frames.labels);
    let complete = rows.filter(|(row, label)| is_wanted(**label) && row.iter().all(|value| value.is_finite()));
    let values: Vec<_> = complete.flat_map(|(row, _)| row).copied().collect();
    ensure!(!values.is_empty(), "no row to calibrate on has all of its values; `levee inspect` shows what is missing");
    Ok(values)
}

/// Evenly spaced rows, to try a model on.
pub(super) fn sample_rows(rows: &[f32], width: usize) -> Vec<f32> {
    rows.chunks(width).step_by((rows.len() / width).div_ceil(MAX_SAMPLE_ROWS)).flatten().copied().collect()
}

fn choose(offered: Vec<Signal>, named: &[String], inputs: usize) -> Result<Vec<Signal>> {
    let index = SignalIndex::new(&offered);
    let find = |name: &String| {
        let signal = index.find(name).map(|position| offered[position].clone());
        signal.with_context(|| format!("--columns names {name:?}, which the data does not have"))
    };
    let signals = if named.is_empty() { offered } else { named.iter().map(find).collect::<Result<_>>()? };
    let listed = list(signals.iter().map(|signal| signal.name.as_str()));
    ensure!(
        signals.len() == inputs,
        "it takes {inputs} values a row, not {} ({listed}); name its inputs with --columns, or leave some out with --ignore",
        signals.len()
    );
    log::info!("inputs, in order: {listed}");
    Ok(signals)
}

fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let rest = if names.len() > MAX_LISTED { ", ..." } else { "" };
    names.take(MAX_LISTED).collect::<Vec<_>>().join(", ") + rest
}

/// Other tools read a totaliser's total, not its increase, and number texts in sorted order.
fn use_foreign_encoding(signal: &mut Signal) -> Result<()> {
    if signal.kind == Kind::Counter {
        signal.kind = Kind::Analog;
    }
    if signal.kind == Kind::Category {
        let name = &signal.name;
        ensure!(signal.states.len() <= MAX_STATES, "the column {name:?} has more than {MAX_STATES} different texts");
        // An empty cell is a missing value and gets no code. Sorted as a text, it would shift every other code by one.
        signal.states.retain(|state| !state.is_empty());
        signal.states.sort();
        signal.unset = signal.states.iter().position(|state| words::is_unset(state)).map(|code| code as f32);
        let states = list(signal.states.iter().map(String::as_str));
        log::info!("{name} is text, numbered from 0 as by OrdinalEncoder: {states}");
    }
    Ok(())
}
