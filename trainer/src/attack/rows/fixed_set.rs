//! An attacker who has to keep one set of signals for the whole of each episode.

use std::ops::Range;

use anyhow::Result;
use levee_shared::end_of_alarm;
use rayon::prelude::*;

use super::search::Access;
use super::search::beam::{BeamSearch, Candidate, Effort};
use super::{AttackResult, Campaign, Limits};
use crate::progress;

/// Limits on candidates times rows at each size of the beam search: for those that are extended, and that are tuned.
/// Every pair of the shortlist is tried in an episode of up to 1,500 detected rows.
const MAX_GROWN: usize = 100_000;
const MAX_TUNED: usize = 2_000;

#[derive(Clone, Debug)]
pub struct FixedSetOutcome {
    pub outcome: AttackResult,
    /// The signals that were taken over in each episode.
    pub signals: Vec<Vec<usize>>,
}

impl Campaign<'_> {
    /// The outcome at each of the ascending `counts`.
    pub fn by_episode(&self, limits: &Limits, counts: &[usize]) -> Result<Vec<FixedSetOutcome>> {
        let episodes = self.before.frames.episodes();
        let bar = progress::bar("attacking episodes", episodes.len());
        let results =
            episodes.into_par_iter().map(|episode| self.search(limits, episode, counts).inspect(|_| bar.inc(1)));
        let results = results.collect::<Result<Vec<_>>>()?;
        let at_level = |level: usize| {
            let rows = results.iter().flat_map(|(frames, best)| frames.iter().copied().zip(&best[level].attempts));
            let signals = results.iter().map(|(_, best)| best[level].signals.clone()).collect();
            Ok(FixedSetOutcome { outcome: self.confirm(limits, rows)?, signals })
        };
        (0..counts.len()).map(at_level).collect()
    }

    /// The episode's detected frames, and for each of `counts` the set that leaves the fewest frames in alarm.
    fn search(&self, limits: &Limits, episode: Range<usize>, counts: &[usize]) -> Result<(Vec<usize>, Vec<Candidate>)> {
        let recorded = &self.before.frames;
        let is_target = |&frame: &usize| self.before.fails(frame) && recorded.is_complete(frame);
        let frames: Vec<_> = episode.clone().filter(is_target).collect();
        let sets: Vec<_> = frames.iter().map(|&frame| limits.feasible_set(recorded.row(frame))).collect();
        let off_delay = self.victim.file.manifest.alarm.off_delay;
        let alarmed = |candidate: &&Candidate| {
            let shown = frames.iter().zip(&candidate.attempts).filter(|(_, attempt)| !attempt.is_hidden());
            frames_in_alarm(shown.map(|(&frame, _)| frame), off_delay, episode.end)
        };

        let target = &mut *self.victim.target()?;
        let (least, rows) = (Access::full(target).effort(), frames.len().max(1));
        let trials = (MAX_TUNED / rows).max(least.trials);
        let effort =
            Effort { first_width: (MAX_GROWN / rows).max(least.first_width), width: trials / 4 + 2, trials, ..least };
        let mut beam = BeamSearch::new(target, &sets, &self.normals, effort)?;
        let mut best = beam.candidates()[0].clone();
        let mut results = Vec::new();
        for &count in counts {
            while beam.grow(target, count)? {
                best = [&best].into_iter().chain(beam.candidates()).min_by_key(alarmed).unwrap_or(&best).clone();
            }
            results.push(best.clone());
        }
        Ok((frames, results))
    }
}

/// How many frames before `end` are in alarm, given the `failing` frames in ascending order.
fn frames_in_alarm(failing: impl DoubleEndedIterator<Item = usize>, off_delay: u32, mut end: usize) -> usize {
    let mut total = 0;
    for frame in failing.rev() {
        total += end.min(end_of_alarm(frame, off_delay)) - frame;
        end = frame;
    }
    total
}
