//! The gateway's own record of recent alarms: for each, a file of its events and a CSV file of its frames.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::decisions::{self, Acceptance, Decision, MAX_ACCEPTANCES};
use crate::detector::AlarmExcerpt;
use crate::event::AlarmEvent;

/// Beyond either limit, the oldest cleared alarms are deleted.
const MAX_ALARMS: usize = 1000;
const MAX_BYTES: u64 = 64 << 20;
/// The limit for each of an alarm's two files. Beyond it, only the alarm's end is recorded.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// One line of an alarm's file.
#[derive(Serialize, Deserialize)]
struct Line {
    detector: String,
    can_be_accepted: bool,
    event: AlarmEvent,
}

/// The journal's events for one alarm.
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
        let events = [event].into_iter().chain(lines.map(|line| line.event)).collect();
        Some(Self { detector, can_be_accepted, events })
    }
}

/// The journal's folder. Files are named by the hash of an alarm's id, since the id is not a safe file name.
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

    /// Returns the alarm's detector and its acceptance, or fails if it cannot be accepted after the decisions in `log`.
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

    /// A copy of the frames as they were when the alarm was accepted. It is kept for as long as the acceptance is.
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

struct StoredAlarm {
    id: String,
    is_open: bool,
    bytes: u64,
}

/// Never syncs its files: only the outbox has to survive a power cut.
pub(crate) struct JournalWriter {
    pub folder: Folder,
    /// Oldest first.
    stored: VecDeque<StoredAlarm>,
    has_failed: bool,
}

impl JournalWriter {
    pub fn open(state_folder: &Path) -> Self {
        let folder = Folder::within(state_folder);
        let stored = |entry: Entry| {
            let latest = entry.latest();
            StoredAlarm { id: latest.id.clone(), is_open: latest.is_open(), bytes: folder.size(&latest.id) }
        };
        Self { stored: folder.entries().into_iter().map(stored).collect(), folder, has_failed: false }
    }

    pub fn knows(&self, id: &str) -> bool {
        self.stored.iter().any(|stored| stored.id == id)
    }

    pub fn add_event(&mut self, detector: &str, can_be_accepted: bool, event: &AlarmEvent) {
        match self.stored.iter_mut().rfind(|stored| stored.id == event.id) {
            Some(stored) => stored.is_open = event.is_open(),
            None => self.stored.push_back(StoredAlarm { id: event.id.clone(), is_open: event.is_open(), bytes: 0 }),
        }
        let line = Line { detector: detector.to_owned(), can_be_accepted, event: event.clone() };
        self.add(&event.id, self.folder.file(&event.id, "jsonl"), |_, length| {
            let is_recorded = length < MAX_FILE_BYTES || !event.is_open();
            Ok(if is_recorded { format!("\n{}", serde_json::to_string(&line)?) } else { String::new() })
        });
    }

    /// Skips frames whose columns differ from the file's, as they can after a model swap.
    pub fn add_frames(&mut self, excerpt: &AlarmExcerpt) {
        self.add(&excerpt.id, self.folder.frames(&excerpt.id), |file, length| {
            let mut header = String::new();
            BufReader::new(file).read_line(&mut header)?;
            Ok(match length {
                0 => excerpt.header() + &excerpt.rows(),
                1..MAX_FILE_BYTES if excerpt.header().starts_with(&header) => excerpt.rows(),
                _ => String::new(),
            })
        });
    }

    /// Appends the text that `more` returns, given the file and its length.
    fn add(&mut self, id: &str, path: PathBuf, more: impl FnOnce(&File, u64) -> Result<String>) {
        let Some(stored) = self.stored.iter_mut().rfind(|stored| stored.id == id) else { return };
        let append = || -> Result<()> {
            fs::create_dir_all(&self.folder.0)?;
            let mut file = File::options().create(true).read(true).append(true).open(&path)?;
            let text = more(&file, file.metadata()?.len())?;
            stored.bytes += text.len() as u64;
            Ok(file.write_all(text.as_bytes())?)
        };
        let result = append().with_context(|| format!("cannot write the journal {}", self.folder.0.display()));
        if let (false, Err(error)) = (std::mem::replace(&mut self.has_failed, result.is_err()), result) {
            log::warn!("{error:#}; detection goes on");
        }
        self.delete_oldest();
    }

    fn delete_oldest(&mut self) {
        while self.stored.len() > MAX_ALARMS || self.stored.iter().map(|stored| stored.bytes).sum::<u64>() > MAX_BYTES {
            let oldest = self.stored.iter().position(|stored| !stored.is_open).unwrap_or(0);
            let Some(StoredAlarm { id, .. }) = self.stored.remove(oldest) else { return };
            ["jsonl", "csv"].iter().for_each(|extension| _ = fs::remove_file(self.folder.file(&id, extension)));
        }
    }
}

#[cfg(test)]
#[test]
fn a_full_journal_forgets_the_oldest_alarms_that_have_cleared() {
    use levee_shared::{Change, Time};
    let state_folder = tempfile::tempdir().unwrap();
    let mut journal = JournalWriter::open(state_folder.path());
    for number in 0..MAX_ALARMS as u32 + 5 {
        let state = if number == 0 { Change::Raised } else { Change::Cleared };
        let event = AlarmEvent { id: format!("../{number}"), ..AlarmEvent::new(state, Time::from_seconds(number)) };
        journal.add_event("plant", true, &event);
    }
    let entries = JournalWriter::open(state_folder.path()).folder.entries();
    assert_eq!((entries.len(), &*entries[0].latest().id, &*entries[1].latest().id), (MAX_ALARMS, "../0", "../6"));
}
