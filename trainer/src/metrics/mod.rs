//! How well a run's alarms match the labels.
//!
//! A frame whose label is unknown is left out. A frame that could not be judged is a false negative in an attack,
//! and is left out elsewhere.

mod confusion;
mod etapr;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::Duration;

use levee_history::{Frames, Label};

pub use self::confusion::{Confusion, share};
pub use self::etapr::Etapr;
use crate::scoring::Run;

const DAY: Duration = Duration::from_secs(86_400);
/// Labels are inexact, so an alarm this close to an attack is not false. The grace is clamped to `GRACE_FRAMES`.
const GRACE: Duration = Duration::from_mins(1);
const GRACE_FRAMES: [usize; 2] = [3, 60];

#[derive(Clone, Debug, PartialEq)]
pub struct Metrics {
    pub counts: Confusion,
    /// Frames whose label is unknown.
    pub unlabelled: usize,
    /// Frames in which no check could run.
    pub unjudged: usize,
    /// How many alarms were raised, and how many frames they lasted in all.
    pub alarms: usize,
    pub alarmed: usize,
    pub episodes: Vec<Episode>,
    /// The normal frames, away from any attack, that raised an alarm.
    pub false_alarms: Vec<usize>,
    pub advisories: usize,
    pub etapr: Etapr,
}

/// One labelled attack, and how the detector responded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Episode {
    pub frames: Range<usize>,
    /// Frames from its start to its first frame in alarm; `None` if it was missed.
    pub delay: Option<usize>,
    /// The same, counting only alarms that were raised during the attack.
    pub strict_delay: Option<usize>,
    /// How many of its frames were in alarm.
    pub alarmed: usize,
    /// How many of the alarmed frames belong to an alarm that was open before the attack began.
    pub inherited: usize,
    /// How many are credited to the attack; see [`Run::credited`].
    pub credited: usize,
    /// The alarms raised during the attack, or in the grace period after it.
    pub raised: usize,
}

impl Metrics {
    pub fn measure(frames: &Frames, run: &Run) -> Self {
        let labels = &frames.labels;
        let counted = (0..frames.len())
            .filter(|&frame| run.scores[frame].is_some() || run.alarms[frame] || labels[frame] == Label::Attack);
        let touches = |alarm: &Range<usize>, label| labels[alarm.clone()].contains(&label);
        let is_labelled = |alarm: &&Range<usize>| touches(alarm, Label::Normal) || touches(alarm, Label::Attack);
        let (attacks, grace) = (frames.episodes(), run.period.map_or(0, grace));
        let is_false = |&frame: &usize| {
            let nearby = &labels[frame.saturating_sub(grace)..labels.len().min(frame + grace + 1)];
            labels[frame] == Label::Normal && !nearby.contains(&Label::Attack)
        };
        Self {
            counts: Confusion::count(counted.map(|frame| (labels[frame], run.alarms[frame]))),
            unlabelled: labels.iter().filter(|&&label| label == Label::Unknown).count(),
            unjudged: run.scores.iter().filter(|score| score.is_none()).count(),
            alarms: run.raised.len(),
            advisories: run.advisories,
            alarmed: run.incidents.iter().map(Range::len).sum(),
            false_alarms: run.raised.iter().copied().filter(is_false).collect(),
            etapr: Etapr::measure(&attacks, &run.incidents.iter().filter(is_labelled).cloned().collect::<Vec<_>>()),
            episodes: attacks.into_iter().map(|attack| Episode::measure(attack, run, grace)).collect(),
        }
    }

    /// The baseline for every other figure: a detector that is always in alarm.
    pub fn always_alarm(frames: &Frames) -> Self {
        Self::measure(frames, &Run::from_alarms(vec![true; frames.len()]))
    }

    /// The attacks that raised a new alarm.
    pub fn caught(&self) -> usize {
        self.episodes.iter().filter(|episode| episode.raised > 0).count()
    }

    /// The mean over the attacks that were caught.
    pub fn alarms_per_attack(&self) -> f64 {
        share(self.episodes.iter().map(|episode| episode.raised).sum(), self.caught())
    }

    /// Recall over the frames that [`Run::credited`] counts.
    pub fn credited_recall(&self) -> f64 {
        share(self.episodes.iter().map(|episode| episode.credited).sum(), self.counts.attacks())
    }

    pub fn credited_attacks(&self) -> usize {
        self.episodes.iter().filter(|episode| episode.credited > 0).count()
    }

    /// BATADAL's ranking score: the mean of timeliness and balanced accuracy.
    pub fn s(&self) -> f64 {
        self.timeliness(|episode| episode.delay).midpoint(self.counts.balanced_accuracy())
    }

    /// [`Self::s`] with no credit, in either half, for an alarm that was open before an attack began.
    pub fn strict_s(&self) -> f64 {
        let inherited: usize = self.episodes.iter().map(|episode| episode.inherited).sum();
        let counts = Confusion {
            true_positives: self.counts.true_positives - inherited,
            false_negatives: self.counts.false_negatives + inherited,
            ..self.counts
        };
        self.timeliness(|episode| episode.strict_delay).midpoint(counts.balanced_accuracy())
    }

    /// Per day of normal running.
    pub fn false_alarms_per_day(&self, period: Duration) -> f64 {
        share(self.false_alarms.len(), self.counts.normals()) * DAY.div_duration_f64(period)
    }

    /// `S_TTD`: the mean share of an attack that is still to come at its first alarm.
    fn timeliness(&self, delay: impl Fn(&Episode) -> Option<usize>) -> f64 {
        let remaining = |episode| delay(episode).map_or(0.0, |delay| 1.0 - share(delay, episode.frames.len()));
        self.episodes.iter().map(remaining).sum::<f64>() / self.episodes.len().max(1) as f64
    }
}

fn grace(period: Duration) -> usize {
    (GRACE.div_duration_f64(period) as usize).clamp(GRACE_FRAMES[0], GRACE_FRAMES[1])
}

impl Episode {
    fn measure(frames: Range<usize>, run: &Run, grace: usize) -> Self {
        let alarmed_since = |since| run.alarmed_since(since, frames.clone());
        let delay = |since| alarmed_since(since).next().map(|frame| frame - frames.start);
        let raised_before = |end| run.raised.partition_point(|&frame| frame < end);
        let alarmed = alarmed_since(0).count();
        Self {
            delay: delay(0),
            strict_delay: delay(frames.start),
            alarmed,
            inherited: alarmed - alarmed_since(frames.start).count(),
            credited: run.credited(&frames),
            raised: raised_before(frames.end + grace) - raised_before(frames.start),
            frames,
        }
    }
}
