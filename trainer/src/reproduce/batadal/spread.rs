//! The mean and range of one figure over several seeds.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    /// `None` if no seed has the figure.
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values: Vec<_> = values.filter(|value| value.is_finite()).collect();
        let (least, most) = (values.iter().copied().reduce(f64::min)?, values.iter().copied().reduce(f64::max)?);
        Some(Self { mean: values.iter().sum::<f64>() / values.len() as f64, least, most })
    }

    pub fn is_disjoint_from(&self, other: &Self) -> bool {
        self.least > other.most || self.most < other.least
    }
}

/// The chance that two samples of n = `seeds` draws from one distribution have disjoint ranges: 2 / C(2n, n).
pub fn chance_of_disjoint_ranges(seeds: u64) -> f64 {
    (1..=seeds).fold(2.0, |chance, seed| chance * seed as f64 / (seeds + seed) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_seeds_lie_apart_by_chance_twice_in_252() {
        assert!((chance_of_disjoint_ranges(5) - 2.0 / 252.0).abs() < 1e-12);
        let spread = |values: [f64; 2]| Spread::of(values.into_iter()).unwrap();
        assert!(spread([1.0, 2.0]).is_disjoint_from(&spread([2.5, 3.0])));
        assert!(!spread([1.0, 2.0]).is_disjoint_from(&spread([2.0, 3.0])));
    }
}
