//! Turns recipes into fitted, calibrated checks, and those into a model file.

use std::time::Duration;

use anyhow::Result;
use levee_onnx::ModelFile;
use rand::prelude::*;
use rayon::prelude::*;

use super::calibrate::{Calibration, Tried};
use super::columns::Columns;
use super::fitted::Fitted;
use super::recipe::Recipe;
use super::{export, fit, rng};
use crate::config::Config;
use crate::models::TrainingSet;
use crate::progress;

const MOST_SAMPLED_ROWS: usize = 8_192;

/// The rows that weights are fitted on, and the blocks of time between them that judge each fit.
pub struct Sample {
    pub fitted: Vec<usize>,
    pub held_out: Vec<usize>,
}

impl Sample {
    fn new(rows: &[usize], rng: &mut StdRng) -> Self {
        let mut draw = |is_held_out| {
            let blocks = rows.chunks(rows.len().div_ceil(20).max(1)).enumerate();
            let part: Vec<_> = blocks
                .filter(|(block, _)| (block % 5 == 4) == is_held_out)
                .flat_map(|(_, rows)| rows)
                .copied()
                .collect();
            let mut drawn: Vec<_> = part.sample(rng, MOST_SAMPLED_ROWS).copied().collect();
            drawn.sort_unstable();
            drawn
        };
        Self { fitted: draw(false), held_out: draw(true) }
    }
}

pub struct Workshop<'a> {
    pub data: &'a TrainingSet,
    pub columns: &'a Columns,
    pub period: Duration,
    pub config: &'a Config,
    pub sample: Sample,
}

impl<'a> Workshop<'a> {
    pub fn new(data: &'a TrainingSet, columns: &'a Columns, period: Duration, config: &'a Config) -> Self {
        Self { data, columns, period, config, sample: Sample::new(&columns.known_rows, &mut rng(config.seed, 0)) }
    }

    pub fn fit(&self, recipes: Vec<Recipe>) -> Result<Vec<Fitted>> {
        let bar = progress::bar("fitting", recipes.len());
        let fit = |(index, recipe)| {
            bar.inc(1);
            fit::fit(
                recipe,
                self.columns,
                &self.sample,
                self.config.consistency.steps,
                &mut rng(self.config.seed, index),
            )
        };
        recipes.into_par_iter().enumerate().map(fit).collect()
    }

    pub fn try_out(&self, checks: Vec<Fitted>) -> Vec<Tried> {
        let bar = progress::bar("calibrating", checks.len());
        checks
            .into_par_iter()
            .map(|check| Tried::new(check, self.columns, self.period))
            .inspect(|_| bar.inc(1))
            .collect()
    }

    pub fn calibrate(&self, checks: &[Tried]) -> Calibration {
        let budget = self.config.consistency.false_alarms;
        Calibration::new(checks, budget.allowed(self.columns.known_rows.len(), self.period))
    }

    pub fn export(&self, checks: &[Tried], calibration: Calibration) -> ModelFile {
        let checks = checks.iter().map(|tried| (&tried.check, calibration.rule(tried))).collect();
        export::model_file(checks, self.columns, &self.data.signals, self.period)
    }
}
