//! Turns a model's outputs, frame by frame, into evidence, alarms and advisories.
//!
//! ```text
//! outputs --EvidenceBank--> levels --Excursions--> failing or standing --Causes--> alarms
//!                \--> baselines --Advisories--> advisories
//! ```
//!
//! Certificates rely on three invariants. Whether a check fails depends only on the signals that it reads. A failing
//! check always has an active alarm. A missing value masks only the checks that read it, and they keep their evidence.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::alarm::{Advisories, Causes, FrameEvidence, Ranker};
use crate::bank::EvidenceBank;
use crate::excursion::{CheckOutput, Excursion, Excursions};
use crate::tuning::RETRAIN_SHARE;
use crate::{Advisory, Alarm, Allowance, EvidenceState, Form, Frame, Manifest, Outputs, Suspect, Tap, Time, fails};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// The highest evidence of any check, where above 1 is a failure; `None` if no check could run.
    pub score: Option<f32>,
    /// Whether an alarm is open that is not standing.
    pub alarm: bool,
    /// How many checks could not run, for a missing, shelved or broken signal or a window that is still filling.
    pub masked: usize,
}

/// A snapshot of a judge's state, from which another judge of the same model can resume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JudgeSnapshot {
    states: Vec<EvidenceState>,
    excursions: Excursions,
    causes: Causes,
    advisories: Vec<Advisory>,
    last_time: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Judge {
    manifest: Arc<Manifest>,
    bank: EvidenceBank,
    excursions: Excursions,
    causes: Causes,
    advisories: Advisories,
    ranker: Ranker,
    masked: Vec<bool>,
    shelved: Vec<bool>,
    /// The checks that are off because a sensor they read has a standing alarm: frozen, erratic or out of range.
    suspended: Vec<bool>,
    /// At most one allowance per check, and a buffer for the outputs minus their accepted departures.
    allowances: Vec<Allowance>,
    adjusted: Vec<f32>,
    /// The checks whose baselines restart in the next frame, because an alarm has just been dismissed.
    to_rebase: Vec<usize>,
    last_time: Option<Time>,
}

impl Judge {
    pub fn new(manifest: Arc<Manifest>) -> Self {
        let (checks, signals) = (manifest.checks.len(), manifest.signals.len());
        Self {
            bank: EvidenceBank::new(&manifest.checks),
            excursions: Excursions::default(),
            causes: Causes::default(),
            advisories: Advisories::new(&manifest),
            ranker: Ranker::new(&manifest),
            masked: vec![false; checks],
            shelved: vec![false; signals],
            suspended: vec![false; checks],
            allowances: Vec::new(),
            adjusted: Vec::new(),
            to_rebase: Vec::new(),
            last_time: None,
            manifest,
        }
    }

    /// Judges a frame, given the model's input and outputs for it.
    pub fn step(&mut self, frame: &Frame<'_>, input: &[f32], outputs: Outputs<'_>) -> Verdict {
        if self.allowances.is_empty() {
            return self.judge_frame(frame, input, outputs);
        }
        self.rebase(input, outputs);
        let mut adjusted = std::mem::take(&mut self.adjusted);
        outputs.checks.clone_into(&mut adjusted);
        for allowance in self.allowances.iter().filter(|allowance| !self.excursions.is_standing(allowance.check)) {
            adjusted[allowance.check] -= self.allowed(allowance, input, outputs.checks[allowance.check]);
        }
        let verdict = self.judge_frame(frame, input, Outputs { checks: &adjusted, ..outputs });
        self.adjusted = adjusted;
        verdict
    }

    fn judge_frame(&mut self, frame: &Frame<'_>, input: &[f32], outputs: Outputs<'_>) -> Verdict {
        self.bridge_gap(frame);
        let masked = self.mask(input);
        if masked > 0 {
            self.reset_stuck_presumed_checks(input);
        }
        let outside_alarm = self.alarms().all(|alarm| !alarm.is_open());
        self.bank.update(input, self.manifest.signals.len(), outputs.checks, &self.masked, outside_alarm);
        let mut score = self.bank.highest_level();
        if fails(score) || !self.excursions.0.is_empty() {
            self.follow_excursions(input, outputs);
            score = self.bank.highest_level();
        }
        let judged = FrameEvidence::new(&self.manifest, input, outputs, &self.bank);
        self.causes.step(frame.time, &self.excursions, &judged, &mut self.ranker);
        self.advisories.step(frame, |check| self.bank.baseline(check));
        let score = (masked < self.masked.len()).then_some(score);
        Verdict { score, alarm: self.alarms().any(Alarm::is_active), masked }
    }

