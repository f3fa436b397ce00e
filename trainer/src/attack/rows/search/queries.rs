//! Black-box search, which uses only scores: coordinate-wise grid search, and the corners of the feasible set.

use anyhow::Result;

use crate::attack::rows::{Attempt, Domain, FeasibleSet, FeatureBounds, Target};

/// The number of gaps in a sweep's first grid: for a range, an add-only feature and a categorical one.
const RANGE_GAPS: usize = 4;
const MAGNITUDE_GAPS: usize = 12;
const STATE_GAPS: usize = 31;
const HALVINGS: i32 = 2;
const SWEEPS_A_BATCH: usize = 48;
const MAX_CORNERS: usize = 32;

/// A line search along one feature of one attempt.
pub struct Sweep<'a> {
    pub set: &'a FeasibleSet<'a>,
    pub feature: &'a FeatureBounds,
    pub attempt: &'a mut Attempt,
}

/// Tries a grid across each feature's bounds, and then refines around the best value.
pub fn sweep(target: &mut dyn Target, sweeps: &mut [Sweep<'_>]) -> Result<()> {
    sweeps.chunks_mut(SWEEPS_A_BATCH).try_for_each(|sweeps| sweep_batch(target, sweeps))
}

fn sweep_batch(target: &mut dyn Target, sweeps: &mut [Sweep<'_>]) -> Result<()> {
    probe(target, sweeps, |feature, _| {
        let gaps = match feature.domain {
            _ if feature.add_only => MAGNITUDE_GAPS,
            Domain::Categorical => ((feature.high - feature.low) as usize).clamp(1, STATE_GAPS),
            _ => RANGE_GAPS,
        };
        (0..=gaps).map(move |gap| feature.at(gap as f32 / gaps as f32))
    })?;
    for halving in 1..=HALVINGS {
        probe(target, sweeps, |feature, value| {
            let gap =
                if feature.add_only { value - feature.low } else { (feature.high - feature.low) / RANGE_GAPS as f32 };
            let reach = if feature.domain == Domain::Categorical { 0.0 } else { gap * 0.5f32.powi(halving) };
            [value - reach, value + reach].into_iter().map(move |value| feature.snap(value))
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
    for (owner, Sweep { set, feature, attempt }) in sweeps.iter().enumerate() {
        let current = attempt.row[feature.signal];
        for value in values(**feature, current).filter(|&value| value != current && !attempt.is_hidden()) {
            let start = rows.len();
            rows.extend_from_slice(&attempt.row);
            rows[start + feature.signal] = value;
            set.update_derived(&mut rows[start..]);
            owners.push((owner, start..rows.len()));
        }
    }
    for ((owner, place), margin) in owners.into_iter().zip(target.margins(&rows)?) {
        sweeps[owner].attempt.offer(&rows[place], margin);
    }
    Ok(())
}

/// Sweeps every feature of each attempt in turn.
pub fn sweep_all(target: &mut dyn Target, attempts: &mut [(&FeasibleSet<'_>, &mut Attempt)]) -> Result<()> {
    for turn in 0..attempts.iter().map(|(set, _)| set.features.len()).max().unwrap_or(0) {
        let sweeps = (attempts.iter_mut())
            .filter_map(|(set, attempt)| Some(Sweep { set, feature: set.features.get(turn)?, attempt }));
        sweep(target, &mut sweeps.collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Each of `rows` with its margin, lowest first.
pub fn query(target: &mut dyn Target, rows: impl IntoIterator<Item = Vec<f32>>) -> Result<Vec<Attempt>> {
    let mut attempts = Attempt::all(target, rows)?;
    attempts.sort_by(|a, b| a.margin.total_cmp(&b.margin));
    Ok(attempts)
}

/// Every corner, if there are few. A hardened model's gradients point away from the corners where it fails.
pub fn corners<'a>(set: &'a FeasibleSet<'_>) -> impl Iterator<Item = Vec<f32>> + 'a {
    let count = 2usize.saturating_pow(set.features.len() as u32);
    (0..if count <= MAX_CORNERS { count } else { 0 }).map(|corner| set.corner(corner))
}
