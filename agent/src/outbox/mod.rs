//! Holds each alarm event until the broker acknowledges it, and remembers which alarms are open.
//!
//! The copy in memory is authoritative and a write-ahead log mirrors it, so a full disk costs only durability.

#[cfg(test)]
mod tests;
mod wal;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use levee_shared::{Change, Time};
use serde::{Deserialize, Serialize};
use wal::WriteAheadLog;
pub(crate) use wal::{decode, encode};

use crate::event::{AlarmEvent, EventKind, to_json};

/// About 5 MB.
const MAX_PENDING: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutboxEntry {
    /// Increases with each entry.
    pub number: u64,
    pub detector: String,
    pub change: Change,
    /// The event as it is published.
    pub json: String,
}

/// The fields of an event that the outbox needs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventHeader {
    id: String,
    pub kind: EventKind,
    time: Time,
}

impl OutboxEntry {
    pub fn header(&self) -> EventHeader {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

#[derive(Debug, Serialize, Deserialize)]
enum Record {
    Posted(OutboxEntry),
    Removed(u64),
    /// The latest event of an open alarm or of a detector, carried over when the log is rewritten.
    Open(OutboxEntry),
}

#[derive(Default)]
pub struct Outbox {
    pending: VecDeque<OutboxEntry>,
    /// The latest entry of each open alarm and advisory, by its detector and id.
    open: BTreeMap<(String, String), OutboxEntry>,
    /// The latest entry of each detector.
    latest: BTreeMap<String, OutboxEntry>,
    is_complete: bool,
    last_number: u64,
    dropped: u64,
    wal: Option<WriteAheadLog>,
}

impl Outbox {
    /// Restores the outbox of the last run in `folder`. [`Self::default`] gives one that is only in memory.
    pub fn open(folder: &Path) -> Self {
        let (wal, records) = WriteAheadLog::open(folder.join("outbox"));
        let mut outbox = Self { is_complete: wal.was_complete, wal: Some(wal), ..Self::default() };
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

    /// The oldest unacknowledged entry that is newer than `number`.
    pub fn after(&self, number: u64) -> Option<&OutboxEntry> {
        self.pending.get(self.pending.partition_point(|entry| entry.number <= number))
    }

    /// The latest event of each of the detector's open alarms and advisories, oldest first.
    pub fn open_events(&self, detector: &str) -> Vec<AlarmEvent> {
        let entries = self.open.values().filter(|entry| entry.detector == detector);
        let mut events: Vec<AlarmEvent> = entries.filter_map(|entry| serde_json::from_str(&entry.json).ok()).collect();
        events.sort_by_key(|event| event.onset);
        events
    }

    /// The time of the detector's latest event.
    pub fn latest_time(&self, detector: &str) -> Option<Time> {
        self.latest.get(detector).map(|entry| entry.header().time)
    }

    /// Whether the log had every event of earlier runs. If not, they may have published events unknown to this run.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Records a recovered or renumbered alarm as open, without queueing an event for the broker.
    pub fn keep_open(&mut self, detector: &str, event: &AlarmEvent) {
        let entry = OutboxEntry { number: 0, detector: detector.to_owned(), change: event.state, json: to_json(event) };
        self.commit(Record::Open(entry));
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn is_durable(&self) -> bool {
        self.wal.as_ref().is_some_and(WriteAheadLog::is_writable)
    }

    /// Starts syncing new events to the disk in the background, so that they also survive a power cut.
    pub fn start_sync(&mut self) {
        self.wal.iter_mut().for_each(WriteAheadLog::start_sync);
    }

    /// Reports how long finished syncs took, and rewrites the log if it has failed or is mostly obsolete records.
    pub fn maintain(&mut self, on_sync: impl FnMut(Duration)) {
        let Some(wal) = &mut self.wal else { return };
        wal.finished_syncs().into_iter().for_each(on_sync);
        if wal.needs_rewrite() {
            let pending = self.pending.iter().cloned().map(Record::Posted);
            let kept = self.latest.values().chain(self.open.values());
            wal.rewrite(pending.chain(kept.cloned().map(Record::Open)));
        }
    }

    /// Drops updates first, since without them every alarm still has its start and its end.
    fn make_room(&mut self) {
        let oldest_update = self.pending.iter().find(|entry| entry.change == Change::Updated);
        let Some(number) = oldest_update.or(self.pending.front()).map(|entry| entry.number) else { return };
        if self.dropped.is_multiple_of(1000) {
            log::error!(
                "the outbox is full with {MAX_PENDING} events that the broker has not taken; dropping the oldest"
            );
        }
        self.dropped += 1;
        self.commit(Record::Removed(number));
    }

    fn commit(&mut self, record: Record) {
        if let Some(wal) = &mut self.wal {
            // Losing a removal only repeats an event, so a removal is not worth a sync of its own.
            wal.append(&record, !matches!(record, Record::Removed(_)));
        }
        self.apply(record);
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Posted(entry) => {
                self.apply(Record::Open(entry.clone()));
                self.pending.push_back(entry);
            }
            Record::Removed(number) => {
                let position = self.pending.binary_search_by_key(&number, |entry| entry.number);
                position.ok().and_then(|position| self.pending.remove(position));
            }
            Record::Open(entry) => {
                self.last_number = self.last_number.max(entry.number);
                if self.latest.get(&entry.detector).map_or(0, |latest| latest.number) < entry.number {
                    self.latest.insert(entry.detector.clone(), entry.clone());
                }
                let key = (entry.detector.clone(), entry.header().id);
                match entry.change {
                    Change::Cleared => self.open.remove(&key),
                    _ => self.open.insert(key, entry),
                };
            }
        }
    }
}
