//! Alarm events from the decision until the broker acknowledges them, and the alarms that are open.
//!
//! Memory holds the truth and the journal mirrors it, so a full disk costs durability and nothing else.

mod journal;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use journal::Journal;
pub(crate) use journal::{decode, encode};
use levee_shared::{Change, Time};
use serde::{Deserialize, Serialize};

use crate::event::{AlarmEvent, EventKind, to_json};

/// About 5 MB.
const MAX_PENDING: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutboxEntry {
    /// Rises from one letter to the next.
    pub number: u64,
    pub detector: String,
    pub change: Change,
    /// The event as it is published.
    pub json: String,
}

/// What the outbox reads of an event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Heading {
    id: String,
    pub kind: EventKind,
    time: Time,
}

impl OutboxEntry {
    pub fn heading(&self) -> Heading {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

#[derive(Debug, Serialize, Deserialize)]
enum Record {
    Posted(OutboxEntry),
    Removed(u64),
    /// The latest event of an open alarm or of a detector, carried over when the journal is rewritten.
    Open(OutboxEntry),
}

#[derive(Default)]
pub struct Outbox {
    pending: VecDeque<OutboxEntry>,
    /// The latest letter of each open alarm and advisory, by its detector and id.
    open: BTreeMap<(String, String), OutboxEntry>,
    /// The latest letter of each detector.
    latest: BTreeMap<String, OutboxEntry>,
    /// The journal had every event of earlier runs.
    is_complete: bool,
    last_number: u64,
    dropped: u64,
    journal: Option<Journal>,
}

impl Outbox {
    /// Takes up where the last run in `folder` stopped. [`Self::default`] lives in memory alone.
    pub fn open(folder: &Path) -> Self {
        let (journal, records) = Journal::open(folder.join("outbox"));
        let mut outbox = Self { is_complete: journal.was_complete, journal: Some(journal), ..Self::default() };
        records.into_iter().for_each(|record| outbox.apply(record));
        outbox.maintain(|_| {});
        outbox
    }

    /// Once this returns, the event survives the death of the process.
    pub fn post(&mut self, detector: &str, event: &AlarmEvent) {
        if self.pending.len() >= MAX_PENDING {
            self.make_room();
        }
        let (number, json) = (self.last_number + 1, to_json(event));
        self.commit(Record::Posted(OutboxEntry { number, detector: detector.to_owned(), change: event.state, json }));
    }

    pub fn acknowledge(&mut self, number: u64) {
        self.commit(Record::Removed(number));
    }

    /// The oldest unacknowledged letter that is newer than `number`.
    pub fn after(&self, number: u64) -> Option<&OutboxEntry> {
        self.pending.get(self.pending.partition_point(|letter| letter.number <= number))
    }

    /// The latest event of each of the detector's open alarms and advisories, oldest first.
    pub fn open_events(&self, detector: &str) -> Vec<AlarmEvent> {
        let letters = self.open.values().filter(|letter| letter.detector == detector);
        let mut events: Vec<AlarmEvent> =
            letters.filter_map(|letter| serde_json::from_str(&letter.json).ok()).collect();
        events.sort_by_key(|event| event.onset);
        events
    }

    /// The time of the detector's latest event.
    pub fn latest_time(&self, detector: &str) -> Option<Time> {
        self.latest.get(detector).map(|letter| letter.heading().time)
    }

    /// If it is not, an earlier run may have published events that this one does not know of.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Keeps an alarm open that has been learnt of, or renumbered, without an event.
    pub fn keep_open(&mut self, detector: &str, event: &AlarmEvent) {
        let letter =
            OutboxEntry { number: 0, detector: detector.to_owned(), change: event.state, json: to_json(event) };
        self.commit(Record::Open(letter));
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn is_durable(&self) -> bool {
        self.journal.as_ref().is_some_and(Journal::is_sound)
    }

    /// Has new events flushed to the disk in the background, so that they also survive a power cut.
    pub fn start_sync(&mut self) {
        self.journal.iter_mut().for_each(Journal::start_sync);
    }

    /// Tells how long finished syncs took, and rewrites a journal that has failed or is mostly dead records.
    pub fn maintain(&mut self, on_sync: impl FnMut(Duration)) {
        let Some(journal) = &mut self.journal else { return };
        journal.finished_syncs().into_iter().for_each(on_sync);
        if journal.needs_rewrite() {
            let pending = self.pending.iter().cloned().map(Record::Posted);
            let kept = self.latest.values().chain(self.open.values());
            journal.rewrite(pending.chain(kept.cloned().map(Record::Open)));
        }
    }

    /// Updates go first: without them, every alarm still has its start and its end.
    fn make_room(&mut self) {
        let oldest_update = self.pending.iter().find(|letter| letter.change == Change::Updated);
        let Some(number) = oldest_update.or(self.pending.front()).map(|letter| letter.number) else { return };
        if self.dropped.is_multiple_of(1000) {
            log::error!(
                "the outbox is full with {MAX_PENDING} events that the broker has not taken; dropping the oldest"
            );
        }
        self.dropped += 1;
        self.commit(Record::Removed(number));
    }

    fn commit(&mut self, record: Record) {
        if let Some(journal) = &mut self.journal {
            // To lose a removal only repeats an event, which is not worth a flash write of its own.
            journal.append(&record, !matches!(record, Record::Removed(_)));
        }
        self.apply(record);
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Posted(letter) => {
                self.apply(Record::Open(letter.clone()));
                self.pending.push_back(letter);
            }
            Record::Removed(number) => {
                let position = self.pending.binary_search_by_key(&number, |letter| letter.number);
                position.ok().and_then(|position| self.pending.remove(position));
            }
            Record::Open(letter) => {
                self.last_number = self.last_number.max(letter.number);
                if self.latest.get(&letter.detector).map_or(0, |latest| latest.number) < letter.number {
                    self.latest.insert(letter.detector.clone(), letter.clone());
                }
                let key = (letter.detector.clone(), letter.heading().id);
                match letter.change {
                    Change::Cleared => self.open.remove(&key),
                    _ => self.open.insert(key, letter),
                };
            }
        }
    }
}
