//! The default detector: many small checks, each on one signal or a few. `docs/detector.md` explains the method.
//!
//! Training runs through `columns`, `screening`, `generate` and `kinds`, `fit`, `calibrate`, `harden`,
//! `forward_replay` and `export`, in that order. To add a kind of check, start at `kinds`.

mod calibrate;
mod columns;
mod context;
mod control;
mod coverage;
mod drill;
mod export;
mod fit;
mod fitted;
pub mod forecast;
mod forward_replay;
mod generate;
mod harden;
mod incidents;
mod kinds;
mod learn;
mod placeholders;
mod regression;
mod screening;
mod select;
mod shortlist;
mod spec;
mod statistics;
mod steadiness;
mod summary;
#[cfg(test)]
mod tests;
mod tuning;

use anyhow::{Context, Result, ensure};
use levee_shared::{Tap, Time};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use self::columns::Columns;
use self::context::FitContext;
use self::generate::SpecGenerator;
use self::harden::DrillCounts;
use self::screening::Screening;
use self::summary::Summary;
use self::tuning::MIN_FRAMES;
use super::budget::Budget;
use super::{Trained, TrainingSet};
use crate::models::Hardening;

const MAX_SIGNALS: usize = 2_000;
const MAX_DEPTH: usize = 32;
const MAX_DRILLS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub false_alarms: Budget,
    /// The most redundant relations for each signal: ones that predict it from different signals.
    pub depth: usize,
    /// Rounds in which hardening attacks the detector, and adds checks against what got through.
    pub drills: usize,
    /// Training steps for each check's network; 0 for linear checks only.
    pub steps: usize,
    /// Whether to look for unlabelled incidents in the history and set them aside.
    pub screen: bool,
    /// Time ranges, as start and end, in which nothing counts as an incident.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub normal: Vec<[Time; 2]>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { false_alarms: Budget::default(), depth: 12, drills: 2, steps: 400, screen: true, normal: Vec::new() }
    }
}

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub settings: &'a Settings,
    pub hardening: Hardening,
    pub seed: u64,
}

/// One generator for each task, so that results do not depend on the order in which threads run.
fn rng(seed: u64, task: usize) -> StdRng {
    StdRng::seed_from_u64(seed.rotate_left(32) ^ task as u64)
}

pub fn train(data: &TrainingSet, setup: Setup<'_>) -> Result<Trained> {
    let settings = setup.settings;
    let period = data.period.context("the consistency model needs timed frames")?;
    let signals = data.signals.len();
    ensure!(
        signals <= MAX_SIGNALS,
        "{signals} signals are more than the limit of {MAX_SIGNALS}; train a model for each area of the plant"
    );
    ensure!((1..=MAX_DEPTH).contains(&settings.depth), "consistency.depth must be from 1 to {MAX_DEPTH}");
    ensure!(settings.drills <= MAX_DRILLS, "consistency.drills must be at most {MAX_DRILLS}");
    let mut columns = Columns::new(&data.signals, &data.frames, setup.seed);
    require_enough_data(data, &columns)?;

    let screening =
        if settings.screen { Screening::run(data, &mut columns, period, setup)? } else { Screening::default() };
    let context = FitContext::new(data, &columns, period, setup);
    let mut generator = SpecGenerator::new(&columns, &context.sample.fitted);
    let mut checks = context.learn(&mut generator, context.depth())?;
    let is_hardened = setup.hardening == Hardening::Redundancy;
    let drills =
        if is_hardened { harden::harden(&context, &mut generator, &mut checks)? } else { DrillCounts::default() };
    let min_margin = context.cross_validated_margin(&checks);
    let replayed = forward_replay::run(&context, &screening, min_margin)?;
    let margin = replayed.as_ref().map_or(min_margin, |(margin, _)| *margin);
    let file = context.export(&checks, margin);
    let summary = Summary {
        manifest: &file.manifest,
        columns: &columns,
        history: &data.frames,
        period,
        replay: replayed.as_ref().map(|(_, replay)| replay),
        screening: &screening,
        drills,
        coverage: &coverage::measure(&checks, margin, &columns),
    };
    Ok(Trained { summary: summary.lines(), file })
}

fn require_enough_data(data: &TrainingSet, columns: &Columns) -> Result<()> {
    let frames = columns.known_rows.len();
    ensure!(frames >= MIN_FRAMES, "the history has {frames} normal frames, and training needs at least {MIN_FRAMES}");
    for (index, signal) in data.signals.iter().enumerate() {
        let has_values = statistics::present(columns.series(Tap::now(index))).next().is_some();
        ensure!(has_values, "{0} has no value in the normal part of the history; pass --ignore {0}", signal.name);
    }
    Ok(())
}
