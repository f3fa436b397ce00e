//! The paper's protocol as its config gives it, and the three published files.

use anyhow::{Result, ensure};
use levee_history::{DateOrder, Frames, History, Label, Options, Survey};
use levee_shared::{Signal, Time};
use serde::Deserialize;

use crate::attack::rows::SignSteps;
use crate::models::{Hardening, TrainingSet, autoencoder};
use crate::reproduce::Job;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protocol {
    pub seeds: u64,
    /// The numbers of features that the paper's attacker may change, in the order of its table.
    pub features: Vec<usize>,
    /// The numbers of signals that Levee's attacker may change.
    pub signals: Vec<usize>,
    pub training: String,
    pub threshold: Labelled,
    pub test: Labelled,
    pub autoencoder: autoencoder::Settings,
    pub attack: SignSteps,
    /// The others are compared with the first.
    pub models: Vec<Variant>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Labelled {
    file: String,
    /// The first and last frame of each attack.
    attacks: Vec<(Time, Time)>,
}

/// One way of training, and what the paper reports for it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    pub name: String,
    pub harden: Hardening,
    pub f1: f64,
    /// One for each of [`Protocol::features`].
    pub hardness: Vec<f64>,
    pub failed_percent: Vec<f64>,
}

impl Protocol {
    pub fn validate(&self) -> Result<()> {
        ensure!((1..=100).contains(&self.seeds), "seeds must be from 1 to 100");
        ensure!(!self.models.is_empty(), "the config needs at least one of [[models]]");
        let falls = self.features.is_sorted_by(|a, b| a > b) && self.features.last().is_some_and(|&least| least > 0);
        ensure!(falls, "features must fall from the most to the fewest, as in the paper's table");
        let rises = self.signals.is_sorted_by(|a, b| a < b) && self.signals.first().is_some_and(|&least| least > 0);
        ensure!(rises, "signals must rise from the fewest to the most");
        for Variant { name, hardness, failed_percent, .. } in &self.models {
            let fits = [hardness, failed_percent].iter().all(|figures| figures.len() == self.features.len());
            ensure!(fits, "the model {name:?} needs a hardness and a failed_percent for each of features");
        }
        let SignSteps { step, hardness_step, .. } = self.attack;
        ensure!(
            step.is_finite() && 0.0 < hardness_step && hardness_step <= step,
            "attack needs 0 < hardness_step <= step"
        );
        Ok(())
    }
}

pub struct Data {
    pub training: TrainingSet,
    /// The labelled sets for choosing the threshold and for testing, as the models' inputs with any calendar terms.
    pub threshold: Frames,
    pub test: Frames,
}

impl Data {
    pub fn read(job: &Job, protocol: &Protocol) -> Result<Self> {
        let options = Options { date_order: Some(DateOrder::Dmy), ..Options::default() };
        let open = |name: &str| History::open(&[job.find(&[name])?], &options);
        let history = open(&protocol.training)?;
        let Survey { signals, period, .. } = history.survey()?;
        let frames = history.frames(&signals, Some(period))?;
        let calendar = protocol.autoencoder.calendar.then(autoencoder::calendar_signals).unwrap_or_default();
        let inputs: Vec<Signal> = signals.iter().cloned().chain(calendar).collect();
        let fits = protocol.features.iter().all(|&count| count <= inputs.len());
        ensure!(fits, "features must be at most the model's {} inputs", inputs.len());
        let labelled = |Labelled { file, attacks }: &Labelled| {
            let mut frames = open(file)?.frames(&inputs, Some(period))?;
            let is_attack = |time: &Time| attacks.iter().any(|(first, last)| (first..=last).contains(&time));
            frames.labels =
                frames.times.iter().map(|time| if is_attack(time) { Label::Attack } else { Label::Normal }).collect();
            ensure!(frames.labels.contains(&Label::Attack), "none of the config's attacks falls within {file}");
            Ok(frames)
        };
        let (threshold, test) = (labelled(&protocol.threshold)?, labelled(&protocol.test)?);
        let training = TrainingSet { signals, period: Some(period), frames, ..TrainingSet::default() };
        Ok(Self { training, threshold, test })
    }
}
