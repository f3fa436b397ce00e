//! Follows the log of operators' decisions, and applies its outages and acceptances to the detectors.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use levee_shared::Now;

use super::fleet::Fleet;
use crate::decisions::{self, Acceptance, Action, Decision, Outage, Subject};
use crate::detector::Event;
use crate::journal;

pub(super) struct DecisionTracker {
    state_folder: PathBuf,
    /// The length of the log when it was last read.
    length: Option<u64>,
    decisions: Vec<Decision>,
    /// For each detector: every outage, and those in force.
    outages: Vec<(Vec<Outage>, Vec<Outage>)>,
    /// The models have changed, or the decisions have, since acceptances were applied.
    pub is_stale: bool,
}

impl DecisionTracker {
    pub fn new(state_folder: &Path) -> Self {
        let (decisions, outages) = Default::default();
        Self { state_folder: state_folder.to_owned(), length: None, decisions, outages, is_stale: true }
    }

    /// Rereads the log if it has changed, and starts and ends outages. An unreadable log changes nothing.
    pub fn update_outages(&mut self, now: Now, fleet: &mut Fleet) {
        let length = decisions::path(&self.state_folder).metadata().map_or(0, |file| file.len());
        let before = self.length.replace(length);
        if before != Some(length) {
            match decisions::read(&self.state_folder) {
                Ok(decisions) => self.take(decisions, before.is_none(), fleet),
                Err(error) => log::error!("{error:#}"),
            }
        }
        for (detector, (all, in_force)) in fleet.detectors.iter_mut().zip(&mut self.outages) {
            let wanted: Vec<_> = all.iter().filter(|outage| outage.is_in_force(now.wall)).cloned().collect();
            for ended in in_force.iter().filter(|old| wanted.iter().all(|new| new.subject != old.subject)) {
                match &ended.subject {
                    Subject::Signal(name) => log::info!("{}: the shelving of {name} has ended", detector.name()),
                    _ => log::info!("{}: the maintenance has ended", detector.name()),
                }
            }
            if wanted != *in_force {
                detector.set_outages(wanted.clone());
                *in_force = wanted;
            }
        }
    }

    fn take(&mut self, decisions: Vec<Decision>, is_first: bool, fleet: &Fleet) {
        for decision in decisions.iter().skip(self.decisions.len()).filter(|_| !is_first) {
            log::warn!("{}: {}", decision.detector.as_deref().unwrap_or("every detector"), decision.describe());
            if let Action::Unaccept { id } = &decision.action {
                _ = fs::remove_file(journal::Folder::within(&self.state_folder).accepted_frames(id));
            }
        }
        self.outages.resize_with(fleet.detectors.len(), Default::default);
        for (detector, (all, _)) in fleet.detectors.iter().zip(&mut self.outages) {
            *all = decisions::outages(decisions.iter().filter(|decision| decision.is_for(detector.name())));
        }
        (self.decisions, self.is_stale) = (decisions, true);
    }

    pub fn has_acceptances(&self) -> bool {
        !decisions::acceptances(&self.decisions).is_empty()
    }

    /// Requires the journal to be up to date. Returns whether anything may have changed.
    pub fn update_acceptances(&mut self, fleet: &mut Fleet) -> bool {
        if !std::mem::take(&mut self.is_stale) {
            return false;
        }
        let accepted = decisions::acceptances(&self.decisions);
        fleet.for_each(|detector, output| {
            detector.retain_accepted(|id| accepted.iter().any(|(_, acceptance)| acceptance.id == id));
            for (decision, acceptance) in &accepted {
                if decision.is_for(detector.name()) && !detector.has_accepted(&acceptance.id) {
                    let frames = self.frames_of(acceptance);
                    let result = frames.and_then(|frames| detector.accept(acceptance, &decision.by, &frames, output));
                    if let Err(error) = result {
                        output.events.push(Event::Error(format!("cannot accept {:?}: {error:#}", acceptance.id)));
                    }
                }
            }
        });
        true
    }

    /// Tells the command that made the latest decision that it has been acted on.
    pub fn acknowledge(&self) {
        if !self.decisions.is_empty() {
            _ = decisions::note_applied(&self.state_folder, self.decisions.len());
        }
    }

    /// The first call saves a copy of the alarm's frames, so that later frames never count as accepted.
    fn frames_of(&self, acceptance: &Acceptance) -> Result<Vec<u8>> {
        let folder = journal::Folder::within(&self.state_folder);
        let kept = folder.accepted_frames(&acceptance.id);
        if acceptance.drift.is_some() {
            return Ok(Vec::new());
        }
        fs::read(&kept).or_else(|_| {
            let frames = fs::read(folder.frames(&acceptance.id)).context("the journal has none of its frames")?;
            levee_protocol::write_atomically(&kept, &frames).map(|()| frames)
        })
    }
}
