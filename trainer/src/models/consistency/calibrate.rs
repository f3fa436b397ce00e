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

#[cfg(test)]
mod tests {
    use levee_onnx::checks::Net;

    use super::*;
    use crate::models::consistency::spec::CheckSpec;

    /// It has a false alarm in `block` at every margin before `quiet_from`.
    fn check(block: usize, quiet_from: usize) -> CalibratedCheck {
        let net = Net { taps: vec![0], linear: vec![1.0], bias: 0.0, hidden: None };
        let rung = |margin| Rung {
            evidence: Evidence::Instant { threshold: 1.0 },
            surprise: (margin < quiet_from).then_some(block),
        };
        CalibratedCheck { check: Fitted { spec: CheckSpec::range(0, None), net }, ladder: std::array::from_fn(rung) }
    }

    #[test]
    fn the_margin_is_the_least_within_the_budget_and_checks_that_fail_together_count_once() {
        let checks = [check(0, 2), check(0, 2), check(7, 4)];
        assert_eq!([0.0, 1.0, 2.0].map(|allowed| Margin::by_blocks(&checks, allowed).0), [4, 2, 0]);
    }

    #[test]
    fn an_alarm_that_no_margin_avoids_widens_nothing() {
        assert_eq!(Margin::by_blocks(&[check(3, usize::MAX)], 0.0).0, 0);
    }
}
