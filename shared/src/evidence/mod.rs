//! How a check's outputs accumulate to a failure. Each rule is a module. The judge, the attacker and the certificate
//! use the rules through [`Evidence`].

mod band;
mod cusum;
mod dwell;

use serde::{Deserialize, Serialize};

pub use self::band::Band;
pub use self::cusum::{Cusum, CusumState, Drift};
pub use self::dwell::{Dwell, DwellFault, Spell, StateLimits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Evidence {
    /// Fails whenever the output is above the threshold.
    Instant {
        threshold: f32,
    },
    Cumulative(Cusum),
    Dwell(Dwell),
}

/// One check's running state. It depends only on the check's own outputs, and certificates rely on that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EvidenceState {
    /// The evidence as a share of its limit: the check fails above 1.
    pub level: f32,
    pub cusum: CusumState,
    pub spell: Spell,
}

impl Evidence {
    /// The state before the first frame.
    pub fn start(&self) -> EvidenceState {
        EvidenceState { cusum: self.cusum().map(Cusum::start).unwrap_or_default(), ..EvidenceState::default() }
    }

    /// Takes one frame's output and returns the new level.
    #[inline]
    pub fn observe(&self, state: &mut EvidenceState, output: f32, is_gated: bool) -> f32 {
        state.level = match self {
            // `min` turns a NaN output into the highest evidence.
            Self::Instant { threshold } => (output.min(f32::MAX) / threshold).min(f32::MAX),
            Self::Cumulative(rule) => {
                rule.observe(&mut state.cusum, output, is_gated);
                rule.level(&state.cusum)
            }
            Self::Dwell(rule) => rule.observe(&mut state.spell, output),
        };
        state.level
    }

    /// Lets `frames` pass in which the check could not run. A failure stays a failure.
    pub fn idle(&self, state: &mut EvidenceState, frames: f32) {
        match self {
            Self::Instant { .. } => {}
            Self::Cumulative(rule) => rule.idle(&mut state.cusum, frames),
            Self::Dwell(_) if fails(state.level) => {}
            Self::Dwell(_) => state.spell = Spell::default(),
        }
    }

    /// Drops the evidence, and keeps the baseline.
    pub fn reset(&self, state: &mut EvidenceState) {
        *state = EvidenceState { cusum: CusumState { sum: 0.0, mean: 0.0, ..state.cusum }, ..EvidenceState::default() };
    }

    /// Sets the state to that of a check which is failing.
    pub fn set_failing(&self, state: &mut EvidenceState) {
        state.cusum.sum = self.cusum().map_or(0.0, Cusum::max_sum);
        state.level = self.cusum().map_or(2.0, |rule| rule.level(&state.cusum));
    }

    pub fn cusum(&self) -> Option<&Cusum> {
        match self {
            Self::Cumulative(rule) => Some(rule),
            Self::Instant { .. } | Self::Dwell(_) => None,
        }
    }

    /// The threshold on the output or on its CUSUM; 1 for a dwell check.
    pub fn threshold(&self) -> f32 {
        match *self {
            Self::Instant { threshold } | Self::Cumulative(Cusum { threshold, .. }) => threshold,
            Self::Dwell(_) => 1.0,
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        match self {
            Self::Instant { threshold } => is_positive(*threshold),
            Self::Cumulative(rule) => rule.is_valid(),
            Self::Dwell(rule) => rule.is_valid(),
        }
    }
}

/// Whether a check with this level of evidence fails. A level is a share of the check's limit.
#[inline(always)]
pub fn fails(level: f32) -> bool {
    level > 1.0
}

fn is_positive(value: f32) -> bool {
    value.is_finite() && value > 0.0
}

/// A branch-free select, so that loops over it vectorise.
#[inline(always)]
pub(crate) fn choose(condition: bool, yes: f32, no: f32) -> f32 {
    std::hint::select_unpredictable(condition, yes, no)
}
