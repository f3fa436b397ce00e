//! Projected gradient descent: sign steps that shrink from coarse to fine.

use anyhow::Result;

use crate::attack::walk::{Keep, Step, from_origins, walk};
use crate::attack::{Attempt, Room, Target};

const STEPS: usize = 50;

pub fn run(target: &mut dyn Target, rooms: &[Room<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), STEPS + 1, Keep::NearestHidden, |_| {
        |step: Step<'_>| step.margin > 0.0 && descend(step, STEPS)
    })
}

/// The lowest margin within `steps` of each start, whether hidden or not: what adversarial training learns from.
pub fn pgd(target: &mut dyn Target, rooms: &[Room<'_>], starts: Vec<Vec<f32>>, steps: usize) -> Result<Vec<Attempt>> {
    let starts = rooms.iter().zip(starts.iter().map(Vec::as_slice));
    walk(target, starts, steps + 1, Keep::LowestMargin, |_| move |step: Step<'_>| descend(step, steps))
}

/// The steps add up to twice each knob's span, so every corner can be reached from any start.
fn descend(Step { index, dials, .. }: Step<'_>, steps: usize) -> bool {
    let share = 4.0 * (steps - index) as f64 / (steps * (steps + 1)).max(1) as f64;
    dials.iter_mut().for_each(|dial| dial.shift += share * dial.span() * dial.downhill());
    true
}
