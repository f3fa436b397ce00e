//! Starting points for a concealment, as real attackers use them: frozen values, ramps, replays and a regression.

use std::cell::OnceCell;

use levee_shared::Form;

use super::scene::{EpisodeState, ScaledFrames};
use crate::least_squares::NormalEquations;

/// A start is matched to at most this many honest signals.
const MAX_HONEST: usize = 24;
const NEIGHBOURS: usize = 48;
/// A replay is compared with the episode at up to this many frames.
const MAX_COMPARED: usize = 24;
/// A replay is also compared at these lags before the episode.
const COMPARED_LAGS: [usize; 4] = [1, 2, 4, 8];
/// The most that one signal adds to a squared distance, in standardised units. A missing value adds this much.
const MAX_SQUARE: f32 = 2.0;

fn distance(a: &[f32], b: &[f32], signals: &[usize]) -> f32 {
    signals.iter().map(|&signal| (a[signal] - b[signal]).powi(2).min(MAX_SQUARE)).sum()
}

/// Builds starting values for the held signals over a whole episode.
pub struct Starts<'a> {
    scene: &'a EpisodeState<'a>,
    held: &'a [usize],
    /// The signals that the attacker does not hold, but that share a check with a held one.
    honest: Vec<usize>,
    /// For each frame, its nearest neighbours among the recorded rows, by the honest signals.
    neighbours: Vec<OnceCell<Vec<usize>>>,
}

impl<'a> Starts<'a> {
    pub fn new(scene: &'a EpisodeState<'a>, held: &'a [usize], touched: &[usize]) -> Self {
        let mut counts = vec![0usize; scene.track.width];
        touched.iter().flat_map(|&check| &scene.manifest.checks[check].support).for_each(|tap| counts[tap.signal] += 1);
        let mut honest: Vec<_> =
            (0..counts.len()).filter(|signal| counts[*signal] > 0 && !held.contains(signal)).collect();
        honest.sort_by_key(|&signal| std::cmp::Reverse(counts[signal]));
        honest.truncate(MAX_HONEST);
        Self { scene, held, honest, neighbours: vec![OnceCell::new(); scene.rows.len()] }
    }

    pub fn all(&self) -> Vec<(&'static str, ScaledFrames)> {
        let EpisodeState { track, rows, recorded, .. } = self.scene;
        let last_honest = track.get(rows[0] - 1, self.held);
        let ramp = |step: usize| {
            let share = (step + 1) as f32 / rows.len() as f32;
            let truth = track.get(rows[step], self.held);
            last_honest.iter().zip(truth).map(|(from, to)| from + share * (to - from)).collect()
        };
        let mut starts = vec![("frozen", self.track_with(|_| last_honest.clone())), ("ramp", self.track_with(ramp))];
        if recorded.rows() > 0 {
            let nearest = |step: usize| recorded.get(self.nearest(track, step, 1)[0], self.held);
            starts.extend([("nearest normal", self.track_with(nearest)), ("learned", self.regression())]);
            starts.extend(self.replays(4).map(|track| ("replay", track)));
            starts.extend(self.replay_starts(4).into_iter().map(|from| ("shifted replay", self.shifted_replay(from))));
        }
        // The likeliest to hide everything go first.
        starts.reverse();
        starts
    }

    /// The recorded rows that best fit the honest signals at `step`, and what was sent just before.
    pub fn nearest(&self, track: &ScaledFrames, step: usize, count: usize) -> Vec<usize> {
        let (recorded, row) = (&self.scene.recorded, self.scene.rows[step]);
        let now = |other: usize| distance(track.row(row), recorded.row(other), &self.honest);
        let neighbours = self.neighbours[step]
            .get_or_init(|| lowest((1..recorded.rows()).map(|other| (other, now(other))), NEIGHBOURS));
        let misfit = |other: usize| now(other) + distance(track.row(row - 1), recorded.row(other - 1), self.held);
        lowest(neighbours.iter().map(|&other| (other, misfit(other))), count)
    }

    pub fn replays(&self, count: usize) -> impl Iterator<Item = ScaledFrames> {
        self.replay_starts(count).into_iter().map(|from| self.track_with(|step| self.replayed(from, step)))
    }

