//! An interval timer that the main loop polls.

use std::time::Duration;

use levee_shared::Now;

pub(super) struct Timer {
    interval: Duration,
    last: Duration,
}

impl Timer {
    pub fn every(interval: Duration) -> Self {
        Self { interval, last: Duration::ZERO }
    }

    /// Returns whether the interval is over, and if so starts the next one.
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
