//! The result of an attack, measured by scoring the concealed recording with the exported model.

use anyhow::Result;
use levee_history::Frames;
use levee_onnx::Model;
use levee_shared::fails;

use crate::metrics::{Metrics, share};
use crate::scoring::{self, Run};

/// A recording, with the scores, alarms and metrics that the model gives it.
#[derive(Clone, Debug)]
pub struct ScoredRecording {
    pub frames: Frames,
    pub run: Run,
    pub metrics: Metrics,
}

impl ScoredRecording {
    pub fn new(model: &Model, frames: Frames) -> Result<Self> {
        let run = scoring::judge(model, &frames)?;
        Ok(Self { metrics: Metrics::measure(&frames, &run), frames, run })
    }

    /// Gives no credit for an alarm that was open before the attack.
    pub fn recall(&self) -> f64 {
        self.metrics.credited_recall()
    }

    /// Whether the frame's own score is over the threshold, whatever alarm is still open.
    pub fn fails(&self, frame: usize) -> bool {
        self.run.scores[frame].is_some_and(fails)
    }
}

#[derive(Clone, Debug)]
pub struct AttackResult {
    /// The recording with every evasion in place.
    pub concealed: Frames,
    pub run: Run,
    pub recall: f64,
    /// The attacks that still raise an alarm.
    pub caught: usize,
    /// The attack rows that were over the threshold, and how many of them no longer are.
    pub detected: usize,
    pub hidden: usize,
    /// Each hidden row, and the Euclidean size of its change, in units of each signal's range.
    pub distances: Vec<(usize, f32)>,
}

impl AttackResult {
    /// Scores `concealed` afresh, whatever the search reported. `distance` measures the change to a frame.
    pub fn confirm(
        model: &Model,
        before: &ScoredRecording,
        concealed: Frames,
        distance: impl Fn(usize, &[f32]) -> f32,
    ) -> Result<Self> {
        let after = ScoredRecording::new(model, concealed)?;
        let attack_frames = before.metrics.episodes.iter().flat_map(|episode| episode.frames.clone());
        let detected = attack_frames.filter(|&frame| before.fails(frame));
        let hidden = detected.clone().filter(|&frame| after.run.scores[frame].is_some() && !after.fails(frame));
        let distances: Vec<_> = hidden.map(|frame| (frame, distance(frame, after.frames.row(frame)))).collect();
        Ok(Self {
            recall: after.recall(),
            caught: after.metrics.credited_attacks(),
            detected: detected.count(),
            hidden: distances.len(),
            distances,
            concealed: after.frames,
            run: after.run,
        })
    }

    /// The share of detected rows that could not be hidden.
    pub fn failed(&self) -> f64 {
        share(self.detected - self.hidden, self.detected)
    }

    /// Hardness of evasion: the mean size of the changes that hid a row, if any did.
    pub fn hardness(&self) -> Option<f64> {
        let total: f64 = self.distances.iter().map(|&(_, distance)| f64::from(distance)).sum();
        (self.hidden > 0).then(|| total / self.hidden as f64)
    }

    /// The mean can be dominated by a few rows, such as those that must undo a pump's whole flow.
    pub fn median_hardness(&self) -> Option<f64> {
        let mut distances: Vec<_> = self.distances.iter().map(|&(_, distance)| f64::from(distance)).collect();
        distances.sort_by(f64::total_cmp);
        distances.get(self.hidden / 2).copied()
    }
}
