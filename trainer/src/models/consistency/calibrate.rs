//! Sets each check's limits above the worst of the history, and one margin for the whole set.
//!
//! Many checks mean many chances of a false alarm, so they are counted together: each block of time
//! is held out in turn, and judged by the limits that the other blocks would have set.

use std::collections::BTreeSet;
use std::time::Duration;

use levee_shared::{Accumulator, EvidenceState, When};

use super::bands::Shape;
use super::columns::Columns;
use super::fitted::{Fitted, Residuals};

/// In tail lengths: each one makes a stray residual e times rarer.
const MARGINS: [f32; 7] = [1.0, 1.5, 2.0, 3.0, 4.5, 7.0, 11.0];
const BLOCKS: usize = 48;

/// The worst of a stretch of history.
#[derive(Clone, Copy, Default)]
struct Peak {
    sum: f32,
    excess: f32,
    mean: f32,
}

impl Peak {
    fn max(self, other: Self) -> Self {
        let higher = |a: f32, b: f32| if b > a { b } else { a };
        Self {
            sum: higher(self.sum, other.sum),
            excess: higher(self.excess, other.excess),
            mean: higher(self.mean, other.mean),
        }
    }

    /// The rule with limits that this peak stays well under.
    fn limit(self, rule: Accumulator) -> Accumulator {
        Accumulator {
            threshold: 1.5 * self.sum + 2.5,
            gross: 2.0 * self.excess + 6.0,
            allowance: rule.allowance.max(1.3 * self.mean),
            ..rule
        }
    }

    fn breaks(self, rule: Accumulator) -> bool {
        self.sum > rule.threshold || self.excess > rule.gross || self.mean > rule.allowance
    }
}

/// A check's rule at one margin, and the block, if any, that the others did not prepare it for.
struct Trial {
    rule: Accumulator,
    surprise: Option<usize>,
}

impl Trial {
    /// All margins in one pass, in which their sums overlap instead of each waiting on its own last step.
    fn each(rules: [Accumulator; MARGINS.len()], residuals: &Residuals) -> [Self; MARGINS.len()] {
        let unlimited = rules.map(|rule| Accumulator { allowance: 1.0, ..rule });
        let (mut peaks, mut states) =
            ([[Peak::default(); MARGINS.len()]; BLOCKS], [EvidenceState::default(); MARGINS.len()]);
        let block_length = residuals.values.len().div_ceil(BLOCKS);
        for (row, residual, gated) in residuals.iter() {
            for ((rule, state), peak) in unlimited.iter().zip(&mut states).zip(&mut peaks[row / block_length]) {
                let excess = rule.observe(state, residual, gated);
                *peak = peak.max(Peak { sum: state.sum, excess, mean: state.mean.abs() });
            }
        }
        std::array::from_fn(|margin| Self::new(rules[margin], &peaks.map(|peaks| peaks[margin])))
    }

    fn new(rule: Accumulator, peaks: &[Peak; BLOCKS]) -> Self {
        let without = |held_out: usize| {
            (0..BLOCKS).filter(|&block| block != held_out).map(|block| peaks[block]).fold(Peak::default(), Peak::max)
        };
        let surprise = (0..BLOCKS).find(|&block| peaks[block].breaks(without(block).limit(rule)));
        Self { rule: without(BLOCKS).limit(rule), surprise }
    }
}

/// A check, and how it did on the history at each margin.
pub struct Tried {
    pub check: Fitted,
    trials: [Trial; MARGINS.len()],
}

impl Tried {
    pub fn new(check: Fitted, columns: &Columns, period: Duration) -> Self {
        let (residuals, target) = (check.residuals(columns), &columns.columns[check.recipe.target.signal]);
        let is_by_state = check.recipe.gate.is_some_and(|gate| gate.when == When::On);
        let is_a_state = target.is_discrete || (target.divide.is_some() && !is_by_state);
        let shape = Shape::new(&residuals.sampled(), check.floor(columns), !is_a_state, period);
        let mut trials = Trial::each(MARGINS.map(|margin| shape.rule(margin)), &residuals);
        for Trial { rule, .. } in &mut trials {
            rule.leap = match check.recipe.inputs.iter().map(|input| input.reach()).max() {
                None => rule.threshold + Accumulator::MOST_PER_FRAME,
                // Signals are sampled at slightly different moments, so a relation waits for a second frame.
                Some(..=2) => rule.threshold,
                // Through a long lag, one wild value would come back as a second alarm after the first has cleared.
                Some(_) => Accumulator::MOST_PER_FRAME,
            };
        }
        Self { check, trials }
    }
}

/// The one margin for a set of checks.
#[derive(Clone, Copy)]
pub struct Calibration {
    margin: usize,
    /// The held-out blocks in which some check failed.
    pub false_alarms: usize,
}

impl Calibration {
    /// `allowed` is the budget of false alarms for a history of this length.
    pub fn new(checks: &[Tried], allowed: f64) -> Self {
        let alarms: [usize; MARGINS.len()] = std::array::from_fn(|margin| {
            checks.iter().filter_map(|tried| tried.trials[margin].surprise).collect::<BTreeSet<_>>().len()
        });
        // A state that the history shows only once surprises at every margin: widening for it buys nothing.
        let unavoidable = alarms.into_iter().min().unwrap_or(0);
        // The history flatters checks that were fitted to it, and the more so the more of them there are.
        let least = (checks.len() as f32 / 50.0).ln() / 2.0;
        let fits = |&margin: &usize| MARGINS[margin] >= least && (alarms[margin] - unavoidable) as f64 <= allowed;
        let margin = (0..MARGINS.len()).find(fits).unwrap_or(MARGINS.len() - 1);
        Self { margin, false_alarms: alarms[margin] }
    }

    pub fn rule(self, tried: &Tried) -> Accumulator {
        tried.trials[self.margin].rule
    }
}
