//! Ranks the signals that best explain which checks fail and which hold.

use std::hint::select_unpredictable;
use std::sync::Arc;

use crate::{Check, Manifest, Outputs};

/// An alarm names at least this many suspects where its checks hold as many, and never more than the most.
const FEWEST_SUSPECTS: usize = 3;
const MOST_SUSPECTS: usize = 8;
/// A failing check points at its target more than at its inputs.
const INPUT_WEIGHT: f32 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspect {
    pub signal: usize,
    pub observed: f32,
    /// NaN where the model has no opinion.
    pub expected: f32,
}

/// What the ranking needs of one judged frame.
pub(crate) struct Findings<'a> {
    manifest: &'a Manifest,
    input: &'a [f32],
    observed: &'a [f32],
    outputs: Outputs<'a>,
    levels: &'a [f32],
}

impl<'a> Findings<'a> {
    pub fn new(manifest: &'a Manifest, input: &'a [f32], outputs: Outputs<'a>, levels: &'a [f32]) -> Self {
        Self { manifest, input, observed: &input[input.len() - manifest.signals.len()..], outputs, levels }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Ranking {
    /// For each check, the signals that it reads.
    supports: Arc<[Box<[u32]>]>,
    /// For each signal, the checks that predict it, and the square root of how many checks read it.
    predictors: Arc<[Vec<usize>]>,
    exposures: Vec<f32>,
    /// The failing checks that read none of the suspects so far.
    unexplained: Vec<usize>,
    /// Each signal's blame for those checks, and for all that fail.
    blames: Vec<f32>,
    whole_blames: Vec<f32>,
    pub suspects: Vec<Suspect>,
    /// How many of the suspects it takes to explain every failure. The rest are runners-up.
    pub causes: usize,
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
            supports,
            predictors: predictors.into(),
            exposures: readers.into_iter().map(|count| (count.max(1) as f32).sqrt()).collect(),
            unexplained: Vec::with_capacity(manifest.checks.len()),
            blames: vec![0.0; signals],
            whole_blames: vec![0.0; signals],
            suspects: Vec::with_capacity(MOST_SUSPECTS),
            causes: 0,
        }
    }

    pub fn reads(&self, check: usize, signal: usize) -> bool {
        self.supports[check].contains(&(signal as u32))
    }

    /// Picks suspects until every failing check is explained, so that one fault cannot hide a second.
    pub fn rank(&mut self, findings: &Findings<'_>) {
        self.suspects.clear();
        self.unexplained.clear();
        self.unexplained.extend((0..findings.levels.len()).filter(|&check| findings.levels[check] > 1.0));
        self.apportion_blame(findings);
        self.whole_blames.copy_from_slice(&self.blames);
        while self.suspects.len() < MOST_SUSPECTS
            && let Some(signal) = self.name_best(findings)
        {
            self.unexplained.retain(|&check| !self.supports[check].contains(&(signal as u32)));
            self.apportion_blame(findings);
        }
        self.causes = self.suspects.len();
        self.blames.copy_from_slice(&self.whole_blames);
        while self.suspects.len() < FEWEST_SUSPECTS && self.name_best(findings).is_some() {}
    }

    /// Blame is high for a signal that is in many failing checks and few that hold (the Ochiai coefficient).
    fn apportion_blame(&mut self, findings: &Findings<'_>) {
        let blames = &mut self.blames[..];
        blames.fill(0.0);
        for &check in &self.unexplained {
            let target = findings.manifest.checks[check].target;
            for signal in self.supports[check].iter().map(|&signal| signal as usize) {
                blames[signal] += match target {
                    Some(target) => select_unpredictable(target == signal, 1.0, INPUT_WEIGHT),
                    None => surprise(signal, findings),
                };
            }
        }
        blames.iter_mut().zip(&self.exposures).for_each(|(blame, exposure)| *blame /= exposure);
    }

    fn name_best(&mut self, findings: &Findings<'_>) -> Option<usize> {
        self.suspects.iter().for_each(|suspect| self.blames[suspect.signal] = 0.0);
        let most = self.blames.iter().copied().fold(0.0, f32::max);
        let signal = self.blames.iter().position(|&blame| blame == most).filter(|_| most > 0.0)?;
        let suspect =
            Suspect { signal, observed: findings.observed[signal], expected: self.expected(signal, findings) };
        self.suspects.push(suspect);
        Some(signal)
    }

    /// What the tightest check that predicts the signal expects of it: one that objects, if any does.
    pub fn expected(&self, signal: usize, findings: &Findings<'_>) -> f32 {
        let Findings { manifest, input, observed, outputs, levels } = *findings;
        let opinion = |&index: &usize| {
            let check = &manifest.checks[index];
            let band = check.evidence.band(check.is_gated(input, observed.len()))?;
            let expected = observed[signal] - (outputs.checks[index] - band.centre) * check.scale;
            let is_inside = band.excess(outputs.checks[index]) <= 0.0;
            expected.is_finite().then_some(((levels[index] <= 1.0, is_inside, band.width()), expected))
        };
        let opinions = self.predictors[signal].iter().filter_map(opinion);
        match opinions.reduce(|best, next| if next.0 < best.0 { next } else { best }) {
            // Beside an absurd value the subtraction is all rounding error.
            Some((_, expected)) => expected.clamp(manifest.signals[signal].min, manifest.signals[signal].max),
            None => outputs.expected.get(signal).copied().unwrap_or(f32::NAN),
        }
    }
}

/// For a check without a target: how far a signal is from its reconstruction, as a share of its range.
fn surprise(signal: usize, findings: &Findings<'_>) -> f32 {
    let about = &findings.manifest.signals[signal];
    let span = if about.max > about.min { about.max - about.min } else { 1.0 };
    let expected = findings.outputs.expected.get(signal).filter(|_| about.is_measured());
    expected.map_or(0.0, |expected| (findings.observed[signal] - expected).abs() / span)
}
