//! Something to do at intervals.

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
