//! The first paper's concealment: fixed steps against the sign of the gradient, until the row is hidden.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::attack::rows::optimise::{Keep, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// Cycle detection: the position is saved this often, in steps, and a run that returns to it would never end.
const CYCLE_CHECK: usize = 64;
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

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>], settings: SignSteps) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), settings.steps.saturating_add(STEPS_TO_REFINE), Keep::NearestHidden, |set| {
        let mut size = settings.step;
        let mut before = vec![0.0; set.features.len()];
        let mut saved = vec![f64::NAN; set.features.len()];
        move |Step { index, margin, coords }: Step<'_>| {
            if margin <= 0.0 {
                coords.iter_mut().zip(&before).for_each(|(coord, &shift)| coord.shift = shift);
                saved.fill(f64::NAN);
                size /= 10.0;
                return size > settings.hardness_step / 2.0;
            }
            let is_cycling = coords.iter().zip(&saved).all(|(coord, shift)| (coord.shift - shift).abs() < size / 4.0);
            for (coord, before) in coords.iter_mut().zip(&mut before) {
                *before = coord.shift;
                coord.shift += size * coord.downhill();
            }
            if index % CYCLE_CHECK == 0 {
                saved.copy_from_slice(&before);
            }
            !is_cycling && (index < settings.steps || size < settings.step)
        }
    })
}
