//! Picks one margin for all checks by blocked cross-validation: each block of time is held out in turn, and judged
//! by the limits that the other blocks would set. Checks that first fail in the same block are one false alarm.

use std::collections::BTreeSet;

use levee_shared::Evidence;

use super::fitted::Fitted;
use super::tuning::{CHECKS_AT_ZERO_MARGIN, MARGINS};

/// A check's limits at one margin.
pub struct CheckLimits {
    pub evidence: Evidence,
    /// The first block in which the check fails when it is held out. `None` also for a kind that does not test this.
    pub false_alarm_block: Option<usize>,
}

/// One entry for each of [`MARGINS`].
pub type LimitsByMargin = [CheckLimits; MARGINS.len()];

pub struct CalibratedCheck {
    pub check: Fitted,
    pub limits: LimitsByMargin,
}

/// A position in [`MARGINS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Margin(usize);

impl Margin {
    /// The least that keeps held-out blocks within `allowed`, the budget of false alarms for this history.
    pub fn by_cross_validation(checks: &[CalibratedCheck], allowed: f64) -> Self {
        let alarms: [usize; MARGINS.len()] = std::array::from_fn(|margin| {
            checks.iter().filter_map(|check| check.limits[margin].false_alarm_block).collect::<BTreeSet<_>>().len()
        });
        // A state that the history shows only once alarms at every margin, so it does not count against the budget.
        let unavoidable = alarms.iter().copied().min().unwrap_or(0);
        let least = (checks.len() as f32 / CHECKS_AT_ZERO_MARGIN).ln() / 2.0;
        // Counts are Poisson, so allow two standard deviations above the unavoidable ones.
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
        &check.limits[self.0].evidence
    }
}

#[cfg(test)]
mod tests {
    use levee_onnx::checks::Net;
    use levee_shared::Form;

    use super::*;
    use crate::models::consistency::spec::CheckSpec;

    /// A check with a false alarm in `block` at every margin before `quiet_from`.
    fn check(block: usize, quiet_from: usize) -> CalibratedCheck {
        let net = Net { taps: vec![0], linear: vec![1.0], bias: 0.0, hidden: None };
        let limits = std::array::from_fn(|margin| CheckLimits {
            evidence: Evidence::Instant { threshold: 1.0 },
            false_alarm_block: (margin < quiet_from).then_some(block),
        });
        CalibratedCheck { check: Fitted { spec: CheckSpec::new(Form::Range, 0), net }, limits }
    }

    #[test]
    fn the_margin_is_the_least_within_the_budget_and_checks_that_fail_together_count_once() {
        let checks = [check(0, 2), check(0, 2), check(7, 4)];
        assert_eq!([0.0, 1.0, 2.0].map(|allowed| Margin::by_cross_validation(&checks, allowed).0), [4, 2, 0]);
    }

    #[test]
    fn an_alarm_that_no_margin_avoids_widens_nothing() {
        assert_eq!(Margin::by_cross_validation(&[check(3, usize::MAX)], 0.0).0, 0);
    }
}
