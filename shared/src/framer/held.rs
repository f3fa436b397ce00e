//! The latest value of one signal, and how long it may stand in for the present.

use std::time::Duration;

use crate::{Kind, Signal, Time};

/// Larger values are cut to this: still absurd to any check, but too small to overflow one.
const LARGEST_VALUE: f64 = 1e15;

#[derive(Clone, Debug)]
pub(super) struct Held {
    pub kind: Kind,
    pub value: f64,
    pub time: Time,
    pub by_exception: bool,
    /// The age at which the value goes stale, in microseconds.
    limit: i64,
    /// A counter's total in the frame before.
    total: f64,
}

impl Held {
    pub fn new(signal: &Signal, period: Duration, jitter: Duration) -> Self {
        // Just under the wait for the next reading, so that a missed one shows in spite of jitter,
        // but always long enough to reach the reading's own frame.
        let limit = signal.hold.unwrap_or(period).saturating_sub(period / 4).max(period - jitter.min(period / 4));
        let limit = limit.as_micros() as i64;
        Self { kind: signal.kind, value: f64::NAN, time: Time::MIN, by_exception: false, limit, total: f64::NAN }
    }

    /// Whether the source still vouches for the value at `time`, even if only to say that it is bad.
    #[inline]
    pub fn is_current(&self, time: Time) -> bool {
        self.stands_by_exception() || time.micros() - self.time.micros() < self.limit
    }

    #[inline]
    pub fn stands_by_exception(&self) -> bool {
        self.by_exception && !self.value.is_nan()
    }

    /// The value for the frame at `time`, which directly `follows` the frame before or does not.
    #[inline]
    pub fn sample(&mut self, time: Time, follows: bool) -> f32 {
        let value = if self.is_current(time) { self.value } else { f64::NAN };
        let value = match self.kind {
            Kind::Calendar(term) => term.at(time),
            Kind::Counter => {
                let increase = value - std::mem::replace(&mut self.total, value);
                // A total that falls has been reset or has rolled over.
                if follows && increase >= 0.0 { increase } else { f64::NAN }
            }
            _ => value,
        };
        value.clamp(-LARGEST_VALUE, LARGEST_VALUE) as f32
    }
}
