//! Narrows the whole plant down to the features that may explain one signal.

use rayon::prelude::*;

use super::columns::{Columns, LAGS};
use super::regression::{Covariance, Regression};
use super::spec::Feature;
use super::statistics::present;

const MAX_FEATURES: usize = 6_000;
const SHORTLIST_LENGTH: usize = 112;
/// Steps of forward selection. They reveal features that help only in combination with others.
const ROUNDS: usize = 16;

/// Every candidate feature of the plant, and their covariance.
pub struct FeatureCatalogue {
    features: Vec<Feature>,
    covariance: Covariance,
}

impl FeatureCatalogue {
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
        features.sort_by_key(|feature| feature.max_lag());
        features.truncate(MAX_FEATURES);
        let with_values = features.into_par_iter().map(|feature| (feature, feature.values(columns, rows)));
        let (features, series): (Vec<_>, Vec<_>) =
            with_values.filter(|(_, values)| present(values).next().is_some()).unzip();
        Self { covariance: Covariance::new(&series, |_| true), features }
    }

    /// The best features first, and none of a `banned` signal. A feature's merit is the most that it lowers the log
    /// of the residual variance at any step, discounted for a long lag.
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
                let mut scored: Vec<(usize, f64)> = Vec::new();
                for index in (0..self.features.len()).filter(allowed) {
                    let gain = ((regression.variance() + floor) / (regression.variance_with(index) + floor)).ln();
                    let merit = gain / (1 + self.features[index].max_lag() / 2) as f64;
                    merits[index] = merits[index].max(merit);
                    scored.push((index, merit));
                }
                let Some(&(best, _)) = scored.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
                regression.add(best);
            }
        }
        let mut ranked: Vec<_> = (0..self.features.len()).filter(|index| !is_banned(index)).collect();
        ranked.sort_by(|&a, &b| merits[b].total_cmp(&merits[a]));
        ranked.into_iter().take(SHORTLIST_LENGTH).map(|index| self.features[index]).collect()
    }
}
