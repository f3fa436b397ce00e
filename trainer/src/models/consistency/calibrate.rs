//! One margin for a whole set of checks.
//!
//! Many checks mean many chances of a false alarm, so they are counted together: each block of time
//! is held out in turn, and judged by the limits that the other blocks would have set.

use std::collections::BTreeSet;

use levee_shared::Evidence;

use super::fitted::Fitted;
use super::tuning::MARGINS;

/// A check's evidence at one margin, and the block of time, if any, that the others did not prepare it for.
pub struct Rung {
    pub evidence: Evidence,
    pub surprise: Option<usize>,
}

/// One rung for each of [`MARGINS`].
pub type Ladder = [Rung; MARGINS.len()];

/// A check, and its limits at each margin.
pub struct CalibratedCheck {
    pub check: Fitted,
    pub ladder: Ladder,
}

/// A position in [`MARGINS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Margin(usize);

impl Margin {
    /// The least that keeps held-out blocks within `allowed`, the budget of false alarms for this history.
    pub fn by_blocks(checks: &[CalibratedCheck], allowed: f64) -> Self {
        let alarms: [usize; MARGINS.len()] = std::array::from_fn(|margin| {
            checks.iter().filter_map(|check| check.ladder[margin].surprise).collect::<BTreeSet<_>>().len()
        });
        // A state that the history shows only once surprises at every margin: widening for it buys nothing.
        let unavoidable = alarms.iter().copied().min().unwrap_or(0);
        // The history flatters checks that were fitted to it, and the more so the more of them there are.
        let least = (checks.len() as f32 / 50.0).ln() / 2.0;
        // Counts scatter by their square root, so twice that above the unavoidable ones is no worse than them.
        let most = unavoidable as f64 + allowed + 2.0 * (unavoidable as f64).sqrt();
        let fits = |&margin: &usize| MARGINS[margin] >= least && alarms[margin] as f64 <= most;
        (0..MARGINS.len()).find(fits).map_or(Self::WIDEST, Self)
    }

    pub const WIDEST: Self = Self(MARGINS.len() - 1);

    /// This one and each wider one, short of the widest.
    pub fn up_to_widest(self) -> impl Iterator<Item = Self> {
        (self.0..Self::WIDEST.0).map(Self)
    }

    pub fn evidence(self, check: &CalibratedCheck) -> &Evidence {
        &check.ladder[self.0].evidence
    }
}
