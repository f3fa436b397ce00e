//! Lowers the margin by its gradient, with momentum and steps that adapt.

use anyhow::Result;

use crate::attack::rows::walk::{Keep, Momentum, Start, Step, walk};
use crate::attack::rows::{Attempt, Grain, Target};

const FIRST_RATE: f64 = 0.15;
const MIN_RATE: f64 = 2e-3;

/// Switches and categories stay as each start has them: only queries can tell what flipping one does.
pub fn descend<'a>(
    target: &mut dyn Target,
    starts: impl IntoIterator<Item = Start<'a>>,
    steps: usize,
) -> Result<Vec<Attempt>> {
    walk(target, starts, steps, Keep::LowestMargin, |room| {
        let mut momenta: Vec<_> =
            room.knobs.iter().map(|knob| (knob.grain != Grain::States).then(Momentum::default)).collect();
        let (mut rate, mut last) = (FIRST_RATE, f64::INFINITY);
        move |Step { margin, dials, .. }: Step<'_>| {
            rate = if margin < last { (1.1 * rate).min(2.0 * FIRST_RATE) } else { 0.6 * rate };
            last = margin;
            for (dial, momentum) in dials.iter_mut().zip(&mut momenta) {
                dial.shift += momentum.as_mut().map_or(0.0, |momentum| rate * momentum.push(dial.slope));
            }
            margin > 0.0 && rate > MIN_RATE
        }
    })
}
