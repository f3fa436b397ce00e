//! All that a kind of check may look at while it is chosen, fitted and calibrated.

use std::time::Duration;

use rand::prelude::*;

use super::columns::Columns;
use super::steadiness::Steadiness;
use super::tuning::TimeScales;
use super::{Setup, rng};
use crate::models::{Hardening, TrainingSet};

/// A large plant gets fewer checks for each signal, so that depth times signals stays within this.
const MAX_TOTAL_DEPTH: usize = 3_000;
const MAX_SAMPLED_ROWS: usize = 8_192;

/// The rows that weights are fitted on, and those that validate each fit: every fifth of 20 blocks of time.
pub struct RowSample {
    pub fitted: Vec<usize>,
    pub held_out: Vec<usize>,
}

impl RowSample {
    fn new(rows: &[usize], rng: &mut StdRng) -> Self {
        let mut draw = |is_held_out| {
            let blocks = rows.chunks(rows.len().div_ceil(20).max(1)).enumerate();
            let blocks = blocks.filter(|(block, _)| (block % 5 == 4) == is_held_out);
            let part: Vec<_> = blocks.flat_map(|(_, rows)| rows).copied().collect();
            let mut drawn: Vec<_> = part.sample(rng, MAX_SAMPLED_ROWS).copied().collect();
            drawn.sort_unstable();
            drawn
        };
        Self { fitted: draw(false), held_out: draw(true) }
    }
}

pub struct FitContext<'a> {
    pub data: &'a TrainingSet,
    pub columns: &'a Columns,
    pub period: Duration,
    pub setup: Setup<'a>,
    pub sample: RowSample,
    pub scales: TimeScales,
    pub steadiness: Steadiness,
}

impl<'a> FitContext<'a> {
    pub fn new(data: &'a TrainingSet, columns: &'a Columns, period: Duration, setup: Setup<'a>) -> Self {
        let sample = RowSample::new(&columns.known_rows, &mut rng(setup.seed, 0));
        let scales = TimeScales::new(period, columns.known_rows.len());
        Self { data, columns, period, setup, sample, scales, steadiness: Steadiness::new(columns) }
    }

    /// The most redundant relations to generate for each signal.
    pub fn depth(&self) -> usize {
        let most = (MAX_TOTAL_DEPTH / self.columns.columns.len()).max(1);
        if self.setup.hardening == Hardening::Redundancy { self.setup.settings.depth.min(most) } else { 1 }
    }
}
