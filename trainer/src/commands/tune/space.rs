//! The search space: a range for each setting, and the config that a sampled point stands for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use optimizer::distribution::{CategoricalDistribution, Distribution, FloatDistribution, IntDistribution};
use optimizer::param::ParamValue;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::config::Config;
use crate::models::{Hardening, ModelKind};

/// These keys cannot be searched: they decide which data is read, and every trial shares that data.
const FIXED: [&str; 6] = ["model", "seed", "label", "ignore", "classifier.columns", "classifier.keep_identifiers"];

/// A range for each dotted key of the config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Space(BTreeMap<String, Range>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a list of choices or { low, high, log }, under a quoted key")]
enum Range {
    Choices(Vec<Value>),
    Whole {
        low: i64,
        high: i64,
        #[serde(default)]
        log: bool,
    },
    Real {
        low: f64,
        high: f64,
        #[serde(default)]
        log: bool,
    },
}

impl Space {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The settings that matter most for the config's model and hardening.
    pub fn default_for(config: &Config, inputs: usize) -> Self {
        let whole = |low, high| Range::Whole { low, high, log: true };
        let real = |low, high| Range::Real { low, high, log: true };
        let batches = |sizes: [i64; 3]| Range::Choices(sizes.map(Value::from).into());
        let inputs = inputs.max(2) as i64;
        let mut ranges = match config.model {
            ModelKind::Consistency => vec![("consistency.depth", whole(2, 24)), ("consistency.steps", whole(50, 1200))],
            ModelKind::Autoencoder => vec![
                ("autoencoder.learning_rate", real(3e-4, 2e-2)),
                ("autoencoder.batch", batches([16, 32, 128])),
                ("autoencoder.latent", whole((inputs / 8).max(1), 3 * inputs / 4)),
            ],
            ModelKind::Forest => vec![
                ("forest.min_leaf", whole(1, 16)),
                ("forest.max_depth", whole(8, 64)),
                ("forest.columns_per_split", whole(1, inputs / 2)),
            ],
            ModelKind::Mlp | ModelKind::Lstm => vec![
                ("classifier.learning_rate", real(1e-3, 3e-2)),
                ("classifier.batch", batches([128, 256, 512])),
                ("classifier.epochs", whole(5, 40)),
            ],
        };
        ranges.extend(match (config.model, config.hardening()) {
            (ModelKind::Autoencoder, Hardening::Adversarial) => vec![
                ("autoencoder.adversarial.step", real(1e-4, 3e-2)),
                ("autoencoder.adversarial.latent_weight", real(0.01, 3.0)),
            ],
            (ModelKind::Autoencoder, Hardening::Sensitivity) => vec![
                ("autoencoder.sensitivity.noise", real(1e-3, 0.2)),
                ("autoencoder.sensitivity.latent_weight", real(0.03, 3.0)),
            ],
            (_, Hardening::Adversarial) => vec![("classifier.adversarial.weight", real(0.05, 1.0))],
            _ => vec![],
        });
        Self(ranges.into_iter().map(|(key, range)| (key.to_owned(), range)).collect())
    }

    /// Tries every key at both ends of its range, so that a mistake fails before any training.
    pub fn verify(&self, base: &Config) -> Result<()> {
        for (key, range) in &self.0 {
            let verify = || {
                ensure!(!FIXED.contains(&key.as_str()), "it must be the same in every trial");
                ensure!(base.model.reads(key), "the {} model does not read it", base.model.name());
                range.ends()?.into_iter().try_for_each(|value| with_settings(base, [(key.as_str(), value)]).map(drop))
            };
            verify().with_context(|| format!("cannot search {key}"))?;
        }
        Ok(())
    }

    pub fn distributions(&self) -> Vec<Distribution> {
        self.0.values().map(Range::distribution).collect()
    }

    /// `point` has a value for each of [`Self::distributions`], or is empty for the config as given.
    pub fn settings(&self, point: &[ParamValue]) -> impl Iterator<Item = (&str, Value)> {
        self.0.iter().zip(point).filter_map(|((key, range), drawn)| Some((key.as_str(), range.value(drawn)?)))
    }

    pub fn config(&self, base: &Config, point: &[ParamValue]) -> Result<Config> {
        with_settings(base, self.settings(point))
    }
}

impl Range {
    fn ends(&self) -> Result<Vec<Value>> {
        let (low, high, log, ends) = match *self {
            Self::Choices(ref choices) if choices.is_empty() => bail!("it has no choices"),
            Self::Choices(ref choices) => return Ok(choices.clone()),
            Self::Whole { low, high, log } => (low as f64, high as f64, log, vec![low.into(), high.into()]),
            Self::Real { low, high, log } => (low, high, log, vec![low.into(), high.into()]),
        };
        ensure!(low <= high && high - low < 1e15, "its range must run from low up to high");
        ensure!(!log || low > 0.0, "a log range must lie above 0");
        Ok(ends)
    }

    fn distribution(&self) -> Distribution {
        match *self {
            Self::Choices(ref choices) => {
                Distribution::Categorical(CategoricalDistribution { n_choices: choices.len() })
            }
            Self::Whole { low, high, log } => {
                Distribution::Int(IntDistribution { low, high, log_scale: log, step: None })
            }
            Self::Real { low, high, log } => {
                Distribution::Float(FloatDistribution { low, high, log_scale: log, step: None })
            }
        }
    }

    /// Reals are rounded to three significant digits, which is all that a search can resolve.
    fn value(&self, drawn: &ParamValue) -> Option<Value> {
        match (self, drawn) {
            (Self::Choices(choices), ParamValue::Categorical(choice)) => choices.get(*choice).cloned(),
            (Self::Whole { .. }, ParamValue::Int(whole)) => Some((*whole).into()),
            (Self::Real { low, high, .. }, ParamValue::Float(real)) => {
                Some(format!("{real:.2e}").parse::<f64>().ok()?.clamp(*low, *high).into())
            }
            _ => None,
        }
    }
}

fn with_settings<'a>(base: &Config, settings: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Config> {
    let mut root = Table::try_from(base)?;
    for (key, value) in settings {
        let mut names = key.split('.');
        let (last, mut table) = (names.next_back().unwrap_or(key), &mut root);
        for name in names {
            let entry = table.entry(name).or_insert_with(|| Table::new().into());
            table = entry.as_table_mut().with_context(|| format!("{name} has no settings inside it"))?;
        }
        table.insert(last.to_owned(), value);
    }
    Ok(root.try_into()?)
}
