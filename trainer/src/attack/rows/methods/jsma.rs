//! The Jacobian saliency map attack: each step changes only the feature that lowers the margin most.

use anyhow::Result;

use crate::attack::rows::optimise::{Coordinate, Keep, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const STEPS: usize = 200;
/// A feature's first move, as a share of its span. The move halves whenever the feature reverses direction.
const FIRST_MOVE: f64 = 0.2;
const MIN_MOVE: f64 = 1e-3;

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), STEPS, Keep::NearestHidden, |set| {
        let mut moves = vec![(FIRST_MOVE, 0.0); set.features.len()];
        move |Step { margin, coords, .. }: Step<'_>| {
            let saliency = |coord: &Coordinate, share: f64| coord.free_slope().abs() * share * coord.span();
            let salient = (coords.iter_mut().zip(&mut moves))
                .filter(|(coord, (share, _))| *share > MIN_MOVE && coord.free_slope() != 0.0)
                .max_by(|a, b| saliency(a.0, a.1.0).total_cmp(&saliency(b.0, b.1.0)));
            let Some((coord, (share, direction))) = salient else { return false };
            if *direction == -coord.downhill() {
                *share /= 2.0;
            }
            *direction = coord.downhill();
            coord.shift += *share * *direction * coord.span();
            margin > 0.0
        }
    })
}