    /// The open alarms, oldest first, and any that the latest frame cleared.
    pub fn alarms(&self) -> impl DoubleEndedIterator<Item = &Alarm> + Clone {
        self.causes.alarms()
    }

    /// The open advisories, and any that the latest frame cleared.
    pub fn advisories(&self) -> &[Advisory] {
        &self.advisories.open
    }

    /// The value that the model predicts for a signal in the frame just judged, if it predicts one.
    pub fn expected(&self, signal: usize, input: &[f32], outputs: Outputs<'_>) -> Option<f32> {
        self.ranker.suspect(signal, &FrameEvidence::new(&self.manifest, input, outputs, &self.bank)).expected
    }

    /// A suspect's expected value in any frame, from the check that predicted it and that check's present baseline.
    pub fn expected_of(&self, suspect: &Suspect, input: &[f32], outputs: Outputs<'_>) -> Option<f32> {
        let Some(check) = suspect.check else { return outputs.expected.get(suspect.signal).copied() };
        let allowance = self.allowances.iter().find(|allowance| allowance.check == check);
        let allowed = allowance.map_or(0.0, |allowance| self.allowed(allowance, input, outputs.checks[check]));
        let judged = FrameEvidence::new(&self.manifest, input, outputs, &self.bank);
        judged.expected(check, outputs.checks[check] - allowed)
    }

