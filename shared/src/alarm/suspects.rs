//! Finds an alarm's suspects: the signals that best explain which checks fail and which pass.
//!
//! This is a greedy set cover by the Ochiai coefficient, where `w` is 1 for a check's target and less for an input:
//! `blame(signal) = Σ w over the unexplained failing checks that read it / √(number of checks that read it)`.

use std::hint::select_unpredictable;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Alarm, Finding, Scope};
use crate::bank::EvidenceBank;
use crate::tuning::{INPUT_BLAME, TIGHT_BAND_SPANS};
use crate::{Band, Check, Evidence, Form, Manifest, Outputs, fails};

/// An alarm names from `MIN_SUSPECTS` to `MAX_SUSPECTS` signals, or fewer if its failing checks read fewer.
const MIN_SUSPECTS: usize = 3;
const MAX_SUSPECTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub signal: usize,
    /// `None` where the signal is missing.
    pub observed: Option<f32>,
    /// `None` where the model predicts no value.
    pub expected: Option<f32>,
    /// The check that predicted `expected`.
    pub check: Option<usize>,
}

/// A frame's model input, outputs and evidence, from which alarms are explained.
pub(crate) struct FrameEvidence<'a> {
    pub manifest: &'a Manifest,
    pub levels: &'a [f32],
    input: &'a [f32],
    observed: &'a [f32],
    outputs: Outputs<'a>,
    bank: &'a EvidenceBank,
}

impl<'a> FrameEvidence<'a> {
    pub fn new(manifest: &'a Manifest, input: &'a [f32], outputs: Outputs<'a>, bank: &'a EvidenceBank) -> Self {
        let observed = &input[input.len() - manifest.signals.len()..];
        Self { manifest, levels: bank.levels(), input, observed, outputs, bank }
    }

    /// What a check that gives `output` expects of its target.
    pub fn expected(&self, index: usize, output: f32) -> Option<f32> {
        self.target_value(index, output, self.band(index)?.centre)
    }

    fn band(&self, index: usize) -> Option<&Band> {
        let check = &self.manifest.checks[index];
        Some(check.evidence.cusum()?.band(check.is_gated(self.input, self.observed.len())))
    }

    /// The value of its target at which a check that gives `output` would have the residual `wanted`.
    fn target_value(&self, index: usize, output: f32, wanted: f32) -> Option<f32> {
        let (check, baseline) = (&self.manifest.checks[index], self.bank.baseline(index));
        let value = finite(self.observed[check.target?] - (output - baseline - wanted) * check.scale)?;
        // Clamped, because with a huge observed value the subtraction is all rounding error.
        let (signal, drift) = (&self.manifest.signals[check.target?], (baseline * check.scale).abs());
        Some(value.clamp(signal.min - drift, signal.max + drift))
    }

    fn residual(&self, index: usize) -> f32 {
        self.outputs.checks[index] - self.bank.baseline(index)
    }

    fn prediction(&self, index: usize) -> Option<Prediction> {
        let band = self.band(index).filter(|_| self.manifest.checks[index].form != Form::Rule)?;
        Some(Prediction {
            check: index,
            rank: (!fails(self.levels[index]), band.excess(self.residual(index)) <= 0.0, band.width()),
            expected: self.expected(index, self.outputs.checks[index])?,
        })
    }

