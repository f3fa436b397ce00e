//! Sample and hold for one signal: its latest value, when that goes stale, and any spike between two ticks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::tuning::{SPIKE_PERIODS, SPIKE_SPANS};
use crate::{Kind, Reading, Signal, Time};

/// Larger values are clamped to this: still far outside every band, but too small to overflow a check.
const MAX_VALUE: f64 = 1e15;

#[inline]
pub(super) fn narrow(value: f64) -> f32 {
    value.clamp(-MAX_VALUE, MAX_VALUE) as f32
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Held {
    pub kind: Kind,
    pub value: f64,
    pub time: Time,
    pub by_exception: bool,
    /// The age at which the value goes stale, in microseconds.
    limit: i64,
    /// A counter's total in the frame before.
    total: f64,
    /// A counter's total before its latest change, if that was a fall.
    fell_from: f64,
    /// Whether a frame has had the value.
    is_sampled: bool,
    /// The centre and the width of the training range.
    centre: f64,
    span: f64,
    /// Of the spikes since the last frame: the most extreme value, and the sum of their [excesses](Self::excess) times
    /// the periods that they lasted.
    stray: f64,
    stray_area: f64,
}

impl Held {
    pub fn new(signal: &Signal, period: Duration, jitter: Duration) -> Self {
        // Just under the wait for the next reading, so that a missed one shows in spite of jitter,
        // but always long enough to reach the reading's own frame.
        let limit = signal.hold.unwrap_or(period).saturating_sub(period / 4).max(period - jitter.min(period / 4));
        let mut held = Self {
            kind: signal.kind,
            value: f64::NAN,
            time: Time::MIN,
            by_exception: false,
            limit: limit.as_micros() as i64,
            total: f64::NAN,
            fell_from: f64::NAN,
            is_sampled: true,
            centre: 0.0,
            span: f64::INFINITY,
            stray: f64::NAN,
            stray_area: 0.0,
        };
        held.retrain(signal);
        held
    }

    pub fn retrain(&mut self, signal: &Signal) {
        let [low, high] = signal.raw_range.unwrap_or([signal.min, signal.max]).map(f64::from);
        let (low, high) = (low.min(signal.min.into()), high.max(signal.max.into()));
        self.centre = low.midpoint(high);
        self.span = match signal.kind {
            // A state that is one off the usual may be a valve that is travelling.
            Kind::Switch | Kind::Status => (high - low).max(1.0) / SPIKE_SPANS,
            Kind::Analog if high > low => high - low,
            Kind::Analog => self.centre.abs().max(1.0),
            Kind::Counter | Kind::Category | Kind::Calendar(_) => f64::INFINITY,
        };
    }

    /// How far a value is outside the training range, in multiples of `span`.
    #[inline]
    fn excess(&self, value: f64) -> f64 {
        (value - self.centre).abs() / self.span - 0.5
    }

    #[inline(always)]
    pub fn replace(&mut self, time: Time, reading: Reading, period: Duration) {
        if !self.is_sampled {
            self.note_spike(time.since(self.time).div_duration_f64(period).min(1.0));
        }
        (self.value, self.time, self.by_exception) = (reading.value, time, reading.by_exception);
        self.is_sampled = false;
    }

    fn note_spike(&mut self, periods: f64) {
        let excess = self.excess(self.value).min(MAX_VALUE);
        if excess > SPIKE_SPANS && !self.value.is_nan() {
            self.stray =
                if self.stray_area > 0.0 && self.excess(self.stray) > excess { self.stray } else { self.value };
            self.stray_area += excess * periods;
        }
    }

    pub fn forget_time(&mut self) {
        (self.time, self.is_sampled, self.stray_area) = (Time::MIN, true, 0.0);
    }

    /// Whether the held value, which may be NaN for bad quality, is still valid at `time`.
    #[inline]
    pub fn is_current(&self, time: Time) -> bool {
        self.holds_by_exception() || time.micros() - self.time.micros() < self.limit
    }

    #[inline]
    pub fn holds_by_exception(&self) -> bool {
        self.by_exception && !self.value.is_nan()
    }

    /// The value for the frame at `time`. `follows` is false after a gap.
    #[inline]
    pub fn sample(&mut self, time: Time, follows: bool) -> f64 {
        let value = if self.is_current(time) { self.value } else { f64::NAN };
        self.is_sampled = true;
        // A spike between two ticks must not be hidden by normal values at both.
        if std::mem::take(&mut self.stray_area) >= SPIKE_SPANS * SPIKE_PERIODS {
            return if self.excess(value) > SPIKE_SPANS { value } else { self.stray };
        }
        match self.kind {
            Kind::Calendar(term) => term.at(time),
            Kind::Counter => {
                let before = std::mem::replace(&mut self.total, value);
                // A total that falls has been reset or has rolled over. If its next move takes it back, it was misread.
                let is_back = value >= self.fell_from;
                if value != before {
                    self.fell_from = if value < before { before } else { f64::NAN };
                }
                let increase = value - before;
                if follows && increase >= 0.0 && !is_back { increase } else { f64::NAN }
            }
            _ => value,
        }
    }
}
