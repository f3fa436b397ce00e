//! The kinds of model and of hardening.

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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

    /// Whether this kind of model uses a config key. It does not use the keys in other models' tables.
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
