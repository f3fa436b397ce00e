//! An attacker who has to keep one set of signals for the whole of each episode.

use std::ops::Range;

use anyhow::Result;
use levee_shared::end_of_alarm;
use rayon::prelude::*;

use super::search::Access;
use super::search::beam::{BeamSearch, Effort, Foothold};
use super::{Campaign, Limits, Outcome};
use crate::progress;

/// Sets times rows, for one rung: those that are grown from, and those that are tuned.
/// Every pair of the shortlist is tried in an episode of up to 1,500 detected rows.
const MAX_GROWN: usize = 100_000;
const MAX_TUNED: usize = 2_000;

#[derive(Clone, Debug)]
pub struct Steady {
    pub outcome: Outcome,
    /// The signals that were taken over in each episode.
    pub signals: Vec<Vec<usize>>,
}

impl Campaign<'_> {
    /// The outcome at each of the ascending `counts`.
    pub fn by_episode(&self, limits: &Limits, counts: &[usize]) -> Result<Vec<Steady>> {
        let episodes = self.before.frames.episodes();
        let bar = progress::bar("attacking episodes", episodes.len());
        let held = episodes.into_par_iter().map(|episode| self.hold(limits, episode, counts).inspect(|_| bar.inc(1)));
        let held = held.collect::<Result<Vec<_>>>()?;
        let at_level = |level: usize| {
            let rows = held.iter().flat_map(|(frames, best)| frames.iter().copied().zip(&best[level].attempts));
            let signals = held.iter().map(|(_, best)| best[level].signals.clone()).collect();
            Ok(Steady { outcome: self.confirm(limits, rows)?, signals })
        };
        (0..counts.len()).map(at_level).collect()
    }

    /// The episode's detected frames, and the set that leaves the fewest in alarm at each count.
    fn hold(&self, limits: &Limits, episode: Range<usize>, counts: &[usize]) -> Result<(Vec<usize>, Vec<Foothold>)> {
        let recorded = &self.before.frames;
        let is_target = |&frame: &usize| self.before.fails(frame) && recorded.is_complete(frame);
        let frames: Vec<_> = episode.clone().filter(is_target).collect();
        let rooms: Vec<_> = frames.iter().map(|&frame| limits.room(recorded.row(frame))).collect();
        let off_delay = self.subject.file.manifest.alarm.off_delay;
        let alarmed = |foothold: &&Foothold| {
            let shown = frames.iter().zip(&foothold.attempts).filter(|(_, attempt)| !attempt.is_hidden());
            frames_in_alarm(shown.map(|(&frame, _)| frame), off_delay, episode.end)
        };

        let target = &mut *self.subject.target()?;
        let (least, rows) = (Access::full(target).effort(), frames.len().max(1));
        let trials = (MAX_TUNED / rows).max(least.trials);
        let effort =
            Effort { first_beam: (MAX_GROWN / rows).max(least.first_beam), beam: trials / 4 + 2, trials, ..least };
        let mut ladder = BeamSearch::new(target, &rooms, &self.normals, effort)?;
        let mut best = ladder.footholds()[0].clone();
        let mut results = Vec::new();
        for &count in counts {
            while ladder.climb(target, count)? {
                best = [&best].into_iter().chain(ladder.footholds()).min_by_key(alarmed).unwrap_or(&best).clone();
            }
            results.push(best.clone());
        }
        Ok((frames, results))
    }
}

/// How many frames before `end` are in alarm, when each of the ascending `failing` holds it open for `off_delay` more.
fn frames_in_alarm(failing: impl DoubleEndedIterator<Item = usize>, off_delay: u32, end: usize) -> usize {
    let count =
        |(total, next): (usize, usize), frame: usize| (total + next.min(end_of_alarm(frame, off_delay)) - frame, frame);
    failing.rev().fold((0, end), count).0
}
