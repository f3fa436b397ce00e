//! Saves each detector's state to disk, so that a restart loses neither baselines nor evidence.
//!
//! To limit flash wear, a token bucket limits the rate of saves. Its tokens are units of time, and accrue in real time.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use levee_shared::Now;

use crate::detector::{Checkpoint, Detector};
use crate::outbox::{decode, encode};

const MAX_TOKENS: Duration = Duration::from_mins(30);

/// The tokens that a save takes, and the tokens that it must leave for more urgent saves.
#[derive(Clone, Copy)]
struct Price {
    cost: Duration,
    reserve: Duration,
}

const FOR_EVENTS: Price = Price { cost: Duration::from_mins(1), reserve: Duration::ZERO };
const FOR_EVIDENCE: Price = Price { cost: Duration::from_mins(1), reserve: Duration::from_mins(5) };
const FOR_BASELINES: Price = Price { cost: Duration::from_mins(5), reserve: Duration::from_mins(15) };

struct TokenBucket {
    tokens: Duration,
    uptime: Duration,
}

impl TokenBucket {
    fn try_spend(&mut self, price: Price, uptime: Duration) -> bool {
        self.tokens = MAX_TOKENS.min(self.tokens + uptime.saturating_sub(self.uptime));
        self.uptime = uptime;
        let has_enough = self.tokens >= price.cost + price.reserve;
        if has_enough {
            self.tokens -= price.cost;
        }
        has_enough
    }
}

/// The version of [`Checkpoint`]'s layout. A file of another version is ignored; the outbox still has the open alarms.
const VERSION: u32 = 2;

pub(super) struct Checkpoints {
    folder: PathBuf,
    bucket: TokenBucket,
    /// The revision of each detector when it was last saved.
    saved: Vec<(u64, usize)>,
    /// An alarm or advisory has changed since the last save.
    pub has_events: bool,
    /// Writing runs on a thread, since a sync can take a second on an SD card.
    writer: Option<JoinHandle<()>>,
}

impl Checkpoints {
    pub fn new(state_folder: &Path) -> Self {
        let bucket = TokenBucket { tokens: MAX_TOKENS, uptime: Duration::ZERO };
        Self { folder: state_folder.to_owned(), bucket, saved: Vec::new(), has_events: false, writer: None }
    }

    /// `None` unless the file is intact and belongs to the detector's present model.
    pub fn load(&self, detector: &Detector) -> Option<Checkpoint> {
        let mut bytes = fs::read(self.path(detector)).ok()?;
        let (version, model, checkpoint): (u32, String, Checkpoint) = decode(&mut bytes)?;
        (version == VERSION && model == detector.model().id()).then_some(checkpoint)
    }

    pub fn save_if_due(&mut self, detectors: &[Detector], now: Now) {
        self.saved.resize(detectors.len(), (0, 0));
        let mut changed = Vec::new();
        for (detector, &saved) in detectors.iter().zip(&self.saved) {
            if detector.revision() != saved && detector.has_checkpoint() {
                changed.push(detector);
            }
        }
        if changed.is_empty() || self.writer.as_ref().is_some_and(|writer| !writer.is_finished()) {
            return;
        }
        let price = match self.has_events {
            true => FOR_EVENTS,
            false if changed.iter().any(|detector| detector.has_evidence()) => FOR_EVIDENCE,
            false => FOR_BASELINES,
        };
        if self.bucket.try_spend(price, now.uptime) {
            self.writer = Some(thread::spawn(self.write_job(changed.into_iter())));
            (self.saved, self.has_events) = (detectors.iter().map(Detector::revision).collect(), false);
        }
    }

    pub fn save_now(&mut self, detectors: &[Detector]) {
        self.writer.take().map(JoinHandle::join);
        self.write_job(detectors.iter())();
    }

    /// Serialises the checkpoints now, and returns a job that writes them.
    fn write_job<'a, D: Iterator<Item = &'a Detector>>(&self, detectors: D) -> Box<dyn FnOnce() + Send> {
        let take = |detector: &Detector| {
            Some((self.path(detector), encode(&(VERSION, detector.model().id(), detector.memory()?))))
        };
        let files: Vec<_> = detectors.filter_map(take).collect();
        Box::new(move || {
            let write = |(path, bytes): (PathBuf, Result<Vec<u8>>)| levee_protocol::write_atomically(&path, &bytes?);
            if let Err(error) = files.into_iter().try_for_each(write) {
                log::warn!("{error:#}; after a restart, drift would be learnt afresh");
            }
        })
    }

    fn path(&self, detector: &Detector) -> PathBuf {
        let name: String = url::form_urlencoded::byte_serialize(detector.name().as_bytes()).collect();
        self.folder.join(format!("{name}.memory"))
    }
}

#[cfg(test)]
#[test]
fn no_reason_saves_more_than_once_a_minute_for_long_and_events_always_find_room() {
    let mut bucket = TokenBucket { tokens: MAX_TOKENS, uptime: Duration::ZERO };
    let saves = (0..86_400).filter(|&second| bucket.try_spend(FOR_EVIDENCE, Duration::from_secs(second))).count();
    assert_eq!(saves, 24 * 60 + 24);
    assert!(bucket.try_spend(FOR_EVENTS, Duration::from_hours(24)));
}
