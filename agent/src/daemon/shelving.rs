//! Keeps the detectors in step with the list of shelves, and logs each change.

use std::path::Path;

use levee_shared::Now;

use super::fleet::Fleet;
use crate::shelves::{self, Shelf};

#[derive(Default)]
pub(super) struct Shelving {
    in_force: Vec<Shelf>,
    is_unreadable: bool,
}

impl Shelving {
    /// A list that cannot be read shelves nothing.
    pub fn update(&mut self, state_folder: &Path, now: Now, fleet: &mut Fleet) {
        let read = shelves::read(state_folder, now.wall);
        if let (false, Err(error)) = (std::mem::replace(&mut self.is_unreadable, read.is_err()), &read) {
            log::error!("{error:#}; no signal is shelved");
        }
        let shelves = read.unwrap_or_default();
        if shelves == self.in_force {
            return;
        }
        for Shelf { detector, signal, .. } in self.in_force.iter().filter(|old| !shelves.contains(old)) {
            log::info!("{detector}: the shelving of {signal} has ended");
        }
        for Shelf { detector, signal, until, reason, .. } in shelves.iter().filter(|new| !self.in_force.contains(new)) {
            log::warn!("{detector}: {signal} is shelved until {until:.0} ({reason:?})");
        }
        fleet.for_each(|detector, _| {
            let own = shelves.iter().filter(|shelf| shelf.detector == detector.name()).cloned().collect();
            detector.shelve(own);
        });
        self.in_force = shelves;
    }
}
