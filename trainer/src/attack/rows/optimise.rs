//! The loop that all gradient methods share. Many rows advance together, so that the model scores them as one batch.

use anyhow::Result;

use super::{Attempt, FeasibleSet, Target};

/// One feature during an optimisation, in its units. Steps add up in `f64`, so that tiny ones are not lost.
#[derive(Clone, Copy, Debug)]
pub struct Coordinate {
    /// The change from the origin. It is clamped to `low..=high` after each step.
    pub shift: f64,
    pub slope: f64,
    pub low: f64,
    pub high: f64,
}

impl Coordinate {
    /// 1, 0 or -1: the direction that lowers the margin.
    pub fn downhill(&self) -> f64 {
        f64::from(self.slope < 0.0) - f64::from(self.slope > 0.0)
    }

    /// The projected gradient: the slope, or 0 where a bound blocks descent.
    pub fn free_slope(&self) -> f64 {
        let is_stuck = if self.slope > 0.0 { self.shift <= self.low } else { self.shift >= self.high };
        if is_stuck { 0.0 } else { self.slope }
    }

    pub fn span(&self) -> f64 {
        self.high - self.low
    }
}

/// A method's input at each step. The method updates `coords`, and returns whether to continue.
pub struct Step<'a> {
    pub index: usize,
    pub margin: f64,
    pub coords: &'a mut [Coordinate],
}

/// Which iterate is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    LowestMargin,
    /// The hidden row nearest to the origin, and failing that the lowest margin.
    NearestHidden,
}

/// A feasible set, and the row in it to start from.
pub type Start<'a> = (&'a FeasibleSet<'a>, &'a [f32]);

pub fn from_origins<'a>(sets: &'a [FeasibleSet<'a>]) -> impl Iterator<Item = Start<'a>> {
    sets.iter().map(|set| (set, set.origin))
}

/// Runs a fresh `method` from each start, for at most `steps` evaluations of the model.
pub fn optimise<'a, M: FnMut(Step<'_>) -> bool>(
    target: &mut dyn Target,
    starts: impl IntoIterator<Item = Start<'a>>,
    steps: usize,
    keep: Keep,
    method: impl Fn(&FeasibleSet<'_>) -> M,
) -> Result<Vec<Attempt>> {
    let mut trajectories: Vec<_> = starts.into_iter().map(|start| (Trajectory::new(start), method(start.0))).collect();
    let mut active: Vec<_> = trajectories.iter_mut().collect();
    let (mut rows, mut gradients) = (Vec::new(), Vec::new());
    for index in 0..steps {
        let Some(width) = active.first().map(|(trajectory, _)| trajectory.row.len()) else { break };
        rows.clear();
        active.iter().for_each(|(trajectory, _)| rows.extend_from_slice(&trajectory.row));
        gradients.resize(rows.len(), 0.0);
        let margins = target.gradients(&rows, &mut gradients)?;
        let mut answers = margins.into_iter().zip(gradients.chunks_exact(width));
        active.retain_mut(|(trajectory, method)| {
            let Some((margin, gradient)) = answers.next() else { return false };
            trajectory.record(margin, gradient, keep);
            let goes_on = method(Step { index, margin: margin.into(), coords: &mut trajectory.coords });
            trajectory.project();
            goes_on && margin.is_finite()
        });
    }
    Ok(trajectories.into_iter().map(|(trajectory, _)| trajectory.best).collect())
}

struct Trajectory<'a> {
    set: &'a FeasibleSet<'a>,
    coords: Vec<Coordinate>,
    row: Vec<f32>,
    best: Attempt,
}

impl<'a> Trajectory<'a> {
    fn new((set, row): Start<'a>) -> Self {
        let coords = set.features.iter().map(|feature| {
            let shift =
                |value: f32| (f64::from(value) - f64::from(set.origin[feature.signal])) / f64::from(feature.unit);
            let (low, high) = (shift(feature.low), shift(feature.high));
            Coordinate { shift: shift(row[feature.signal]), slope: 0.0, low, high }
        });
        Self { set, coords: coords.collect(), row: row.to_vec(), best: Attempt::untried(row) }
    }

    fn record(&mut self, margin: f32, gradient: &[f32], keep: Keep) {
        if keep == Keep::LowestMargin || !self.best.is_hidden() {
            self.best.offer(&self.row, margin);
        } else if margin <= 0.0 && self.set.distance(&self.row) < self.set.distance(&self.best.row) {
            self.best = Attempt { row: self.row.clone(), margin };
        }
        for (coord, feature) in self.coords.iter_mut().zip(&self.set.features) {
            coord.slope = self.set.slope(feature, gradient).into();
        }
    }

    fn project(&mut self) {
        for (coord, feature) in self.coords.iter_mut().zip(&self.set.features) {
            coord.shift = coord.shift.max(coord.low).min(coord.high);
            let value = f64::from(self.set.origin[feature.signal]) + coord.shift * f64::from(feature.unit);
            self.row[feature.signal] = feature.snap(value as f32);
        }
        self.set.update_derived(&mut self.row);
    }
}

/// Adam's moment estimates for one coordinate. The decay rates, 0.6 and 0.9, suit runs of a few dozen steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Momentum {
    mean: f64,
    square: f64,
    weight: f64,
}

impl Momentum {
    /// Updates the estimates, and returns a move of about one unit against the recent slopes.
    pub fn push(&mut self, slope: f64) -> f64 {
        self.weight += 0.1 * (1.0 - self.weight);
        self.square += 0.1 * (slope * slope - self.square);
        self.mean += 0.4 * (slope - self.mean);
        -self.mean / ((self.square / self.weight).sqrt() + f64::MIN_POSITIVE)
    }
}
