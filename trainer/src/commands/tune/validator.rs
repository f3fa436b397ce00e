//! Trains a trial's model, and scores it on validation data.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use levee_history::{Frames, Label};
use levee_onnx::{Model, ModelFile};
use serde::{Deserialize, Serialize};

use crate::attack::rows::{Campaign, Limits, Plan};
use crate::attack::{ScoredRecording, episodes};
use crate::config::Config;
use crate::metrics::Metrics;
use crate::models::classifier::Split;
use crate::models::{ModelKind, TrainingSet};
use crate::training;

/// Without validation files, this share of the data is kept for validation.
const VALIDATION_SHARE: f64 = 0.3;
/// A trial first trains on the data divided by this, and may be pruned on that early score.
const SUBSET_DIVISOR: usize = 3;
/// The validation rows that a classifier is attacked on in each trial.
const MAX_ATTACKED_ROWS: usize = 4_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// F1, averaged for timed data with the S score
    #[default]
    Detection,
    /// The same, once the default attack has hidden what it can
    Robustness,
}

pub struct Validator {
    pub training: TrainingSet,
    pub subset: TrainingSet,
    pub validation: TrainingSet,
    objective: Objective,
    /// How many signals of a plant the attacker controls.
    signals: usize,
}

impl Validator {
    pub fn new(
        data: TrainingSet,
        validation: Option<Frames>,
        objective: Objective,
        signals: usize,
        seed: u64,
    ) -> Result<Self> {
        let period = data.period;
        let to_set = |frames| TrainingSet { signals: data.signals.clone(), period, frames, ..TrainingSet::default() };
        let (training, mut validation) = match validation {
            Some(validation) => (data.frames.clone(), validation),
            None => split(&data, seed),
        };
        for (label, name) in [(Label::Attack, "an attack"), (Label::Normal, "normal")] {
            ensure!(
                validation.labels.contains(&label),
                "nothing in the validation data is labelled {name}; name the label column with --label, \
                 and pass a labelled recording with --validation or as the last 30% of the data"
            );
        }
        let subset = match data.period {
            Some(_) => training.select(training.len() - training.len() / SUBSET_DIVISOR..training.len()),
            None => training.select((0..training.len()).step_by(SUBSET_DIVISOR)),
        };
        if data.has_independent_rows() && objective == Objective::Robustness {
            validation = validation.select((0..validation.len()).step_by(validation.len().div_ceil(MAX_ATTACKED_ROWS)));
        }
        let [training, subset, validation] = [training, subset, validation].map(to_set);
        Ok(Self { training, subset, validation, objective, signals })
    }

    /// Trains on `training` and returns the objective on the validation data: from 0 to 1, and higher is better.
    pub fn score(&self, training: &TrainingSet, config: &Config) -> Result<f64> {
        let file = training::train(training, config)?.file;
        let mut frames = self.validation.as_signals(file.manifest.signals.clone()).frames;
        let model = Model::new(&file)?;
        let mut judged = ScoredRecording::new(&model, frames.clone())?;
        if self.objective == Objective::Robustness && judged.metrics.caught() > 0 {
            frames = self.conceal(&file, &model, frames, config)?;
            judged = ScoredRecording::new(&model, frames)?;
        }
        Ok(self.objective_value(&judged.metrics))
    }

    /// False alarms count under either objective, or a model that always alarms would be the most robust.
    fn objective_value(&self, metrics: &Metrics) -> f64 {
        let f1 = metrics.counts.f1();
        if self.validation.has_independent_rows() { f1 } else { f1.midpoint(metrics.strict_s()) }
    }

    fn conceal(&self, file: &ModelFile, model: &Model, frames: Frames, config: &Config) -> Result<Frames> {
        let signals = &file.manifest.signals;
        let limits = match config.model {
            ModelKind::Consistency => {
                let attackers = [episodes::Attacker::Best(self.signals)];
                let concealed = episodes::attack(model, &file.graph, &frames, &attackers, config.seed)?.next();
                return Ok(concealed.map_or(frames, |concealed| concealed.frames));
            }
            ModelKind::Autoencoder => Limits::in_range(signals),
            _ => Limits::for_rows(signals, &config.classifier.budget)?,
        };
        let count = if limits.is_flow() { usize::MAX } else { self.signals };
        let plan = Plan { seed: config.seed, ..Plan::default() };
        Ok(Campaign::new(file, frames)?.by_signals(&limits, &[count], &plan)?.remove(0).concealed)
    }
}

/// Timed data is validated on its latest frames, and a table on rows that have no duplicate in training.
fn split(data: &TrainingSet, seed: u64) -> (Frames, Frames) {
    let frames = &data.frames;
    if data.has_independent_rows() {
        let Split { training, test } = Split::by_content(frames, VALIDATION_SHARE, seed);
        return (frames.select(training), frames.select(test));
    }
    let cut = (frames.len() as f64 * (1.0 - VALIDATION_SHARE)) as usize;
    (frames.select(0..cut), frames.select(cut..frames.len()))
}
