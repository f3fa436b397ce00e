//! Projected gradient descent on the margin, with Adam-like steps. The rate grows while the margin falls, else shrinks.

use anyhow::Result;

use crate::attack::rows::optimise::{Keep, Momentum, Start, Step, optimise};
use crate::attack::rows::{Attempt, Domain, Target};

/// The length of the first step, in each feature's units.
const FIRST_RATE: f64 = 0.15;
const MIN_RATE: f64 = 2e-3;

/// Categorical features keep their starting values, since a gradient does not predict the effect of flipping one.
pub fn descend<'a>(
    target: &mut dyn Target,
    starts: impl IntoIterator<Item = Start<'a>>,
    steps: usize,
) -> Result<Vec<Attempt>> {
    optimise(target, starts, steps, Keep::LowestMargin, |set| {
        let is_numeric = set.features.iter().map(|feature| feature.domain != Domain::Categorical);
        let mut momenta: Vec<_> = is_numeric.map(|is_numeric| is_numeric.then(Momentum::default)).collect();
        let (mut rate, mut last) = (FIRST_RATE, f64::INFINITY);
        move |Step { margin, coords, .. }: Step<'_>| {
            rate = if margin < last { (1.1 * rate).min(2.0 * FIRST_RATE) } else { 0.6 * rate };
            last = margin;
            for (coord, momentum) in coords.iter_mut().zip(&mut momenta) {
                coord.shift += momentum.as_mut().map_or(0.0, |momentum| rate * momentum.push(coord.slope));
            }
            margin > 0.0 && rate > MIN_RATE
        }
    })
}
