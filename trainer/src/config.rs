//! Training settings, as `--config` reads them and a model's provenance records them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use levee_history::Options;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::models::{autoencoder, classifier, consistency, forest};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    /// Sparse checks between signals; needs no labels
    #[default]
    Consistency,
    /// Reconstructs each frame; needs no labels
    Autoencoder,
    /// A random forest for labelled rows
    Forest,
    /// A dense network for labelled rows
    Mlp,
    /// A recurrent network for labelled rows
    Lstm,
}

impl ModelKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Consistency => "consistency",
            Self::Autoencoder => "autoencoder",
            Self::Forest => "forest",
            Self::Mlp => "mlp",
            Self::Lstm => "lstm",
        }
    }

    pub fn is_classifier(self) -> bool {
        matches!(self, Self::Forest | Self::Mlp | Self::Lstm)
    }

    /// False for the dotted keys in the tables of other models.
    pub fn reads(self, key: &str) -> bool {
        match key.split('.').next() {
            Some(table @ ("consistency" | "autoencoder" | "forest")) => table == self.name(),
            Some("classifier") => self.is_classifier(),
            _ => true,
        }
    }

    /// A config's text without the tables of other models.
    pub fn own_settings(self, config: &str) -> Result<String> {
        let mut table: toml::Table = config.parse()?;
        table.retain(|key, _| self.reads(key));
        Ok(table.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hardening {
    /// The default for every model but consistency
    None,
    /// Cover each signal with further checks (consistency; its default)
    Redundancy,
    /// Train against a live attack (autoencoder and classifiers)
    Adversarial,
    /// Penalise sensitivity to noise (autoencoder)
    Sensitivity,
    /// Train on generated rows too (classifiers)
    Gan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: ModelKind,
    pub harden: Option<Hardening>,
    pub seed: u64,
    pub label: Option<String>,
    pub ignore: Vec<String>,
    pub consistency: consistency::Settings,
    pub autoencoder: autoencoder::Settings,
    pub classifier: classifier::Settings,
    pub forest: forest::Settings,
    /// Only `levee tune` reads this, so no model records it.
    #[serde(skip_serializing)]
    pub tune: toml::Table,
}

/// Any file of settings.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(toml::from_str(&fs::read_to_string(path)?)?);
    read().with_context(|| format!("cannot read the settings in {}", path.display()))
}

impl Config {
    /// Takes `--label` and `--ignore` from the flags, and returns those with the config's own added.
    pub fn merge(&mut self, flags: &Options) -> Options {
        self.label = flags.label.clone().or(self.label.take());
        self.ignore.extend_from_slice(&flags.ignore);
        Options { label: self.label.clone(), ignore: self.ignore.clone(), ..flags.clone() }
    }

    pub fn hardening(&self) -> Hardening {
        self.harden.unwrap_or(if self.model == ModelKind::Consistency {
            Hardening::Redundancy
        } else {
            Hardening::None
        })
    }
}
