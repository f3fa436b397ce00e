//! The inputs to an attack on one episode: its standardised frames, and the detector's state at its start.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use levee_history::{Frames, Label};
use levee_onnx::checks::Checks;
use levee_onnx::{Graph, Model};
use levee_shared::{Check, EvidenceState, Frame, Kind, Manifest};

use crate::certificate::Failures;
use crate::scoring::Scorer;

/// The most normal frames that an attacker has recorded, and may replay.
const MAX_RECORDED: usize = 3_000;

/// Frames in the units that the checks read, with a row of NaN for each frame that is missing.
#[derive(Clone)]
pub struct ScaledFrames {
    pub width: usize,
    pub values: Vec<f32>,
    /// The lowest value that can be sent for each signal: a totaliser that fell would be treated as missing.
    floors: Arc<[f32]>,
}

impl ScaledFrames {
    /// Also returns the row of each frame. `lead` rows of NaN come first, and a gap takes at most that many.
    fn new(
        manifest: &Manifest,
        checks: &Checks,
        frames: &Frames,
        included: impl Iterator<Item = usize>,
        lead: usize,
    ) -> (Self, Vec<usize>) {
        let floor = |signal: usize| match manifest.signals[signal].kind {
            Kind::Counter => -checks.shift[signal] * checks.gain[signal] * 0.9999,
            _ => f32::NEG_INFINITY,
        };
        let mut track =
            Self { width: frames.width, values: Vec::new(), floors: (0..frames.width).map(floor).collect() };
        let (mut rows, mut next) = (Vec::new(), None);
        for frame in included {
            let skipped = if next == Some(frame) { frames.skipped[frame] } else { Frame::RESTART };
            track.values.resize(track.values.len() + (skipped as usize).min(lead) * frames.width, f32::NAN);
            rows.push(track.rows());
            let scales = checks.shift.iter().zip(&checks.gain);
            let standardised =
                frames.row(frame).iter().zip(scales).map(|(value, (shift, gain))| (value - shift) * gain);
            track.values.extend(standardised);
            next = Some(frame + 1);
        }
        (track, rows)
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }

    /// The model's input in `row`: the `frames` that end there.
    #[inline]
    pub fn window(&self, row: usize, frames: usize) -> &[f32] {
        &self.values[(row + 1 - frames) * self.width..(row + 1) * self.width]
    }

    pub fn set(&mut self, row: usize, signals: &[usize], values: &[f32]) {
        for (&signal, &value) in signals.iter().zip(values) {
            let floor = self.floors[signal];
            self.values[row * self.width + signal] = if value < floor { floor } else { value };
        }
    }

    pub fn get(&self, row: usize, signals: &[usize]) -> Vec<f32> {
        signals.iter().map(|&signal| self.row(row)[signal]).collect()
    }
}

pub struct EpisodeState<'a> {
    pub manifest: &'a Manifest,
    pub checks: &'a Checks,
    pub failures: Arc<Failures>,
    pub recorded: Arc<ScaledFrames>,
    pub frames: Range<usize>,
    /// The episode preceded by one window of earlier frames, and the row of each frame of the episode.
    pub track: ScaledFrames,
    pub rows: Vec<usize>,
    pub states: Vec<EvidenceState>,
    pub seed: u64,
}

impl<'a> EpisodeState<'a> {
    /// A scene for each episode. It begins up to `most_early` frames early, if an alarm is open or about to open.
    pub fn each(
        model: &'a Model,
        graph: &'a Graph,
        frames: &Frames,
        episodes: &[Range<usize>],
        most_early: usize,
        seed: u64,
    ) -> Result<Vec<Self>> {
        let Graph::Checks(checks) = graph else { bail!("only a consistency model can be attacked episode by episode") };
        let manifest = &**model.manifest();
        let positions = |check: &Check| {
            check.support.iter().map(|tap| tap.position(manifest.window, frames.width)).collect::<Vec<_>>()
        };
        let is_exact = manifest.checks.iter().zip(&checks.nets).all(|(check, net)| positions(check) == net.taps);
        ensure!(
            is_exact,
            "the manifest lists other values for a check than its network reads, so it cannot be attacked"
        );
        let (mut failures, mut next) = (Failures::empty(manifest, episodes.to_vec()), 0);
        let mut beginnings =
            vec![(0, manifest.checks.iter().map(|check| check.evidence.start()).collect()); episodes.len()];
        Scorer::new(model).score(frames, |judged| {
            let shows = judged.alarm || judged.score.is_some_and(|score| score >= 1.0);
            let is_early = shows && frames.labels[next] != Label::Attack;
            failures.push(&judged);
            next += 1;
            let coming = episodes.partition_point(|episode| episode.start < next);
            let ahead = episodes.get(coming).map_or(usize::MAX, |episode| episode.start - next);
            if ahead == most_early || (ahead < most_early && !is_early) {
                beginnings[coming] = (next, judged.judge.states().collect());
            }
            Ok(())
        })?;

        let is_quiet = |&frame: &usize| frames.labels[frame] != Label::Attack && !failures.is_certified(frame, &[]);
        let quiet = (0..frames.len()).filter(is_quiet).take(MAX_RECORDED);
        let recorded = Arc::new(ScaledFrames::new(manifest, checks, frames, quiet, 1).0);
        let failures = Arc::new(failures);
        let scene = |(episode, (start, states)): (&Range<usize>, (usize, _))| {
            let first = start.saturating_sub(manifest.window);
            let (track, rows) = ScaledFrames::new(manifest, checks, frames, first..episode.end, manifest.window);
            let (failures, recorded, rows) = (failures.clone(), recorded.clone(), rows[start - first..].into());
            Self { manifest, checks, failures, recorded, frames: start..episode.end, track, rows, states, seed }
        };
        Ok(episodes.iter().zip(beginnings).map(scene).collect())
    }

    #[inline]
    pub fn is_gated(&self, check: &Check, track: &ScaledFrames, row: usize) -> bool {
        check
            .gate
            .is_some_and(|gate| gate.applies(|tap| self.in_own_units(tap.signal, track.row(row - tap.lag)[tap.signal])))
    }

    /// The frames that stay in alarm whatever the holder of `signals` sends.
    pub fn certified(&self, signals: &[usize]) -> impl Iterator<Item = bool> {
        self.frames.clone().map(move |frame| self.failures.is_certified(frame, signals))
    }

    pub fn in_own_units(&self, signal: usize, value: f32) -> f32 {
        value / self.checks.gain[signal] + self.checks.shift[signal]
    }
}
