//! DeepFool: repeated steps to the decision boundary of the linearised model.

use anyhow::Result;

use crate::attack::rows::optimise::{Keep, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const STEPS: usize = 50;
const OVERSHOOT: f64 = 1.02;
/// Steps aim this far past the boundary, in margin. Otherwise they would converge on it without crossing.
const CLEARANCE: f64 = 0.01;

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), STEPS, Keep::NearestHidden, |_| {
        |Step { margin, coords, .. }: Step<'_>| {
            let norm_squared: f64 = coords.iter().map(|coord| coord.free_slope().powi(2)).sum();
            if margin <= 0.0 || norm_squared == 0.0 {
                return false;
            }
            let length = OVERSHOOT * (margin + CLEARANCE) / norm_squared;
            coords.iter_mut().for_each(|coord| coord.shift -= length * coord.free_slope());
            true
        }
    })
}
