//! Ranks the signals that best explain which checks fail and which hold.

use std::hint::select_unpredictable;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Alarm, Finding};
use crate::evidence::EvidenceBank;
use crate::tuning::INPUT_BLAME;
use crate::{Check, Manifest, Outputs};

/// An alarm names at least this many suspects where its checks hold as many, and never more than the most.
const MIN_SUSPECTS: usize = 3;
const MAX_SUSPECTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub signal: usize,
    /// `None` where the signal is missing.
    pub observed: Option<f32>,
    /// `None` where the model has no opinion.
    pub expected: Option<f32>,
}

/// What the ranking needs of one judged frame.
pub(crate) struct Findings<'a> {
    pub manifest: &'a Manifest,
    pub levels: &'a [f32],
    input: &'a [f32],
    observed: &'a [f32],
    outputs: Outputs<'a>,
    bank: &'a EvidenceBank,
}

impl<'a> Findings<'a> {
    pub fn new(manifest: &'a Manifest, input: &'a [f32], outputs: Outputs<'a>, bank: &'a EvidenceBank) -> Self {
        let observed = &input[input.len() - manifest.signals.len()..];
        Self { manifest, levels: bank.levels(), input, observed, outputs, bank }
    }

    fn opinion(&self, index: usize) -> Option<Opinion> {
        let check = &self.manifest.checks[index];
        let band = check.evidence.cusum()?.band(check.is_gated(self.input, self.observed.len()));
        let (target, baseline) = (check.target?, self.bank.baseline(index));
        let residual = self.outputs.checks[index] - baseline;
        let expected = finite(self.observed[target] - (residual - band.centre) * check.scale)?;
        // Beside an absurd value the subtraction is all rounding error.
        let (signal, drift) = (&self.manifest.signals[target], (baseline * check.scale).abs());
        Some(Opinion {
            rank: (self.levels[index] <= 1.0, band.excess(residual) <= 0.0, band.width()),
            expected: expected.clamp(signal.min - drift, signal.max + drift),
        })
    }

    fn finding(&self, index: usize) -> Finding {
        let check = &self.manifest.checks[index];
        Finding {
            check: index,
            observed: check.target.and_then(|target| finite(self.observed[target])),
            expected: self.opinion(index).map(|opinion| opinion.expected),
            is_gated: check.is_gated(self.input, self.observed.len()),
            spell: self.bank.state(index).spell,
        }
    }
}

/// What one check expects of its target.
struct Opinion {
    /// Lower for a check that objects, and then for a tighter one.
    rank: (bool, bool, f32),
    expected: f32,
}

fn finite(value: f32) -> Option<f32> {
    value.is_finite().then_some(value)
}

#[derive(Clone, Debug)]
pub(crate) struct Ranking {
    /// For each check, the signals that it reads.
    supports: Arc<[Box<[u32]>]>,
    /// For each signal, the checks that predict it, and the square root of how many checks read it.
    predictors: Arc<[Vec<usize>]>,
    exposures: Vec<f32>,
    /// For each signal, a number that it shares with all those that a chain of checks ties it to.
    areas: Arc<[usize]>,
    /// The failing checks that read none of the suspects so far.
    unexplained: Vec<usize>,
    /// Each signal's blame for those checks, and for all that fail.
    blames: Vec<f32>,
    whole_blames: Vec<f32>,
}

impl Ranking {
    pub fn new(manifest: &Manifest) -> Self {
        let signals = manifest.signals.len();
        let support = |check: &Check| check.signals().into_iter().map(|signal| signal as u32).collect();
        let supports: Arc<[Box<[u32]>]> = manifest.checks.iter().map(support).collect();
        let (mut predictors, mut readers) = (vec![Vec::new(); signals], vec![0_u32; signals]);
        supports.iter().flatten().for_each(|&signal| readers[signal as usize] += 1);
        for (index, check) in manifest.checks.iter().enumerate() {
            check.target.into_iter().for_each(|signal| predictors[signal].push(index));
        }
        Self {
            areas: areas(&supports, signals).into(),
            supports,
            predictors: predictors.into(),
            exposures: readers.into_iter().map(|count| (count.max(1) as f32).sqrt()).collect(),
            unexplained: Vec::with_capacity(manifest.checks.len()),
            blames: vec![0.0; signals],
            whole_blames: vec![0.0; signals],
        }
    }

    pub fn reads(&self, check: usize, signal: usize) -> bool {
        self.supports[check].contains(&(signal as u32))
    }

