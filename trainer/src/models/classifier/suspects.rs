//! The defence against poisoning: finds training rows whose labels the rows around them contradict.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use levee_history::{Frames, Label};
use levee_onnx::forest::Forest;

use super::attacks;
use crate::models::forest;

/// Leaves this large outvote wrong labels instead of memorising them.
const FOREST: forest::Settings = forest::Settings { trees: 60, max_depth: None, min_leaf: 10, columns_per_split: None };
const HEADER: &str = "row,label,probability_of_attack\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SuspectRow {
    pub row: usize,
    pub label: Label,
    pub probability_of_attack: f32,
}

/// A filter for label noise: a forest that predicts each row's label out of bag.
pub struct LabelFilter {
    forest: Forest,
    boundary: f32,
}

impl LabelFilter {
    /// Learns from `training`, and takes the suspects out of it.
    pub fn purge(training: &mut Frames, seed: u64) -> Result<(Self, Vec<SuspectRow>)> {
        let is_attack = attacks(training);
        let (forest, probabilities) =
            forest::fit_with_out_of_bag(&training.values, training.width, &is_attack, &FOREST, seed)?;
        let filter = Self { forest, boundary: boundary(&probabilities, &is_attack) };
        let verdicts: Vec<_> =
            (0..training.len()).map(|row| filter.judge(row, training.labels[row], probabilities[row])).collect();
        *training = training.select((0..training.len()).filter(|&row| verdicts[row].is_none()));
        Ok((filter, verdicts.into_iter().flatten().collect()))
    }

    /// The suspects among rows that were not in training.
    pub fn review(&self, frames: &Frames) -> Vec<SuspectRow> {
        (0..frames.len())
            .filter_map(|row| self.judge(row, frames.labels[row], self.forest.probability(frames.row(row))))
            .collect()
    }

    fn judge(&self, row: usize, label: Label, probability_of_attack: f32) -> Option<SuspectRow> {
        let is_contradicted = (probability_of_attack > self.boundary) != (label == Label::Attack);
        is_contradicted.then_some(SuspectRow { row, label, probability_of_attack })
    }
}

/// The decision boundary: halfway between the two classes' median probabilities. Flips in one direction shift only
/// one of the two, which moves the right boundary away from a half.
fn boundary(probabilities: &[f32], is_attack: &[bool]) -> f32 {
    let typical = |class: bool| {
        let agrees = |&(&probability, &label): &(&f32, &bool)| label == class && (probability > 0.5) == class;
        let mut agreeing: Vec<f32> = probabilities.iter().zip(is_attack).filter(agrees).map(|pair| *pair.0).collect();
        agreeing.sort_unstable_by(f32::total_cmp);
        agreeing.get(agreeing.len() / 2).copied().unwrap_or(0.5)
    };
    typical(false).midpoint(typical(true))
}

/// Rows count from 1, without the header. Only an earlier list is replaced, so never the data itself.
pub fn write(suspects: &[SuspectRow], path: &Path) -> Result<()> {
    crate::outputs::verify_replaceable(path, HEADER, "a list of suspects")?;
    let mut csv = String::from(HEADER);
    for suspect in suspects {
        let label = if suspect.label == Label::Attack { "attack" } else { "normal" };
        writeln!(csv, "{},{label},{:.3}", suspect.row + 1, suspect.probability_of_attack)?;
    }
    levee_protocol::write_atomically(path, csv.as_bytes())
        .with_context(|| format!("cannot list the suspect rows in {}", path.display()))
}
