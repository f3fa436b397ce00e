//! Projected gradient descent: sign steps that shrink from coarse to fine.
//!
//! The steps add up to at least twice each feature's span, so every corner can be reached from any start.

use anyhow::Result;

use crate::attack::rows::optimise::{Coordinate, Keep, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const STEPS: usize = 80;
const FIRST_STEP: f64 = 0.2;
const DECAY: f64 = 0.92;

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), STEPS + 1, Keep::NearestHidden, |_| {
        |Step { index, margin, coords }: Step<'_>| {
            descend(coords, FIRST_STEP * DECAY.powi(index as i32));
            margin > 0.0
        }
    })
}

/// For adversarial training: the row with the lowest margin, hidden or not, within `steps` of each start.
pub fn pgd(
    target: &mut dyn Target,
    sets: &[FeasibleSet<'_>],
    starts: Vec<Vec<f32>>,
    steps: usize,
) -> Result<Vec<Attempt>> {
    let starts = sets.iter().zip(starts.iter().map(Vec::as_slice));
    optimise(target, starts, steps + 1, Keep::LowestMargin, |_| {
        move |Step { index, coords, .. }: Step<'_>| {
            descend(coords, 4.0 * (steps - index) as f64 / (steps * (steps + 1)).max(1) as f64);
            true
        }
    })
}

fn descend(coords: &mut [Coordinate], share: f64) {
    coords.iter_mut().for_each(|coord| coord.shift += share * coord.span() * coord.downhill());
}
