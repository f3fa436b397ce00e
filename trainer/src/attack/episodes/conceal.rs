//! Finds the values that hide most of an episode, for one set of held signals.
//!
//! Each frame's values are solved by Levenberg-Marquardt steps, to keep every check that reads them in its band. The
//! cost is `Σ (w · e)² / (1 + e / 3)`, where `e` is a check's positive excess and `w = 1 + 3 S / h` for its CUSUM `S`
//! with threshold `h`. An error that cannot be removed thus moves from check to check, and each CUSUM has time to fall.

use std::cell::RefCell;

use levee_history::Frames;
use levee_onnx::checks::{Net, NetEvaluator};
use levee_shared::{Check, Cusum, Evidence, EvidenceState, end_of_alarm};
use rand::prelude::*;

use super::scene::{EpisodeState, ScaledFrames};
use super::starts::Starts;
use crate::least_squares::NormalEquations;

/// Added to each excess, in units of evidence, so that residuals end up inside their bands and the CUSUMs fall.
const BAND_CLEARANCE: f32 = 0.3;
const NEWTON_STEPS: usize = 6;
/// For how many frames a value matters: until it leaves a lagged check's inputs, and the evidence has decayed.
const HORIZON: usize = 6;
const FINALISTS: usize = 2;
const RESTARTED_SWEEPS: usize = 2;
/// Just under 1, since the exported file rounds a little differently and a near miss could fail there.
const FAILING_EVIDENCE: f32 = 0.999;

enum SweepMode<'a> {
    /// Solves each frame for the checks that read it at lag 0, from a few starts.
    Causal,
    /// Solves each frame for every lag, from its present values only, so that different starts stay different.
    Polish,
    /// Solves each frame for every lag, from a few starts and a random one.
    Restart(&'a mut StdRng),
}

#[derive(Clone)]
pub struct Concealment {
    pub signals: Vec<usize>,
    pub track: ScaledFrames,
    pub method: &'static str,
    pub alarms: usize,
    /// For each signal, the remaining failures of checks that read it. The `n` failures of a frame count `1 / n` each.
    pub blame: Vec<f32>,
    failures: usize,
}

impl Concealment {
    pub fn write(&self, scene: &EpisodeState<'_>, frames: &mut Frames) {
        for (frame, &row) in scene.frames.clone().zip(&scene.rows) {
            for &signal in &self.signals {
                let sent = self.track.row(row)[signal];
                if sent.to_bits() != scene.track.row(row)[signal].to_bits() {
                    frames.row_mut(frame)[signal] = scene.in_own_units(signal, sent);
                }
            }
        }
    }

    /// Lower is better for the attacker.
    pub fn rank(&self) -> (usize, usize) {
        (self.alarms, self.failures)
    }
}

pub struct Concealer<'a> {
    scene: &'a EpisodeState<'a>,
    held: &'a [usize],
    /// The checks that read a held signal, and the dwell checks among them.
    touched: Vec<usize>,
    dwells: Vec<usize>,
    /// In order of their lags.
    readers: Vec<Reader<'a>>,
    certified: Vec<bool>,
    starts: Starts<'a>,
    evaluation: RefCell<NetEvaluator>,
}

/// A check with a CUSUM that reads a held value `lag` frames after it is sent.
struct Reader<'a> {
    lag: usize,
    index: usize,
    check: &'a Check,
    rule: &'a Cusum,
    net: &'a Net,
}

impl<'a> Concealer<'a> {
    pub fn new(scene: &'a EpisodeState<'a>, held: &'a [usize]) -> Self {
        let (mut touched, mut readers) = (Vec::new(), Vec::new());
        for (index, (check, net)) in scene.manifest.checks.iter().zip(&scene.checks.nets).enumerate() {
            let lags = check.support.iter().filter(|tap| held.contains(&tap.signal)).map(|tap| tap.lag);
            touched.extend(lags.clone().next().map(|_| index));
            readers
                .extend(lags.filter_map(|lag| Some(Reader { lag, index, check, rule: check.evidence.cusum()?, net })));
        }
        readers.sort_by_key(|reader| reader.lag);
        readers.dedup_by_key(|reader| (reader.lag, reader.index));
        let is_dwell = |&index: &usize| matches!(scene.manifest.checks[index].evidence, Evidence::Dwell(_));
        Self {
            scene,
            held,
            readers,
            starts: Starts::new(scene, held, &touched),
            dwells: touched.iter().copied().filter(is_dwell).collect(),
            touched,
            certified: scene.certified(held).collect(),
            evaluation: RefCell::default(),
        }
    }

    /// One causal sweep from `track`: cheap enough to compare many sets of signals.
    pub fn quick(&self, track: &ScaledFrames, method: &'static str) -> Concealment {
        let swept = self.judge(self.sweep(track.clone(), SweepMode::Causal), method);
        std::cmp::min_by_key(swept, self.judge(track.clone(), method), Concealment::rank)
    }

