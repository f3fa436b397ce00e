//! Training settings, as `--config` reads them and a model's provenance records them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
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
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Ok::<_, anyhow::Error>(toml::from_str(&fs::read_to_string(path)?)?);
        read().with_context(|| format!("cannot read the config {}", path.display()))
    }

    pub fn hardening(&self) -> Hardening {
        self.harden.unwrap_or(if self.model == ModelKind::Consistency {
            Hardening::Redundancy
        } else {
            Hardening::None
        })
    }
}
