//! The confusion matrix over frames or rows, and the scores that follow from it. None is point-adjusted.

use std::ops::AddAssign;

use levee_history::Label;
use serde::Serialize;

/// An attack is the positive class. A ratio with a denominator of zero is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Confusion {
    pub true_positives: usize,
    pub false_positives: usize,
    pub true_negatives: usize,
    pub false_negatives: usize,
}

impl AddAssign for Confusion {
    fn add_assign(&mut self, other: Self) {
        self.true_positives += other.true_positives;
        self.false_positives += other.false_positives;
        self.true_negatives += other.true_negatives;
        self.false_negatives += other.false_negatives;
    }
}

impl Confusion {
    /// Counts pairs of a label and an alarm, leaving out those whose label is unknown.
    pub fn count(pairs: impl IntoIterator<Item = (Label, bool)>) -> Self {
        let mut counts = Self::default();
        for pair in pairs {
            match pair {
                (Label::Attack, true) => counts.true_positives += 1,
                (Label::Attack, false) => counts.false_negatives += 1,
                (Label::Normal, true) => counts.false_positives += 1,
                (Label::Normal, false) => counts.true_negatives += 1,
                (Label::Unknown, _) => {}
            }
        }
        counts
    }

    pub fn attacks(&self) -> usize {
        self.true_positives + self.false_negatives
    }

    pub fn normals(&self) -> usize {
        self.true_negatives + self.false_positives
    }

    pub fn precision(&self) -> f64 {
        share(self.true_positives, self.true_positives + self.false_positives)
    }

    pub fn recall(&self) -> f64 {
        share(self.true_positives, self.attacks())
    }

    pub fn false_positive_rate(&self) -> f64 {
        share(self.false_positives, self.normals())
    }

    pub fn f1(&self) -> f64 {
        share(2 * self.true_positives, 2 * self.true_positives + self.false_positives + self.false_negatives)
    }

    pub fn accuracy(&self) -> f64 {
        share(self.true_positives + self.true_negatives, self.attacks() + self.normals())
    }

    /// The mean of the true positive and true negative rates: BATADAL's `S_CM`.
    pub fn balanced_accuracy(&self) -> f64 {
        self.recall().midpoint(self.flipped().recall())
    }

    /// The mean of the two classes' F1.
    pub fn macro_f1(&self) -> f64 {
        self.f1().midpoint(self.flipped().f1())
    }

    /// The same counts with normal as the positive class.
    pub fn flipped(&self) -> Self {
        Self {
            true_positives: self.true_negatives,
            false_positives: self.false_negatives,
            true_negatives: self.true_positives,
            false_negatives: self.false_positives,
        }
    }
}

pub fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}
