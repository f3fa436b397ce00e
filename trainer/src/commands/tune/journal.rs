//! The trials so far, kept on disk so that a search can be interrupted.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::search::Trial;

#[derive(Debug, Serialize, Deserialize)]
pub struct Journal {
    #[serde(skip)]
    path: PathBuf,
    /// A hash of the data and settings, so that the trials of a different search are not resumed.
    fingerprint: String,
    pub trials: Vec<Trial>,
}

impl Journal {
    /// Saves at once, so that an unwritable path fails before any training.
    pub fn open(path: PathBuf, fingerprint: String) -> Result<Self> {
        let mut journal = Self { path, fingerprint, trials: Vec::new() };
        if journal.path.exists() {
            let name = journal.path.display();
            let earlier = journal.earlier_trials();
            journal.trials =
                earlier.with_context(|| format!("cannot resume from {name}; delete it to start afresh"))?;
        }
        journal.save()?;
        Ok(journal)
    }

    pub fn record(&mut self, trial: Trial) -> Result<()> {
        self.trials.push(trial);
        self.save()
    }

    fn earlier_trials(&self) -> Result<Vec<Trial>> {
        let earlier: Self = serde_json::from_slice(&fs::read(&self.path)?)?;
        ensure!(
            earlier.trials.is_empty() || earlier.fingerprint == self.fingerprint,
            "it is of other data or settings"
        );
        Ok(earlier.trials)
    }

    fn save(&self) -> Result<()> {
        levee_protocol::write_atomically(&self.path, &serde_json::to_vec_pretty(self)?)
    }
}
