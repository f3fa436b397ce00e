//! Everything that an agent keeps in its state folder, except the outbox.

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use levee_shared::Now;

use super::checkpoints::Checkpoints;
use super::decision_tracker::DecisionTracker;
use super::fleet::Fleet;
use super::state_folder::StateFolder;
use crate::detector::Detector;
use crate::event::AlarmEvent;
use crate::journal::JournalWriter;

/// Only when this many writes to the journal are waiting does the agent wait for the disk.
const MAX_JOURNAL_JOBS: usize = 1000;

type JournalJob = Box<dyn FnOnce(&mut JournalWriter) + Send>;

pub(super) struct Storage {
    pub checkpoints: Checkpoints,
    journal: SyncSender<JournalJob>,
    pub decision_tracker: DecisionTracker,
    pub folder: StateFolder,
}

impl Storage {
    pub fn new(folder: StateFolder) -> Self {
        let path = &folder.path;
        let (checkpoints, journal) = (Checkpoints::new(path), spawn_journal(path.clone()));
        Self { checkpoints, journal, decision_tracker: DecisionTracker::new(path), folder }
    }

    pub fn record(&mut self, fleet: &Fleet, detector: &str, event: &AlarmEvent) {
        let can_be_accepted = fleet.detectors.iter().any(|known| known.name() == detector && known.can_accept());
        let (detector, event) = (detector.to_owned(), event.clone());
        self.in_journal(move |journal| journal.add_event(&detector, can_be_accepted, &event));
        self.checkpoints.has_events = true;
    }

    /// Records an alarm that an earlier run left open, unless that run did.
    pub fn record_if_new(&self, detector: &Detector, event: &AlarmEvent) {
        let (name, can_be_accepted, event) = (detector.name().to_owned(), detector.can_accept(), event.clone());
        self.in_journal(move |journal| {
            if !journal.knows(&event.id) {
                journal.add_event(&name, can_be_accepted, &event);
            }
        });
    }

    pub fn record_frames(&self, fleet: &mut Fleet) {
        let excerpts: Vec<_> = fleet.detectors.iter_mut().flat_map(|detector| detector.take_excerpts()).collect();
        if !excerpts.is_empty() {
            self.in_journal(move |journal| excerpts.iter().for_each(|excerpt| journal.add_frames(excerpt)));
        }
    }

    pub fn wait_for_journal(&self) {
        let (done, wait) = mpsc::channel::<()>();
        self.in_journal(move |_| drop(done));
        _ = wait.recv();
    }

    /// Returns whether decisions may have changed the detectors.
    pub fn update(&mut self, fleet: &mut Fleet, now: Now) -> bool {
        self.decision_tracker.update_outages(now, fleet);
        self.checkpoints.save_if_due(&fleet.detectors, now);
        // Only an acceptance reads the journal, so without one the agent's start does not wait for it to open.
        if self.decision_tracker.is_stale && self.decision_tracker.has_acceptances() {
            self.wait_for_journal();
        }
        self.decision_tracker.update_acceptances(fleet)
    }

    fn in_journal(&self, job: impl FnOnce(&mut JournalWriter) + Send + 'static) {
        _ = self.journal.send(Box::new(job));
    }
}

/// The journal has a thread of its own, so that neither a slow disk nor writing out numbers delays the next alarm.
fn spawn_journal(state_folder: PathBuf) -> SyncSender<JournalJob> {
    let (sender, jobs) = mpsc::sync_channel::<JournalJob>(MAX_JOURNAL_JOBS);
    thread::spawn(move || {
        let mut journal = JournalWriter::open(&state_folder);
        jobs.into_iter().for_each(|job| job(&mut journal));
    });
    sender
}