    pub fn area_of_signal(&self, signal: usize) -> usize {
        self.areas[signal]
    }

    pub fn area_of(&self, check: &Check) -> usize {
        self.areas[check.support[0].signal]
    }

    /// Gives an alarm suspects until all its `failing` checks are explained, so that one fault cannot hide a second.
    pub fn rank(&mut self, failing: impl Iterator<Item = usize> + Clone, findings: &Findings<'_>, alarm: &mut Alarm) {
        let suspects = &mut alarm.suspects;
        suspects.clear();
        suspects.reserve(MAX_SUSPECTS);
        self.unexplained.clear();
        self.unexplained.extend(failing.clone());
        self.apportion_blame(findings);
        self.whole_blames.copy_from_slice(&self.blames);
        while suspects.len() < MAX_SUSPECTS
            && let Some(signal) = self.name_best(findings, suspects)
        {
            self.unexplained.retain(|&check| !self.supports[check].contains(&(signal as u32)));
            self.apportion_blame(findings);
        }
        alarm.causes = suspects.len();
        self.blames.copy_from_slice(&self.whole_blames);
        while suspects.len() < MIN_SUSPECTS && self.name_best(findings, suspects).is_some() {}

        // The simplest check on the first suspect makes the plainest reason.
        let first = suspects.first().map(|suspect| suspect.signal);
        let plainness = |&check: &usize| {
            let is_elsewhere = first.is_some_and(|signal| !self.reads(check, signal));
            (is_elsewhere, findings.manifest.checks[check].target != first, self.supports[check].len())
        };
        alarm.finding = failing.min_by_key(plainness).map(|check| findings.finding(check));
    }

    /// Blame is high for a signal that is in many failing checks and few that hold (the Ochiai coefficient).
    fn apportion_blame(&mut self, findings: &Findings<'_>) {
        let blames = &mut self.blames[..];
        blames.fill(0.0);
        for &check in &self.unexplained {
            let target = findings.manifest.checks[check].target;
            for signal in self.supports[check].iter().map(|&signal| signal as usize) {
                blames[signal] += match target {
                    Some(target) => select_unpredictable(target == signal, 1.0, INPUT_BLAME),
                    None => surprise(signal, findings),
                };
            }
        }
        blames.iter_mut().zip(&self.exposures).for_each(|(blame, exposure)| *blame /= exposure);
    }

    fn name_best(&mut self, findings: &Findings<'_>, suspects: &mut Vec<Suspect>) -> Option<usize> {
        suspects.iter().for_each(|suspect| self.blames[suspect.signal] = 0.0);
        let most = self.blames.iter().copied().fold(0.0, f32::max);
        let signal = self.blames.iter().position(|&blame| blame == most).filter(|_| most > 0.0)?;
        let observed = finite(findings.observed[signal]);
        suspects.push(Suspect { signal, observed, expected: self.expected(signal, findings) });
        Some(signal)
    }

    /// What the tightest check that predicts the signal expects of it: one that objects, if any does.
    pub fn expected(&self, signal: usize, findings: &Findings<'_>) -> Option<f32> {
        let opinions = self.predictors[signal].iter().filter_map(|&check| findings.opinion(check));
        match opinions.reduce(|best, next| if next.rank < best.rank { next } else { best }) {
            Some(opinion) => Some(opinion.expected),
            None => findings.outputs.expected.get(signal).copied().and_then(finite),
        }
    }
}

/// The connected components of the signals, by union and find.
fn areas(supports: &[Box<[u32]>], signals: usize) -> Vec<usize> {
    fn root(parents: &mut [usize], mut signal: usize) -> usize {
        while parents[signal] != signal {
            parents[signal] = parents[parents[signal]];
            signal = parents[signal];
        }
        signal
    }
    let mut parents: Vec<_> = (0..signals).collect();
    for pair in supports.iter().flat_map(|support| support.windows(2)) {
        let [first, second] = [pair[0], pair[1]].map(|signal| root(&mut parents, signal as usize));
        parents[first] = second;
    }
    (0..signals).map(|signal| root(&mut parents, signal)).collect()
}

/// For a check without a target: how far a signal is from its reconstruction, as a share of its range.
fn surprise(signal: usize, findings: &Findings<'_>) -> f32 {
    let about = &findings.manifest.signals[signal];
    let span = if about.max > about.min { about.max - about.min } else { 1.0 };
    let expected = findings.outputs.expected.get(signal).filter(|_| about.is_measured());
    expected.map_or(0.0, |expected| (findings.observed[signal] - expected).abs() / span)
}
