//! Weighs a model's outputs frame by frame and decides on the alarm.
//!
//! Evidence is kept for each check and the alarm is a plain OR of the checks. A missing value masks
//! only the checks that read it, and a masked check keeps its evidence. Certificates rest on this.

use std::sync::Arc;

use crate::alarm::Alarm;
use crate::ledger::Ledger;
use crate::suspects::{Findings, Ranking};
use crate::{Change, EvidenceState, Manifest, Suspect, Time};

/// The share of a check's outputs that must be unusual to mean drift.
const DRIFT_SHARE: f32 = 0.25;

/// What a model gives for its inputs, row after row.
#[derive(Clone, Copy, Debug)]
pub struct Outputs<'a> {
    /// A value for each check.
    pub checks: &'a [f32],
    /// A value for each signal from a model that reconstructs them, and otherwise empty.
    pub expected: &'a [f32],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// The highest evidence of any check, where above 1 is a failure; `None` if no check could run.
    pub score: Option<f32>,
    pub alarm: bool,
    pub change: Option<Change>,
    /// How many checks could not run, for a missing or shelved signal or a window that is still filling.
    pub masked: usize,
}

#[derive(Clone, Debug)]
pub struct Judge {
    manifest: Arc<Manifest>,
    ledger: Ledger,
    masked: Vec<bool>,
    shelved: Vec<bool>,
    alarm: Alarm,
    ranking: Ranking,
    /// The signals that events of the open alarm have named.
    named: Vec<bool>,
}

impl Judge {
    pub fn new(manifest: Arc<Manifest>) -> Self {
        let (checks, signals) = (manifest.checks.len(), manifest.signals.len());
        Self {
            ledger: Ledger::new(&manifest.checks),
            masked: vec![false; checks],
            shelved: vec![false; signals],
            alarm: Alarm::new(manifest.alarm),
            ranking: Ranking::new(&manifest),
            named: vec![false; signals],
            manifest,
        }
    }

    /// Judges the frame at `time`, given the model's input and what the model made of it.
    pub fn step(&mut self, time: Time, input: &[f32], outputs: Outputs<'_>) -> Verdict {
        let masked = self.mask(input);
        let score =
            self.ledger.weigh(input, self.manifest.signals.len(), outputs.checks, &self.masked, !self.alarm.is_open);
        let is_failing = score > 1.0;
        if is_failing {
            self.ranking.rank(&Findings::new(&self.manifest, input, outputs, self.ledger.levels()));
        }
        let causes = &self.ranking.suspects[..self.ranking.causes];
        let has_spread = is_failing && causes.iter().any(|cause| !self.named[cause.signal]);
        let change = self.alarm.step(time, is_failing, has_spread);
        match change {
            Some(Change::Cleared) => self.named.fill(false),
            Some(_) => self.ranking.suspects.iter().for_each(|suspect| self.named[suspect.signal] = true),
            None => {}
        }
        let score = (masked < self.masked.len()).then_some(score);
        Verdict { score, alarm: self.alarm.is_open, change, masked }
    }

    /// The suspects of the latest frame in which a check failed, likeliest first.
    pub fn suspects(&self) -> &[Suspect] {
        &self.ranking.suspects
    }

    /// What the model expected of a signal in the frame just judged; NaN where it has no opinion.
    pub fn expected(&self, signal: usize, input: &[f32], outputs: Outputs<'_>) -> f32 {
        self.ranking.expected(signal, &Findings::new(&self.manifest, input, outputs, self.ledger.levels()))
    }

    /// When the open alarm, or else the last one, was raised.
    pub fn onset(&self) -> Option<Time> {
        self.alarm.onset
    }

    /// Each check's evidence as a share of its threshold.
    pub fn levels(&self) -> &[f32] {
        self.ledger.levels()
    }

    /// What each check remembers.
    pub fn states(&self) -> impl Iterator<Item = EvidenceState> {
        (0..self.masked.len()).map(|check| self.ledger.state(check))
    }

    /// Sets a signal's checks aside and drops their evidence, or puts them back.
    pub fn shelve(&mut self, signal: usize, is_shelved: bool) {
        self.shelved[signal] = is_shelved;
        if is_shelved {
            for check in (0..self.masked.len()).filter(|&check| self.ranking.reads(check, signal)) {
                self.ledger.set_state(check, EvidenceState::default());
            }
        }
    }

    /// Takes over an open alarm after a restart or from another model.
    /// It stays open until the checks of its suspects have run and hold.
    pub fn resume(&mut self, onset: Time, suspects: &[usize]) {
        self.alarm.open(onset);
        suspects.iter().for_each(|&signal| self.named[signal] = true);
        for (index, check) in self.manifest.checks.iter().enumerate() {
            let is_shelved = check.support.iter().any(|tap| self.shelved[tap.signal]);
            if !is_shelved && check.target.is_none_or(|target| suspects.is_empty() || self.named[target]) {
                self.ledger.set_state(index, check.evidence.failing());
            }
        }
    }

    /// The checks whose outputs have crept up outside alarms: a sign that the model needs retraining.
    pub fn drifting(&self) -> impl Iterator<Item = usize> {
        self.ledger.unusual_shares().enumerate().filter(|&(_, share)| share > DRIFT_SHARE).map(|(check, _)| check)
    }

    fn mask(&mut self, input: &[f32]) -> usize {
        // Folds without an early exit, which vectorise.
        let any_missing = input.iter().fold(false, |any, value| any | value.is_nan());
        if !self.shelved.iter().fold(any_missing, |any, &shelved| any | shelved) {
            self.masked.fill(false);
            return 0;
        }
        let (window, signals) = (self.manifest.window, self.manifest.signals.len());
        for (masked, check) in self.masked.iter_mut().zip(&self.manifest.checks) {
            *masked = check
                .support
                .iter()
                .any(|tap| self.shelved[tap.signal] || input[tap.position(window, signals)].is_nan());
        }
        self.masked.iter().filter(|&&masked| masked).count()
    }
}
