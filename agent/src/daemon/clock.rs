//! The agent's only source of the present.

use std::time::{Duration, Instant};

use levee_shared::{Now, Time};

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Now {
        Now { wall: Self::wall(), uptime: self.0.elapsed() }
    }

    pub fn wall() -> Time {
        jiff::Timestamp::now().into()
    }
}

/// Something to do at intervals.
pub(super) struct Timer {
    interval: Duration,
    last: Duration,
}

impl Timer {
    pub fn every(interval: Duration) -> Self {
        Self { interval, last: Duration::ZERO }
    }

    /// Whether the interval is over, in which case the next one begins.
    pub fn fires(&mut self, now: Now) -> bool {
        self.is_due(now).then(|| self.restart(now)).is_some()
    }

    pub fn is_due(&self, now: Now) -> bool {
        self.elapsed(now) >= self.interval
    }

    pub fn restart(&mut self, now: Now) {
        self.last = now.uptime;
    }

    pub fn elapsed(&self, now: Now) -> Duration {
        now.uptime.saturating_sub(self.last)
    }
}
