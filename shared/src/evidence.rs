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

/// Where a residual normally lies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Band {
    pub centre: f32,
    /// The lower and the upper edge.
    pub edges: [f32; 2],
    /// The evidence for each unit beyond either edge: high where normal residuals end sharply.
    pub gains: [f32; 2],
}

impl Band {
    /// The evidence in one residual; negative inside the band.
    #[inline]
    pub fn excess(&self, residual: f32) -> f32 {
        let (below, above) = ((self.edges[0] - residual) * self.gains[0], (residual - self.edges[1]) * self.gains[1]);
        if below > above { below } else { above }
    }

    /// How far off centre a residual is, where the band is 2 wide.
    #[inline]
    pub fn offset(&self, residual: f32) -> f32 {
        2.0 * (residual - self.centre) / self.width()
    }

    #[inline]
    pub fn width(&self) -> f32 {
        self.edges[1] - self.edges[0]
    }
}

/// Two time scales: a sum of how far residuals leave their band, and a slow mean of those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accumulator {
    /// One for each state of the check's gate.
    pub bands: [Band; 2],
    /// The sum above which the check fails.
    pub threshold: f32,
    /// An excess this large adds the `leap` to the sum, and so fails the check at once or in the next frame.
    pub gross: f32,
    pub leap: f32,
    /// The excess that normal running rarely passes.
    pub usual: f32,
    /// The weight of the newest residual in the slow mean; 0 for a check that drifts too much to have one.
    pub smoothing: f32,
    /// The slow mean beyond which the check fails.
    pub allowance: f32,
}

/// What one check remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EvidenceState {
    pub sum: f32,
    pub mean: f32,
}

impl Accumulator {
    /// The most that one frame adds to the sum or takes from it.
    pub const MOST_PER_FRAME: f32 = 2.0;
    /// How far the sum and the mean may pass their limits. Kept small so that an alarm ends soon after its cause.
    const SUM_HEADROOM: f32 = 1.0;
    const MEAN_HEADROOM: f32 = 1.05;

    /// Takes one residual and returns its excess. One that is not a number counts as the worst.
    #[inline(always)]
    pub fn observe(&self, state: &mut EvidenceState, residual: f32, is_gated: bool) -> f32 {
        let band = &self.bands[usize::from(is_gated)];
        let excess = band.excess(residual);
        let full = self.threshold + Self::SUM_HEADROOM;
        let step = limit(excess, -Self::MOST_PER_FRAME, Self::MOST_PER_FRAME);
        state.sum = limit(state.sum + if excess <= self.gross { step } else { self.leap }, 0.0, full);
        let bound = Self::MEAN_HEADROOM * self.allowance;
        let mean = limit(state.mean + self.smoothing * (band.offset(residual) - state.mean), -bound, bound);
        // What leaves the band is the sum's business: in the mean it would outlast its cause.
        let mean = if excess <= 0.0 { mean } else { state.mean };
        state.mean = if state.sum > self.threshold { 0.0 } else { mean };
        excess
    }

    #[inline(always)]
    pub(crate) fn level(&self, state: &EvidenceState) -> f32 {
        limit(state.sum / self.threshold, state.mean.abs() / self.allowance, f32::MAX)
    }

    fn is_valid(&self) -> bool {
        let band_is_valid = |band: &Band| {
            band.centre.is_finite() && is_positive(band.width()) && band.gains.into_iter().all(is_positive)
        };
        self.bands.iter().all(band_is_valid)
            && [self.threshold, self.gross, self.leap, self.allowance].into_iter().all(is_positive)
            && (0.0..=1.0).contains(&self.smoothing)
    }
}

/// `clamp` without its assertion, whose branch would keep a loop from being vectorised.
#[inline(always)]
fn limit(value: f32, low: f32, high: f32) -> f32 {
    let raised = if value > low { value } else { low };
    if raised < high { raised } else { high }
}

fn is_positive(value: f32) -> bool {
    value.is_finite() && value > 0.0
}

impl Evidence {
    /// Takes one frame's output and returns the new [level](Self::level).
    #[inline]
    pub fn observe(&self, state: &mut EvidenceState, output: f32, is_gated: bool) -> f32 {
        match self {
            // `min` makes the worst of an output that is not a number.
            Self::Instant { .. } => state.sum = output.min(f32::MAX),
            Self::Cumulative(rule) => _ = rule.observe(state, output, is_gated),
        }
        self.level(state)
    }

    /// The evidence as a share of its limit: the check fails above 1.
    #[inline]
    pub fn level(&self, state: &EvidenceState) -> f32 {
        match self {
            Self::Instant { threshold } => (state.sum / threshold).min(f32::MAX),
            Self::Cumulative(rule) => rule.level(state),
        }
    }

    /// Where the output normally lies, for a check that gives a residual.
    pub fn band(&self, is_gated: bool) -> Option<&Band> {
        match self {
            Self::Instant { .. } => None,
            Self::Cumulative(rule) => Some(&rule.bands[usize::from(is_gated)]),
        }
    }

    pub fn threshold(&self) -> f32 {
        match *self {
            Self::Instant { threshold } | Self::Cumulative(Accumulator { threshold, .. }) => threshold,
        }
    }

    /// The state of a check that has just been failing.
    pub fn failing(&self) -> EvidenceState {
        EvidenceState { sum: self.threshold() + Accumulator::SUM_HEADROOM, mean: 0.0 }
    }

    pub(crate) fn is_valid(&self) -> bool {
        match self {
            Self::Instant { threshold } => is_positive(*threshold),
            Self::Cumulative(rule) => rule.is_valid(),
        }
    }
}
