//! All that an agent keeps in its state folder, but the outbox.

use levee_shared::Now;

use super::deciding::Deciding;
use super::fleet::Fleet;
use super::memories::Memories;
use super::state_folder::StateFolder;
use crate::event::AlarmEvent;
use crate::journal::Journal;

pub(super) struct Storage {
    pub memories: Memories,
    pub journal: Journal,
    pub deciding: Deciding,
    pub folder: StateFolder,
}

impl Storage {
    pub fn new(folder: StateFolder) -> Self {
        let path = &folder.path;
        Self { memories: Memories::new(path), journal: Journal::open(path), deciding: Deciding::new(path), folder }
    }

    pub fn record(&mut self, fleet: &Fleet, detector: &str, event: &AlarmEvent) {
        let can_be_accepted = fleet.detectors.iter().any(|known| known.name() == detector && known.can_accept());
        self.journal.add_event(detector, can_be_accepted, event);
        self.memories.has_events = true;
    }

    pub fn record_frames(&mut self, fleet: &mut Fleet) {
        for excerpt in fleet.detectors.iter_mut().flat_map(|detector| detector.take_excerpts()) {
            self.journal.add_frames(&excerpt);
        }
    }

    /// Returns whether the detectors have had decisions to act on.
    pub fn update(&mut self, fleet: &mut Fleet, now: Now) -> bool {
        self.deciding.update_outages(now, fleet);
        self.memories.save_if_due(&fleet.detectors, now);
        self.deciding.update_acceptances(fleet)
    }
}
