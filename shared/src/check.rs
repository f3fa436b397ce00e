//! One thing that a model verifies about the plant.

use serde::{Deserialize, Serialize};

use crate::Evidence;

/// A signal, `lag` frames ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// A two-state signal, such as a pump's, that decides which of two bands a check's residual must stay in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub signal: usize,
    /// The second band applies above this value.
    pub above: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The signal that the check predicts. Its output then rises by 1 for each `scale` that the signal is too high.
    pub target: Option<usize>,
    pub scale: f32,
    /// Every value that the output depends on, the target and the gate included.
    pub support: Vec<Tap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    pub evidence: Evidence,
}

impl Check {
    /// The single check of an autoencoder or classifier: it reads every signal and fails above `threshold`.
    pub fn over_all(signals: usize, threshold: f32) -> Self {
        let support = (0..signals).map(Tap::now).collect();
        Self { target: None, scale: 1.0, support, gate: None, evidence: Evidence::Instant { threshold } }
    }

    /// Whether the second band applies, given the newest frame.
    #[inline]
    pub fn is_gated(&self, frame: &[f32]) -> bool {
        self.gate.is_some_and(|gate| frame[gate.signal] > gate.above)
    }

    /// The signals of the support, in order, each once.
    pub fn signals(&self) -> Vec<usize> {
        let mut signals: Vec<_> = self.support.iter().map(|tap| tap.signal).collect();
        signals.sort_unstable();
        signals.dedup();
        signals
    }
}
