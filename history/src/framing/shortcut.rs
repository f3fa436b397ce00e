//! A way round the framer for rows that are frames already, as most rows of most files are.
//!
//! Such a row has a good number for every signal and comes exactly a period after the frame before. It replaces all
//! that the framer holds, so the framer has to hear only of the last in a run of them.

use std::mem;
use std::time::Duration;

use levee_shared::{Frame, Framer, Kind, Reading, Signal, Time};

use crate::limits::MAX_VALUE;
use crate::rows::Row;

pub struct Shortcut {
    /// Whether frames carry every signal just as it is written.
    is_open: bool,
    period: Duration,
    /// The time of the next frame, if the framer has nothing pending.
    due: Option<Time>,
    /// A row that becomes a frame unless its time comes again.
    waiting: WholeRow,
    /// The latest row that went by the framer.
    passed: WholeRow,
    frame: Vec<f32>,
}

#[derive(Clone)]
struct WholeRow {
    /// `None` where there is no such row.
    time: Option<Time>,
    values: Vec<f64>,
}

impl Shortcut {
    pub fn new(signals: &[Signal], period: Duration, is_on_change: bool) -> Self {
        let is_open = !is_on_change
            && signals.iter().all(|signal| matches!(signal.kind, Kind::Analog | Kind::Switch | Kind::Status));
        let none = WholeRow { time: None, values: vec![f64::NAN; signals.len()] };
        Self { is_open, period, due: None, waiting: none.clone(), passed: none, frame: vec![f32::NAN; signals.len()] }
    }

    /// Notes that the row at `time` has closed a frame at that very time.
    pub fn follow(&mut self, time: Time) {
        self.due = self.is_open.then(|| time + self.period);
    }

    /// Takes the row if it is whole and due. `slots` pair its columns with signals.
    pub fn take(&mut self, row: &Row<'_>, slots: &[(usize, usize)]) -> bool {
        if self.due.take() != Some(row.time) || slots.len() != self.frame.len() {
            return false;
        }
        let (cells, mut is_whole) = (row.cells(), true);
        for &(column, signal) in slots {
            let value = cells[column].number_or_nan();
            is_whole &= value.abs() < MAX_VALUE;
            self.waiting.values[signal] = value;
        }
        self.waiting.time = is_whole.then_some(row.time);
        is_whole
    }

    /// Turns the row that was taken into readings after all.
    pub fn give_back(&mut self, readings: &mut Vec<Reading>) {
        readings.extend(self.waiting.drain());
    }

    /// The row that was taken, as a frame.
    pub fn release(&mut self) -> Option<Frame<'_>> {
        let time = self.waiting.time?;
        mem::swap(&mut self.waiting, &mut self.passed);
        self.waiting.time = None;
        self.follow(time);
        self.frame.iter_mut().zip(&self.passed.values).for_each(|(narrow, &value)| *narrow = value as f32);
        Some(Frame { time, values: &self.frame, skipped: 0 })
    }

    /// Leaves the framer as it would be had it made the frames itself.
    pub fn catch_up(&mut self, framer: &mut Framer) {
        if let Some(time) = self.passed.time {
            framer.finish(&mut |_, _| {});
            framer.push(time, self.passed.drain(), &mut |_, _| {});
        }
    }
}

impl WholeRow {
    fn drain(&mut self) -> impl Iterator<Item = Reading> {
        let time = self.time.take();
        let values = if time.is_some() { &self.values[..] } else { &[] };
        values.iter().enumerate().map(move |(signal, &value)| Reading { signal, value, time, by_exception: false })
    }
}