    /// Replaces everything accepted as normal: the checks' allowances, and how far signals may have drifted.
    pub fn allow<'a>(&mut self, allowances: impl Iterator<Item = &'a Allowance>, drifts: &[(usize, f32)]) {
        for old in self.allowances.drain(..) {
            self.bank.set_limits(old.check, self.manifest.checks[old.check].evidence.clone());
        }
        for allowance in allowances {
            match self.allowances.iter_mut().find(|known| known.check == allowance.check) {
                Some(known) => known.merge(allowance, &self.manifest.checks[allowance.check]),
                None => self.allowances.push(allowance.clone()),
            }
        }
        for allowance in &self.allowances {
            let trained = self.manifest.checks[allowance.check].evidence.clone();
            self.bank.set_limits(allowance.check, allowance.relax(trained));
        }
        self.advisories.allow(drifts, &self.allowances);
    }

    /// Resets the checks that are still standing from accepted alarms, as when an acceptance is withdrawn.
    pub fn forget_accepted_levels(&mut self) {
        let accepted = self.excursions.0.iter().filter(|excursion| excursion.is_accepted);
        let checks: Vec<_> = accepted.map(|excursion| excursion.check).collect();
        checks.into_iter().for_each(|check| self.reset_check(check));
    }

    /// Ends the alarm with this onset at once, and drops the evidence of its checks.
    pub fn dismiss_alarm(&mut self, onset: Time) {
        let was_suspended = self.suspended.clone();
        for check in self.causes.retain(|other| other != onset) {
            // Training never saw the sensor at its new level, so its standing checks keep their widened bands.
            if self.manifest.checks[check].is_on_one_signal() && self.excursions.is_standing(check) {
                self.excursions.begin(check).is_accepted = true;
            } else {
                self.reset_check(check);
                self.to_rebase.push(check);
            }
        }
        self.suspend_checks_of_broken_sensors();
        let restored = (0..was_suspended.len()).filter(|&check| was_suspended[check] && !self.suspended[check]);
        self.to_rebase.extend(restored);
    }

    pub fn dismiss_advisory(&mut self, signal: usize) {
        self.advisories.open.retain(|advisory| advisory.signal != signal);
    }

    /// Each check's evidence as a share of its threshold. For a standing check it is that of a further change.
    pub fn levels(&self) -> &[f32] {
        self.bank.levels()
    }

    /// Each failing check, and the onset of the alarm that it belongs to.
    pub fn failures(&self) -> impl Iterator<Item = (usize, Time)> {
        self.causes.checks().filter(|&(check, _)| fails(self.levels()[check]))
    }

    pub fn states(&self) -> impl Iterator<Item = EvidenceState> {
        (0..self.masked.len()).map(|check| self.bank.state(check))
    }

    /// Shelves a signal, which masks the checks that read it and drops their evidence, or unshelves it.
    pub fn shelve(&mut self, signal: usize, is_shelved: bool) {
        self.shelved[signal] = is_shelved;
        if is_shelved {
            let readers: Vec<_> = (0..self.masked.len()).filter(|&check| self.ranker.reads(check, signal)).collect();
            readers.into_iter().for_each(|check| self.reset_check(check));
            self.suspend_checks_of_broken_sensors();
        }
    }

    /// Takes over an alarm from a judge whose snapshot cannot be used, such as another model's. The checks of its
    /// suspects are presumed to fail, so it stays open until they have run and passed.
    pub fn resume(&mut self, alarm: Alarm) {
        let is_suspected = |target| alarm.suspects.is_empty() || alarm.suspects.iter().any(|one| one.signal == target);
        let mut checks = Vec::new();
        for (index, check) in self.manifest.checks.iter().enumerate() {
            let is_shelved = check.support.iter().any(|tap| self.shelved[tap.signal]);
            if !is_shelved && self.excursions.get(index).is_none() && check.target.is_none_or(is_suspected) {
                let mut state = self.bank.state(index);
                check.evidence.set_failing(&mut state);
                self.bank.set_state(index, state);
                let excursion = self.excursions.begin(index);
                excursion.level = state.level;
                excursion.presumed_for = alarm.suspects.first().map(|suspect| suspect.signal);
                checks.push(index);
            }
        }
        self.causes.resume(alarm, checks, &self.ranker);
    }

    /// Takes over an advisory from such a judge.
    pub fn resume_advisory(&mut self, advisory: Advisory) {
        if self.advisories.open.iter().all(|open| open.signal != advisory.signal) {
            self.advisories.open.push(advisory);
        }
    }

    pub fn memory(&self) -> JudgeSnapshot {
        JudgeSnapshot {
            states: self.states().collect(),
            excursions: self.excursions.clone(),
            causes: self.causes.clone(),
            advisories: self.advisories.open.iter().filter(|advisory| advisory.is_open()).cloned().collect(),
            last_time: self.last_time,
        }
    }

    /// Resumes from the snapshot of a judge of the same model. Alarms and advisories whose onsets fail `is_open` have
    /// cleared since it was saved, and are dropped.
    pub fn recall(&mut self, memory: JudgeSnapshot, is_open: impl Fn(Time) -> bool) {
        let JudgeSnapshot { states, excursions, causes, advisories, last_time } = memory;
        states.into_iter().enumerate().for_each(|(check, state)| self.bank.set_state(check, state));
        (self.excursions, self.causes, self.advisories.open) = (excursions, causes, advisories);
        self.last_time = last_time;
        self.advisories.open.retain(|advisory| is_open(advisory.onset));
        self.causes.retain(is_open).into_iter().for_each(|check| self.reset_check(check));
        self.suspend_checks_of_broken_sensors();
        for signal in 0..self.shelved.len() {
            self.shelve(signal, self.shelved[signal]);
        }
    }

    /// The checks whose outputs are often unusual outside alarms: a sign that the model needs retraining.
    pub fn unusual_checks(&self) -> impl Iterator<Item = usize> {
        self.bank.unusual_shares().enumerate().filter(|&(_, share)| share > RETRAIN_SHARE).map(|(check, _)| check)
    }

    /// How much of a check's output has been accepted as normal.
    fn allowed(&self, allowance: &Allowance, input: &[f32], output: f32) -> f32 {
        let check = &self.manifest.checks[allowance.check];
        let is_gated = check.is_gated(input, self.manifest.signals.len());
        let residual = output - self.bank.baseline(allowance.check);
        let band = check.evidence.cusum().map(|rule| rule.band(is_gated)).filter(|band| band.excess(residual) > 0.0);
        band.map_or(0.0, |band| allowance.nearest(residual - band.centre, is_gated))
    }

    /// Moves the baseline of each drifting check in `to_rebase` to its present residual.
    fn rebase(&mut self, input: &[f32], outputs: Outputs<'_>) {
        for index in self.to_rebase.drain(..).filter(|&index| outputs.checks[index].is_finite()) {
            let (check, mut state) = (&self.manifest.checks[index], self.bank.state(index));
            if let Some(rule) = check.evidence.cusum().filter(|rule| !rule.drift.is_fixed()) {
                let band = rule.band(check.is_gated(input, self.manifest.signals.len()));
                state.cusum.baseline = outputs.checks[index] - band.centre;
                self.bank.set_state(index, state);
            }
        }
    }

    /// Grows the baselines' variances over a gap in the frames, since drift continues unobserved.
    fn bridge_gap(&mut self, frame: &Frame<'_>) {
        let last = self.last_time.replace(frame.time);
        match (frame.skipped, last.zip(self.manifest.period)) {
            (0, _) | (_, None) => {}
            (Frame::RESTART, Some((last, period))) => self.bank.idle(frame.time.since(last).div_duration_f32(period)),
            (skipped, _) => self.bank.idle(skipped as f32),
        }
    }

    fn follow_excursions(&mut self, input: &[f32], outputs: Outputs<'_>) {
        let Self { manifest, bank, excursions, masked, .. } = self;
        (0..masked.len()).filter(|&check| fails(bank.levels()[check])).for_each(|check| _ = excursions.begin(check));
        let mut has_changed = false;
        for excursion in &mut excursions.0 {
            let (index, check) = (excursion.check, &manifest.checks[excursion.check]);
            let was_standing = excursion.is_standing;
            if masked[index] {
                excursion.idle();
            } else {
                let (output, mut state) = (outputs.checks[index], bank.state(index));
                let sample = CheckOutput { output, is_gated: check.is_gated(input, manifest.signals.len()) };
                excursion.step(check, &manifest.alarm, &mut state, sample);
                bank.set_state(index, state);
            }
            has_changed |= excursion.is_standing != was_standing;
            bank.set_level(index, excursion.level);
        }
        excursions.0.retain(|excursion| !excursion.is_forgotten(&manifest.checks[excursion.check], &manifest.alarm));
        if has_changed {
            self.suspend_checks_of_broken_sensors();
        }
    }

    fn suspend_checks_of_broken_sensors(&mut self) {
        let Manifest { checks, signals, .. } = &*self.manifest.clone();
        // `Some(is_erratic)` for each sensor that its own standing checks show to be broken.
        let mut broken = vec![None; signals.len()];
        for excursion in self.excursions.0.iter().filter(|excursion| excursion.is_standing && !excursion.is_accepted) {
            let check = &checks[excursion.check];
            let shows_broken = excursion.is_erratic || matches!(check.form, Form::Range | Form::Idle | Form::Dwell);
            let sensor = check.target.filter(|&target| check.is_on_one_signal() && !signals[target].is_discrete());
            if let Some(sensor) = sensor.filter(|_| shows_broken) {
                *broken[sensor].get_or_insert(false) |= excursion.is_erratic;
            }
        }
        for (index, check) in checks.iter().enumerate() {
            let is_affected = |is_erratic| match check.form {
                Form::Rule => false,
                _ if !check.is_on_one_signal() => true,
                Form::Range | Form::Idle => false,
                Form::Step | Form::Dwell => is_erratic && !self.excursions.is_standing(index),
                Form::Relation | Form::Balance => !self.excursions.is_standing(index),
            };
            self.suspended[index] = check.support.iter().any(|tap| broken[tap.signal].is_some_and(is_affected));
            if self.suspended[index] {
                self.reset_check(index);
            }
        }
    }

    /// Resets each check that is presumed to fail but cannot run, because a signal other than its suspect is missing.
    /// It would otherwise keep a resumed alarm open for as long as that other sensor is dead.
    fn reset_stuck_presumed_checks(&mut self, input: &[f32]) {
        let signals = self.manifest.signals.len();
        let is_dead = |signal: usize| input.iter().skip(signal).step_by(signals).all(|value| value.is_nan());
        let is_stuck = |excursion: &&Excursion| {
            let support = &self.manifest.checks[excursion.check].support;
            let is_present = |suspect: usize| !input[input.len() - signals + suspect].is_nan();
            excursion.presumed_for.is_some_and(is_present) && support.iter().any(|tap| is_dead(tap.signal))
        };
        let stuck: Vec<_> = self.excursions.0.iter().filter(is_stuck).map(|excursion| excursion.check).collect();
        stuck.into_iter().for_each(|check| self.reset_check(check));
    }

    fn reset_check(&mut self, check: usize) {
        let mut state = self.bank.state(check);
        self.manifest.checks[check].evidence.reset(&mut state);
        self.bank.set_state(check, state);
        self.bank.set_level(check, 0.0);
        self.excursions.forget(check);
    }

    fn mask(&mut self, input: &[f32]) -> usize {
        self.masked.copy_from_slice(&self.suspended);
        // `fold` rather than `any`: without an early exit, the loops vectorise.
        let any_missing = input.iter().fold(false, |any, value| any | value.is_nan());
        if self.shelved.iter().fold(any_missing, |any, &shelved| any | shelved) {
            let (window, signals) = (self.manifest.window, self.manifest.signals.len());
            let is_unusable = |tap: &Tap| self.shelved[tap.signal] || input[tap.position(window, signals)].is_nan();
            for (masked, check) in self.masked.iter_mut().zip(&self.manifest.checks) {
                *masked |= check.support.iter().any(is_unusable);
            }
        }
        self.masked.iter().map(|&masked| usize::from(masked)).sum()
    }
}
