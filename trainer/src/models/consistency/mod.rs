//! The default detector: many sparse checks, each predicting one signal from a few others.
//!
//! ```text
//! columns -> shortlist -> select, grow -> fit -> (incidents, and again) -> calibrate -> export
//! ```

mod bands;
mod calibrate;
mod columns;
mod control;
mod coverage;
mod export;
mod fit;
mod fitted;
mod grow;
mod incidents;
mod recipe;
mod regression;
mod select;
mod shortlist;
mod statistics;
mod summary;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use levee_shared::Tap;
use rand::prelude::*;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::columns::Columns;
use self::fitted::Fitted;
use self::summary::Summary;
use super::budget::Budget;
use super::{Trained, TrainingSet};
use crate::config::{Config, Hardening};
use crate::progress;

const FEWEST_FRAMES: usize = 100;
const MOST_SIGNALS: usize = 2_000;
const DEEPEST: usize = 32;
/// A large plant gets fewer checks a signal, so that depth times signals stays under this.
const MOST_DEPTH_IN_ALL: usize = 3_000;
const MOST_SAMPLED_ROWS: usize = 8_192;
/// Setting one incident aside can uncover another that it had masked.
const SCREENING_ROUNDS: usize = 3;
/// What fills more than this share of the history is a way of running the plant, and no incident.
const MOST_SET_ASIDE: f32 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub false_alarms: Budget,
    /// The most checks with different witnesses that hardening grows for each signal.
    pub depth: usize,
    /// Training steps for each check's network; 0 for linear checks only.
    pub steps: usize,
    /// Whether to look for unlabelled incidents in the history and set them aside.
    pub screen: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { false_alarms: Budget::default(), depth: 12, steps: 400, screen: true }
    }
}

/// The rows that weights are fitted on, and the blocks of time between them that judge each fit.
struct Sample {
    fitted: Vec<usize>,
    held_out: Vec<usize>,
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

/// One generator for each piece of work, so that the order in which threads take them does not matter.
fn rng(seed: u64, piece: usize) -> StdRng {
    StdRng::seed_from_u64(seed.rotate_left(32) ^ piece as u64)
}

pub fn train(data: &TrainingSet, config: &Config) -> Result<Trained> {
    let settings = &config.consistency;
    let period = data.period.context("the consistency model needs timed frames")?;
    let signals = data.signals.len();
    ensure!(
        signals <= MOST_SIGNALS,
        "{signals} signals are more than the limit of {MOST_SIGNALS}; train a model for each area of the plant"
    );
    ensure!((1..=DEEPEST).contains(&settings.depth), "consistency.depth must be from 1 to {DEEPEST}");
    let mut columns = Columns::new(&data.signals, &data.frames, config.seed);
    verify_enough(data, &columns)?;

    let incidents = if settings.screen { screen(&mut columns, config)? } else { Vec::new() };
    let is_hardened = config.hardening() == Hardening::Redundancy;
    let depth = if is_hardened { settings.depth.min(MOST_DEPTH_IN_ALL / signals) } else { 1 };
    let checks = learn(&columns, depth, config)?;
    let rows = columns.known_rows();
    let calibration =
        calibrate::calibrate(&checks, &columns, period, settings.false_alarms.allowed(rows.len(), period));
    let file = export::model_file(&checks, &calibration.rules, &columns, &data.signals, period);
    let summary = Summary {
        manifest: &file.manifest,
        columns: &columns,
        times: &data.frames.times,
        period,
        frames: rows.len(),
        budget: settings.false_alarms,
        false_alarms: calibration.false_alarms,
        incidents: &incidents,
        coverage: &coverage::measure(&checks, &calibration.rules, &columns, &rows),
    };
    Ok(Trained { summary: summary.lines(), file })
}

fn verify_enough(data: &TrainingSet, columns: &Columns) -> Result<()> {
    let frames = columns.known_rows().len();
    ensure!(
        frames >= FEWEST_FRAMES,
        "the history has {frames} normal frames, and training needs at least {FEWEST_FRAMES}"
    );
    for (index, signal) in data.signals.iter().enumerate() {
        let has_values = statistics::present(columns.series(Tap::now(index))).next().is_some();
        ensure!(has_values, "{0} has no value in the normal part of the history; pass --ignore {0}", signal.name);
    }
    Ok(())
}

/// Sets unlabelled incidents aside, and returns their rows.
fn screen(columns: &mut Columns, config: &Config) -> Result<Vec<Range<usize>>> {
    log::info!("Looking for incidents in the history");
    let mut incidents = Vec::new();
    for _ in 0..SCREENING_ROUNDS {
        let found = incidents::find(&learn(columns, 1, config)?, columns);
        let all = incidents::merge([&incidents[..], &found].concat());
        if found.is_empty() || incidents::length(&all) as f32 > MOST_SET_ASIDE * columns.rows() as f32 {
            break;
        }
        all.iter().for_each(|rows| columns.set_aside(rows));
        incidents = all;
    }
    Ok(incidents)
}

fn learn(columns: &Columns, depth: usize, config: &Config) -> Result<Vec<Fitted>> {
    let sample = Sample::new(&columns.known_rows(), &mut rng(config.seed, 0));
    let recipes = grow::recipes(columns, &sample.fitted, depth);
    log::info!("Fitting {} checks", recipes.len());
    let bar = progress::bar("fitting", recipes.len());
    let fit = |(index, recipe)| {
        bar.inc(1);
        fit::fit(recipe, columns, &sample, config.consistency.steps, &mut rng(config.seed, index))
    };
    let mut checks = recipes.into_par_iter().enumerate().map(fit).collect::<Result<Vec<_>>>()?;
    checks.sort_by_key(|check| check.net.shape());
    Ok(checks)
}
