//! Attacks every detected attack row of a recording, on all cores.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use levee_history::{Frames, Label};
use levee_onnx::ModelFile;
use rayon::prelude::*;

use super::attacker::Attacker;
use super::search::normal::Normals;
use super::transfer::reuse_evasions;
use super::{AttackResult, Attempt, Budget, Limits, Method, Plan, ScoredRecording, VictimModel};
use crate::{gan, progress};

/// Rows that share a batch. It is fixed, so that the result does not depend on the number of threads.
const BATCH: usize = 32;
const MAX_NORMALS: usize = 2048;

pub struct Campaign<'a> {
    pub(super) victim: VictimModel<'a>,
    pub before: ScoredRecording,
    /// The detected attack frames, in groups with identical values. Each group is attacked once.
    duplicates: Vec<Vec<usize>>,
    pub(super) normals: Normals,
}

impl<'a> Campaign<'a> {
    pub fn new(file: &'a ModelFile, frames: Frames) -> Result<Self> {
        let victim = VictimModel::new(file)?;
        let before = ScoredRecording::new(&victim.model, frames)?;
        let frames = &before.frames;
        let complete = || (0..frames.len()).filter(|&frame| frames.is_complete(frame));
        let is_attack = |frame: usize| frames.labels[frame] == Label::Attack;
        let mut groups = HashMap::<&[u8], Vec<usize>>::default();
        for frame in complete().filter(|&frame| is_attack(frame) && before.fails(frame)) {
            groups.entry(pulp::bytemuck::cast_slice(frames.row(frame))).or_default().push(frame);
        }
        let mut duplicates: Vec<_> = groups.into_values().collect();
        duplicates.sort_unstable();
        let passing: Vec<_> = complete().filter(|&frame| !is_attack(frame) && !before.fails(frame)).collect();
        let spread = passing.iter().step_by(passing.len().div_ceil(MAX_NORMALS).max(1));
        let normals = Normals { values: spread.flat_map(|&frame| frames.row(frame)).copied().collect() };
        Ok(Self { victim, before, duplicates, normals })
    }

    /// The outcome when the attacker may change each of `counts` signals, chosen afresh for each row.
    pub fn by_signals(&self, limits: &Limits, counts: &[usize], plan: &Plan) -> Result<Vec<AttackResult>> {
        ensure!(counts.is_sorted(), "the numbers of signals must ascend");
        let groups: Vec<_> = (0..self.duplicates.len()).collect();
        let found = self.attempt(&groups, limits, counts, plan, &self.normals_for(plan)?)?;
        let outcome = |level: usize| self.confirm(limits, self.by_frame(found.iter().map(|found| &found[level])));
        (0..counts.len()).map(outcome).collect()
    }

    /// The outcome under each of `limits`, which must each allow all that the one before does.
    pub fn by_limits(&self, limits: &[Limits], count: usize, plan: &Plan) -> Result<Vec<AttackResult>> {
        let normals = self.normals_for(plan)?;
        let origins = self.duplicates.iter().map(|frames| self.before.frames.row(frames[0]));
        let mut best: Vec<_> = origins.map(Attempt::untried).collect();
        let outcome = |limits| {
            let open: Vec<_> = (0..best.len()).filter(|&group| !best[group].is_hidden()).collect();
            for (&group, mut found) in open.iter().zip(self.attempt(&open, limits, &[count], plan, &normals)?) {
                best[group] = found.swap_remove(0);
            }
            self.confirm(limits, self.by_frame(best.iter()))
        };
        limits.iter().map(outcome).collect()
    }

    /// The recording with each row's best attempt in place, even one that is still detected.
    pub fn best_efforts(&self, limits: &Limits, plan: &Plan) -> Result<ScoredRecording> {
        let groups: Vec<_> = (0..self.duplicates.len()).collect();
        let found = self.attempt(&groups, limits, &[usize::MAX], plan, &self.normals_for(plan)?)?;
        ScoredRecording::new(&self.victim.model, self.substitute(self.by_frame(found.iter().flatten())))
    }

