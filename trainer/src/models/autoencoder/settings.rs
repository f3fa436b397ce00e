//! The `[autoencoder]` table of a config.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::models::budget::Budget;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Also read the sine and cosine of the time of day, week, month and year.
    pub calendar: bool,
    /// The width of the narrowest layer. Without it, 18 for every 51 inputs.
    pub latent: Option<usize>,
    /// The most epochs that are run. Training stops early after `patience` epochs with no improvement.
    pub epochs: usize,
    pub patience: usize,
    pub batch: usize,
    pub learning_rate: f64,
    /// The share of normal frames that is held out, for early stopping and the threshold.
    pub validation: f64,
    pub threshold: Threshold,
    pub false_alarms: Budget,
    /// Quiet frames that an alarm stays open for.
    pub off_delay: u32,
    pub adversarial: Adversarial,
    pub sensitivity: Sensitivity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Threshold {
    /// As low as `false_alarms` allows.
    Budget,
    /// Where F1 is highest on the labelled frames.
    BestF1,
}

/// Sizes are shares of each signal's range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adversarial {
    pub steps: usize,
    /// The paper's alpha.
    pub step: f64,
    /// The paper's lambda.
    pub latent_weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sensitivity {
    /// The paper's q: the noise's standard deviation, as a share of each signal's range.
    pub noise: f64,
    /// The paper's gamma.
    pub latent_weight: f64,
    /// Whether both distances are squared. The paper's are not, so its network neglects the plant's rare states.
    pub squared: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            calendar: false,
            latent: None,
            epochs: 500,
            patience: 10,
            batch: 32,
            learning_rate: 0.002,
            validation: 0.2,
            threshold: Threshold::Budget,
            false_alarms: Budget::default(),
            off_delay: 3,
            adversarial: Adversarial::default(),
            sensitivity: Sensitivity::default(),
        }
    }
}

impl Default for Adversarial {
    fn default() -> Self {
        Self { steps: 5, step: 0.002, latent_weight: 0.091 }
    }
}

impl Default for Sensitivity {
    fn default() -> Self {
        Self { noise: 0.02, latent_weight: 1.0, squared: true }
    }
}

impl Settings {
    pub(super) fn validate(&self, inputs: usize) -> Result<()> {
        let Self { adversarial, sensitivity, .. } = self;
        for (name, count) in [("epochs", self.epochs), ("patience", self.patience), ("batch", self.batch)] {
            ensure!(count > 0, "autoencoder.{name} must be at least 1");
        }
        let sizes = [
            ("learning_rate", self.learning_rate),
            ("adversarial.step", adversarial.step),
            ("adversarial.latent_weight", adversarial.latent_weight),
            ("sensitivity.noise", sensitivity.noise),
            ("sensitivity.latent_weight", sensitivity.latent_weight),
        ];
        for (name, size) in sizes {
            ensure!(size.is_finite() && size >= 0.0, "autoencoder.{name} must be a number, and not negative");
        }
        ensure!((1..=1000).contains(&adversarial.steps), "autoencoder.adversarial.steps must be from 1 to 1000");
        ensure!((0.05..=0.5).contains(&self.validation), "autoencoder.validation must be from 0.05 to 0.5");
        let latent_fits = self.latent.is_none_or(|latent| (1..=inputs).contains(&latent));
        ensure!(latent_fits, "autoencoder.latent must be from 1 to the number of inputs, {inputs}");
        Ok(())
    }
}
