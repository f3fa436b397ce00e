//! One thing that a model verifies about the plant.

use serde::{Deserialize, Serialize};

use crate::Evidence;

/// A signal, `lag` frames ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(usize, usize)", into = "(usize, usize)")]
pub struct Tap {
    pub signal: usize,
    pub lag: usize,
}

impl Tap {
    pub const fn now(signal: usize) -> Self {
        Self { signal, lag: 0 }
    }

    /// Where this value stands in a model's input.
    pub const fn position(self, window: usize, signals: usize) -> usize {
        (window - 1 - self.lag) * signals + self.signal
    }
}

impl From<(usize, usize)> for Tap {
    fn from((signal, lag): (usize, usize)) -> Self {
        Self { signal, lag }
    }
}

impl From<Tap> for (usize, usize) {
    fn from(tap: Tap) -> Self {
        (tap.signal, tap.lag)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The signal that the check predicts. Its output is then `(observed - expected) / scale`.
    pub target: Option<usize>,
    pub scale: f32,
    /// Every value that the output depends on, the target included.
    pub support: Vec<Tap>,
    pub evidence: Evidence,
}

impl Check {
    /// The single check of an autoencoder or classifier: it reads every signal and fails above `threshold`.
    pub fn over_all(signals: usize, threshold: f32) -> Self {
        let support = (0..signals).map(Tap::now).collect();
        Self { target: None, scale: 1.0, support, evidence: Evidence::Instant { threshold } }
    }

    /// The signals of the support, in order, each once.
    pub fn signals(&self) -> Vec<usize> {
        let mut signals: Vec<_> = self.support.iter().map(|tap| tap.signal).collect();
        signals.sort_unstable();
        signals.dedup();
        signals
    }
}