    fn finding(&self, index: usize) -> Finding {
        let (check, spell) = (&self.manifest.checks[index], self.bank.state(index).spell);
        let (band, residual) = (self.band(index), self.residual(index));
        let edge = band.map(|band| band.edges[usize::from(residual > band.centre)]);
        let departure = band.map_or(0.0, |band| (residual - band.centre).abs());
        let size = match (&check.evidence, band.zip(edge)) {
            (_, Some((band, edge))) => departure / (edge - band.centre).abs(),
            (Evidence::Dwell(rule), _) => spell.frames as f32 / rule.max_frames_at(spell.value),
            _ => self.levels[index],
        };
        let passed = edge.filter(|_| band.is_some_and(|band| band.excess(residual) > 0.0));
        let target = check.target.map(|target| &self.manifest.signals[target]);
        Finding {
            check: index,
            observed: check.target.and_then(|target| finite(self.observed[target])),
            expected: self.prediction(index).map(|prediction| prediction.expected),
            limit: passed.and_then(|edge| self.target_value(index, self.outputs.checks[index], edge)),
            size: if size.is_nan() { f32::MAX } else { size.clamp(1.0, f32::MAX) },
            spans: target.map_or(0.0, |signal| departure * check.scale.abs() / signal.span()),
            is_gated: check.is_gated(self.input, self.observed.len()),
            gate_value: check.gate.and_then(|gate| finite(self.observed[gate.signal])),
            spell,
        }
    }
}

struct Prediction {
    check: usize,
    /// The lowest is preferred: a failing check, then one outside its band, then the one with the narrowest band.
    rank: (bool, bool, f32),
    expected: f32,
}

fn finite(value: f32) -> Option<f32> {
    value.is_finite().then_some(value)
}

#[derive(Clone, Debug)]
pub(crate) struct Ranker {
    /// For each check, the signals that it reads.
    supports: Arc<[Box<[u32]>]>,
    /// For each signal, the checks that predict it, and the square root of how many checks read it.
    predictors: Arc<[Vec<usize>]>,
    sqrt_readers: Vec<f32>,
    /// Each signal's *area*: its connected component, where a check connects all the signals that it reads.
    areas: Arc<[usize]>,
    /// The failing checks that read none of the suspects so far.
    unexplained: Vec<usize>,
    /// Each signal's blame for the unexplained checks, and for all the failing checks.
    blames: Vec<f32>,
    total_blames: Vec<f32>,
}

impl Ranker {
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
            sqrt_readers: readers.into_iter().map(|count| (count.max(1) as f32).sqrt()).collect(),
            unexplained: Vec::with_capacity(manifest.checks.len()),
            blames: vec![0.0; signals],
            total_blames: vec![0.0; signals],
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
    pub fn rank(
        &mut self,
        failing: impl Iterator<Item = usize> + Clone,
        judged: &FrameEvidence<'_>,
        alarm: &mut Alarm,
    ) {
        let sole_cause = alarm.causes().next().filter(|_| alarm.causes == 1);
        let suspects = &mut alarm.suspects;
        suspects.clear();
        suspects.reserve(MAX_SUSPECTS);
        self.unexplained.clear();
        self.unexplained.extend(failing.clone());
        self.compute_blames(judged);
        self.total_blames.copy_from_slice(&self.blames);
        // A spoofed sensor's own checks recover first. It stays the suspect while its neighbours' checks still fail.
        if let Some(signal) = sole_cause.filter(|&signal| self.explains_all(signal, judged)) {
            self.blames[signal] = f32::MAX;
        }
        while suspects.len() < MAX_SUSPECTS
            && let Some(signal) = self.add_best_suspect(judged, suspects)
        {
            self.unexplained.retain(|&check| !self.supports[check].contains(&(signal as u32)));
            self.compute_blames(judged);
        }
        alarm.causes = suspects.len();
        self.blames.copy_from_slice(&self.total_blames);
        while suspects.len() < MIN_SUSPECTS && self.add_best_suspect(judged, suspects).is_some() {}

        // The reason comes from a broken rule, or else from the simplest check on the first suspect.
        let first = suspects.first().map(|suspect| suspect.signal);
        let complexity = |&check: &usize| {
            let is_elsewhere = first.is_some_and(|signal| !self.reads(check, signal));
            let Check { form, target, .. } = judged.manifest.checks[check];
            (form != Form::Rule, is_elsewhere, target != first, self.supports[check].len())
        };
        alarm.finding = failing.clone().min_by_key(complexity).map(|check| judged.finding(check));
        alarm.scope = match first {
            _ if judged.manifest.checks[0].target.is_none() => None,
            Some(signal) if alarm.causes == 1 && !self.others_agree(signal, failing, judged) => Some(Scope::Instrument),
            _ => Some(Scope::Plant),
        };
    }

