//! Hardening by drills: attacks the detector on normal history, and adds checks that expose what stayed hidden.

use std::cmp::Reverse;

use anyhow::Result;
use levee_history::Frames;
use levee_shared::{EvidenceState, fails};
use rand::prelude::*;

use super::calibrate::{CalibratedCheck, Margin};
use super::context::FitContext;
use super::drill::{HiddenFault, drill};
use super::generate::SpecGenerator;

/// A larger plant drills other signals in each round.
const MAX_DRILLED: usize = 64;
/// Drills run on this many blocks of normal history, each of this many frames.
const DRILL_BLOCKS: usize = 8;
const DRILL_BLOCK_FRAMES: usize = 192;
const MAX_ADDED_PER_FAULT: usize = 3;
/// The frames of a hidden fault in which a new check has to fail to be worth its risk of a false alarm.
const MIN_FAILING_FRAMES: usize = 3;

#[derive(Default)]
pub struct DrillCounts {
    pub faults: usize,
    pub hidden: usize,
    pub checks_added: usize,
}

pub fn harden(
    context: &FitContext<'_>,
    generator: &mut SpecGenerator<'_>,
    checks: &mut Vec<CalibratedCheck>,
) -> Result<DrillCounts> {
    let rng = &mut super::rng(context.setup.seed, 1);
    let columns = &context.columns.columns;
    let active: Vec<_> = (0..columns.len()).filter(|&signal| !columns[signal].is_idle).collect();
    let mut drills = DrillCounts::default();
    for _ in 0..context.setup.settings.drills {
        let margin = context.cross_validated_margin(checks);
        let signals: Vec<_> = active.sample(rng, MAX_DRILLED).copied().collect();
        let outcomes = drill(&context.export(checks, margin), &sample_history(context, rng), &signals, rng)?;
        drills.faults += outcomes.len();
        let hidden: Vec<_> = outcomes.into_iter().flatten().collect();
        drills.hidden += hidden.len();
        let specs = generator.relations_outside(hidden.iter().map(|fault| fault.signals.as_slice()));
        let added = best_at_exposing(context.calibrate_each(context.fit(specs)?), &hidden, margin);
        drills.checks_added += added.len();
        checks.extend(added);
    }
    Ok(drills)
}

fn sample_history(context: &FitContext<'_>, rng: &mut StdRng) -> Frames {
    let blocks: Vec<_> = context.columns.known_rows.chunks(DRILL_BLOCK_FRAMES).collect();
    let mut rows: Vec<_> = blocks.sample(rng, DRILL_BLOCKS).copied().flatten().copied().collect();
    rows.sort_unstable();
    context.data.frames.select(rows.into_iter().map(|row| context.columns.frames[row]))
}

/// For each fault, keeps the candidates that fail for longest in it. Ties go to those that read fewest signals.
fn best_at_exposing(candidates: Vec<CalibratedCheck>, hidden: &[HiddenFault], margin: Margin) -> Vec<CalibratedCheck> {
    let mut is_kept = vec![false; candidates.len()];
    for fault in hidden {
        let counts = candidates.iter().map(|candidate| failing_frames(candidate, fault, margin));
        let mut ranked: Vec<_> = counts.enumerate().filter(|&(_, frames)| frames >= MIN_FAILING_FRAMES).collect();
        ranked.sort_by_key(|&(index, frames)| (Reverse(frames), candidates[index].check.spec.other_signals().len()));
        ranked.iter().take(MAX_ADDED_PER_FAULT).for_each(|&(index, _)| is_kept[index] = true);
    }
    candidates.into_iter().zip(is_kept).filter_map(|(candidate, is_kept)| is_kept.then_some(candidate)).collect()
}

fn failing_frames(candidate: &CalibratedCheck, fault: &HiddenFault, margin: Margin) -> usize {
    let series: Vec<_> = candidate.check.spec.taps().into_iter().map(|tap| fault.series(tap)).collect();
    let evidence = margin.evidence(candidate);
    let mut state = EvidenceState::default();
    let residuals = candidate.check.residuals_of(&series);
    residuals.iter().filter(|&(_, residual, gated)| fails(evidence.observe(&mut state, residual, gated))).count()
}
