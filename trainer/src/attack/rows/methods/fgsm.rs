//! The fast gradient sign method: one step against the sign of the first gradient.

use anyhow::Result;

use crate::attack::rows::optimise::{Keep, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// The step is doubled this often, up to the whole width of each feature's bounds.
const DOUBLINGS: usize = 10;

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), DOUBLINGS + 2, Keep::NearestHidden, |_| {
        |Step { index, margin, coords }: Step<'_>| {
            for coord in coords {
                let least = coord.span() / f64::from(1 << DOUBLINGS);
                coord.shift = if index == 0 { least * coord.downhill() } else { 2.0 * coord.shift };
            }
            margin > 0.0
        }
    })
}
