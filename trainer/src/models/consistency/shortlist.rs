//! Narrows the whole plant down to the features that may explain one signal.

use rayon::prelude::*;

use super::columns::{Columns, LAGS};
use super::regression::{Covariance, Regression};
use super::spec::Feature;
use super::statistics::present;

const MAX_FEATURES: usize = 6_000;
const SHORTLIST: usize = 112;
/// Inputs are picked in turn this often, which finds those that only matter beside others.
const ROUNDS: usize = 16;

pub struct Catalogue {
    features: Vec<Feature>,
    covariance: Covariance,
}

impl Catalogue {
    pub fn new(columns: &Columns, rows: &[usize]) -> Self {
        let mut features = Vec::new();
        for (signal, column) in columns.columns.iter().enumerate().filter(|(_, column)| !column.is_constant) {
            features.extend(LAGS.map(|lag| Feature::level(signal, lag)));
            if !column.is_discrete {
                let steps = if column.is_nonstationary() { LAGS.len() } else { 1 };
                features.extend(LAGS.windows(2).take(steps).map(|lags| Feature::change(signal, lags[0], lags[1])));
            }
        }
        // A very large plant does without the longest lags.
        features.sort_by_key(|feature| feature.reach());
        features.truncate(MAX_FEATURES);
        let with_values = features.into_par_iter().map(|feature| (feature, feature.values(columns, rows)));
        let (features, series): (Vec<_>, Vec<_>) =
            with_values.filter(|(_, values)| present(values).next().is_some()).unzip();
        Self { covariance: Covariance::new(&series, |_| true), features }
    }

    /// The likeliest first, and none of a `banned` signal.
    pub fn shortlist(&self, signal: usize, banned: &[usize]) -> Vec<Feature> {
        let Some(target) = self.features.iter().position(|&feature| feature == Feature::level(signal, 0)) else {
            return Vec::new();
        };
        let is_own = |index: usize| self.features[index].signal == signal;
        let is_banned = |index: &usize| banned.contains(&self.features[*index].signal);
        let mut merits: Vec<_> =
            (0..self.features.len()).map(|index| if is_own(index) { f64::INFINITY } else { 0.0 }).collect();
        for with_own_past in [false, true] {
            let allowed = |index: &usize| {
                if is_own(*index) { with_own_past && self.features[*index].lag > 0 } else { !is_banned(index) }
            };
            let mut regression = Regression::new(&self.covariance, target);
            for _ in 0..ROUNDS {
                let floor = f64::from(super::select::MIN_RESIDUAL).powi(2);
                let merit = |index: usize| {
                    ((regression.variance() + floor) / (regression.variance_with(index) + floor)).ln()
                        / (1 + self.features[index].reach() / 2) as f64
                };
                let scored: Vec<_> =
                    (0..self.features.len()).filter(allowed).map(|index| (index, merit(index))).collect();
                scored.iter().for_each(|&(index, merit)| merits[index] = merits[index].max(merit));
                let Some(&(best, _)) = scored.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
                regression.add(best);
            }
        }
        let mut ranked: Vec<_> = (0..self.features.len()).filter(|index| !is_banned(index)).collect();
        ranked.sort_by(|&a, &b| merits[b].total_cmp(&merits[a]));
        ranked.into_iter().take(SHORTLIST).map(|index| self.features[index]).collect()
    }
}
