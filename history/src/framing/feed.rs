//! Gathers the readings of each time and gives them to the framer together.

use std::time::Duration;

use anyhow::Result;
use levee_shared::{Framer, Kind, Reading, Time};

use super::{Framing, Outlet};
use crate::Label;
use crate::limits::MAX_VALUE;
use crate::routes::Router;
use crate::rows::Row;

pub struct Feed<'a> {
    framing: &'a Framing<'a>,
    framer: Framer,
    /// Whether a cell's number is a reading as it stands, with no category to look up and no value to remember.
    takes_plain_numbers: bool,
    router: Router,
    /// Only an export on change has one.
    outage_threshold: Option<Duration>,
    time: Option<Time>,
    readings: Vec<Reading>,
    latest: Vec<f64>,
    outlet: Outlet<'a>,
    /// Whether a value has been missing or absurd, or a time has come twice.
    pub has_faults: bool,
}

impl<'a> Feed<'a> {
    pub fn new(framing: &'a Framing<'a>, outlet: Outlet<'a>) -> Self {
        let Framing { stream, signals, period, .. } = *framing;
        let is_on_change = stream.tally.is_on_change();
        Self {
            framing,
            framer: Framer::new(signals, period),
            takes_plain_numbers: !is_on_change && signals.iter().all(|signal| signal.kind != Kind::Category),
            router: Router::default(),
            outage_threshold: is_on_change.then(|| stream.tally.outage_threshold(period)),
            time: None,
            readings: Vec::new(),
            latest: vec![f64::NAN; signals.len()],
            outlet,
            has_faults: false,
        }
    }

    pub fn take(&mut self, row: &Row<'_>) -> Result<()> {
        let Framing { files, signals, slots, by_exception, .. } = self.framing;
        if self.time == Some(row.time) {
            self.has_faults = true;
        } else {
            self.move_to(row.time)?;
        }
        let routes = self.router.routes(row, files, |name| slots.get(name).copied());
        // Most rows hold nothing but good numbers, and need none of the checks below.
        let number = |&(column, _): &(usize, usize)| row.cells()[column].number_or_nan();
        let is_plain = self.takes_plain_numbers && routes.slots.iter().all(|slot| number(slot).abs() < MAX_VALUE);
        if is_plain {
            let reading = |slot: &(usize, usize)| Reading {
                signal: slot.1,
                value: number(slot),
                time: None,
                by_exception: false,
            };
            self.readings.extend(routes.slots.iter().map(reading));
        }
        for &(column, signal) in if is_plain { &[][..] } else { &routes.slots } {
            let Some(value) = row.value(column) else {
                self.has_faults = true;
                continue;
            };
            let excuse = |error| if files.excluded.contain(row.time) { Ok(f64::NAN) } else { Err(error) };
            let value = row.encode(value, column, &signals[signal]).or_else(excuse)?;
            self.has_faults |= value.is_nan() | (value.abs() >= MAX_VALUE);
            self.latest[signal] = value;
            self.readings.push(Reading { signal, value, time: Some(row.time), by_exception: by_exception[signal] });
        }
        if let Some(column) = routes.label.filter(|_| !files.excluded.contain(row.time)) {
            // In an export on change, an empty cell leaves the label as it was.
            let unstated = self.outage_threshold.is_none().then_some(Label::Unknown);
            if let Some(label) = row.label(column, &files.legend)?.or(unstated) {
                self.outlet.mark(row.time, label);
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.push();
        self.framer.finish(&mut |frame, _| self.outlet.emit(frame));
        self.outlet.take_outcome()
    }

    fn move_to(&mut self, time: Time) -> Result<()> {
        self.push();
        let before = self.time.replace(time);
        if before.zip(self.outage_threshold).is_some_and(|(before, longest)| time.since(before) > longest) {
            // Nothing is known of the outage, but what has not changed since will not be said again.
            self.framer.finish(&mut |frame, _| self.outlet.emit(frame));
            let standing = self.latest.iter().enumerate().filter(|&(signal, _)| self.framing.by_exception[signal]);
            self.readings.extend(standing.map(|(signal, &value)| Reading {
                signal,
                value,
                time: Some(time),
                by_exception: true,
            }));
        }
        self.outlet.take_outcome()
    }

    fn push(&mut self) {
        if let Some(time) = self.time.filter(|_| !self.readings.is_empty()) {
            self.framer.push(time, self.readings.drain(..), &mut |frame, _| self.outlet.emit(frame));
        }
    }
}
