//! Keeps what each detector has learnt and gathered, so that a restart forgets neither drift nor evidence.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use levee_shared::Now;

use crate::detector::{Detector, Memory};
use crate::outbox::{decode, encode};

/// Flash wears, so saves are paid for from a budget that grows with time, up to this much.
const MAX_BUDGET: Duration = Duration::from_mins(30);

/// Why a save is wanted: what it costs, and how much of the budget it has to leave for better reasons.
#[derive(Clone, Copy)]
struct Price {
    cost: Duration,
    reserve: Duration,
}

const FOR_EVENTS: Price = Price { cost: Duration::from_mins(1), reserve: Duration::ZERO };
const FOR_EVIDENCE: Price = Price { cost: Duration::from_mins(1), reserve: Duration::from_mins(5) };
const FOR_BASELINES: Price = Price { cost: Duration::from_mins(5), reserve: Duration::from_mins(15) };

struct Budget {
    left: Duration,
    uptime: Duration,
}

impl Budget {
    fn pay(&mut self, price: Price, uptime: Duration) -> bool {
        self.left = MAX_BUDGET.min(self.left + uptime.saturating_sub(self.uptime));
        self.uptime = uptime;
        let can_pay = self.left >= price.cost + price.reserve;
        if can_pay {
            self.left -= price.cost;
        }
        can_pay
    }
}

/// Of the layout of [`Memory`]. A file of another is passed over, and the outbox still has the open alarms.
const VERSION: u32 = 2;

pub(super) struct Memories {
    folder: PathBuf,
    budget: Budget,
    /// The revision of each detector when it was last saved.
    saved: Vec<(u64, usize)>,
    /// An alarm or advisory has changed since then.
    pub has_events: bool,
    /// A sync can take a second on an SD card, which the scoring loop does not have.
    writer: Option<JoinHandle<()>>,
}

impl Memories {
    pub fn new(state_folder: &Path) -> Self {
        let budget = Budget { left: MAX_BUDGET, uptime: Duration::ZERO };
        Self { folder: state_folder.to_owned(), budget, saved: Vec::new(), has_events: false, writer: None }
    }

    /// `None` unless the file is whole and of this very model.
    pub fn load(&self, detector: &Detector) -> Option<Memory> {
        let mut bytes = fs::read(self.path(detector)).ok()?;
        let (version, model, memory): (u32, String, Memory) = decode(&mut bytes)?;
        (version == VERSION && model == detector.model().id()).then_some(memory)
    }

    pub fn save_if_due(&mut self, detectors: &[Detector], now: Now) {
        self.saved.resize(detectors.len(), (0, 0));
        let is_changed =
            |(detector, saved): &(&Detector, &(u64, usize))| detector.revision() != **saved && detector.has_memory();
        let changed = || detectors.iter().zip(&self.saved).filter(is_changed).map(|(detector, _)| detector);
        let price = match () {
            () if changed().next().is_none() || self.writer.as_ref().is_some_and(|writer| !writer.is_finished()) => {
                return;
            }
            () if self.has_events => FOR_EVENTS,
            () if changed().any(Detector::has_evidence) => FOR_EVIDENCE,
            () => FOR_BASELINES,
        };
        if self.budget.pay(price, now.uptime) {
            self.writer = Some(thread::spawn(self.writing(changed())));
            (self.saved, self.has_events) = (detectors.iter().map(Detector::revision).collect(), false);
        }
    }

    pub fn save_now(&mut self, detectors: &[Detector]) {
        self.writer.take().map(JoinHandle::join);
        self.writing(detectors.iter())();
    }

    /// Takes the memories now, and writes them when called.
    fn writing<'a, D: Iterator<Item = &'a Detector>>(&self, detectors: D) -> Box<dyn FnOnce() + Send> {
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
    let mut budget = Budget { left: MAX_BUDGET, uptime: Duration::ZERO };
    let saves = (0..86_400).filter(|&second| budget.pay(FOR_EVIDENCE, Duration::from_secs(second))).count();
    assert_eq!(saves, 24 * 60 + 24);
    assert!(budget.pay(FOR_EVENTS, Duration::from_hours(24)));
}
