//! Signals whose checks are set aside for a planned outage.
//!
//! The list is a file in the state folder, so only someone on the gateway itself can change it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use levee_shared::Time;
use serde::{Deserialize, Serialize};

pub const LONGEST: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shelf {
    pub detector: String,
    pub signal: String,
    pub since: Time,
    pub until: Time,
    pub reason: String,
}

impl Shelf {
    /// A clock that is set back ends the shelving, where it would otherwise prolong it.
    pub fn is_in_force(&self, now: Time) -> bool {
        (self.since - Duration::from_secs(60)..self.until.min(self.since + LONGEST)).contains(&now)
    }
}

pub fn path(state_folder: &Path) -> PathBuf {
    state_folder.join("shelves.json")
}

/// The shelves that are in force.
pub fn read(state_folder: &Path, now: Time) -> Result<Vec<Shelf>> {
    let path = path(state_folder);
    let shelves = match fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice::<Vec<Shelf>>(&bytes)?)),
    };
    let shelves = shelves.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(shelves.into_iter().filter(|shelf| shelf.is_in_force(now)).collect())
}

pub fn write(state_folder: &Path, shelves: &[Shelf]) -> Result<()> {
    levee_onnx::write_atomically(&path(state_folder), &serde_json::to_vec_pretty(shelves)?)
}
