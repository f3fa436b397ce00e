//! DeepFool: step to where the model's linear approximation says that the threshold is.

use anyhow::Result;

use crate::attack::rows::walk::{Keep, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const STEPS: usize = 50;
const OVERSHOOT: f64 = 1.02;
/// Aiming just past the threshold keeps the steps from dwindling before it.
const CLEARANCE: f64 = 0.01;

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), STEPS, Keep::NearestHidden, |_| {
        |Step { margin, dials, .. }: Step<'_>| {
            let steepness: f64 = dials.iter().map(|dial| dial.free_slope().powi(2)).sum();
            if margin <= 0.0 || steepness == 0.0 {
                return false;
            }
            let length = OVERSHOOT * (margin + CLEARANCE) / steepness;
            dials.iter_mut().for_each(|dial| dial.shift -= length * dial.free_slope());
            true
        }
    })
}
