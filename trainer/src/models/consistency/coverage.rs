//! How well each signal is watched, found by biasing it in the normal history.

use levee_shared::{Cusum, Form};
use rayon::prelude::*;

use super::calibrate::{CalibratedCheck, Margin};
use super::columns::{Column, Columns};
use super::fitted::Fitted;
use super::spec::Feature;
use crate::certificate::smallest_hitting_set;

/// The biases tried, in deviations of the signal: from this one up, doubling every second step.
const MIN_BIAS: f32 = 1.0 / 32.0;
const BIASES: usize = 18;
/// The fault whose cover is reported.
const LARGE_BIAS: f32 = 2.0;
const ROWS: usize = 128;
const MAX_DEPTH: usize = 5;

pub struct Coverage {
    /// The lasting bias, in the signal's units, from which some check fails most of the time.
    pub unseen_bias: f32,
    /// The fewest other signals that hide a large bias, or `None` if it takes more than a few.
    pub accomplices: Option<Vec<usize>>,
}

pub fn measure(checks: &[CalibratedCheck], margin: Margin, columns: &Columns) -> Vec<Coverage> {
    let rows = &columns.known_rows;
    let rows: Vec<_> = rows.iter().copied().step_by(rows.len().div_ceil(ROWS).max(1)).collect();
    let sightings: Vec<_> = checks
        .par_iter()
        .filter(|check| matches!(check.check.spec.form, Form::Range | Form::Idle | Form::Relation))
        .filter_map(|check| Some(sightings(&check.check, margin.evidence(check).cusum()?, columns, &rows)))
        .flatten_iter()
        .collect();
    let mut by_signal = vec![Vec::new(); columns.columns.len()];
    sightings.iter().for_each(|sighting| by_signal[sighting.signal].push(sighting));
    let cover = |(sightings, column): (&Vec<&Sighting>, &Column)| {
        // A check of the signal alone sees only a value that is out of range, which an attacker need not send.
        let witnessed =
            sightings.iter().filter(|sighting| sighting.bias <= LARGE_BIAS && !sighting.witnesses.is_empty());
        Coverage {
            unseen_bias: sightings.iter().map(|sighting| sighting.bias).fold(f32::INFINITY, f32::min) / column.gain,
            accomplices: smallest_hitting_set(
                &witnessed.map(|sighting| &sighting.witnesses).collect::<Vec<_>>(),
                MAX_DEPTH,
            ),
        }
    };
    by_signal.iter().zip(&columns.columns).map(cover).collect()
}

/// The smallest bias of a signal that one check sees, and the check's other signals.
struct Sighting {
    signal: usize,
    bias: f32,
    witnesses: Vec<usize>,
}

fn sightings(check: &Fitted, rule: &Cusum, columns: &Columns, rows: &[usize]) -> Vec<Sighting> {
    let taps = check.spec.taps();
    let rows = columns.complete(&taps, rows);
    let clean: Vec<_> = taps.iter().map(|tap| Feature::level(tap.signal, tap.lag).values(columns, &rows)).collect();
    let sees = |signal: usize, bias: f32| {
        let mut series = clean.clone();
        let biased = series.iter_mut().zip(&taps).filter(|(_, tap)| tap.signal == signal);
        biased.flat_map(|(values, _)| values).for_each(|value| *value += bias);
        let residuals = check.residuals_of(&series);
        let bands = residuals.iter().map(|(_, value, gated)| (rule.bands[usize::from(gated)], value));
        let outside = bands.clone().filter(|(band, value)| band.excess(*value) > 0.0).count();
        let mean = bands.map(|(band, value)| band.offset(value).clamp(-1.0, 1.0)).sum::<f32>() / rows.len() as f32;
        2 * outside > rows.len() || (rule.smoothing > 0.0 && mean.abs() > rule.ewma_limit)
    };
    let biases: [f32; BIASES] = std::array::from_fn(|step| MIN_BIAS * 2f32.powf(step as f32 / 2.0));
    let mut signals = check.spec.witnesses();
    signals.push(check.spec.target.signal);
    let sighting = |&signal: &usize| {
        let bias = *biases.get(biases.partition_point(|&bias| !(sees(signal, bias) && sees(signal, -bias))))?;
        Some(Sighting { signal, bias, witnesses: signals.iter().copied().filter(|&other| other != signal).collect() })
    };
    signals.iter().filter_map(sighting).collect()
}
