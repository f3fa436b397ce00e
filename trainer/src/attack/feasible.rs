//! What an attacker may do to one row.

use rand::{Rng, RngExt};

/// How many powers of ten below its allowance an addition to a flow is still worth trying.
const DECADES: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Continuous,
    Whole,
    /// On/off or a category: whole numbers with nothing in between, so that a gradient says little.
    States,
}

/// One signal that the attacker sets, from `low` to `high` inclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FeatureBounds {
    pub signal: usize,
    pub low: f32,
    pub high: f32,
    /// The change that counts as 1 in steps and distances.
    pub unit: f32,
    pub grain: Grain,
    /// It can only grow from `low`, and the first bytes or microseconds matter as much as the last thousand.
    pub adds: bool,
}

impl FeatureBounds {
    /// The nearest value that the signal can take.
    pub fn snap(&self, value: f32) -> f32 {
        let value = if self.grain == Grain::Continuous { value } else { value.round() };
        value.max(self.low).min(self.high)
    }

    /// The value at `share` of the way from low to high. Additions are spread evenly over their magnitudes.
    pub fn at(&self, share: f32) -> f32 {
        let span = self.high - self.low;
        if !self.adds || share <= 0.0 || share >= 1.0 {
            return self.snap(self.low + share * span);
        }
        let least = if self.grain == Grain::Whole { 1.0 } else { span * 10f32.powf(-DECADES) };
        self.snap(self.low + least * (share * (span / least).ln_1p()).exp_m1())
    }

    /// Any value, with the ends and every magnitude well represented.
    pub fn random(&self, rng: &mut impl Rng) -> f32 {
        let share = rng.random_range(-0.15..1.15f32);
        if rng.random() { self.at(share) } else { self.snap(self.low + share * (self.high - self.low)) }
    }
}

/// A signal that follows others: it gains `factor` times what each `(signal, factor)` of `terms` gained.
#[derive(Clone, Debug, PartialEq)]
pub struct Tie {
    pub signal: usize,
    pub terms: Vec<(usize, f32)>,
}

/// The rows that `origin` can be turned into. Every signal without a knob or a tie stays as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct FeasibleSet<'a> {
    pub origin: &'a [f32],
    pub knobs: Vec<FeatureBounds>,
    pub ties: Vec<Tie>,
}

impl FeasibleSet<'_> {
    /// The same room with only the knobs of `signals`.
    pub fn only(&self, signals: &[usize]) -> Self {
        let knobs = self.knobs.iter().filter(|knob| signals.contains(&knob.signal)).copied().collect();
        Self { origin: self.origin, knobs, ties: self.ties.clone() }
    }

    pub fn is_flow(&self) -> bool {
        self.knobs.iter().any(|knob| knob.adds)
    }

    /// The valid row in which each knob is as near as it can be to what `value` asks for.
    pub fn row(&self, mut value: impl FnMut(&FeatureBounds) -> f32) -> Vec<f32> {
        let mut row = self.origin.to_vec();
        self.knobs.iter().for_each(|knob| row[knob.signal] = knob.snap(value(knob)));
        self.follow(&mut row);
        row
    }

    /// The valid row nearest to `wanted`.
    pub fn project(&self, wanted: &[f32]) -> Vec<f32> {
        self.row(|knob| wanted[knob.signal])
    }

    pub fn random(&self, rng: &mut impl Rng) -> Vec<f32> {
        self.row(|knob| knob.random(rng))
    }

    /// The row in which knob `n` is at its highest if bit `n` of `corner` is set, and otherwise at its lowest.
    pub fn corner(&self, mut corner: usize) -> Vec<f32> {
        self.row(|knob| {
            let is_high = corner & 1 == 1;
            corner >>= 1;
            if is_high { knob.high } else { knob.low }
        })
    }

    /// Brings the tied signals up to date after knobs were set in `row`.
    pub fn follow(&self, row: &mut [f32]) {
        for tie in &self.ties {
            let gained = tie.terms.iter().map(|&(signal, factor)| factor * (row[signal] - self.origin[signal]));
            row[tie.signal] = self.origin[tie.signal] + gained.sum::<f32>();
        }
    }

    /// How the margin changes for one [`FeatureBounds::unit`] of `knob`, with the signals that follow it.
    pub fn slope(&self, knob: &FeatureBounds, gradient: &[f32]) -> f32 {
        let mut slope = gradient[knob.signal];
        for tie in &self.ties {
            let terms = tie.terms.iter().filter(|term| term.0 == knob.signal);
            slope += terms.map(|term| term.1 * gradient[tie.signal]).sum::<f32>();
        }
        if slope.is_finite() { slope * knob.unit } else { 0.0 }
    }

    /// How far `knob` is turned in `row`, in its units.
    pub fn shift(&self, knob: &FeatureBounds, row: &[f32]) -> f32 {
        (row[knob.signal] - self.origin[knob.signal]) / knob.unit
    }

    /// The Euclidean size of the change from the origin to `row`, in units.
    pub fn distance(&self, row: &[f32]) -> f32 {
        self.knobs.iter().map(|knob| self.shift(knob, row).powi(2)).sum::<f32>().sqrt()
    }

    /// The signals whose knobs are turned in `row`.
    pub fn turned(&self, row: &[f32]) -> Vec<usize> {
        self.knobs.iter().map(|knob| knob.signal).filter(|&signal| row[signal] != self.origin[signal]).collect()
    }

    /// The knobs' signals, heaviest first.
    pub fn ranked(&self, weight: impl Fn(&FeatureBounds) -> f32) -> Vec<usize> {
        let mut weighed: Vec<_> = self.knobs.iter().map(|knob| (weight(knob), knob.signal)).collect();
        weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
        weighed.into_iter().map(|(_, signal)| signal).collect()
    }

    /// Whether the attacker could send `row`.
    #[cfg(test)]
    pub fn allows(&self, row: &[f32]) -> bool {
        self.project(row) == row
    }
}