    /// A replay offset to each drifting signal's present level, so that no baseline sees a step.
    fn shifted_replay(&self, from: usize) -> ScaledFrames {
        let EpisodeState { manifest, track, rows, recorded, .. } = self.scene;
        let shift = |&signal: &usize| {
            let checks = manifest.checks.iter().filter(|check| check.target == Some(signal));
            let mut followed = checks.filter(|check| check.evidence.cusum().is_some_and(|rule| !rule.drift.is_fixed()));
            let drifts = followed.any(|check| check.form != Form::Step);
            if drifts { track.row(rows[0] - 1)[signal] - recorded.row(from - 1)[signal] } else { 0.0 }
        };
        let shifts: Vec<_> = self.held.iter().map(shift).collect();
        let replayed = |step: usize| self.replayed(from, step);
        self.track_with(|step| replayed(step).iter().zip(&shifts).map(|(value, shift)| value + shift).collect())
    }

    fn replayed(&self, from: usize, step: usize) -> Vec<f32> {
        self.scene.recorded.get((from + step) % self.scene.recorded.rows(), self.held)
    }

    /// The recorded rows that are best to replay from: continuous with the held signals, and close to the honest ones.
    fn replay_starts(&self, count: usize) -> Vec<usize> {
        let EpisodeState { track, rows, recorded, .. } = self.scene;
        let misfit = |from: usize| {
            let at = |step: usize| recorded.row((from + step) % recorded.rows());
            let followed = rows.iter().enumerate().step_by(rows.len().div_ceil(MAX_COMPARED));
            let apart = followed.clone().map(|(step, &row)| distance(track.row(row), at(step), &self.honest));
            // A break in the recording would be a jump in the replay.
            let breaks = (0..rows.len().min(recorded.rows())).filter(|&step| at(step)[self.held[0]].is_nan()).count();
            // Checks have lags, so the frames before the replay must match as well.
            let lags = COMPARED_LAGS.into_iter().filter(|&lag| lag <= rows[0]);
            let joint = |lag| distance(track.row(rows[0] - lag), recorded.row(from.saturating_sub(lag)), self.held);
            let joints: f32 = lags.map(|lag| joint(lag) / lag as f32).sum();
            apart.sum::<f32>() / followed.len() as f32 + joints + 1e3 * breaks as f32
        };
        lowest((1..recorded.rows()).map(|from| (from, misfit(from))), count)
    }

    /// A regression of each held signal on the honest ones, fitted to the recording.
    fn regression(&self) -> ScaledFrames {
        let EpisodeState { track, rows, recorded, .. } = self.scene;
        let inputs = |row: &[f32]| -> Vec<_> {
            self.honest.iter().map(|&signal| row[signal]).chain([1.0]).enumerate().collect()
        };
        let fit = |&signal: &usize| {
            let mut squares = NormalEquations::new(self.honest.len() + 1);
            for row in (0..recorded.rows()).step_by(recorded.rows().div_ceil(500)).map(|row| recorded.row(row)) {
                if self.honest.iter().chain([&signal]).all(|&signal| !row[signal].is_nan()) {
                    squares.add(-row[signal], &inputs(row));
                }
            }
            squares.step(1e-3)
        };
        let fits: Vec<_> = self.held.iter().map(fit).collect();
        let predict =
            |weights: &Vec<f32>, row: &[f32]| inputs(row).iter().map(|&(input, value)| weights[input] * value).sum();
        self.track_with(|step| fits.iter().map(|weights| predict(weights, track.row(rows[step]))).collect())
    }

    /// The scene's track with `values(step)` in each frame. A missing value would be reported, so the true ones stay.
    fn track_with(&self, values: impl Fn(usize) -> Vec<f32>) -> ScaledFrames {
        let mut track = self.scene.track.clone();
        for (step, &row) in self.scene.rows.iter().enumerate() {
            let values = values(step);
            if values.iter().all(|value| value.is_finite()) {
                track.set(row, self.held, &values);
            }
        }
        track
    }
}

fn lowest(misfits: impl Iterator<Item = (usize, f32)>, count: usize) -> Vec<usize> {
    let mut misfits: Vec<_> = misfits.collect();
    if count < misfits.len() {
        misfits.select_nth_unstable_by(count, |a, b| a.1.total_cmp(&b.1));
        misfits.truncate(count);
    }
    misfits.into_iter().map(|(row, _)| row).collect()
}
