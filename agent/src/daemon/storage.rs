//! Everything that an agent keeps in its state folder, except the outbox.

use levee_shared::Now;

use super::checkpoints::Checkpoints;
use super::decision_tracker::DecisionTracker;
use super::fleet::Fleet;
use super::state_folder::StateFolder;
use crate::event::AlarmEvent;
use crate::journal::JournalWriter;

pub(super) struct Storage {
    pub checkpoints: Checkpoints,
    pub journal: JournalWriter,
    pub decision_tracker: DecisionTracker,
    pub folder: StateFolder,
}

impl Storage {
    pub fn new(folder: StateFolder) -> Self {
        let path = &folder.path;
        let (checkpoints, journal) = (Checkpoints::new(path), JournalWriter::open(path));
        Self { checkpoints, journal, decision_tracker: DecisionTracker::new(path), folder }
    }

    pub fn record(&mut self, fleet: &Fleet, detector: &str, event: &AlarmEvent) {
        let can_be_accepted = fleet.detectors.iter().any(|known| known.name() == detector && known.can_accept());
        self.journal.add_event(detector, can_be_accepted, event);
        self.checkpoints.has_events = true;
    }

    pub fn record_frames(&mut self, fleet: &mut Fleet) {
        for excerpt in fleet.detectors.iter_mut().flat_map(|detector| detector.take_excerpts()) {
            self.journal.add_frames(&excerpt);
        }
    }

    /// Returns whether decisions may have changed the detectors.
    pub fn update(&mut self, fleet: &mut Fleet, now: Now) -> bool {
        self.decision_tracker.update_outages(now, fleet);
        self.checkpoints.save_if_due(&fleet.detectors, now);
        self.decision_tracker.update_acceptances(fleet)
    }
}