    /// `known`, or a polished replay if that does better. A causal sweep alone underrates a set that can replay.
    pub fn or_replay(&self, known: Concealment) -> Concealment {
        let replays = self.starts.replays(1).map(|track| self.judge(self.sweep(track, SweepMode::Polish), "replay"));
        replays.fold(known, |best, replay| std::cmp::min_by_key(best, replay, Concealment::rank))
    }

    /// Polishes every kind of start, and then works on the best of them with random restarts.
    pub fn thorough(&self, known: Concealment) -> Concealment {
        let bound = self.certified.iter().filter(|&&is_certified| is_certified).count();
        let mut found = vec![known.clone()];
        let is_settled = |found: &[Concealment]| found.iter().any(|found| found.alarms <= bound);
        for (method, track) in self.starts.all().into_iter().chain([(known.method, known.track)]) {
            if !is_settled(&found) {
                found.push(self.judge(self.sweep(track, SweepMode::Polish), method));
            }
        }
        found.sort_by_key(Concealment::rank);
        let mut rng = StdRng::seed_from_u64(self.scene.seed);
        for finalist in 0..FINALISTS.min(found.len()) {
            let mut latest = found[finalist].clone();
            for _ in 0..RESTARTED_SWEEPS {
                if !is_settled(&found) {
                    latest = self.judge(self.sweep(latest.track, SweepMode::Restart(&mut rng)), latest.method);
                    found.push(latest.clone());
                }
            }
        }
        found.sort_by_key(Concealment::rank);
        found.swap_remove(0)
    }

    fn sweep(&self, mut track: ScaledFrames, mut mode: SweepMode<'_>) -> ScaledFrames {
        let mut states = self.scene.states.clone();
        for (step, &row) in self.scene.rows.iter().enumerate() {
            // Skip a frame if the alarm is certified in every frame that its values affect.
            if self.certified[step..].iter().take(HORIZON).any(|&is_certified| !is_certified) {
                let values = self.best_values(&mut track, step, &states, &mut mode);
                track.set(row, self.held, &values);
            }
            self.evade_dwell_checks(&mut track, row, &states);
            self.observe(&track, row, &mut states);
        }
        track
    }

    /// A dwell check has no gradient, so values are tried: a nudge to a measurement, the last value, then other states.
    fn evade_dwell_checks(&self, track: &mut ScaledFrames, row: usize, states: &[EvidenceState]) {
        for &index in &self.dwells {
            let check = &self.scene.manifest.checks[index];
            let (Evidence::Dwell(rule), Some(signal)) = (&check.evidence, check.target) else { continue };
            let passes = |value: &f32| {
                let Net { bias, linear, .. } = &self.scene.checks.nets[index];
                let output = bias + value * linear[0];
                rule.observe(&mut states[index].spell.clone(), output) < 1.0
            };
            let (wanted, last) = (track.row(row)[signal], track.row(row - 1)[signal]);
            let nudges = [0.0, 0.1, -0.1].map(|share| wanted + share * rule.tolerance);
            let other_states = rule.states.iter().map(|state| state.value - self.scene.checks.nets[index].bias);
            let candidates = nudges.into_iter().chain([last]).chain(other_states);
            if let Some(value) = candidates.filter(|value| !value.is_nan()).find(passes) {
                track.set(row, &[signal], &[value]);
            }
        }
    }

    fn best_values(
        &self,
        track: &mut ScaledFrames,
        step: usize,
        states: &[EvidenceState],
        mode: &mut SweepMode<'_>,
    ) -> Vec<f32> {
        let row = self.scene.rows[step];
        let lags =
            if matches!(mode, SweepMode::Causal) { 1 } else { self.scene.manifest.window.min(track.rows() - row) };
        let (mut cost, mut values) = self.descend(track, row, lags, states);
        if cost == 0.0 || matches!(mode, SweepMode::Polish) {
            return values;
        }
        let recorded =
            self.starts.nearest(track, step, 2).into_iter().map(|other| self.scene.recorded.get(other, self.held));
        let mut restarts: Vec<_> = recorded.chain([track.get(row - 1, self.held)]).collect();
        if let SweepMode::Restart(rng) = mode {
            restarts.push(values.iter().map(|value| value + rng.random_range(-1.5..1.5)).collect());
        }
        for restart in restarts.iter().filter(|values| values.iter().all(|value| value.is_finite())) {
            if cost > 0.0 {
                track.set(row, self.held, restart);
                (cost, values) = std::cmp::min_by((cost, values), self.descend(track, row, lags, states), |a, b| {
                    a.0.total_cmp(&b.0)
                });
            }
        }
        values
    }

    /// Levenberg-Marquardt from the values that `track` has in `row`. Returns the lowest cost, and its values.
    fn descend(&self, track: &mut ScaledFrames, row: usize, lags: usize, states: &[EvidenceState]) -> (f64, Vec<f32>) {
        let (mut values, mut squares) = (track.get(row, self.held), self.linearise(track, row, lags, states));
        let mut damping = 1e-3;
        for _ in 0..NEWTON_STEPS {
            if squares.cost < 1e-3 {
                return (0.0, values);
            }
            let moved: Vec<_> =
                values.iter().zip(squares.step(damping)).map(|(value, step)| value + step.clamp(-2.0, 2.0)).collect();
            track.set(row, self.held, &moved);
            let next = self.linearise(track, row, lags, states);
            if next.cost >= squares.cost
                || moved.iter().zip(&values).any(|(moved, value)| moved.is_nan() != value.is_nan())
            {
                damping = (damping * 30.0).max(0.3);
                continue;
            }
            let has_settled = next.cost > 0.9 * squares.cost;
            (values, squares, damping) = (moved, next, damping / 10.0);
            if has_settled {
                break;
            }
        }
        (squares.cost, values)
    }

