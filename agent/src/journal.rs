//! The gateway's own record of recent alarms: for each, a file of its events and a CSV file of its frames.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::decisions::{self, Acceptance, Decision, MAX_ACCEPTANCES};
use crate::detector::Excerpt;
use crate::event::AlarmEvent;

/// Past either, the oldest alarms that have cleared are forgotten.
const MAX_ALARMS: usize = 1000;
const MAX_BYTES: u64 = 64 << 20;
/// In bytes, for each of an alarm's files. Past it only the alarm's end is recorded.
const MAX_FILE: u64 = 4 << 20;

/// One line of an alarm's file.
#[derive(Serialize, Deserialize)]
struct Line {
    detector: String,
    can_be_accepted: bool,
    event: AlarmEvent,
}

/// All that the journal has of one alarm, but its frames.
pub struct Entry {
    pub detector: String,
    pub can_be_accepted: bool,
    /// Oldest first, and at least one.
    pub events: Vec<AlarmEvent>,
}

impl Entry {
    pub fn latest(&self) -> &AlarmEvent {
        &self.events[self.events.len() - 1]
    }

    fn read(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let mut lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        let Line { detector, can_be_accepted, event } = lines.next()?;
        Some(Self {
            detector,
            can_be_accepted,
            events: [event].into_iter().chain(lines.map(|line| line.event)).collect(),
        })
    }
}

/// Where things are. An id is no safe name for a file, so files are named by its hash.
#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn within(state_folder: &Path) -> Self {
        Self(state_folder.join("journal"))
    }

    /// In order of onset.
    pub fn entries(&self) -> Vec<Entry> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let of_events = files.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        let mut entries: Vec<_> = of_events.filter_map(|path| Entry::read(&path)).collect();
        entries.sort_by_key(|entry| entry.latest().onset);
        entries
    }

    pub fn entry(&self, id: &str) -> Result<Entry> {
        let entry = Entry::read(&self.file(id, "jsonl"));
        entry.with_context(|| format!("the journal has no alarm {id:?}; `levee-agent alarms` lists those that it has"))
    }

    /// What accepting an alarm would mean, and its detector; or why it cannot be accepted after these decisions.
    pub fn acceptance(&self, id: &str, log: &[Decision]) -> Result<(String, Acceptance)> {
        let (entry, accepted) = (self.entry(id)?, decisions::acceptances(log));
        ensure!(entry.can_be_accepted, "only the consistency model can accept an alarm; retrain this one instead");
        ensure!(accepted.iter().all(|(_, acceptance)| acceptance.id != id), "{id:?} is accepted already");
        ensure!(
            accepted.len() < MAX_ACCEPTANCES,
            "{MAX_ACCEPTANCES} alarms are accepted already; it is time to retrain"
        );
        Ok((entry.detector, Acceptance::of(&entry.events).context("it has no events")?))
    }

    pub fn frames(&self, id: &str) -> PathBuf {
        self.file(id, "csv")
    }

    /// The frames as they were when the alarm was accepted. These are never forgotten while it is.
    pub fn accepted_frames(&self, id: &str) -> PathBuf {
        self.file(id, "accepted")
    }

    fn file(&self, id: &str, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", &levee_onnx::sha256([id.as_bytes()])[..16]))
    }

    fn size(&self, id: &str) -> u64 {
        ["jsonl", "csv"].iter().flat_map(|extension| self.file(id, extension).metadata()).map(|file| file.len()).sum()
    }
}

struct Kept {
    id: String,
    is_open: bool,
    bytes: u64,
}

/// It is never synced: the outbox is what has to survive a power cut.
pub(crate) struct Journal {
    pub folder: Folder,
    /// Oldest first.
    kept: VecDeque<Kept>,
    has_failed: bool,
}

