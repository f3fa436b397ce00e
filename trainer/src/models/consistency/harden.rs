//! Mends what our own attacker finds: drills on normal history, and new checks for each breach.

use std::cmp::Reverse;

use anyhow::Result;
use levee_history::Frames;
use levee_shared::{EvidenceState, fails};
use rand::prelude::*;

use super::calibrate::{CalibratedCheck, Margin};
use super::context::FitContext;
use super::drill::{Breach, drill};
use super::grow::Grower;

/// A larger plant drills other signals in each round.
const MAX_DRILLED: usize = 64;
/// Drills are played in this many stretches of normal history, each of this many frames.
const STAGE: (usize, usize) = (8, 192);
const MAX_ADDED_A_BREACH: usize = 3;
/// The frames of a breach in which a new check has to fail to be worth its chance of a false alarm.
const MIN_EXPOSURE: usize = 3;

/// What all rounds came to.
#[derive(Default)]
pub struct Drills {
    pub faults: usize,
    pub hidden: usize,
    pub checks_added: usize,
}

pub fn harden(context: &FitContext<'_>, grower: &mut Grower<'_>, checks: &mut Vec<CalibratedCheck>) -> Result<Drills> {
    let rng = &mut super::rng(context.setup.seed, 1);
    let columns = &context.columns.columns;
    let lively: Vec<_> = (0..columns.len()).filter(|&signal| !columns[signal].is_idle).collect();
    let mut drills = Drills::default();
    for _ in 0..context.setup.settings.drills {
        let margin = context.margin_by_blocks(checks);
        let signals: Vec<_> = lively.sample(rng, MAX_DRILLED).copied().collect();
        let outcomes = drill(&context.export(checks, margin), &stage(context, rng), &signals, rng)?;
        drills.faults += outcomes.len();
        let breaches: Vec<_> = outcomes.into_iter().flatten().collect();
        drills.hidden += breaches.len();
        let specs = grower.witness_from_outside(breaches.iter().map(|breach| breach.signals.as_slice()));
        let added = menders(context.calibrate_each(context.fit(specs)?), &breaches, margin);
        drills.checks_added += added.len();
        checks.extend(added);
    }
    Ok(drills)
}

fn stage(context: &FitContext<'_>, rng: &mut StdRng) -> Frames {
    let stretches: Vec<_> = context.columns.known_rows.chunks(STAGE.1).collect();
    let mut rows: Vec<_> = stretches.sample(rng, STAGE.0).copied().flatten().copied().collect();
    rows.sort_unstable();
    context.data.frames.select(rows.into_iter().map(|row| context.columns.frames[row]))
}

/// For each breach, the candidates that fail for longest in it, and of those the ones with fewest witnesses.
fn menders(candidates: Vec<CalibratedCheck>, breaches: &[Breach], margin: Margin) -> Vec<CalibratedCheck> {
    let mut is_kept = vec![false; candidates.len()];
    for breach in breaches {
        let exposures = candidates.iter().map(|candidate| exposure(candidate, breach, margin));
        let mut ranked: Vec<_> = exposures.enumerate().filter(|&(_, frames)| frames >= MIN_EXPOSURE).collect();
        ranked.sort_by_key(|&(index, frames)| (Reverse(frames), candidates[index].check.spec.witnesses().len()));
        ranked.iter().take(MAX_ADDED_A_BREACH).for_each(|&(index, _)| is_kept[index] = true);
    }
    candidates.into_iter().zip(is_kept).filter_map(|(candidate, is_kept)| is_kept.then_some(candidate)).collect()
}

/// The frames of a breach in which the check would have failed.
fn exposure(candidate: &CalibratedCheck, breach: &Breach, margin: Margin) -> usize {
    let series: Vec<_> = candidate.check.spec.taps().into_iter().map(|tap| breach.series(tap)).collect();
    let evidence = margin.evidence(candidate);
    let mut state = EvidenceState::default();
    let residuals = candidate.check.residuals_of(&series);
    residuals.iter().filter(|&(_, residual, gated)| fails(evidence.observe(&mut state, residual, gated))).count()
}
