//! Carlini and Wagner's L2 attack: minimise `distance² + weight x max(margin, 0)`, with tanh for the limits.

use anyhow::Result;

use crate::attack::rows::walk::{Keep, Momentum, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// After each round the weight rises tenfold, or is bisected once some round has hidden the row.
const ROUNDS: usize = 6;
const STEPS_A_ROUND: usize = 25;
const RATE: f64 = 0.3;
/// tanh never reaches a limit, so a knob that starts on one is set this far inside.
const NEAR_LIMIT: f64 = 0.999;

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), ROUNDS * STEPS_A_ROUND, Keep::NearestHidden, |room| {
        let mut angles = vec![(0.0, Momentum::default()); room.knobs.len()];
        let (mut weight, mut too_light, mut enough, mut has_hidden) = (0.1f64, 0.0, None::<f64>, false);
        move |Step { index, margin, dials }: Step<'_>| {
            has_hidden |= margin <= 0.0;
            let pull = if margin > 0.0 { weight } else { 0.0 };
            let rate = RATE * (1.0 - (index % STEPS_A_ROUND) as f64 / STEPS_A_ROUND as f64);
            for (dial, (angle, momentum)) in dials.iter_mut().zip(&mut angles).filter(|(dial, _)| dial.span() > 0.0) {
                let half = dial.span() / 2.0;
                let place = ((dial.shift - dial.low) / half - 1.0).clamp(-NEAR_LIMIT, NEAR_LIMIT);
                if index == 0 {
                    *angle = place.atanh();
                }
                *angle += rate * momentum.push((2.0 * dial.shift + pull * dial.slope) * half * (1.0 - place * place));
                dial.shift = dial.low + half * (1.0 + angle.tanh());
            }
            if (index + 1) % STEPS_A_ROUND == 0 {
                if std::mem::take(&mut has_hidden) {
                    enough = Some(weight);
                } else {
                    too_light = weight;
                }
                weight = enough.map_or(10.0 * weight, |enough| (too_light + enough) / 2.0);
            }
            true
        }
    })
}