    pub(super) fn confirm<'b>(
        &self,
        limits: &Limits,
        rows: impl Iterator<Item = (usize, &'b Attempt)>,
    ) -> Result<AttackResult> {
        let concealed = self.substitute(rows.filter(|(_, attempt)| attempt.is_hidden()));
        let distance = |frame, row: &[f32]| limits.feasible_set(self.before.frames.row(frame)).distance(row);
        AttackResult::confirm(&self.victim.model, &self.before, concealed, distance)
    }

    fn substitute<'b>(&self, rows: impl Iterator<Item = (usize, &'b Attempt)>) -> Frames {
        let mut frames = self.before.frames.clone();
        rows.for_each(|(frame, attempt)| frames.row_mut(frame).copy_from_slice(&attempt.row));
        frames
    }

    /// Each frame, with the attempt that was made for its group.
    fn by_frame<'b>(&self, attempts: impl Iterator<Item = &'b Attempt>) -> impl Iterator<Item = (usize, &'b Attempt)> {
        let groups = self.duplicates.iter().zip(attempts);
        groups.flat_map(|(frames, attempt)| frames.iter().map(move |&frame| (frame, attempt)))
    }

    /// The normal rows that the search starts from: recorded ones, or a GAN's.
    fn normals_for(&self, plan: &Plan) -> Result<Normals> {
        plan.verify(&self.victim)?;
        if plan.method != Method::Gan {
            return Ok(self.normals.clone());
        }
        let frames = &self.before.frames;
        let is_normal = |&frame: &usize| frames.labels[frame] == Label::Normal && frames.is_complete(frame);
        let normal = frames.select((0..frames.len()).filter(is_normal));
        ensure!(!normal.is_empty(), "--method gan learns from the rows labelled normal, and the data has none");
        Ok(Normals { values: gan::imitate(&self.victim.file.manifest.signals, &normal, MAX_NORMALS, plan.seed)? })
    }

    /// For each of `groups`, an attempt for each of `counts`.
    fn attempt(
        &self,
        groups: &[usize],
        limits: &Limits,
        counts: &[usize],
        plan: &Plan,
        normals: &Normals,
    ) -> Result<Vec<Vec<Attempt>>> {
        let bar = progress::bar("attacking rows", groups.len());
        let batches = groups.par_chunks(BATCH).map(|groups| {
            let frames: Vec<_> = groups.iter().map(|&group| self.duplicates[group][0]).collect();
            let sets: Vec<_> = frames.iter().map(|&frame| limits.feasible_set(self.before.frames.row(frame))).collect();
            let mut target = self.victim.target()?;
            let mut attacker = Attacker { victim: &self.victim, target: &mut *target, normals, plan };
            let found = attacker.conceal(&sets, &frames, counts);
            bar.inc(groups.len() as u64);
            found
        });
        let mut found: Vec<_> = batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        if plan.method.is_search() && counts.last().is_some_and(|&count| count >= limits.signals().len()) {
            let sets =
                groups.iter().map(|&group| limits.feasible_set(self.before.frames.row(self.duplicates[group][0])));
            reuse_evasions(&self.victim, sets.zip(found.iter_mut().filter_map(|found| found.last_mut())).collect())?;
        }
        Ok(found)
    }
}

/// A classifier's recall under valid-flow evasion, at each of the ascending `scales` of `budget`.
pub fn budget_curve(
    file: &ModelFile,
    frames: &Frames,
    budget: &Budget,
    scales: &[f32],
    plan: &Plan,
) -> Result<Vec<AttackResult>> {
    ensure!(scales.is_sorted(), "the budgets must ascend");
    let limits = scales.iter().map(|&scale| Limits::for_rows(&file.manifest.signals, &budget.scaled(scale)));
    Campaign::new(file, frames.clone())?.by_limits(&limits.collect::<Result<Vec<_>>>()?, usize::MAX, plan)
}
