//! The proof: a failing check that reads none of the attacker's signals fails whatever they send.

mod hitting_set;

use std::ops::Range;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::Model;
use levee_shared::{Check, Manifest, end_of_alarm};

pub use self::hitting_set::smallest_hitting_set;
use crate::metrics::share;
use crate::scoring::{JudgedFrame, MAX_EARLY_FRAMES, Onsets, Scorer};

/// The search for the cheapest set stops here.
pub const MAX_CERTIFIED: usize = 10;

/// Which checks keep an alarm active in each frame of a recording.
///
/// In a labelled attack, only the checks of an alarm that was raised since its first signs count.
pub struct Failures {
    supports: Vec<Vec<usize>>,
    holding: Vec<Vec<usize>>,
    /// The checks whose latest failure still holds an alarm, in order.
    held: Vec<Held>,
    onsets: Onsets,
    attacks: Vec<Range<usize>>,
    off_delays: Vec<u32>,
    is_timed: bool,
    /// The normal frames, and how many of them are in alarm.
    normal_frames: [usize; 2],
}

struct Held {
    check: usize,
    /// The frame before which it holds its alarm, and the frame that raised that alarm.
    until: usize,
    raised: usize,
}

impl Failures {
    pub fn new(model: &Model, frames: &Frames) -> Result<Self> {
        let mut failures = Self::none(model.manifest(), frames.episodes());
        let mut labels = frames.labels.iter();
        Scorer::new(model).score(frames, |judged| {
            if labels.next() == Some(&Label::Normal) {
                failures.normal_frames[0] += 1;
                failures.normal_frames[1] += usize::from(judged.alarm);
            }
            failures.note(&judged);
            Ok(())
        })?;
        Ok(failures)
    }

    /// Before the first frame.
    pub fn none(manifest: &Manifest, attacks: Vec<Range<usize>>) -> Self {
        let off_delay = |check| if manifest.is_classifier() { 0 } else { manifest.alarm.least_off_delay(check) };
        Self {
            supports: manifest.checks.iter().map(Check::signals).collect(),
            holding: Vec::new(),
            held: Vec::new(),
            onsets: Onsets::default(),
            attacks,
            off_delays: manifest.checks.iter().map(off_delay).collect(),
            is_timed: !manifest.is_classifier(),
            normal_frames: [0; 2],
        }
    }

    /// Takes the next frame.
    pub fn note(&mut self, judged: &JudgedFrame<'_>) {
        let frame = self.holding.len();
        self.onsets.note(judged.judge, frame);
        // An attacker could run the off-delay out with frames of its own in a gap.
        self.held.retain(|held| held.until > frame && judged.frame.skipped == 0);
        for (check, onset) in judged.judge.failures() {
            let held =
                Held { check, until: end_of_alarm(frame, self.off_delays[check]), raised: self.onsets.frame(onset) };
            match self.held.binary_search_by_key(&check, |held| held.check) {
                Ok(position) => self.held[position] = held,
                Err(position) => self.held.insert(position, held),
            }
        }

        let attack = self.attacks.get(self.attacks.partition_point(|attack| attack.end <= frame));
        let attack = attack.filter(|attack| self.is_timed && attack.contains(&frame));
        let since = attack.map_or(0, |attack| attack.start.saturating_sub(MAX_EARLY_FRAMES));
        self.holding.push(self.held.iter().filter(|held| held.raised >= since).map(|held| held.check).collect());
    }

    /// The share of normal frames in alarm.
    pub fn normal_time_in_alarm(&self) -> f64 {
        share(self.normal_frames[1], self.normal_frames[0])
    }

    /// The fewest signals that could hide all of `frames`; `None` if that takes more than [`MAX_CERTIFIED`].
    pub fn cheapest(&self, frames: Range<usize>) -> Option<Vec<usize>> {
        smallest_hitting_set(&self.supports_in(frames), MAX_CERTIFIED)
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
