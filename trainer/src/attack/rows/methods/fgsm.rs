//! The fast gradient sign method: one step against the sign of the first gradient.

use anyhow::Result;

use crate::attack::rows::walk::{Keep, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// The step is doubled this often, up to the whole of what the attacker may do.
const DOUBLINGS: usize = 10;

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), DOUBLINGS + 2, Keep::NearestHidden, |_| {
        |Step { index, margin, dials }: Step<'_>| {
            for dial in dials {
                let least = dial.span() / f64::from(1 << DOUBLINGS);
                dial.shift = if index == 0 { least * dial.downhill() } else { 2.0 * dial.shift };
            }
            margin > 0.0
        }
    })
}
