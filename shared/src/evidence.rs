//! How a check's outputs add up to a failure.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Evidence {
    /// Fails whenever the output is above the threshold.
    Instant {
        threshold: f32,
    },
    Cumulative(Accumulator),
}

/// Sums how far residuals stray beyond 1, and drains while they do not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accumulator {
    /// The sum above which the check fails.
    pub threshold: f32,
    /// A residual this large fails the check at once.
    pub gross: f32,
    /// The weight of the newest residual in their running mean; 1 for no averaging.
    pub smoothing: f32,
    /// The running mean that counts as 1.
    pub allowance: f32,
}

/// What one check remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EvidenceState {
    pub mean: f32,
    pub sum: f32,
}

impl Accumulator {
    /// The most that one frame adds, so that a lone glitch is not an alarm.
    pub const MOST_PER_FRAME: f32 = 2.0;
    /// How far the sum may pass its threshold. Kept small so that an alarm ends soon after its cause.
    pub const HEADROOM: f32 = 1.0;

    /// Takes a residual into the running mean, and returns what it adds to the sum.
    #[inline]
    pub fn excess(&self, mean: &mut f32, residual: f32) -> f32 {
        let bound = (1.0 + Self::MOST_PER_FRAME) * self.allowance;
        *mean = (*mean * (1.0 - self.smoothing) + residual * self.smoothing).max(-bound).min(bound);
        mean.abs() / self.allowance - 1.0
    }
}

impl Evidence {
    /// Takes one frame's output and returns the new [level](Self::level).
    /// An output that is not a number counts as the worst.
    #[inline]
    pub fn observe(&self, state: &mut EvidenceState, output: f32) -> f32 {
        match self {
            Self::Instant { .. } => state.sum = output.min(f32::MAX),
            Self::Cumulative(rule) => {
                let sum = state.sum + rule.excess(&mut state.mean, output);
                let full = rule.threshold + Accumulator::HEADROOM;
                state.sum = if output.abs() <= rule.gross { sum.max(0.0).min(full) } else { full };
            }
        }
        self.level(state)
    }

    /// The evidence as a share of the threshold: the check fails above 1.
    #[inline]
    pub fn level(&self, state: &EvidenceState) -> f32 {
        (state.sum / self.threshold()).min(f32::MAX)
    }

    pub fn threshold(&self) -> f32 {
        match *self {
            Self::Instant { threshold } | Self::Cumulative(Accumulator { threshold, .. }) => threshold,
        }
    }

    /// The state of a check that has just been failing.
    pub fn failing(&self) -> EvidenceState {
        EvidenceState { mean: 0.0, sum: self.threshold() + Accumulator::HEADROOM }
    }

    /// Whether an output is one that normal running rarely gives.
    #[inline]
    pub fn is_unusual(&self, output: f32) -> bool {
        match self {
            Self::Instant { threshold } => output > 0.7 * threshold,
            Self::Cumulative(_) => output.abs() > 0.7,
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        let positive = |value: f32| value.is_finite() && value > 0.0;
        match *self {
            Self::Instant { threshold } => positive(threshold),
            Self::Cumulative(Accumulator { threshold, gross, smoothing, allowance }) => {
                [threshold, gross, smoothing, allowance].into_iter().all(positive) && smoothing <= 1.0
            }
        }
    }
}
