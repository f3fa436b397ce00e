//! Ranks the signals that best explain which checks fail and which hold.

use crate::{Manifest, Outputs};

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
    /// For each signal, the checks that read it.
    readers: Vec<Vec<usize>>,
    unexplained: Vec<bool>,
    pub suspects: Vec<Suspect>,
    /// How many of the suspects it takes to explain every failure. The rest are runners-up.
    pub causes: usize,
}

impl Ranking {
    pub fn new(manifest: &Manifest) -> Self {
        let mut readers = vec![Vec::new(); manifest.signals.len()];
        for (index, check) in manifest.checks.iter().enumerate() {
            check.signals().into_iter().for_each(|signal| readers[signal].push(index));
        }
        let unexplained = vec![false; manifest.checks.len()];
        Self { readers, unexplained, suspects: Vec::with_capacity(MOST_SUSPECTS), causes: 0 }
    }

    pub fn readers(&self, signal: usize) -> &[usize] {
        &self.readers[signal]
    }

    /// Picks suspects until every failing check is explained, so that one fault cannot hide a second.
    pub fn rank(&mut self, findings: &Findings<'_>) {
        self.suspects.clear();
        self.mark_failures(findings);
        while self.suspects.len() < MOST_SUSPECTS
            && let Some(signal) = self.name_best(findings)
        {
            self.readers[signal].iter().for_each(|&check| self.unexplained[check] = false);
        }
        self.causes = self.suspects.len();
        self.mark_failures(findings);
        while self.suspects.len() < FEWEST_SUSPECTS && self.name_best(findings).is_some() {}
    }

    fn mark_failures(&mut self, findings: &Findings<'_>) {
        self.unexplained.iter_mut().zip(findings.levels).for_each(|(unexplained, &level)| *unexplained = level > 1.0);
    }

    fn name_best(&mut self, findings: &Findings<'_>) -> Option<usize> {
        let is_new = |signal: &usize| self.suspects.iter().all(|suspect| suspect.signal != *signal);
        let (signal, _) = (0..self.readers.len())
            .filter(is_new)
            .map(|signal| (signal, self.blame(signal, findings)))
            .filter(|&(_, blame)| blame > 0.0)
            .reduce(|best, next| if next.1 > best.1 { next } else { best })?;
        let suspect =
            Suspect { signal, observed: findings.observed[signal], expected: self.expected(signal, findings) };
        self.suspects.push(suspect);
        Some(signal)
    }

    /// High for a signal that is in many failing checks and few that hold (the Ochiai coefficient).
    fn blame(&self, signal: usize, findings: &Findings<'_>) -> f32 {
        let readers = &self.readers[signal];
        let weight = |&check: &usize| match findings.manifest.checks[check].target {
            Some(target) if target == signal => 1.0,
            Some(_) => INPUT_WEIGHT,
            None => surprise(signal, findings),
        };
        let failing: f32 = readers.iter().filter(|&&check| self.unexplained[check]).map(weight).sum();
        failing / (readers.len().max(1) as f32).sqrt()
    }

    /// What the tightest check that predicts the signal expects of it: one that objects, if any does.
    pub fn expected(&self, signal: usize, findings: &Findings<'_>) -> f32 {
        let Findings { manifest, input, observed, outputs, levels } = *findings;
        let opinion = |&index: &usize| {
            let check = Some(&manifest.checks[index]).filter(|check| check.target == Some(signal))?;
            let band = check.evidence.band(check.is_gated(input, observed.len()))?;
            let expected = observed[signal] - (outputs.checks[index] - band.centre) * check.scale;
            let is_inside = band.excess(outputs.checks[index]) <= 0.0;
            expected.is_finite().then_some(((levels[index] <= 1.0, is_inside, band.width()), expected))
        };
        let opinions = self.readers[signal].iter().filter_map(opinion);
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
