//! Chooses the reconstruction error above which a frame alarms: from a false-alarm budget, or for the best F1.

use std::f64::consts::LN_2;

use anyhow::{Result, ensure};
use levee_history::Label;
use levee_shared::end_of_alarm;

use crate::metrics::Confusion;

/// The share of normal scores that the tail is fitted to.
const TAIL_SHARE: f64 = 0.05;
/// Up to this many peaks, each this many times the tail's forecast, are taken for incidents that nobody labelled.
const MAX_INCIDENTS: usize = 3;
const INCIDENT_FACTOR: f32 = 3.0;
/// Extrapolating a short history's tail could give a threshold that nothing would ever reach. So the threshold is at
/// most this many times the highest peak that cannot be an incident.
const MAX_EXTRAPOLATION: f32 = 10.0;
/// A thousandth of each signal's range, squared. Below that, rounding alone would raise alarms.
const MIN_THRESHOLD: f32 = 1e-6;

/// A frame of normal running and its score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scored {
    pub frame: usize,
    pub score: f32,
}

#[derive(Debug)]
pub(super) struct Calibration {
    pub threshold: f32,
    /// The worst frame of each excursion that was too large to be taken for normal running.
    pub incidents: Vec<usize>,
    /// Whether the frames were too few to tell what threshold the budget needs.
    pub is_capped: bool,
}

/// The threshold that frames like these would pass `allowed` times.
///
/// That is usually less than once, so the highest score will not do: the peaks of the excursions are
/// extrapolated as a Pareto tail, fitted by their median so that a few outliers cannot distort it.
pub(super) fn from_budget(normal: &[Scored], allowed: f64, off_delay: u32) -> Calibration {
    let mut scores: Vec<_> = normal.iter().map(|scored| scored.score).collect();
    scores.sort_by(|a, b| b.total_cmp(a));
    let floor =
        scores.get((scores.len() as f64 * TAIL_SHARE) as usize).map_or(MIN_THRESHOLD, |score| score.max(MIN_THRESHOLD));
    let peaks = peaks_above(floor, normal, off_delay);

    let median = peaks.get(peaks.len() / 2).map_or(floor, |peak| peak.score);
    let shape = f64::from(median / floor).ln() / LN_2;
    let extrapolated = floor * (peaks.len() as f64 / allowed).max(1.0).powf(shape) as f32;
    let forecast = extrapolated.min(MAX_EXTRAPOLATION * peaks.get(MAX_INCIDENTS).map_or(floor, |peak| peak.score));

    let outliers = peaks.iter().take(MAX_INCIDENTS).take_while(|peak| peak.score > INCIDENT_FACTOR * forecast);
    let incidents: Vec<_> = outliers.map(|peak| peak.frame).collect();
    let observed = peaks.get(incidents.len().max(allowed as usize)).map_or(floor, |peak| peak.score);
    Calibration { threshold: forecast.max(observed), incidents, is_capped: forecast < extrapolated }
}

/// The worst frame of each alarm that `level` would raise, highest first.
fn peaks_above(level: f32, normal: &[Scored], off_delay: u32) -> Vec<Scored> {
    let above: Vec<_> = normal.iter().copied().filter(|scored| scored.score > level).collect();
    let alarms = above.chunk_by(|a, b| b.frame <= end_of_alarm(a.frame, off_delay));
    let mut peaks: Vec<_> =
        alarms.filter_map(|alarm| alarm.iter().copied().max_by(|a, b| a.score.total_cmp(&b.score))).collect();
    peaks.sort_by(|a, b| b.score.total_cmp(&a.score));
    peaks
}

/// The threshold with the highest F1, and that F1. A frame whose score is NaN never alarms.
pub(super) fn from_best_f1(scores: &[f32], labels: &[Label]) -> Result<(f32, f64)> {
    let mut counts = Confusion::count(labels.iter().map(|&label| (label, false)));
    let judged =
        scores.iter().copied().zip(labels).filter(|(score, label)| !score.is_nan() && **label != Label::Unknown);
    let mut ranked: Vec<_> = judged.map(|(score, &label)| (score.min(f32::MAX), label == Label::Attack)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut best = (MIN_THRESHOLD, 0.0);
    for (rank, &(score, is_attack)) in ranked.iter().enumerate() {
        counts.true_positives += usize::from(is_attack);
        counts.false_negatives -= usize::from(is_attack);
        counts.false_positives += usize::from(!is_attack);
        let next = ranked.get(rank + 1).map_or(0.0, |next| next.0);
        if next < score && counts.f1() > best.1 {
            best = (score.midpoint(next).min(score.next_down()), counts.f1());
        }
    }
    ensure!(
        best.1 > 0.0 && labels.contains(&Label::Normal),
        "a best-F1 threshold needs frames labelled normal and frames labelled as attacks; pass --label, or use the false-alarm budget"
    );
    Ok(best)
}