    fn explains_all(&self, signal: usize, judged: &FrameEvidence<'_>) -> bool {
        let explains = |&check: &usize| judged.manifest.checks[check].target.is_some() && self.reads(check, signal);
        !self.unexplained.is_empty() && self.unexplained.iter().all(explains)
    }

    /// Whether other instruments agree with a signal that is out of its range, so that the reading is true.
    fn others_agree(
        &self,
        signal: usize,
        mut failing: impl Iterator<Item = usize>,
        judged: &FrameEvidence<'_>,
    ) -> bool {
        let (checks, span) = (&judged.manifest.checks, judged.manifest.signals[signal].span());
        let is_independent = |&index: &usize| {
            let is_by_others = checks[index].support.iter().filter(|tap| tap.signal == signal).count() == 1;
            checks[index].form == Form::Relation && is_by_others && judged.residual(index).is_finite()
        };
        let mut independent = self.predictors[signal].iter().copied().filter(is_independent);
        let bands = |index: usize| judged.band(index).map(|band| (band, judged.residual(index)));
        let is_tight = |index: usize| {
            bands(index).is_some_and(|(band, _)| band.width() * checks[index].scale < TIGHT_BAND_SPANS * span)
        };
        failing.all(|index| matches!(checks[index].form, Form::Range | Form::Idle | Form::Rule))
            && independent.clone().any(is_tight)
            && independent.all(|index| bands(index).is_some_and(|(band, residual)| band.excess(residual) <= 0.0))
    }

    fn compute_blames(&mut self, judged: &FrameEvidence<'_>) {
        let blames = &mut self.blames[..];
        blames.fill(0.0);
        for &check in &self.unexplained {
            let target = judged.manifest.checks[check].target;
            for signal in self.supports[check].iter().map(|&signal| signal as usize) {
                blames[signal] += match target {
                    Some(target) => select_unpredictable(target == signal, 1.0, INPUT_BLAME),
                    None => reconstruction_error(signal, judged),
                };
            }
        }
        blames.iter_mut().zip(&self.sqrt_readers).for_each(|(blame, sqrt_readers)| *blame /= sqrt_readers);
    }

    fn add_best_suspect(&mut self, judged: &FrameEvidence<'_>, suspects: &mut Vec<Suspect>) -> Option<usize> {
        suspects.iter().for_each(|suspect| self.blames[suspect.signal] = 0.0);
        let most = self.blames.iter().copied().fold(0.0, f32::max);
        let signal = self.blames.iter().position(|&blame| blame == most).filter(|_| most > 0.0)?;
        suspects.push(self.suspect(signal, judged));
        Some(signal)
    }

    /// A signal as a suspect, with the value expected by the preferred [`Prediction`] or by the model's reconstruction.
    pub fn suspect(&self, signal: usize, judged: &FrameEvidence<'_>) -> Suspect {
        let predictions = self.predictors[signal].iter().filter_map(|&check| judged.prediction(check));
        let best = predictions.reduce(|best, next| if next.rank < best.rank { next } else { best });
        let reconstructed = || judged.outputs.expected.get(signal).copied().and_then(finite);
        let (check, expected) = best.map(|prediction| (prediction.check, prediction.expected)).unzip();
        Suspect { signal, observed: finite(judged.observed[signal]), expected: expected.or_else(reconstructed), check }
    }
}

/// The connected components of the signals, by union-find.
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
fn reconstruction_error(signal: usize, judged: &FrameEvidence<'_>) -> f32 {
    let about = &judged.manifest.signals[signal];
    let span = if about.max > about.min { about.max - about.min } else { 1.0 };
    let expected = judged.outputs.expected.get(signal).filter(|_| about.is_measured());
    expected.map_or(0.0, |expected| (judged.observed[signal] - expected).abs() / span)
}
