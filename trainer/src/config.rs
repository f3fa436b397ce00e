//! Training settings, as `--config` reads them and a model's provenance records them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use levee_history::Options;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::models::{Hardening, ModelKind, autoencoder, classifier, consistency, forest};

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

/// Reads any TOML file of settings.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(toml::from_str(&fs::read_to_string(path)?)?);
    read().with_context(|| format!("cannot read the settings in {}", path.display()))
}

impl Config {
    /// Merges `--label` and `--ignore` into the config, and returns the flags with the merged values.
    pub fn merge(&mut self, flags: &Options) -> Options {
        self.label = flags.label.clone().or(self.label.take());
        self.ignore.extend_from_slice(&flags.ignore);
        Options { label: self.label.clone(), ignore: self.ignore.clone(), ..flags.clone() }
    }

    pub fn for_classifier(&self) -> classifier::Setup<'_> {
        let Self { model, seed, classifier, forest, ignore, .. } = self;
        let hardening = self.hardening();
        classifier::Setup { kind: *model, hardening, seed: *seed, settings: classifier, forest, ignore }
    }

    pub fn hardening(&self) -> Hardening {
        let default = if self.model == ModelKind::Consistency { Hardening::Redundancy } else { Hardening::None };
        self.harden.unwrap_or(default)
    }
}
