//! Measures how well each signal is covered, by adding a bias to it in the normal history.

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
/// In deviations: the bias for which the attacker's hitting set is reported.
const LARGE_BIAS: f32 = 2.0;
const SAMPLED_ROWS: usize = 128;
pub const MAX_HITTING_SET: usize = 5;

pub struct Coverage {
    /// The lasting bias, in the signal's units, from which some check fails most of the time.
    pub unseen_bias: f32,
    /// The fewest other signals that hide a large bias, or `None` if it takes more than a few.
    pub hitting_set: Option<Vec<usize>>,
}

pub fn measure(checks: &[CalibratedCheck], margin: Margin, columns: &Columns) -> Vec<Coverage> {
    let rows = &columns.known_rows;
    let rows: Vec<_> = rows.iter().copied().step_by(rows.len().div_ceil(SAMPLED_ROWS).max(1)).collect();
    let detections: Vec<_> = checks
        .par_iter()
        .filter(|check| matches!(check.check.spec.form, Form::Range | Form::Idle | Form::Relation))
        .filter_map(|check| Some(detections(&check.check, margin.evidence(check).cusum()?, columns, &rows)))
        .flatten_iter()
        .collect();
    let mut by_signal = vec![Vec::new(); columns.columns.len()];
    detections.iter().for_each(|detection| by_signal[detection.signal].push(detection));
    let cover = |(detections, column): (&Vec<&Detection>, &Column)| {
        let min_bias = detections.iter().map(|detection| detection.bias).fold(f32::INFINITY, f32::min);
        let large = detections.iter().filter(|detection| detection.bias <= LARGE_BIAS);
        // A check of the signal alone sees only a value that is out of range, which an attacker need not send.
        let supports: Vec<_> = large.map(|detection| &detection.others).filter(|others| !others.is_empty()).collect();
        Coverage { unseen_bias: min_bias / column.gain, hitting_set: smallest_hitting_set(&supports, MAX_HITTING_SET) }
    };
    by_signal.iter().zip(&columns.columns).map(cover).collect()
}

/// The smallest bias of a signal that one check sees, and the check's other signals.
struct Detection {
    signal: usize,
    bias: f32,
    others: Vec<usize>,
}

fn detections(check: &Fitted, rule: &Cusum, columns: &Columns, rows: &[usize]) -> Vec<Detection> {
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
    let mut signals = check.spec.other_signals();
    signals.push(check.spec.target.signal);
    let detection = |&signal: &usize| {
        let bias = *biases.get(biases.partition_point(|&bias| !(sees(signal, bias) && sees(signal, -bias))))?;
        Some(Detection { signal, bias, others: signals.iter().copied().filter(|&other| other != signal).collect() })
    };
    signals.iter().filter_map(detection).collect()
}
