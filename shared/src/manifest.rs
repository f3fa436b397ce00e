//! The metadata in a model file: its signals, checks, alarm rule, provenance and self-tests.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{AlarmRule, Check, Signal};

pub const FORMAT_VERSION: u32 = 2;
pub const MAX_SIGNALS: usize = 10_000;
pub const MAX_CHECKS: usize = 100_000;
pub const MAX_WINDOW: usize = 64;
pub const MAX_PERIOD: Duration = Duration::from_secs(366 * 86_400);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    /// As `--model` spells it, or `imported`.
    pub kind: String,
    pub signals: Vec<Signal>,
    /// The time between frames. A model without one judges independent rows.
    pub period: Option<Duration>,
    /// How many frames the model's input holds, oldest first.
    pub window: usize,
    /// One for each column of the model's `checks` output.
    pub checks: Vec<Check>,
    pub alarm: AlarmRule,
    /// Named sets of signals, such as one PLC's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, Vec<usize>>,
    pub provenance: Provenance,
    pub self_tests: Vec<SelfTest>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provenance {
    pub trainer: String,
    /// The hash of the training values, which does not depend on the file's format.
    pub data_sha256: String,
    /// The settings, as TOML that `levee train --config` reads.
    pub config: String,
    pub seed: u64,
}

/// An input, and the checks that it gave when the file was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SelfTest {
    pub input: Vec<f32>,
    pub checks: Vec<f32>,
}

#[derive(Debug, thiserror::Error)]
#[error("its manifest is not valid: {0}")]
pub struct ManifestError(&'static str);

impl Manifest {
    /// A manifest whose window is as long as its checks need.
    pub fn new(kind: &str, signals: Vec<Signal>, period: Option<Duration>, checks: Vec<Check>) -> Self {
        let longest_lag = checks.iter().flat_map(|check| &check.support).map(|tap| tap.lag).max();
        Self {
            format: FORMAT_VERSION,
            kind: kind.to_owned(),
            signals,
            period,
            window: longest_lag.unwrap_or(0) + 1,
            checks,
            alarm: AlarmRule::default(),
            groups: BTreeMap::new(),
            provenance: Provenance::default(),
            self_tests: Vec::new(),
        }
    }

    /// Whether the model judges independent rows, such as network flows, and not a plant's frames.
    pub fn is_classifier(&self) -> bool {
        self.period.is_none()
    }

    /// The width of the model's input.
    pub fn inputs(&self) -> usize {
        self.window * self.signals.len()
    }

    /// Verifies every invariant that the rest of the code assumes.
    pub fn validate(&self) -> Result<(), ManifestError> {
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(ManifestError(fault)) };
        let signals = self.signals.len();
        require((1..=MAX_SIGNALS).contains(&signals), "it needs 1 to 10,000 signals")?;
        require((1..=MAX_CHECKS).contains(&self.checks.len()), "it needs 1 to 100,000 checks")?;
        require((1..=MAX_WINDOW).contains(&self.window), "the window must be 1 to 64 frames")?;
        let periods = Duration::from_micros(1)..=MAX_PERIOD;
        let period_fits = self.period.map_or(self.window == 1, |period| periods.contains(&period));
        require(period_fits, "the period must be from a microsecond to a year")?;
        let names: HashSet<_> = self.signals.iter().map(|signal| &signal.name).collect();
        require(names.len() == signals, "two signals have the same name")?;
        for signal in &self.signals {
            require(signal.min <= signal.max && (signal.max - signal.min).is_finite(), "a signal has no range")?;
            require(signal.raw_range.is_none_or(|[low, high]| low <= high), "a signal has no range")?;
            require(signal.hold.is_none_or(|hold| hold <= MAX_PERIOD), "a signal is held for over a year")?;
        }
        require(self.groups.values().flatten().all(|&signal| signal < signals), "a group has an unknown signal")?;
        for check in &self.checks {
            let taps_fit = check.support.iter().all(|tap| tap.signal < signals && tap.lag < self.window);
            require(taps_fit && !check.support.is_empty(), "a check reads a value outside the window")?;
            let reads = |target| check.support.contains(&crate::Tap::now(target));
            require(check.target.is_none_or(reads), "a check's target is not in its support")?;
            let reads_gate = check.gate.is_none_or(|gate| gate.taps().all(|tap| check.support.contains(&tap)));
            require(reads_gate, "a check's gate is not in its support")?;
            require(check.patience != Some(0), "a check would go standing before it fails")?;
            require(check.scale.is_finite() && check.evidence.is_valid(), "a check has no usable threshold")?;
        }
        let fits = |test: &SelfTest| test.input.len() == self.inputs() && test.checks.len() == self.checks.len();
        require(self.self_tests.iter().all(fits), "a self-test does not fit the model")
    }
}
