//! The first paper's concealment: fixed steps against the sign of the gradient, until the row is hidden.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::attack::rows::walk::{Keep, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// How often a position is remembered. A walk that comes back to it will circle for ever.
const LAP: usize = 64;
const STEPS_TO_REFINE: usize = 500;

/// Steps are shares of each signal's training range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SignSteps {
    pub step: f64,
    pub steps: usize,
    /// The step that hardness is measured to. The step that crosses the threshold is
    /// taken again in tenths, and so on down to this, which spares millions of steps a row.
    pub hardness_step: f64,
}

impl Default for SignSteps {
    fn default() -> Self {
        Self { step: 1e-3, steps: 10_000, hardness_step: 1e-7 }
    }
}

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>], settings: SignSteps) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), settings.steps.saturating_add(STEPS_TO_REFINE), Keep::NearestHidden, |room| {
        let mut size = settings.step;
        let mut before = vec![0.0; room.knobs.len()];
        let mut lap_start = vec![f64::NAN; room.knobs.len()];
        move |Step { index, margin, dials }: Step<'_>| {
            if margin <= 0.0 {
                dials.iter_mut().zip(&before).for_each(|(dial, &shift)| dial.shift = shift);
                lap_start.fill(f64::NAN);
                size /= 10.0;
                return size > settings.hardness_step / 2.0;
            }
            let is_circling = dials.iter().zip(&lap_start).all(|(dial, shift)| (dial.shift - shift).abs() < size / 4.0);
            for (dial, before) in dials.iter_mut().zip(&mut before) {
                *before = dial.shift;
                dial.shift += size * dial.downhill();
            }
            if index % LAP == 0 {
                lap_start.copy_from_slice(&before);
            }
            !is_circling && (index < settings.steps || size < settings.step)
        }
    })
}
