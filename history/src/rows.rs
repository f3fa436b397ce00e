//! A file's rows with their times and labels, in the order written.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use levee_shared::{Kind, Signal, Time, Value, words};

use crate::files::Files;
use crate::input::{Depth, InputFile};
use crate::labels::Legend;
use crate::notes::quoted;
use crate::text::{Block, Cell, number};
use crate::time::WallClock;
use crate::{DateOrder, Label};

/// A block of one input file, with a time for each row.
pub struct TimedBlock {
    pub input: usize,
    pub block: Block,
    pub times: Vec<Time>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub input: &'a InputFile,
    pub time: Time,
    block: &'a TimedBlock,
    index: usize,
}

/// How rows get their times.
#[derive(Clone, Copy)]
pub struct Timing {
    /// Without a time of their own, rows come a period apart from `start`.
    pub start: Time,
    pub period: Duration,
    /// Whether an unreadable time is an error. Independent records do not need times.
    pub is_strict: bool,
}

impl Files {
    pub(crate) fn for_each_timed_block(
        &self,
        number: usize,
        timing: Timing,
        depth: Depth,
        mut visit: impl FnMut(TimedBlock) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let input = &self.inputs[number];
        let (column, order) = match &self.date_orders[number] {
            Ok(order) => (input.layout.time, *order),
            Err(doubt) if timing.is_strict => bail!("{}, {doubt}", input.source.name),
            Err(_) => (None, DateOrder::Ymd),
        };
        let read_stamps =
            |block: &Block| (0..block.rows()).map(|row| column?.read(block, row, order)).collect::<Vec<_>>();
        let mut clock = WallClock::new(input.zone.clone());
        let mut fallback_time = timing.start;
        let (mut summary, mut has_rows) = (None, false);
        input.for_each_block(depth, read_stamps, |mut block, mut stamps| {
            has_rows |= stamps.iter().any(Option::is_some);
            if let Some(time) = column.filter(|_| timing.is_strict && has_rows) {
                let starts_here = block.remove_summary(time.column, |_, row| stamps[row].is_some());
                if let Some(line) = summary.filter(|_| block.rows() > 0) {
                    bail!("{}: it has no time; correct or remove the row", input.place(line, time.column));
                }
                summary = summary.or(starts_here);
                stamps.truncate(block.rows());
            }
            let mut times = Vec::with_capacity(stamps.len());
            for (row, stamp) in stamps.into_iter().enumerate() {
                let tag = input.layout.long.as_ref().map_or("", |long| block.text(row, long.tag()));
                times.push(match (stamp.map(|stamp| clock.next(stamp, tag)), column) {
                    (Some(Ok(time)), _) => time,
                    (failure, Some(time)) if timing.is_strict => {
                        let cause =
                            failure.and_then(Result::err).unwrap_or_else(|| not_a_time(block.value(row, time.column)));
                        return Err(cause.context(input.place(block.line(row), time.column)));
                    }
                    _ => fallback_time,
                });
                fallback_time = fallback_time + timing.period;
            }
            visit(TimedBlock { input: number, block, times })
        })?;
        if let Some(line) = summary {
            self.notes.info(format!("{}: skipped as a footer: from line {line} on", input.source.name));
        }
        Ok(())
    }

    pub(crate) fn for_each_row(
        &self,
        input: usize,
        timing: Timing,
        mut visit: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_timed_block(input, timing, Depth::Values, |block| {
            (0..block.times.len()).try_for_each(|index| visit(self.row(&block, index))).map(ControlFlow::Continue)
        })
    }

    pub(crate) fn row<'a>(&'a self, block: &'a TimedBlock, index: usize) -> Row<'a> {
        Row { input: &self.inputs[block.input], time: block.times[index], block, index }
    }
}

impl<'a> Row<'a> {
    pub fn line(&self) -> u64 {
        self.block.block.line(self.index)
    }

    /// The index of the row's file.
    pub fn input_number(&self) -> usize {
        self.block.input
    }

    /// The name of the signal that a long file's row is about.
    pub fn tag(&self) -> Option<&'a str> {
        self.input.layout.long.as_ref().map(|long| self.block.block.text(self.index, long.tag()))
    }

    #[inline]
    pub fn cells(&self) -> &'a [Cell] {
        self.block.block.cells(self.index)
    }

    /// `None` for an empty cell.
    #[inline]
    pub fn value(&self, column: usize) -> Option<Value<'a>> {
        self.block.block.value(self.index, column)
    }

    pub fn place(&self, column: usize) -> String {
        self.input.place(self.line(), column)
    }

    /// `None` for an empty cell.
    pub fn label(&self, column: usize, legend: &Legend) -> Result<Option<Label>> {
        self.value(column).map(|value| legend.meaning(value)).transpose().with_context(|| self.place(column))
    }

    /// Converts `value`, from `column`, to the signal's number. Text that the signal cannot hold is an error.
    #[inline]
    pub fn encode(&self, value: Value<'_>, column: usize, signal: &Signal) -> Result<f64> {
        match value {
            Value::Number(number) if signal.kind != Kind::Category => Ok(number),
            Value::Text(text) if signal.kind != Kind::Category && !is_state_or_absence(text) => {
                let is_measurement = matches!(signal.kind, Kind::Analog | Kind::Counter);
                if is_measurement && is_annotation(text) {
                    Ok(f64::NAN)
                } else {
                    Err(not_a_number(text, &self.place(column)))
                }
            }
            _ => Ok(signal.encode(value)),
        }
    }
}

/// Whether the text says that there is no value.
pub fn is_absence(text: &str) -> bool {
    words::is_unset(text)
        || words::is_status(text)
        || (text.len() > 1 && text.bytes().all(|byte| b"?-*#".contains(&byte)))
}

/// Whether the text is words in place of a measurement, as in `[-11059] No Good Data`. Digits outside the brackets
/// suggest a damaged number instead.
pub fn is_annotation(text: &str) -> bool {
    let words = text.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(text, |(_, words)| words);
    words.contains(char::is_alphabetic) && !words.contains(char::is_numeric)
}

fn is_state_or_absence(text: &str) -> bool {
    words::digital_state(text).is_some() || is_absence(text)
}

pub fn not_a_number(text: &str, place: &str) -> anyhow::Error {
    if number::split_unit(text).is_some() {
        return anyhow!("{place}: {} is in another unit than its column; export the column in one unit", quoted(text));
    }
    let (is_ambiguous, text) = (number::is_number(text), quoted(text));
    if is_ambiguous {
        anyhow!("{place}: cannot tell what the marks in {text} mean; pass --decimal comma or point, and keep to one")
    } else {
        anyhow!(
            "{place}: {text} is not a number; if it stands for no value pass --missing {text}, or else correct it or \
             --ignore the column"
        )
    }
}

fn not_a_time(value: Option<Value<'_>>) -> anyhow::Error {
    let text = match value {
        Some(Value::Text(text)) => quoted(text),
        Some(Value::Number(number)) => number.to_string(),
        _ => "an empty cell".into(),
    };
    anyhow!(
        "{text} is not a time such as 2026-03-04 15:00:00; correct or remove the row, or check --date-order and \
         --time-column"
    )
}
