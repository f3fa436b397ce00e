//! Lowers the margin by asking for scores alone.

use anyhow::Result;
use rand::rngs::StdRng;

use crate::attack::rows::{Attempt, FeasibleSet, FeatureBounds, Grain, Target};

/// The gaps between the first values that a sweep tries: across a range, over magnitudes, and among states.
const RANGE_GAPS: usize = 4;
const MAGNITUDE_GAPS: usize = 12;
const STATE_GAPS: usize = 31;
const HALVINGS: i32 = 2;
const SWEEPS_A_BATCH: usize = 48;
const MAX_CORNERS: usize = 32;

/// One knob of one attempt, to be set to its best value while the others stay.
pub struct Sweep<'a> {
    pub room: &'a FeasibleSet<'a>,
    pub knob: &'a FeatureBounds,
    pub attempt: &'a mut Attempt,
}

/// Tries values across each knob's whole span, and then ever closer to the best of them.
pub fn sweep(target: &mut dyn Target, sweeps: &mut [Sweep<'_>]) -> Result<()> {
    sweeps.chunks_mut(SWEEPS_A_BATCH).try_for_each(|sweeps| sweep_batch(target, sweeps))
}

fn sweep_batch(target: &mut dyn Target, sweeps: &mut [Sweep<'_>]) -> Result<()> {
    probe(target, sweeps, |knob, _| {
        let gaps = match knob.grain {
            _ if knob.adds => MAGNITUDE_GAPS,
            Grain::States => ((knob.high - knob.low) as usize).clamp(1, STATE_GAPS),
            _ => RANGE_GAPS,
        };
        (0..=gaps).map(move |gap| knob.at(gap as f32 / gaps as f32))
    })?;
    for halving in 1..=HALVINGS {
        probe(target, sweeps, |knob, value| {
            let gap = if knob.adds { value - knob.low } else { (knob.high - knob.low) / RANGE_GAPS as f32 };
            let reach = if knob.grain == Grain::States { 0.0 } else { gap * 0.5f32.powi(halving) };
            [value - reach, value + reach].into_iter().map(move |value| knob.snap(value))
        })?;
    }
    Ok(())
}

fn probe<V: Iterator<Item = f32>>(
    target: &mut dyn Target,
    sweeps: &mut [Sweep<'_>],
    values: impl Fn(FeatureBounds, f32) -> V,
) -> Result<()> {
    let (mut rows, mut owners) = (Vec::new(), Vec::new());
    for (owner, Sweep { room, knob, attempt }) in sweeps.iter().enumerate() {
        let current = attempt.row[knob.signal];
        for value in values(**knob, current).filter(|&value| value != current && !attempt.is_hidden()) {
            let start = rows.len();
            rows.extend_from_slice(&attempt.row);
            rows[start + knob.signal] = value;
            room.follow(&mut rows[start..]);
            owners.push((owner, start..rows.len()));
        }
    }
    for ((owner, place), margin) in owners.into_iter().zip(target.margins(&rows)?) {
        sweeps[owner].attempt.offer(&rows[place], margin);
    }
    Ok(())
}

/// Sweeps every knob of each attempt in turn.
pub fn sweep_all(target: &mut dyn Target, attempts: &mut [(&FeasibleSet<'_>, &mut Attempt)]) -> Result<()> {
    for turn in 0..attempts.iter().map(|(room, _)| room.knobs.len()).max().unwrap_or(0) {
        let sweeps = (attempts.iter_mut())
            .filter_map(|(room, attempt)| Some(Sweep { room, knob: room.knobs.get(turn)?, attempt }));
        sweep(target, &mut sweeps.collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Each of `rows` with its margin, lowest first.
pub fn ask(target: &mut dyn Target, rows: impl IntoIterator<Item = Vec<f32>>) -> Result<Vec<Attempt>> {
    let mut attempts = Attempt::all(target, rows)?;
    attempts.sort_by(|a, b| a.margin.total_cmp(&b.margin));
    Ok(attempts)
}

/// Every corner of a small room. A hardened model's gradients point away from the corners where it fails.
pub fn corners<'a>(room: &'a FeasibleSet<'_>) -> impl Iterator<Item = Vec<f32>> + 'a {
    let count = 2usize.saturating_pow(room.knobs.len() as u32);
    (0..if count <= MAX_CORNERS { count } else { 0 }).map(|corner| room.corner(corner))
}

pub fn random_rows(room: &FeasibleSet<'_>, count: usize, rng: &mut StdRng) -> Vec<Vec<f32>> {
    (0..count).map(|_| room.random(rng)).collect()
}
