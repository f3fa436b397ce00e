//! The smallest change that still hides a row.

use anyhow::Result;

use super::queries::ask;
use crate::attack::rows::walk::{Dial, Keep, Step, walk};
use crate::attack::rows::{Attempt, FeasibleSet, FeatureBounds, Grain, Target};

/// Each round tries this many points on the way back to the origin, and the next looks between two of them.
const POINTS: usize = 7;
const ROUNDS: usize = 3;
const SLIDE_STEPS: usize = 60;
/// The last steps only settle on the threshold.
const SETTLING_STEPS: usize = 4;
/// How far under the threshold a slide aims, and how far from that it may stray before it slows down.
const CLEARANCE: f64 = 2e-4;
const STRAY: f64 = 0.03;

/// Takes the knobs that `moves` picks straight back towards the origin, as far as the row stays hidden.
pub fn retreat(
    target: &mut dyn Target,
    room: &FeasibleSet<'_>,
    hidden: &mut Attempt,
    moves: impl Fn(&FeatureBounds) -> bool,
) -> Result<()> {
    let far = hidden.row.clone();
    let at = |share: f32| {
        let between =
            |knob: &FeatureBounds| room.origin[knob.signal] + share * (far[knob.signal] - room.origin[knob.signal]);
        room.row(|knob| if moves(knob) { between(knob) } else { far[knob.signal] })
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

/// Puts back, one at a time, each knob that the row stays hidden without.
pub fn release(target: &mut dyn Target, room: &FeasibleSet<'_>, hidden: &mut Attempt) -> Result<()> {
    loop {
        let without =
            |signal| room.row(|knob| if knob.signal == signal { room.origin[signal] } else { hidden.row[knob.signal] });
        let attempts = ask(target, room.turned(&hidden.row).into_iter().map(without))?;
        match attempts.into_iter().next().filter(Attempt::is_hidden) {
            Some(attempt) => *hidden = attempt,
            None => return Ok(()),
        }
    }
}

/// Slides each hidden row along the threshold, towards the point of it that is nearest to the origin.
pub fn slide(target: &mut dyn Target, starts: &[(FeasibleSet<'_>, Attempt)]) -> Result<Vec<Attempt>> {
    let starts = starts.iter().map(|(room, attempt)| (room, attempt.row.as_slice()));
    walk(target, starts, SLIDE_STEPS, Keep::NearestHidden, |room| {
        let slides: Vec<_> = room.knobs.iter().map(|knob| knob.grain != Grain::States).collect();
        let mut pace: f64 = 0.1;
        move |Step { index, margin, dials }: Step<'_>| {
            let excess = margin + CLEARANCE;
            pace = if excess > STRAY { pace / 2.0 } else { (1.3 * pace).min(0.7) };
            let pace = if index + SETTLING_STEPS < SLIDE_STEPS { pace } else { 0.0 };
            let is_free =
                |(dial, slides): &(&mut Dial, &bool)| **slides && (dial.shift != 0.0 || dial.free_slope() != 0.0);
            let mut free: Vec<_> = dials.iter_mut().zip(&slides).filter(is_free).map(|(dial, _)| dial).collect();
            // Shrink the whole change, and undo along the gradient what that and the last step did to the margin.
            let rise = excess - pace * free.iter().map(|dial| dial.slope * dial.shift).sum::<f64>();
            let steepness: f64 = free.iter().map(|dial| dial.free_slope().powi(2)).sum();
            let correction = rise / steepness.max(f64::EPSILON);
            free.iter_mut().for_each(|dial| dial.shift -= pace * dial.shift + correction * dial.free_slope());
            steepness > 0.0
        }
    })
}
