//! The file that holds the log of decisions, with one JSON object a line.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use levee_shared::Time;
use serde::Deserialize;

use super::{Action, Decision};

/// Enough for some 30,000 decisions.
const MAX_FILE_BYTES: u64 = 8 << 20;
/// The limit in bytes for a decision's author, and for its reason.
const MAX_TEXT: usize = 1000;
/// How long a command waits for a running agent, which reads the log every second.
const APPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn path(state_folder: &Path) -> PathBuf {
    state_folder.join("decisions.jsonl")
}

/// Oldest first.
pub fn read(state_folder: &Path) -> Result<Vec<Decision>> {
    let mut decisions = read_shelves(&state_folder.join("shelves.json"))?;
    decisions.extend(parse(&read_if_any(&path(state_folder))?.unwrap_or_default()));
    Ok(decisions)
}

/// Skips a line that was torn by a power cut.
pub fn parse(text: &[u8]) -> Vec<Decision> {
    text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

pub fn append(state_folder: &Path, decisions: &[Decision]) -> Result<()> {
    let is_short = |decision: &Decision| decision.by.len().max(decision.reason.len()) <= MAX_TEXT;
    ensure!(decisions.iter().all(is_short), "a name or a reason may have up to {MAX_TEXT} bytes");
    let (path, mut lines) = (path(state_folder), String::new());
    for decision in decisions {
        // The line break comes first, so that a torn previous line cannot corrupt this one.
        lines += &format!("\n{}", serde_json::to_string(decision)?);
    }
    let write = || {
        let mut file = File::options().create(true).append(true).open(&path)?;
        ensure!(file.metadata()?.len() < MAX_FILE_BYTES, "it has reached 8 MiB; export it, retrain, and remove it");
        file.write_all(lines.as_bytes())?;
        Ok(file.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Tells commands how many decisions the agent has acted on.
pub(crate) fn note_applied(state_folder: &Path, count: usize) -> io::Result<()> {
    fs::write(state_folder.join("decisions.taken"), count.to_string())
}

/// Waits for the agent to apply every decision, and returns whether it did so in time.
pub(crate) fn wait_until_applied(state_folder: &Path) -> Result<bool> {
    let (count, start) = (read(state_folder)?.len(), Instant::now());
    let applied = || fs::read_to_string(state_folder.join("decisions.taken")).ok()?.parse().ok();
    while applied() < Some(count) && start.elapsed() < APPLY_TIMEOUT {
        thread::sleep(Duration::from_millis(10));
    }
    Ok(applied() >= Some(count))
}

/// The first release kept shelves in a file of their own.
fn read_shelves(path: &Path) -> Result<Vec<Decision>> {
    #[derive(Deserialize)]
    struct Shelf {
        detector: String,
        signal: String,
        since: Time,
        until: Time,
        reason: String,
    }
    let shelves = read_if_any(path)?.map(|bytes| serde_json::from_slice::<Vec<Shelf>>(&bytes)).transpose();
    let decision = |Shelf { detector, signal, since, until, reason }| Decision {
        time: since,
        by: "unknown".into(),
        reason,
        detector: Some(detector),
        action: Action::Shelve { signal, until },
    };
    let shelves = shelves.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(shelves.into_iter().flatten().map(decision).collect())
}

fn read_if_any(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
