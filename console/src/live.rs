//! Transient state, which is kept only in memory: the health of connections, and agents' metrics.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use levee_protocol::Clock;
use levee_shared::Time;
use serde::Deserialize;

#[derive(Default)]
pub struct Live(Mutex<LiveState>);

#[derive(Default)]
pub struct LiveState {
    /// Goes up whenever a page may have changed.
    pub version: u64,
    pub broker: BrokerStatus,
    /// The destinations that are failing, by the hash of their URL.
    pub forwarding: BTreeMap<Vec<u8>, Failure>,
    /// The latest message that could not be used.
    pub unreadable: Option<Failure>,
    /// Without sign-in, forms are prefilled with this name.
    pub last_operator: Option<String>,
    /// By agent.
    pub metrics: HashMap<String, (Time, Metrics)>,
}

#[derive(Clone, Default)]
pub enum BrokerStatus {
    #[default]
    Starting,
    Up,
    Lost(Failure),
}

#[derive(Clone)]
pub struct Failure {
    pub since: Time,
    pub cause: String,
}

/// What the pages show of `levee/<agent>/metrics`.
#[derive(Clone, Deserialize)]
pub struct Metrics {
    pub latency_us: Latencies,
    pub load: f64,
    pub memory_bytes: u64,
    pub outbox_pending: u64,
}

#[derive(Clone, Deserialize)]
pub struct Latencies {
    pub decode: Percentiles,
    pub inference: Percentiles,
    pub end_to_end: Percentiles,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Live {
    pub fn state(&self) -> MutexGuard<'_, LiveState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks the state for a change that open pages should show at once.
    pub fn change(&self) -> MutexGuard<'_, LiveState> {
        let mut state = self.state();
        state.version += 1;
        state
    }

    pub fn refresh_pages(&self) {
        drop(self.change());
    }
}

impl Metrics {
    /// A slow plant has no frame in most intervals, so a stage that did not run keeps its earlier times.
    pub fn filled_from(mut self, earlier: Option<&Self>) -> Self {
        if let Some(Self { latency_us: before, .. }) = earlier {
            let Latencies { decode, inference, end_to_end } = &mut self.latency_us;
            let stages = [(decode, before.decode), (inference, before.inference), (end_to_end, before.end_to_end)];
            stages.into_iter().filter(|(new, _)| new.max == 0.0).for_each(|(new, old)| *new = old);
        }
        self
    }
}

impl Failure {
    /// The failure that follows `before`, with the same start time. Logs the error unless its cause is unchanged.
    pub fn after(before: Option<&Self>, error: &anyhow::Error) -> Self {
        let cause = format!("{error:#}");
        if before.is_none_or(|before| before.cause != cause) {
            log::error!("{cause}; trying again");
        }
        Self { since: before.map_or_else(Clock::wall, |before| before.since), cause }
    }
}
