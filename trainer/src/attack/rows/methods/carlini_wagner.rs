//! Carlini and Wagner's L2 attack: minimise `distance² + weight · max(margin, 0)`, with tanh to enforce the bounds.

use anyhow::Result;

use crate::attack::rows::optimise::{Keep, Momentum, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// After each round the weight rises tenfold, or is bisected once some round has hidden the row.
const ROUNDS: usize = 6;
const STEPS_A_ROUND: usize = 25;
const RATE: f64 = 0.3;
/// tanh never reaches ±1, so a feature that starts on a bound is moved just inside.
const NEAR_LIMIT: f64 = 0.999;

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), ROUNDS * STEPS_A_ROUND, Keep::NearestHidden, |set| {
        let mut angles = vec![(0.0, Momentum::default()); set.features.len()];
        let (mut weight, mut too_low, mut high_enough, mut has_hidden) = (0.1f64, 0.0, None::<f64>, false);
        move |Step { index, margin, coords }: Step<'_>| {
            has_hidden |= margin <= 0.0;
            let pull = if margin > 0.0 { weight } else { 0.0 };
            let rate = RATE * (1.0 - (index % STEPS_A_ROUND) as f64 / STEPS_A_ROUND as f64);
            for (coord, (angle, momentum)) in coords.iter_mut().zip(&mut angles).filter(|(coord, _)| coord.span() > 0.0)
            {
                let half = coord.span() / 2.0;
                let place = ((coord.shift - coord.low) / half - 1.0).clamp(-NEAR_LIMIT, NEAR_LIMIT);
                if index == 0 {
                    *angle = place.atanh();
                }
                *angle += rate * momentum.push((2.0 * coord.shift + pull * coord.slope) * half * (1.0 - place * place));
                coord.shift = coord.low + half * (1.0 + angle.tanh());
            }
            if (index + 1) % STEPS_A_ROUND == 0 {
                if std::mem::take(&mut has_hidden) {
                    high_enough = Some(weight);
                } else {
                    too_low = weight;
                }
                weight = high_enough.map_or(10.0 * weight, |high_enough| (too_low + high_enough) / 2.0);
            }
            true
        }
    })
}
