//! The certificate: a failing check that reads none of the attacker's signals fails whatever the attacker sends. So
//! hiding a frame takes a hitting set of the supports of all the checks that keep an alarm active in it.

mod hitting_set;

use std::ops::Range;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::Model;
use levee_shared::{Check, Manifest, end_of_alarm};

pub use self::hitting_set::smallest_hitting_set;
use crate::metrics::share;
use crate::scoring::{JudgedFrame, MAX_EARLY_FRAMES, Onsets, Scorer};

/// The largest hitting set that is searched for.
pub const MAX_CERTIFIED: usize = 10;

/// Which checks keep an alarm active in each frame of a recording.
///
/// In a labelled attack, an alarm counts only if it was raised at most [`MAX_EARLY_FRAMES`] before the attack began.
pub struct Failures {
    supports: Vec<Vec<usize>>,
    active_by_frame: Vec<Vec<usize>>,
    /// The checks that are failing or within their off-delay, sorted by index.
    active: Vec<ActiveCheck>,
    onsets: Onsets,
    attacks: Vec<Range<usize>>,
    off_delays: Vec<u32>,
    is_timed: bool,
    normal_frames: usize,
    normal_frames_in_alarm: usize,
}

struct ActiveCheck {
    check: usize,
    /// The first frame after the check's off-delay, and the frame that raised its alarm.
    until: usize,
    raised: usize,
}

impl Failures {
    pub fn new(model: &Model, frames: &Frames) -> Result<Self> {
        let mut failures = Self::empty(model.manifest(), frames.episodes());
        let mut labels = frames.labels.iter();
        Scorer::new(model).score(frames, |judged| {
            if labels.next() == Some(&Label::Normal) {
                failures.normal_frames += 1;
                failures.normal_frames_in_alarm += usize::from(judged.alarm);
            }
            failures.push(&judged);
            Ok(())
        })?;
        Ok(failures)
    }

    pub fn empty(manifest: &Manifest, attacks: Vec<Range<usize>>) -> Self {
        let off_delay = |check| if manifest.is_classifier() { 0 } else { manifest.alarm.least_off_delay(check) };
        Self {
            supports: manifest.checks.iter().map(Check::signals).collect(),
            active_by_frame: Vec::new(),
            active: Vec::new(),
            onsets: Onsets::default(),
            attacks,
            off_delays: manifest.checks.iter().map(off_delay).collect(),
            is_timed: !manifest.is_classifier(),
            normal_frames: 0,
            normal_frames_in_alarm: 0,
        }
    }

    pub fn push(&mut self, judged: &JudgedFrame<'_>) {
        let frame = self.active_by_frame.len();
        self.onsets.note(judged.judge, frame);
        // A gap ends every off-delay, since an attacker could fill the gap with frames until the delay ran out.
        self.active.retain(|active| active.until > frame && judged.frame.skipped == 0);
        for (check, onset) in judged.judge.failures() {
            let until = end_of_alarm(frame, self.off_delays[check]);
            let active = ActiveCheck { check, until, raised: self.onsets.frame(onset) };
            match self.active.binary_search_by_key(&check, |active| active.check) {
                Ok(position) => self.active[position] = active,
                Err(position) => self.active.insert(position, active),
            }
        }

        let attack = self.attacks.get(self.attacks.partition_point(|attack| attack.end <= frame));
        let attack = attack.filter(|attack| self.is_timed && attack.contains(&frame));
        let since = attack.map_or(0, |attack| attack.start.saturating_sub(MAX_EARLY_FRAMES));
        let credited = self.active.iter().filter(|active| active.raised >= since);
        self.active_by_frame.push(credited.map(|active| active.check).collect());
    }

    pub fn normal_time_in_alarm(&self) -> f64 {
        share(self.normal_frames_in_alarm, self.normal_frames)
    }

    /// The fewest signals that could hide all of `frames`; `None` if that takes more than [`MAX_CERTIFIED`].
    pub fn cheapest(&self, frames: Range<usize>) -> Option<Vec<usize>> {
        smallest_hitting_set(&self.supports_in(frames), MAX_CERTIFIED)
    }

    /// The supports of the checks that keep the alarm open in any of `frames`.
    pub fn supports_in(&self, frames: Range<usize>) -> Vec<&[usize]> {
        let mut checks = self.active_by_frame[frames].concat();
        checks.sort_unstable();
        checks.dedup();
        checks.into_iter().map(|check| self.support(check)).collect()
    }

    /// The supports of the checks that keep the alarm open in `frame` whatever the holder of `signals` sends.
    pub fn out_of_reach(&self, frame: usize, signals: &[usize]) -> impl Iterator<Item = &[usize]> {
        let supports = self.active_by_frame[frame].iter().map(|&check| self.supports[check].as_slice());
        supports.filter(|support| support.iter().all(|signal| !signals.contains(signal)))
    }

    pub fn is_certified(&self, frame: usize, signals: &[usize]) -> bool {
        self.out_of_reach(frame, signals).next().is_some()
    }

    pub fn support(&self, check: usize) -> &[usize] {
        &self.supports[check]
    }
}
