//! Enhanced time-aware precision and recall (Hwang et al., SAC 2022), with no ambiguous section.

use std::ops::Range;

use serde::Serialize;

use super::share;

/// The least share of an alarm that has to lie in detected attacks (the paper's θp).
const CORRECT_SHARE: f64 = 0.5;
/// The least share of an attack that correct alarms have to cover (θr).
const DETECTED_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Etapr {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

/// The frames that one attack and one alarm have in common.
struct Overlap {
    attack: usize,
    alarm: usize,
    frames: usize,
}

impl Etapr {
    /// Each list is in order, and its ranges do not overlap one another.
    pub fn measure(attacks: &[Range<usize>], alarms: &[Range<usize>]) -> Self {
        let mut overlaps = overlaps(attacks, alarms);
        // Dropping a barely covered attack can make an alarm incorrect, and the other way round.
        let (covered, correct) = loop {
            let covered = portions(attacks, overlaps.iter().map(|overlap| (overlap.attack, overlap.frames)));
            let correct = portions(alarms, overlaps.iter().map(|overlap| (overlap.alarm, overlap.frames)));
            let before = overlaps.len();
            overlaps
                .retain(|overlap| covered[overlap.attack] >= DETECTED_SHARE && correct[overlap.alarm] >= CORRECT_SHARE);
            if overlaps.len() == before {
                break (covered, correct);
            }
        };
        let recall = weighted_credit(covered.into_iter().map(|portion| (1.0, portion)));
        let precision = weighted_credit(alarms.iter().map(|alarm| (alarm.len() as f64).sqrt()).zip(correct));
        let f1 = if recall > 0.0 { 2.0 * precision * recall / (precision + recall) } else { 0.0 };
        Self { precision, recall, f1 }
    }
}

fn overlaps(attacks: &[Range<usize>], alarms: &[Range<usize>]) -> Vec<Overlap> {
    let mut overlaps = Vec::new();
    for (attack, span) in attacks.iter().enumerate() {
        let first = alarms.partition_point(|alarm| alarm.end <= span.start);
        for (alarm, other) in (first..).zip(&alarms[first..]).take_while(|(_, other)| other.start < span.end) {
            overlaps.push(Overlap { attack, alarm, frames: span.end.min(other.end) - span.start.max(other.start) });
        }
    }
    overlaps
}

/// The share of each range that its overlaps cover.
fn portions(ranges: &[Range<usize>], overlaps: impl Iterator<Item = (usize, usize)>) -> Vec<f64> {
    let mut covered = vec![0; ranges.len()];
    overlaps.for_each(|(range, frames)| covered[range] += frames);
    covered.into_iter().zip(ranges).map(|(frames, range)| share(frames, range.len())).collect()
}

/// Averages over pairs of a weight and a portion. A range earns half for any overlap, and half for its portion.
fn weighted_credit(ranges: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut credit, mut weights) = (0.0, 0.0);
    for (weight, portion) in ranges {
        credit += if portion > 0.0 { weight * portion.midpoint(1.0) } else { 0.0 };
        weights += weight;
    }
    if weights > 0.0 { credit / weights } else { 0.0 }
}
