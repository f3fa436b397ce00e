//! The agent's counters and latency measurements.

mod latency;
mod prometheus;

use std::collections::BTreeMap;
use std::time::Duration;

pub use latency::{Latency, Percentiles};
pub use prometheus::Prometheus;
use serde::Serialize;

use crate::event::StateReport;
use crate::payload::Refusal;

/// Totals since the agent started.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub messages: u64,
    /// Frames scored, or flows for a classifier.
    pub frames: u64,
    pub events: u64,
    pub time_jumps: u64,
    pub deadline_misses: u64,
    pub disconnects: u64,
    pub model_swaps: u64,
    pub refused_models: u64,
}

/// Counts of what has been dropped since the agent started, by reason.
#[derive(Clone, Debug, Serialize)]
pub struct Drops(BTreeMap<&'static str, u64>);

impl Default for Drops {
    fn default() -> Self {
        let others = ["incomplete", "late", "duplicate", "far", "backlog", "missed_frames", "outbox_full"];
        Self(Refusal::REASONS.into_iter().chain(others).map(|reason| (reason, 0)).collect())
    }
}

impl Drops {
    /// Returns the new total.
    pub fn add(&mut self, reason: &'static str, count: u64) -> u64 {
        *self.0.entry(reason).and_modify(|total| *total += count).or_insert(count)
    }

    pub fn get(&self, reason: &str) -> u64 {
        self.0.get(reason).copied().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    pub counts: Counts,
    pub drops: Drops,
    pub decode: Latency,
    pub inference: Latency,
    end_to_end: Latency,
    pub disk_sync: Latency,
    /// Time spent on messages since [`Self::start_interval`].
    pub busy: Duration,
    deadline: Option<Duration>,
}

impl Meter {
    pub fn new(deadline: Option<Duration>) -> Self {
        Self { deadline, ..Self::default() }
    }

    pub fn record_frame(&mut self, inference: Duration, end_to_end: Duration) {
        self.counts.frames += 1;
        self.counts.deadline_misses += u64::from(self.deadline.is_some_and(|deadline| end_to_end > deadline));
        self.inference.record(inference);
        self.end_to_end.record(end_to_end);
    }

    pub fn latencies(&self) -> BTreeMap<&'static str, Percentiles> {
        let stages = [
            ("decode", &self.decode),
            ("inference", &self.inference),
            ("end_to_end", &self.end_to_end),
            ("disk_sync", &self.disk_sync),
        ];
        stages.into_iter().map(|(stage, latency)| (stage, latency.percentiles())).collect()
    }

    pub fn start_interval(&mut self) {
        for latency in [&mut self.decode, &mut self.inference, &mut self.end_to_end, &mut self.disk_sync] {
            latency.reset();
        }
        self.busy = Duration::ZERO;
    }
}

/// The payload of `levee/<agent>/metrics`.
#[derive(Clone, Debug, Serialize)]
pub struct Metrics {
    pub uptime_s: u64,
    pub counts: Counts,
    pub drops: Drops,
    /// Over the interval since the last report, like the load.
    pub latency_us: BTreeMap<&'static str, Percentiles>,
    /// The share of time spent on messages. Near 1, they come faster than they can be scored.
    pub load: f64,
    pub memory_bytes: usize,
    pub outbox_pending: usize,
    pub outbox_durable: bool,
    pub connected: bool,
    /// Each detector's name, state and score. States have topics of their own, so only Prometheus gets these.
    #[serde(skip)]
    pub states: Vec<(String, StateReport, Option<f32>)>,
}

/// This process's resident memory; 0 where the system does not tell.
pub fn memory_bytes() -> usize {
    memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem)
}
