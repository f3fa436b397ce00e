//! The `[classifier]` table of a config.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::adversarial;
use super::poison::Poison;
use crate::attack::rows::Budget;
use crate::encoding::Encoding;
use crate::gan;

const MAX_LAYER_UNITS: usize = 4096;
const MAX_LAYERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The columns to learn from, whatever they hold. If there are none, every column that is safe.
    pub columns: Vec<String>,
    /// Learn from addresses, ports, row ids and times too.
    pub keep_identifiers: bool,
    pub encoding: Encoding,
    /// The share of rows that is kept out of training, to measure the model on.
    pub held_out: f64,
    /// The widths of a network's hidden layers: 24 and 12 for `mlp`, 50 and 50 for `lstm`, if there are none.
    pub hidden: Vec<usize>,
    pub sequence: Sequence,
    /// Without it, 20, or more for a small table.
    pub epochs: Option<usize>,
    pub batch: usize,
    /// Where the learning rate starts. It falls to nothing by the last epoch.
    pub learning_rate: f32,
    /// Leave out the rows whose labels the rest of the table contradicts.
    pub drop_suspects: bool,
    /// Where to list those rows, as CSV.
    pub suspects_file: Option<PathBuf>,
    /// Spoils the training rows on purpose, to measure the harm.
    pub poison: Option<Poison>,
    /// What the attacker of `--harden adversarial` may add to a flow.
    pub budget: Budget,
    pub adversarial: adversarial::Settings,
    pub gan: gan::Settings,
}

/// How an LSTM reads a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequence {
    /// One step that holds every column.
    #[default]
    Row,
    /// A step for each column.
    Columns,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            keep_identifiers: false,
            encoding: Encoding::default(),
            held_out: 0.1,
            hidden: Vec::new(),
            sequence: Sequence::default(),
            epochs: None,
            batch: 256,
            learning_rate: 0.01,
            drop_suspects: false,
            suspects_file: None,
            poison: None,
            budget: Budget::default(),
            adversarial: adversarial::Settings::default(),
            gan: gan::Settings::default(),
        }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        ensure!((0.0..=0.5).contains(&self.held_out), "classifier.held_out must be from 0 to 0.5");
        ensure!(self.epochs != Some(0) && self.batch > 0, "classifier.epochs and classifier.batch must be at least 1");
        ensure!(
            self.learning_rate > 0.0 && self.learning_rate <= 1.0,
            "classifier.learning_rate must be above 0 and at most 1"
        );
        ensure!(
            self.hidden.len() <= MAX_LAYERS && self.hidden.iter().all(|width| (1..=MAX_LAYER_UNITS).contains(width)),
            "classifier.hidden takes up to {MAX_LAYERS} layers of 1 to {MAX_LAYER_UNITS} units"
        );
        ensure!(
            self.drop_suspects || self.suspects_file.is_none(),
            "classifier.suspects_file needs drop_suspects = true"
        );
        self.poison.as_ref().map_or(Ok(()), Poison::validate)?;
        self.adversarial.validate()?;
        self.gan.validate()
    }
}
