//! The default detector: many small checks, each on one signal or a few.
//!
//! ```text
//! columns -> incidents -> grow, forms -> fit -> calibrate -> harden -> rehearsal -> export
//! ```

mod calibrate;
mod columns;
mod context;
mod control;
mod coverage;
mod export;
mod fit;
mod fitted;
mod forecast;
mod forms;
mod grow;
mod harden;
mod incidents;
mod placeholders;
mod regression;
mod rehearsal;
mod select;
mod shortlist;
mod spec;
mod statistics;
mod steadiness;
mod summary;
#[cfg(test)]
mod tests;
mod tuning;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::Tap;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use self::columns::Columns;
use self::context::FitContext;
use self::grow::Grower;
use self::harden::Drills;
use self::summary::Summary;
use self::tuning::MIN_FRAMES;
use super::budget::Budget;
use super::{Trained, TrainingSet};
use crate::config::{Config, Hardening};

const MAX_SIGNALS: usize = 2_000;
const DEEPEST: usize = 32;
const MAX_DRILLS: usize = 20;
/// Setting one incident aside can uncover another that it had masked.
const SCREENING_ROUNDS: usize = 3;
/// What fills more than this share of the history is a way of running the plant, and no incident.
const MAX_SET_ASIDE: f32 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub false_alarms: Budget,
    /// The most checks with different witnesses that hardening grows for each signal.
    pub depth: usize,
    /// Rounds in which hardening attacks the detector, and adds checks against what got through.
    pub drills: usize,
    /// Training steps for each check's network; 0 for linear checks only.
    pub steps: usize,
    /// Whether to look for unlabelled incidents in the history and set them aside.
    pub screen: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { false_alarms: Budget::default(), depth: 12, drills: 2, steps: 400, screen: true }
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
        signals <= MAX_SIGNALS,
        "{signals} signals are more than the limit of {MAX_SIGNALS}; train a model for each area of the plant"
    );
    ensure!((1..=DEEPEST).contains(&settings.depth), "consistency.depth must be from 1 to {DEEPEST}");
    ensure!(settings.drills <= MAX_DRILLS, "consistency.drills must be at most {MAX_DRILLS}");
    let mut columns = Columns::new(&data.signals, &data.frames, config.seed);
    verify_enough(data, &columns)?;

    let incidents = if settings.screen { screen(data, &mut columns, period, config)? } else { Vec::new() };
    let context = FitContext::new(data, &columns, period, config);
    let mut grower = Grower::new(&columns, &context.sample.fitted);
    let mut checks = context.learn(&mut grower, context.depth())?;
    let is_hardened = config.hardening() == Hardening::Redundancy;
    let drills = if is_hardened { harden::harden(&context, &mut grower, &mut checks)? } else { Drills::default() };
    let least = context.margin_by_blocks(&checks);
    let rehearsal = rehearsal::rehearse(&context, &incidents, least)?;
    let margin = rehearsal.as_ref().map_or(least, |(margin, _)| *margin);
    let file = context.export(&checks, margin);
    let summary = Summary {
        manifest: &file.manifest,
        columns: &columns,
        history: &data.frames,
        period,
        replay: rehearsal.as_ref().map(|(_, replay)| replay),
        incidents: &incidents,
        drills,
        coverage: &coverage::measure(&checks, margin, &columns),
    };
    Ok(Trained { summary: summary.lines(), file })
}

fn verify_enough(data: &TrainingSet, columns: &Columns) -> Result<()> {
    let frames = columns.known_rows.len();
    ensure!(frames >= MIN_FRAMES, "the history has {frames} normal frames, and training needs at least {MIN_FRAMES}");
    for (index, signal) in data.signals.iter().enumerate() {
        let has_values = statistics::present(columns.series(Tap::now(index))).next().is_some();
        ensure!(has_values, "{0} has no value in the normal part of the history; pass --ignore {0}", signal.name);
    }
    Ok(())
}

/// Sets unlabelled incidents aside, and returns their rows.
fn screen(data: &TrainingSet, columns: &mut Columns, period: Duration, config: &Config) -> Result<Vec<Range<usize>>> {
    log::info!("Looking for incidents in the history");
    let mut incidents = Vec::new();
    for _ in 0..SCREENING_ROUNDS {
        let context = FitContext::new(data, columns, period, config);
        let found = incidents::find(&context.fit(Grower::new(columns, &context.sample.fitted).cover(1))?, columns);
        let all = incidents::merge([&incidents[..], &found].concat());
        if found.is_empty() || incidents::length(&all) as f32 > MAX_SET_ASIDE * columns.rows() as f32 {
            break;
        }
        all.iter().for_each(|rows| columns.set_aside(rows));
        incidents = all;
    }
    Ok(incidents)
}
