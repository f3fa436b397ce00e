//! Sample and hold: turns readings that are in order of time into frames, for files and live data alike.
//!
//! A frame is the plant at one tick of the period. It closes when every signal has reported for that tick, when a
//! reading for a later tick comes, or when the caller says that no more will.

mod held;
#[cfg(test)]
mod tests;

use std::time::Duration;

use held::Held;
use serde::{Deserialize, Serialize};

use crate::{Frame, Kind, Reading, Signal, Time};

/// A silence of more frames than this is a gap, even where sources report by exception.
const MAX_HELD_FRAMES: u32 = 100_000;

/// Takes each frame, and its values as they were before they were narrowed to `f32`.
pub trait Emit: FnMut(&Frame<'_>, &[f64]) {}

impl<F: FnMut(&Frame<'_>, &[f64])> Emit for F {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Framer {
    period: Duration,
    /// How far from a tick a reading may be stamped and still count as on it.
    jitter: Duration,
    held: Vec<Held>,
    measured: usize,
    exact: Vec<f64>,
    values: Vec<f32>,
    /// The tick of the open frame, and the earliest and latest stamps that count as on it. `None` before the first.
    tick: Option<Time>,
    on_tick: (Time, Time),
    /// The latest stamp that counts as on the tick before.
    closed_until: Time,
    /// The latest tick whose frame closed before every signal had reported.
    last_incomplete: Time,
    /// How many signals have reported on the tick, and whether any reading has come since the last frame.
    reported: usize,
    has_news: bool,
    skipped: u32,
    #[serde(skip)]
    late: u64,
    #[serde(skip)]
    duplicates: u64,
}

impl Framer {
    pub fn new(signals: &[Signal], period: Duration) -> Self {
        let period = period.max(Duration::from_micros(1));
        let jitter = (period / 20).max(Duration::from_secs(2)).min(period / 2);
        Self {
            period,
            jitter,
            held: signals.iter().map(|signal| Held::new(signal, period, jitter)).collect(),
            measured: signals.iter().filter(|signal| signal.is_measured()).count(),
            exact: vec![f64::NAN; signals.len()],
            values: vec![f32::NAN; signals.len()],
            tick: None,
            on_tick: (Time::MAX, Time::MIN),
            closed_until: Time::MIN,
            last_incomplete: Time::MIN,
            reported: 0,
            has_news: false,
            skipped: Frame::RESTART,
            late: 0,
            duplicates: 0,
        }
    }

    /// Takes readings that share a time, whatever their own stamps say, and emits the frames that they close.
    pub fn push(&mut self, time: Time, readings: impl IntoIterator<Item = Reading>, emit: &mut impl Emit) {
        if self.tick.is_some() {
            self.close_before(time, emit);
        } else if time > self.closed_until || self.closed_until == Time::MIN {
            self.open_near(time);
        }
        readings.into_iter().for_each(|reading| self.hold(time, reading));
        if self.reported == self.measured && self.has_news {
            self.close(emit);
        }
    }

    /// Marks a signal as missing until its next reading, because its source has died.
    pub fn lose(&mut self, signal: usize) {
        self.held[signal].value = f64::NAN;
    }

    /// Stops holding values that were reported by exception, because their sources may have died.
    pub fn lose_sources(&mut self) {
        self.held.iter_mut().for_each(|held| held.by_exception = false);
    }

    /// Ends the stream, as at the end of a file. The next reading starts a new one.
    pub fn finish(&mut self, emit: &mut impl Emit) {
        self.restart(emit);
        self.lose_sources();
    }

    /// Starts a new stream, but keeps the values reported by exception: their sources will not send them again.
    pub(crate) fn restart(&mut self, emit: &mut impl Emit) {
        if self.has_news {
            self.close(emit);
        }
        self.held.iter_mut().for_each(Held::forget_time);
        self.stop_at(Time::MIN);
        self.last_incomplete = Time::MIN;
    }

    /// Makes no frame at or before `tick`.
    pub(crate) fn resume_after(&mut self, tick: Time) {
        if self.closed_until < tick {
            self.stop_at(tick + self.jitter);
        }
    }

    /// Closes the frames that end before `time`, as long as there is anything to put in them.
    pub(crate) fn close_due(&mut self, time: Time, emit: &mut impl Emit) {
        self.limit_holding(time);
        while self.tick.is_some()
            && self.on_tick.1 < time
            && (self.has_news || self.held.iter().any(Held::holds_by_exception))
        {
            self.close(emit);
        }
    }

    pub(crate) fn retrain(&mut self, signals: &[Signal]) {
        self.held.iter_mut().zip(signals).for_each(|(held, signal)| held.retrain(signal));
    }

    pub(crate) fn period(&self) -> Duration {
        self.period
    }

    pub(crate) fn jitter(&self) -> Duration {
        self.jitter
    }

    pub(crate) fn closed_until(&self) -> Time {
        self.closed_until
    }

    pub(crate) fn last_incomplete(&self) -> Time {
        self.last_incomplete
    }

    /// How many readings were older than the one held for their signal.
    pub(crate) fn late(&self) -> u64 {
        self.late
    }

    pub(crate) fn duplicates(&self) -> u64 {
        self.duplicates
    }

    #[inline(always)]
    fn hold(&mut self, time: Time, reading: Reading) {
        let held = &mut self.held[reading.signal];
        if time < held.time {
            self.late += 1;
        } else if time == held.time && reading.value.to_bits() == held.value.to_bits() {
            self.duplicates += 1;
            held.by_exception = reading.by_exception;
        } else if !matches!(held.kind, Kind::Calendar(_)) {
            self.reported += usize::from(held.time < self.on_tick.0 && self.on_tick.0 <= time);
            self.has_news |= self.tick.is_some() && self.closed_until < time;
            held.replace(time, reading, self.period);
        }
    }

    /// Emits the frames that a reading at `time` comes too late for, and skips those with nothing in them.
    fn close_before(&mut self, time: Time, emit: &mut impl Emit) {
        self.limit_holding(time);
        while let Some(tick) = self.tick.filter(|_| self.on_tick.1 < time) {
            if self.has_news || self.held.iter().any(|held| held.is_current(tick)) {
                self.close(emit);
            } else {
                self.skipped = self.skipped.saturating_add(self.periods_until(time).max(1));
                self.open_near(time);
            }
        }
    }

    fn limit_holding(&mut self, time: Time) {
        if self.on_tick.1 < time && self.periods_until(time) > MAX_HELD_FRAMES {
            self.lose_sources();
        }
    }

    fn periods_until(&self, time: Time) -> u32 {
        let span = self.tick.map_or(Duration::ZERO, |tick| time.since(tick - self.jitter));
        u32::try_from(span.as_micros() / self.period.as_micros()).unwrap_or(Frame::RESTART)
    }

    /// Ticks follow the source's own phase, or the round clock times where it is close to those.
    fn open_near(&mut self, time: Time) {
        let period = self.period.as_micros() as i64;
        let round = Time::from_micros((time.micros() + period / 2).div_euclid(period) * period);
        let is_round = round.since(time).max(time.since(round)) <= self.jitter / 2;
        self.open(if is_round { round } else { time });
    }

    fn open(&mut self, tick: Time) {
        self.tick = Some(tick);
        self.closed_until = tick + self.jitter - self.period;
        self.on_tick = ((tick - self.jitter).max(self.closed_until + Duration::from_micros(1)), tick + self.jitter);
        (self.reported, self.has_news) = (0, false);
    }

    fn stop_at(&mut self, closed_until: Time) {
        (self.tick, self.on_tick, self.closed_until) = (None, (Time::MAX, Time::MIN), closed_until);
        (self.reported, self.has_news, self.skipped) = (0, false, Frame::RESTART);
    }

    fn close(&mut self, emit: &mut impl Emit) {
        let Some(tick) = self.tick else { return };
        for ((exact, value), held) in self.exact.iter_mut().zip(&mut self.values).zip(&mut self.held) {
            *exact = held.sample(tick, self.skipped == 0);
            *value = held::narrow(*exact);
        }
        if self.reported < self.measured {
            self.last_incomplete = tick;
        }
        emit(&Frame { time: tick, values: &self.values, skipped: self.skipped }, &self.exact);
        self.skipped = 0;
        self.open(tick + self.period);
    }
}
