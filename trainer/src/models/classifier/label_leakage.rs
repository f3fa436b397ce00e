//! Columns that alone give the label away, which is more often a flaw of the capture than a fact about attacks.

use levee_history::{Frames, Label};
use levee_shared::{Kind, Signal};
use rayon::prelude::*;

/// The balanced accuracy from which a column is reported.
const MIN_LEAK_ACCURACY: f64 = 0.97;
const MAX_ROWS: usize = 20_000;
const MIN_ROWS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Leak {
    pub column: String,
    pub balanced_accuracy: f64,
}

pub fn find(signals: &[Signal], frames: &Frames) -> Vec<Leak> {
    let sample = |label| {
        let rows: Vec<_> = (0..frames.len()).filter(|&row| frames.labels[row] == label).collect();
        let stride = rows.len().div_ceil(MAX_ROWS / 2).max(1);
        rows.into_iter().step_by(stride).collect::<Vec<_>>()
    };
    let classes = [sample(Label::Normal), sample(Label::Attack)];
    if classes.iter().map(Vec::len).sum::<usize>() < MIN_ROWS || classes.iter().any(|rows| rows.len() < 2) {
        return Vec::new();
    }
    let measure = |(position, signal): (usize, &Signal)| {
        let values = classes.each_ref().map(|rows| rows.iter().map(|&row| frames.row(row)[position]).collect());
        let balanced_accuracy = nearest_neighbour_accuracy(&values, signal.kind != Kind::Category);
        Leak { column: signal.name.clone(), balanced_accuracy }
    };
    signals.par_iter().enumerate().map(measure).filter(|column| column.balanced_accuracy >= MIN_LEAK_ACCURACY).collect()
}

/// The balanced accuracy on the odd rows of a nearest-neighbour rule on one column, learnt from the even rows.
fn nearest_neighbour_accuracy(classes: &[Vec<f32>; 2], is_ordered: bool) -> f64 {
    let mut votes: Vec<(f32, f64)> = Vec::new();
    for (values, sign) in classes.iter().zip([-1.0, 1.0]) {
        votes.extend(values.iter().step_by(2).map(|&value| (value, sign / values.len() as f64)));
    }
    votes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let verdict = |run: &[(f32, f64)]| (run[0].0, run.iter().map(|vote| vote.1).sum::<f64>() > 0.0);
    let verdicts: Vec<_> = votes.chunk_by(|a, b| a.0 == b.0).map(verdict).collect();
    let is_attack = |value: f32| {
        let above = verdicts.partition_point(|known| known.0 < value);
        let neighbours =
            verdicts[above.saturating_sub(1)..].iter().take(2).filter(|known| is_ordered || known.0 == value);
        neighbours.min_by(|a, b| (a.0 - value).abs().total_cmp(&(b.0 - value).abs())).map(|known| known.1)
    };
    let recall = |values: &[f32], truth| {
        let right = values.iter().skip(1).step_by(2).filter(|&&value| is_attack(value) == Some(truth)).count();
        right as f64 / (values.len() / 2) as f64
    };
    f64::midpoint(recall(&classes[0], false), recall(&classes[1], true))
}