impl Journal {
    pub fn open(state_folder: &Path) -> Self {
        let folder = Folder::within(state_folder);
        let kept = |entry: Entry| {
            let latest = entry.latest();
            Kept { id: latest.id.clone(), is_open: latest.is_open(), bytes: folder.size(&latest.id) }
        };
        Self { kept: folder.entries().into_iter().map(kept).collect(), folder, has_failed: false }
    }

    pub fn knows(&self, id: &str) -> bool {
        self.kept.iter().any(|kept| kept.id == id)
    }

    pub fn add_event(&mut self, detector: &str, can_be_accepted: bool, event: &AlarmEvent) {
        match self.kept.iter_mut().rfind(|kept| kept.id == event.id) {
            Some(kept) => kept.is_open = event.is_open(),
            None => self.kept.push_back(Kept { id: event.id.clone(), is_open: event.is_open(), bytes: 0 }),
        }
        let line = Line { detector: detector.to_owned(), can_be_accepted, event: event.clone() };
        self.add(&event.id, self.folder.file(&event.id, "jsonl"), |_, length| {
            Ok(if length < MAX_FILE || !event.is_open() {
                format!("\n{}", serde_json::to_string(&line)?)
            } else {
                String::new()
            })
        });
    }

    /// Frames with other columns than the file's, from a later model, are left out.
    pub fn add_frames(&mut self, excerpt: &Excerpt) {
        self.add(&excerpt.id, self.folder.frames(&excerpt.id), |file, length| {
            let mut header = String::new();
            BufReader::new(file).read_line(&mut header)?;
            Ok(match length {
                0 => [&excerpt.header[..], &excerpt.rows].concat(),
                1..MAX_FILE if excerpt.header.starts_with(&header) => excerpt.rows.clone(),
                _ => String::new(),
            })
        });
    }

    /// Appends the text that `more` makes of the file and its length.
    fn add(&mut self, id: &str, path: PathBuf, more: impl FnOnce(&File, u64) -> Result<String>) {
        let Some(kept) = self.kept.iter_mut().rfind(|kept| kept.id == id) else { return };
        let append = || -> Result<()> {
            fs::create_dir_all(&self.folder.0)?;
            let mut file = File::options().create(true).read(true).append(true).open(&path)?;
            let text = more(&file, file.metadata()?.len())?;
            kept.bytes += text.len() as u64;
            Ok(file.write_all(text.as_bytes())?)
        };
        let outcome = append().with_context(|| format!("cannot write the journal {}", self.folder.0.display()));
        if let (false, Err(error)) = (std::mem::replace(&mut self.has_failed, outcome.is_err()), outcome) {
            log::warn!("{error:#}; detection goes on");
        }
        self.forget_the_oldest();
    }

    fn forget_the_oldest(&mut self) {
        while self.kept.len() > MAX_ALARMS || self.kept.iter().map(|kept| kept.bytes).sum::<u64>() > MAX_BYTES {
            let oldest = self.kept.iter().position(|kept| !kept.is_open).unwrap_or(0);
            let Some(Kept { id, .. }) = self.kept.remove(oldest) else { return };
            ["jsonl", "csv"].iter().for_each(|extension| _ = fs::remove_file(self.folder.file(&id, extension)));
        }
    }
}

#[cfg(test)]
#[test]
fn a_full_journal_forgets_the_oldest_alarms_that_have_cleared() {
    use levee_shared::{Change, Time};
    let state_folder = tempfile::tempdir().unwrap();
    let mut journal = Journal::open(state_folder.path());
    for number in 0..MAX_ALARMS as u32 + 5 {
        let state = if number == 0 { Change::Raised } else { Change::Cleared };
        let event = AlarmEvent { id: format!("../{number}"), ..AlarmEvent::new(state, Time::from_seconds(number)) };
        journal.add_event("plant", true, &event);
    }
    let entries = Journal::open(state_folder.path()).folder.entries();
    assert_eq!((entries.len(), &*entries[0].latest().id, &*entries[1].latest().id), (MAX_ALARMS, "../0", "../6"));
}
