//! The feasible set of one row: box constraints on the features that an attacker sets, and signals derived from them.

use rand::{Rng, RngExt};

/// Additions to a flow are sampled down to this many powers of ten below the largest allowed.
const DECADES: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Continuous,
    Integer,
    /// On/off or a category. Values in between mean nothing, so a gradient is a poor guide.
    Categorical,
}

/// A feature is a signal that the attacker sets, from `low` to `high` inclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FeatureBounds {
    pub signal: usize,
    pub low: f32,
    pub high: f32,
    /// The change that counts as 1 in steps and distances.
    pub unit: f32,
    pub domain: Domain,
    /// A field of a flow, which can only grow from `low`. Small additions matter as much as large ones.
    pub add_only: bool,
}

impl FeatureBounds {
    /// The nearest value that the signal can take.
    pub fn snap(&self, value: f32) -> f32 {
        let value = if self.domain == Domain::Continuous { value } else { value.round() };
        value.max(self.low).min(self.high)
    }

    /// The value at `share` of the way from low to high, on a logarithmic scale for an add-only feature.
    pub fn at(&self, share: f32) -> f32 {
        let span = self.high - self.low;
        if !self.add_only || share <= 0.0 || share >= 1.0 {
            return self.snap(self.low + share * span);
        }
        let least = if self.domain == Domain::Integer { 1.0 } else { span * 10f32.powf(-DECADES) };
        self.snap(self.low + least * (share * (span / least).ln_1p()).exp_m1())
    }

    /// A random value, on a linear or a logarithmic scale. The draw overshoots, so that both bounds come up often.
    pub fn random(&self, rng: &mut impl Rng) -> f32 {
        let share = rng.random_range(-0.15..1.15f32);
        if rng.random() { self.at(share) } else { self.snap(self.low + share * (self.high - self.low)) }
    }
}

/// A signal that is linear in some features: it changes by `Σ factor · change` over the `(signal, factor)` of `terms`.
#[derive(Clone, Debug, PartialEq)]
pub struct DerivedSignal {
    pub signal: usize,
    pub terms: Vec<(usize, f32)>,
}

/// The rows that `origin` can be changed into. Signals that are neither features nor derived stay as they are.
#[derive(Clone, Debug, PartialEq)]
pub struct FeasibleSet<'a> {
    pub origin: &'a [f32],
    pub features: Vec<FeatureBounds>,
    pub derived: Vec<DerivedSignal>,
}

impl FeasibleSet<'_> {
    /// The same set with only `signals` as features.
    pub fn only(&self, signals: &[usize]) -> Self {
        let features = self.features.iter().filter(|feature| signals.contains(&feature.signal)).copied().collect();
        Self { origin: self.origin, features, derived: self.derived.clone() }
    }

    pub fn is_flow(&self) -> bool {
        self.features.iter().any(|feature| feature.add_only)
    }

    /// The feasible row in which each feature is as near as it can be to `value(feature)`.
    pub fn row(&self, mut value: impl FnMut(&FeatureBounds) -> f32) -> Vec<f32> {
        let mut row = self.origin.to_vec();
        self.features.iter().for_each(|feature| row[feature.signal] = feature.snap(value(feature)));
        self.update_derived(&mut row);
        row
    }

    /// The feasible row nearest to `wanted`.
    pub fn project(&self, wanted: &[f32]) -> Vec<f32> {
        self.row(|feature| wanted[feature.signal])
    }

    pub fn random(&self, rng: &mut impl Rng) -> Vec<f32> {
        self.row(|feature| feature.random(rng))
    }

    /// The row in which feature `n` is at its highest if bit `n` of `corner` is set, and otherwise at its lowest.
    pub fn corner(&self, mut corner: usize) -> Vec<f32> {
        self.row(|feature| {
            let is_high = corner & 1 == 1;
            corner >>= 1;
            if is_high { feature.high } else { feature.low }
        })
    }

    /// Recomputes the derived signals from the features in `row`.
    pub fn update_derived(&self, row: &mut [f32]) {
        for derived in &self.derived {
            let gained = derived.terms.iter().map(|&(signal, factor)| factor * (row[signal] - self.origin[signal]));
            row[derived.signal] = self.origin[derived.signal] + gained.sum::<f32>();
        }
    }

    /// The derivative of the margin per [`FeatureBounds::unit`] of `feature`, including through derived signals.
    pub fn slope(&self, feature: &FeatureBounds, gradient: &[f32]) -> f32 {
        let mut slope = gradient[feature.signal];
        for derived in &self.derived {
            let terms = derived.terms.iter().filter(|term| term.0 == feature.signal);
            slope += terms.map(|term| term.1 * gradient[derived.signal]).sum::<f32>();
        }
        if slope.is_finite() { slope * feature.unit } else { 0.0 }
    }

    /// The change to `feature` in `row`, in its units.
    pub fn shift(&self, feature: &FeatureBounds, row: &[f32]) -> f32 {
        (row[feature.signal] - self.origin[feature.signal]) / feature.unit
    }

    /// The Euclidean size of the change from the origin to `row`, in units.
    pub fn distance(&self, row: &[f32]) -> f32 {
        self.features.iter().map(|feature| self.shift(feature, row).powi(2)).sum::<f32>().sqrt()
    }

    /// The features that differ from the origin in `row`.
    pub fn changed(&self, row: &[f32]) -> Vec<usize> {
        let signals = self.features.iter().map(|feature| feature.signal);
        signals.filter(|&signal| row[signal] != self.origin[signal]).collect()
    }

    /// The features' signals, by descending `weight`.
    pub fn ranked(&self, weight: impl Fn(&FeatureBounds) -> f32) -> Vec<usize> {
        let mut weighed: Vec<_> = self.features.iter().map(|feature| (weight(feature), feature.signal)).collect();
        weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
        weighed.into_iter().map(|(_, signal)| signal).collect()
    }

    /// Whether the attacker could send `row`.
    #[cfg(test)]
    pub fn allows(&self, row: &[f32]) -> bool {
        self.project(row) == row
    }
}
