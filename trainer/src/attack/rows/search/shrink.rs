//! Minimises the change to a row that is already hidden.

use anyhow::Result;

use super::queries::query;
use crate::attack::rows::optimise::{Keep, Step, optimise};
use crate::attack::rows::{Attempt, Domain, FeasibleSet, FeatureBounds, Target};

/// Each round tries this many points on the way back to the origin, and the next looks between two of them.
const POINTS: usize = 7;
const ROUNDS: usize = 3;
const SLIDE_STEPS: usize = 60;
/// The last steps only return to the decision boundary.
const SETTLING_STEPS: usize = 4;
/// A slide aims for a margin of `-CLEARANCE`, and halves its rate when it is more than `TOLERANCE` above that.
const CLEARANCE: f64 = 2e-4;
const TOLERANCE: f64 = 0.03;

/// Moves the features that `moves` selects in a straight line towards the origin, as far as the row stays hidden.
pub fn backtrack(
    target: &mut dyn Target,
    set: &FeasibleSet<'_>,
    hidden: &mut Attempt,
    moves: impl Fn(&FeatureBounds) -> bool,
) -> Result<()> {
    let far = hidden.row.clone();
    let at = |share: f32| {
        let between = |signal: usize| set.origin[signal] + share * (far[signal] - set.origin[signal]);
        set.row(|feature| if moves(feature) { between(feature.signal) } else { far[feature.signal] })
    };
    let (mut near, mut gap) = (0.0, 1.0);
    for _ in 0..ROUNDS {
        gap /= (POINTS + 1) as f32;
        let attempts = Attempt::all(target, (0..=POINTS).map(|point| at(near + gap * point as f32)))?;
        let first = attempts.iter().position(Attempt::is_hidden);
        if let Some(first) = first {
            hidden.clone_from(&attempts[first]);
        }
        let Some(shown) = first.unwrap_or(POINTS + 1).checked_sub(1) else { break };
        near += gap * shown as f32;
    }
    Ok(())
}

/// Backward elimination: restores one feature at a time to its true value, while the row stays hidden.
pub fn restore_unneeded(target: &mut dyn Target, set: &FeasibleSet<'_>, hidden: &mut Attempt) -> Result<()> {
    loop {
        let without = |signal| {
            set.row(|feature| if feature.signal == signal { set.origin[signal] } else { hidden.row[feature.signal] })
        };
        let attempts = query(target, set.changed(&hidden.row).into_iter().map(without))?;
        match attempts.into_iter().next().filter(Attempt::is_hidden) {
            Some(attempt) => *hidden = attempt,
            None => return Ok(()),
        }
    }
}

/// Slides each hidden row along the decision boundary towards the origin. With change `x`, margin `m` and gradient `g`,
/// a step shrinks `x` and cancels the margin to first order: `x ← x − rate·x − g·(m + CLEARANCE − rate·g·x) / |g|²`.
pub fn slide(target: &mut dyn Target, starts: &[(FeasibleSet<'_>, Attempt)]) -> Result<Vec<Attempt>> {
    let starts = starts.iter().map(|(set, attempt)| (set, attempt.row.as_slice()));
    optimise(target, starts, SLIDE_STEPS, Keep::NearestHidden, |set| {
        let slides: Vec<_> = set.features.iter().map(|feature| feature.domain != Domain::Categorical).collect();
        let mut rate: f64 = 0.1;
        move |Step { index, margin, coords }: Step<'_>| {
            let excess = margin + CLEARANCE;
            rate = if excess > TOLERANCE { rate / 2.0 } else { (1.3 * rate).min(0.7) };
            let rate = if index + SETTLING_STEPS < SLIDE_STEPS { rate } else { 0.0 };
            let mut free = Vec::new();
            for (coord, &slides) in coords.iter_mut().zip(&slides) {
                if slides && (coord.shift != 0.0 || coord.free_slope() != 0.0) {
                    free.push(coord);
                }
            }
            let rise = excess - rate * free.iter().map(|coord| coord.slope * coord.shift).sum::<f64>();
            let norm_squared: f64 = free.iter().map(|coord| coord.free_slope().powi(2)).sum();
            let correction = rise / norm_squared.max(f64::EPSILON);
            free.iter_mut().for_each(|coord| coord.shift -= rate * coord.shift + correction * coord.free_slope());
            norm_squared > 0.0
        }
    })
}
