//! The Jacobian saliency map attack: turn only the knob that helps most, a little at a time.

use anyhow::Result;

use crate::attack::rows::walk::{Dial, Keep, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const STEPS: usize = 200;
/// A knob's first move, as a share of its span. It halves whenever the knob has to turn back.
const FIRST_MOVE: f64 = 0.2;
const MIN_MOVE: f64 = 1e-3;

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), STEPS, Keep::NearestHidden, |room| {
        let mut moves = vec![(FIRST_MOVE, 0.0); room.knobs.len()];
        move |Step { margin, dials, .. }: Step<'_>| {
            let saliency = |dial: &Dial, share: f64| dial.free_slope().abs() * share * dial.span();
            let salient = (dials.iter_mut().zip(&mut moves))
                .filter(|(dial, (share, _))| *share > MIN_MOVE && dial.free_slope() != 0.0)
                .max_by(|a, b| saliency(a.0, a.1.0).total_cmp(&saliency(b.0, b.1.0)));
            let Some((dial, (share, way))) = salient else { return false };
            if *way == -dial.downhill() {
                *share /= 2.0;
            }
            *way = dial.downhill();
            dial.shift += *share * *way * dial.span();
            margin > 0.0
        }
    })
}
