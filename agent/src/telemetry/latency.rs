//! Latency percentiles in fixed memory.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

const MAX_NANOS: u64 = 60_000_000_000;

#[derive(Clone, Debug)]
pub struct Latency(Histogram<u32>);

/// In microseconds, to within 1%.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new_with_max(MAX_NANOS, 2).expect("these bounds are valid"))
    }
}

impl Latency {
    pub fn record(&mut self, duration: Duration) {
        self.0.saturating_record(duration.as_nanos() as u64);
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }

    pub fn percentiles(&self) -> Percentiles {
        let [p50, p99, p999, max] = [0.5, 0.99, 0.999, 1.0].map(|share| self.0.value_at_quantile(share) as f64 / 1e3);
        Percentiles { p50, p99, p999, max }
    }

    /// The mean in microseconds.
    pub fn mean(&self) -> f64 {
        self.0.mean().round() / 1e3
    }
}
