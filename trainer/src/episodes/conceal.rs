//! The values that hide most of an episode, for one set of signals.
//!
//! Each frame's values are solved by gradient steps so that every check that they touch stays in its
//! band. Checks that are close to failing weigh most, so what cannot be hidden is passed from check to
//! check and each drains in turn: the pulsing that stays under an evidence threshold.

use levee_shared::{Evidence, EvidenceState};
use rand::prelude::*;

use super::scene::{Scene, Track};
use super::solve::Squares;
use super::starts::Starts;

/// How far inside its band, in evidence, a residual is aimed, so that the sum drains.
const AIM_INSIDE: f32 = 0.3;
const NEWTON_STEPS: usize = 8;

#[derive(Clone)]
pub struct Concealment {
    pub signals: Vec<usize>,
    pub track: Track,
    pub method: &'static str,
    pub alarms: usize,
    /// For each signal, the failures that it could still help with. Lonely failures count most.
    pub blame: Vec<f32>,
    failures: usize,
}

impl Concealment {
    /// Lower is better for the attacker.
    pub fn rank(&self) -> (usize, usize) {
        (self.alarms, self.failures)
    }
}

pub struct Concealer<'a> {
    scene: &'a Scene<'a>,
    held: &'a [usize],
    /// The checks that read a held signal, by the lag at which they do.
    by_lag: Vec<Vec<usize>>,
    touched: Vec<usize>,
    starts: Starts<'a>,
}

impl<'a> Concealer<'a> {
    pub fn new(scene: &'a Scene<'a>, held: &'a [usize]) -> Self {
        let checks = &scene.manifest.checks;
        let reading = |wanted: &dyn Fn(usize) -> bool| -> Vec<_> {
            (0..checks.len())
                .filter(|&check| checks[check].support.iter().any(|tap| wanted(tap.lag) && held.contains(&tap.signal)))
                .collect()
        };
        let touched = reading(&|_| true);
        let by_lag = (0..scene.manifest.window).map(|wanted| reading(&|lag| lag == wanted)).collect();
        Self { scene, held, by_lag, starts: Starts::new(scene, held, &touched), touched }
    }

    /// One causal sweep from `track`: cheap enough to compare many sets of signals.
    pub fn quick(&self, track: &Track, method: &'static str) -> Concealment {
        let swept = self.judge(self.sweep(track.clone(), false, None), method);
        std::cmp::min_by_key(swept, self.judge(track.clone(), method), Concealment::rank)
    }

    /// Every kind of start, then sweeps that look ahead and try random restarts.
    pub fn thorough(&self, known: Concealment) -> Concealment {
        let mut rng = StdRng::seed_from_u64(self.scene.seed);
        let bound = self.scene.certified(self.held).filter(|&stands| stands).count();
        let mut best = known.clone();
        for (method, mut track) in [(known.method, known.track)].into_iter().chain(self.starts.all()) {
            for sweep in 0..4 {
                if best.alarms <= bound {
                    return best;
                }
                // A start is first only polished, since restarts would throw away what makes it different.
                track = self.sweep(track, true, (sweep > 1).then_some(&mut rng));
                best = std::cmp::min_by_key(best, self.judge(track.clone(), method), Concealment::rank);
            }
        }
        best
    }

    fn sweep(&self, mut track: Track, looks_ahead: bool, mut rng: Option<&mut StdRng>) -> Track {
        let mut states = self.scene.states.clone();
        for &row in &self.scene.rows {
            let lags = if looks_ahead { self.by_lag.len().min(track.rows() - row) } else { 1 };
            let mut best = self.descend(&mut track, row, lags, &states);
            if best.0 > 0.0 && (!looks_ahead || rng.is_some()) {
                let recorded = self
                    .starts
                    .nearest(&track, row, 3)
                    .into_iter()
                    .map(|other| self.scene.recorded.get(other, self.held));
                let shaken =
                    rng.as_mut().map(|rng| best.1.iter().map(|value| value + rng.random_range(-1.5..1.5)).collect());
                let restarts: Vec<Vec<_>> = recorded.chain([track.get(row - 1, self.held)]).chain(shaken).collect();
                for restart in restarts.iter().filter(|values| values.iter().all(|value| value.is_finite())) {
                    track.set(row, self.held, restart);
                    best = std::cmp::min_by(best, self.descend(&mut track, row, lags, &states), |a, b| {
                        a.0.total_cmp(&b.0)
                    });
                    if best.0 == 0.0 {
                        break;
                    }
                }
            }
            track.set(row, self.held, &best.1);
            self.observe(&track, row, &self.touched, &mut states);
        }
        track
    }

