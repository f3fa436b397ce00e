//! Suggests settings with a tree-structured Parzen estimator (TPE), and stops weak trials with a median pruner.
//!
//! Both depend only on the seed and the trials so far, so a resumed search goes on as an unbroken one would.

use std::collections::HashMap;

use anyhow::Result;
use optimizer::Direction;
use optimizer::distribution::Distribution;
use optimizer::param::ParamValue;
use optimizer::parameter::ParamId;
use optimizer::pruner::{MedianPruner, Pruner};
use optimizer::sampler::{CompletedTrial, Sampler, TpeSampler};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

/// Trials that are drawn at random, before TPE has enough data.
const RANDOM_TRIALS: usize = 8;
/// Finished trials that are needed before their median can prune another.
const TRIALS_BEFORE_PRUNING: usize = 4;

/// Scores run from 0 to 1, and higher is better.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Empty in the first trial, which is the config as it was given.
    pub point: Vec<ParamValue>,
    /// The score after training on the subset; `None` if that training failed.
    pub early: Option<f64>,
    pub outcome: TrialResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialResult {
    Scored(f64),
    Pruned,
    Failed(String),
}

impl Trial {
    pub fn score(&self) -> Option<f64> {
        match self.outcome {
            TrialResult::Scored(score) => Some(score),
            _ => None,
        }
    }

    /// TPE minimises. Pruned trials rank behind finished ones, and failed ones last.
    fn loss(&self) -> f64 {
        match self.outcome {
            TrialResult::Scored(score) => 1.0 - score,
            TrialResult::Pruned => 2.0 - self.early.unwrap_or(0.0),
            TrialResult::Failed(_) => 3.0,
        }
    }

    fn as_completed(&self) -> CompletedTrial {
        let mut completed = CompletedTrial::new(0, HashMap::new(), HashMap::new(), HashMap::new(), self.loss());
        completed.intermediate_values.extend(self.early.map(|early| (0, early)));
        completed
    }
}

/// The sampler identifies a setting only by its range, so each setting is sampled on its own.
pub fn suggest(distributions: &[Distribution], trials: &[Trial], seed: u64) -> Result<Vec<ParamValue>> {
    if trials.is_empty() {
        return Ok(Vec::new());
    }
    let (id, mut seeds) = (ParamId::new(), StdRng::seed_from_u64(seed));
    let draw = |(setting, distribution): (usize, &Distribution)| {
        let about_setting = |trial: &Trial| {
            let mut completed = trial.as_completed();
            completed.params.insert(id, trial.point.get(setting)?.clone());
            completed.distributions.insert(id, distribution.clone());
            Some(completed)
        };
        let history: Vec<_> = trials.iter().filter_map(about_setting).collect();
        let sampler = TpeSampler::builder().seed(seeds.random()).n_startup_trials(RANDOM_TRIALS).build()?;
        Ok(sampler.sample(distribution, trials.len() as u64, &history))
    };
    distributions.iter().enumerate().map(draw).collect()
}

pub fn should_prune(early: f64, trials: &[Trial]) -> bool {
    let finished: Vec<_> = trials.iter().filter(|trial| trial.score().is_some()).map(Trial::as_completed).collect();
    let pruner = MedianPruner::new(Direction::Maximize).n_min_trials(TRIALS_BEFORE_PRUNING);
    pruner.should_prune(0, 0, &[(0, early)], &finished)
}

/// The number and score of the best trial: the earliest, where several tie.
pub fn best(trials: &[Trial]) -> Option<(usize, f64)> {
    let scored = trials.iter().enumerate().filter_map(|(number, trial)| Some((number, trial.score()?)));
    scored.reduce(|best, next| if next.1 > best.1 { next } else { best })
}

#[cfg(test)]
mod tests {
    use optimizer::distribution::FloatDistribution;

    use super::*;

    fn finished(point: Vec<ParamValue>, score: f64) -> Trial {
        Trial { point, early: Some(score), outcome: TrialResult::Scored(score) }
    }

    #[test]
    fn two_settings_with_the_same_range_each_move_to_their_own_best() {
        let unit = Distribution::Float(FloatDistribution { low: 0.0, high: 1.0, log_scale: false, step: None });
        let mut trials = Vec::new();
        for _ in 0..60 {
            let point = suggest(&[unit.clone(), unit.clone()], &trials, 1).unwrap();
            let score = match point[..] {
                [ParamValue::Float(a), ParamValue::Float(b)] => 1.0 - ((a - 0.2).abs() + (b - 0.8).abs()) / 2.0,
                _ => 0.0,
            };
            trials.push(finished(point, score));
        }
        // Points at random would average 0.66.
        let late = trials[40..].iter().filter_map(Trial::score).sum::<f64>() / 20.0;
        assert!(late > 0.85, "{late}");
    }

    #[test]
    fn a_trial_below_the_median_is_pruned_once_there_is_one() {
        let trials = [0.2, 0.4, 0.6, 0.8].map(|score| finished(Vec::new(), score));
        assert!(should_prune(0.45, &trials));
        assert!(!should_prune(0.55, &trials) && !should_prune(0.0, &trials[..3]));
    }
}
