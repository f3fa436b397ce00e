//! The proof: a failing check that reads none of the attacker's signals fails whatever they send.

use std::ops::Range;

use anyhow::Result;
use levee_history::Frames;
use levee_onnx::Model;
use levee_shared::{Check, Manifest};

use super::hitting::smallest_hitting_set;
use crate::scoring::{Judged, Scorer};

/// The search for the cheapest set stops here.
pub const MOST_CERTIFIED: usize = 10;

/// Which checks keep the alarm open in each frame of a recording.
pub struct Failures {
    supports: Vec<Vec<usize>>,
    holding: Vec<Vec<usize>>,
    /// For each check, the frame before which its latest failure holds the alarm open.
    held_until: Vec<usize>,
    off_delay: usize,
}

impl Failures {
    pub fn new(model: &Model, frames: &Frames) -> Result<Self> {
        let mut failures = Self::none(model.manifest());
        Scorer::new(model).score(frames, |judged| {
            failures.note(&judged);
            Ok(())
        })?;
        Ok(failures)
    }

    /// Before the first frame.
    pub(super) fn none(manifest: &Manifest) -> Self {
        Self {
            supports: manifest.checks.iter().map(Check::signals).collect(),
            holding: Vec::new(),
            held_until: vec![0; manifest.checks.len()],
            off_delay: if manifest.period.is_some() { manifest.alarm.off_delay as usize } else { 0 },
        }
    }

    /// Takes the next frame.
    pub(super) fn note(&mut self, judged: &Judged<'_>) {
        let frame = self.holding.len();
        // An attacker could run the off-delay out with frames of its own in a gap.
        if judged.frame.skipped > 0 {
            self.held_until.fill(0);
        }
        let failing = self.held_until.iter_mut().zip(judged.judge.levels()).filter(|&(_, &level)| level > 1.0);
        failing.for_each(|(until, _)| *until = frame + 1 + self.off_delay);
        self.holding.push((0..self.supports.len()).filter(|&check| self.held_until[check] > frame).collect());
    }

    /// The fewest signals that could hide all of `frames`; `None` if that takes more than [`MOST_CERTIFIED`].
    pub fn cheapest(&self, frames: Range<usize>) -> Option<Vec<usize>> {
        smallest_hitting_set(&self.supports_in(frames), MOST_CERTIFIED)
    }

    /// The supports of the checks that keep the alarm open in any of `frames`.
    pub fn supports_in(&self, frames: Range<usize>) -> Vec<&[usize]> {
        let mut checks = self.holding[frames].concat();
        checks.sort_unstable();
        checks.dedup();
        checks.into_iter().map(|check| self.support(check)).collect()
    }

    /// The supports of the checks that keep the alarm open in `frame` whatever the holder of `signals` sends.
    pub fn out_of_reach(&self, frame: usize, signals: &[usize]) -> impl Iterator<Item = &[usize]> {
        let supports = self.holding[frame].iter().map(|&check| self.supports[check].as_slice());
        supports.filter(|support| support.iter().all(|signal| !signals.contains(signal)))
    }

    pub fn stands_against(&self, frame: usize, signals: &[usize]) -> bool {
        self.out_of_reach(frame, signals).next().is_some()
    }

    pub fn support(&self, check: usize) -> &[usize] {
        &self.supports[check]
    }
}