    /// The cost of `row` and its derivatives, over the checks that read it at a lag below `lags`.
    fn linearise(&self, track: &ScaledFrames, row: usize, lags: usize, states: &[EvidenceState]) -> NormalEquations {
        let mut squares = NormalEquations::new(self.held.len());
        let readers = &self.readers[..self.readers.partition_point(|reader| reader.lag < lags)];
        let (mut evaluation, window) = (self.evaluation.borrow_mut(), self.scene.manifest.window);
        evaluation.run(readers.iter().map(|reader| (reader.net, track.window(row + reader.lag, window))));
        let mut slopes = Vec::new();
        for (position, &Reader { lag, index, check, rule, net }) in readers.iter().enumerate() {
            let (band, state) = (rule.band(self.scene.is_gated(check, track, row + lag)), &states[index].cusum);
            let output = evaluation.output(position);
            let residual = if rule.drift.is_fixed() { output } else { state.without_drift(output, band) };
            // A check that lacks a value has an error of NaN, and so adds nothing.
            let mut add = |error: f32, by_residual: f32, weight: f32| {
                // A CUSUM's step is capped, so a check far outside its band must not dominate the cost.
                let weight = weight / (1.0 + error / 3.0).sqrt();
                slopes.clear();
                for (at, tap) in check.support.iter().enumerate().filter(|(_, tap)| tap.lag == lag) {
                    if let Some(unknown) = self.held.iter().position(|&held| held == tap.signal) {
                        slopes.push((unknown, weight * by_residual * evaluation.slope(position, net, at)));
                    }
                }
                squares.add(weight * error, &slopes);
            };
            let beyond_band = band.excess(residual) + BAND_CLEARANCE;
            if beyond_band > 0.0 {
                let side = usize::from(residual > band.centre);
                add(beyond_band, band.gains[side] * [-1.0, 1.0][side], 1.0 + 3.0 * state.sum / rule.threshold);
            }
            // An EWMA past half of its limit adds a term that pulls it back.
            if 2.0 * state.mean.abs() > rule.ewma_limit {
                let pull = state.mean.signum() * band.offset(residual) / rule.ewma_limit - 0.7;
                if pull > 0.0 {
                    let by_residual = state.mean.signum() * 2.0 / band.width() / rule.ewma_limit;
                    add(pull, by_residual, 2.0 * state.mean.abs() / rule.ewma_limit - 1.0);
                }
            }
        }
        squares
    }

    fn observe(&self, track: &ScaledFrames, row: usize, states: &mut [EvidenceState]) {
        let (EpisodeState { manifest, checks, .. }, mut evaluation) = (self.scene, self.evaluation.borrow_mut());
        let input = track.window(row, manifest.window);
        evaluation.run(self.touched.iter().map(|&index| (&checks.nets[index], input)));
        for (position, &index) in self.touched.iter().enumerate() {
            let (check, residual) = (&manifest.checks[index], evaluation.output(position));
            let is_masked = residual.is_nan() && checks.nets[index].taps.iter().any(|&tap| input[tap].is_nan());
            if !is_masked {
                check.evidence.observe(&mut states[index], residual, self.scene.is_gated(check, track, row));
            }
        }
    }

    pub fn judge(&self, track: ScaledFrames, method: &'static str) -> Concealment {
        let EpisodeState { manifest, failures: unconcealed, frames, rows, .. } = self.scene;
        let (mut states, mut blame) = (self.scene.states.clone(), vec![0.0; track.width]);
        let (mut alarms, mut failures, mut open_until) = (0, 0, 0);
        for (step, (frame, &row)) in frames.clone().zip(rows).enumerate() {
            self.observe(&track, row, &mut states);
            let fails = |&&check: &&usize| states[check].level > FAILING_EVIDENCE;
            let mut failing: Vec<_> =
                self.touched.iter().filter(fails).map(|&check| unconcealed.support(check)).collect();
            let off_delay = |&check: &usize| manifest.alarm.least_off_delay(&manifest.checks[check]);
            let ends = self.touched.iter().filter(fails).map(|check| end_of_alarm(step, off_delay(check)));
            open_until = ends.fold(open_until, usize::max);
            failing.extend(unconcealed.out_of_reach(frame, self.held));
            failing.iter().copied().flatten().for_each(|&signal| blame[signal] += 1.0 / failing.len() as f32);
            alarms += usize::from(step < open_until || !failing.is_empty());
            failures += failing.len();
        }
        Concealment { signals: self.held.into(), track, method, alarms, blame, failures }
    }
}
