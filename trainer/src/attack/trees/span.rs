//! Closed intervals of a signal's values. One for each signal makes a box.

use crate::attack::{Domain, FeasibleSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    pub low: f32,
    pub high: f32,
    pub is_integer: bool,
}

impl Span {
    /// The bounding box of the feasible set.
    pub fn around(set: &FeasibleSet<'_>) -> Vec<Self> {
        let mut spans: Vec<_> =
            set.origin.iter().map(|&value| Self { low: value, high: value, is_integer: false }).collect();
        for feature in &set.features {
            spans[feature.signal] =
                Self { low: feature.low, high: feature.high, is_integer: feature.domain != Domain::Continuous };
        }
        Self::update_derived(set, &mut spans);
        spans
    }

    /// Recomputes the spans of the derived signals from those of the features.
    pub fn update_derived(set: &FeasibleSet<'_>, spans: &mut [Self]) {
        for derived in &set.derived {
            let [low, high] = [false, true].map(|is_high| {
                let mut corner = set.origin.to_vec();
                for &(signal, factor) in &derived.terms {
                    corner[signal] = if (factor > 0.0) == is_high { spans[signal].high } else { spans[signal].low };
                }
                set.update_derived(&mut corner);
                corner[derived.signal]
            });
            spans[derived.signal] = Self { low, high, is_integer: false };
        }
    }

    /// The parts up to `threshold` and above it, if it has both.
    pub fn halves(self, threshold: f32) -> Option<[Self; 2]> {
        if !(self.low..self.high).contains(&threshold) {
            return None;
        }
        let below = if self.is_integer { threshold.floor() } else { threshold };
        let above = if self.is_integer { below.next_up().ceil() } else { below.next_up() };
        Some([Self { high: below.max(self.low), ..self }, Self { low: above.min(self.high), ..self }])
    }

    pub fn nearest(self, value: f32) -> f32 {
        value.max(self.low).min(self.high)
    }
}
