//! Projected gradient descent: sign steps that shrink from coarse to fine.
//!
//! The steps add up to at least twice each knob's span, so every corner can be reached from any start.

use anyhow::Result;

use crate::attack::rows::walk::{Dial, Keep, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const STEPS: usize = 80;
const FIRST_STEP: f64 = 0.2;
const DECAY: f64 = 0.92;

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), STEPS + 1, Keep::NearestHidden, |_| {
        |Step { index, margin, dials }: Step<'_>| {
            descend(dials, FIRST_STEP * DECAY.powi(index as i32));
            margin > 0.0
        }
    })
}

/// The lowest margin within a few `steps` of each start, hidden or not: what adversarial training learns from.
pub fn pgd(
    target: &mut dyn Target,
    rooms: &[FeasibleSet<'_>],
    starts: Vec<Vec<f32>>,
    steps: usize,
) -> Result<Vec<Attempt>> {
    let starts = rooms.iter().zip(starts.iter().map(Vec::as_slice));
    walk(target, starts, steps + 1, Keep::LowestMargin, |_| {
        move |Step { index, dials, .. }: Step<'_>| {
            descend(dials, 4.0 * (steps - index) as f64 / (steps * (steps + 1)).max(1) as f64);
            true
        }
    })
}

fn descend(dials: &mut [Dial], share: f64) {
    dials.iter_mut().for_each(|dial| dial.shift += share * dial.span() * dial.downhill());
}
