//! How long to wait before trying a broker or another server again.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(100);

/// Exponential backoff with jitter, so that a fleet does not return to a restarted server all at once.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    wait: Duration,
    max_wait: Duration,
}

impl Backoff {
    pub fn up_to(max_wait: Duration) -> Self {
        Self { wait: FIRST_WAIT, max_wait }
    }

    pub fn after_failure(&mut self) -> Duration {
        let jitter = f64::from(jiff::Timestamp::now().subsec_microsecond().rem_euclid(500)) / 1000.0;
        let doubled = self.max_wait.min(2 * self.wait);
        std::mem::replace(&mut self.wait, doubled).mul_f64(0.5 + jitter)
    }

    pub fn reset(&mut self) {
        self.wait = FIRST_WAIT;
    }
}