    /// The lowest cost, and its values, downhill from what `track` holds in `row`.
    fn descend(&self, track: &mut Track, row: usize, lags: usize, states: &[EvidenceState]) -> (f64, Vec<f32>) {
        let (mut values, mut squares) = (track.get(row, self.held), self.strain(track, row, lags, states));
        let mut damping = 1e-3;
        for _ in 0..NEWTON_STEPS {
            if squares.cost < 1e-3 {
                return (0.0, values);
            }
            let moved: Vec<_> =
                values.iter().zip(squares.step(damping)).map(|(value, step)| value + step.clamp(-2.0, 2.0)).collect();
            track.set(row, self.held, &moved);
            let next = self.strain(track, row, lags, states);
            if next.cost >= squares.cost
                || moved.iter().zip(&values).any(|(moved, value)| moved.is_nan() != value.is_nan())
            {
                damping = (damping * 30.0).max(0.3);
                continue;
            }
            let has_settled = next.cost > 0.98 * squares.cost;
            (values, squares, damping) = (moved, next, damping / 10.0);
            if has_settled {
                break;
            }
        }
        (squares.cost, values)
    }

    /// How far the checks that read `row`, now or up to `lags` frames later, are from where the attacker wants them.
    fn strain(&self, track: &Track, row: usize, lags: usize, states: &[EvidenceState]) -> Squares {
        let mut squares = Squares::new(self.held.len());
        let (mut values, mut slopes) = (Vec::new(), Vec::new());
        for (lag, checks) in self.by_lag[..lags].iter().enumerate() {
            for &index in checks {
                let check = &self.scene.manifest.checks[index];
                let (Evidence::Cumulative(rule), true) =
                    (&check.evidence, self.read(track, row + lag, index, &mut values))
                else {
                    continue;
                };
                let (residual, slope) = self.scene.checks.nets[index].at(&values);
                let band = &rule.bands[usize::from(self.scene.is_gated(check, track, row + lag))];
                let (state, side) = (&states[index], usize::from(residual > band.centre));
                let urgency = 1.0 + 3.0 * state.sum / rule.threshold;
                let beyond_band = (band.excess(residual) + AIM_INSIDE, band.gains[side] * [-1.0, 1.0][side], urgency);
                // The slow mean matters only once it is near its allowance, and then pulls the other way.
                let pull = state.mean.signum() * band.offset(residual) / rule.allowance - 0.7;
                let by_residual = state.mean.signum() * 2.0 / band.width() / rule.allowance;
                let beyond_mean = (pull, by_residual, (2.0 * state.mean.abs() / rule.allowance - 1.0).max(0.0));
                for (error, by_residual, weight) in
                    [beyond_band, beyond_mean].into_iter().filter(|term| term.0 > 0.0 && term.2 > 0.0)
                {
                    // Evidence is capped in each frame, so a hopeless check must not drag the others with it.
                    let weight = weight / (1.0 + error / 3.0).sqrt();
                    let unknowns = check.support.iter().enumerate().filter(|(_, tap)| tap.lag == lag);
                    slopes.clear();
                    slopes.extend(unknowns.filter_map(|(at, tap)| {
                        Some((self.held.iter().position(|&held| held == tap.signal)?, weight * by_residual * slope(at)))
                    }));
                    squares.add(weight * error, &slopes);
                }
            }
        }
        squares
    }

    /// Fills `values` with what a check reads in `row`, and says whether it can run.
    fn read(&self, track: &Track, row: usize, check: usize, values: &mut Vec<f32>) -> bool {
        values.clear();
        values.extend(self.scene.manifest.checks[check].support.iter().map(|tap| track.row(row - tap.lag)[tap.signal]));
        values.iter().all(|value| !value.is_nan())
    }

    fn observe(&self, track: &Track, row: usize, checks: &[usize], states: &mut [EvidenceState]) {
        let mut values = Vec::new();
        for &index in checks {
            if self.read(track, row, index, &mut values) {
                let (check, residual) =
                    (&self.scene.manifest.checks[index], self.scene.checks.nets[index].at(&values).0);
                check.evidence.observe(&mut states[index], residual, self.scene.is_gated(check, track, row));
            }
        }
    }

    pub fn judge(&self, track: Track, method: &'static str) -> Concealment {
        let (checks, off_delay) = (&self.scene.manifest.checks, self.scene.manifest.alarm.off_delay as usize);
        let all: Vec<_> = (0..checks.len()).collect();
        let (mut states, mut blame) = (self.scene.states.clone(), vec![0.0; track.width]);
        let (mut alarms, mut failures, mut open_until) = (0, 0, 0);
        for (step, &row) in self.scene.rows.iter().enumerate() {
            self.observe(&track, row, &all, &mut states);
            // The exported file rounds a little differently, so a near miss counts as a failure.
            let failing: Vec<_> =
                checks.iter().zip(&states).filter(|(check, state)| check.evidence.level(state) > 0.999).collect();
            failing
                .iter()
                .flat_map(|(check, _)| check.signals())
                .for_each(|signal| blame[signal] += 1.0 / failing.len() as f32);
            open_until = if failing.is_empty() { open_until } else { step + 1 + off_delay };
            alarms += usize::from(step < open_until);
            failures += failing.len();
        }
        Concealment { signals: self.held.into(), track, method, alarms, blame, failures }
    }
}
