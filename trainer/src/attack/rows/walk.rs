//! Runs one gradient method on many rows side by side, so that the model sees them as one batch.

use anyhow::Result;

use super::{Attempt, FeasibleSet, Target};

/// One knob as a method sees it, in the knob's units. Steps add up in `f64`, so that tiny ones are not lost.
#[derive(Clone, Copy, Debug)]
pub struct Dial {
    /// How far the knob is turned from the origin. It is brought back within `low..=high` after each step.
    pub shift: f64,
    pub slope: f64,
    pub low: f64,
    pub high: f64,
}

impl Dial {
    /// 1, 0 or -1: the way that lowers the margin.
    pub fn downhill(&self) -> f64 {
        f64::from(self.slope < 0.0) - f64::from(self.slope > 0.0)
    }

    /// The slope, or 0 where the knob is at the end that it would have to pass.
    pub fn free_slope(&self) -> f64 {
        let is_stuck = if self.slope > 0.0 { self.shift <= self.low } else { self.shift >= self.high };
        if is_stuck { 0.0 } else { self.slope }
    }

    pub fn span(&self) -> f64 {
        self.high - self.low
    }
}

/// What a method is told at each step. It turns the dials, and answers whether it wants another.
pub struct Step<'a> {
    pub index: usize,
    pub margin: f64,
    pub dials: &'a mut [Dial],
}

/// Which of the rows along the way is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    LowestMargin,
    /// The hidden row nearest to the origin, and failing that the lowest margin.
    NearestHidden,
}

/// A room, and the valid row in it to set out from.
pub type Start<'a> = (&'a FeasibleSet<'a>, &'a [f32]);

pub fn from_origins<'a>(rooms: &'a [FeasibleSet<'a>]) -> impl Iterator<Item = Start<'a>> {
    rooms.iter().map(|room| (room, room.origin))
}

/// Follows a fresh `method` from each start, putting at most `steps` rows to the model for each.
pub fn walk<'a, M: FnMut(Step<'_>) -> bool>(
    target: &mut dyn Target,
    starts: impl IntoIterator<Item = Start<'a>>,
    steps: usize,
    keep: Keep,
    method: impl Fn(&FeasibleSet<'_>) -> M,
) -> Result<Vec<Attempt>> {
    let mut walkers: Vec<_> = starts.into_iter().map(|start| (Walker::new(start), method(start.0))).collect();
    let mut active: Vec<_> = walkers.iter_mut().collect();
    let (mut rows, mut gradients) = (Vec::new(), Vec::new());
    for index in 0..steps {
        let Some(width) = active.first().map(|(walker, _)| walker.row.len()) else { break };
        rows.clear();
        active.iter().for_each(|(walker, _)| rows.extend_from_slice(&walker.row));
        gradients.resize(rows.len(), 0.0);
        let margins = target.gradients(&rows, &mut gradients)?;
        let mut answers = margins.into_iter().zip(gradients.chunks_exact(width));
        active.retain_mut(|(walker, method)| {
            answers.next().is_some_and(|(margin, gradient)| {
                walker.note(margin, gradient, keep);
                let goes_on = method(Step { index, margin: margin.into(), dials: &mut walker.dials });
                walker.turn();
                goes_on && margin.is_finite()
            })
        });
    }
    Ok(walkers.into_iter().map(|(walker, _)| walker.best).collect())
}

struct Walker<'a> {
    room: &'a FeasibleSet<'a>,
    dials: Vec<Dial>,
    row: Vec<f32>,
    best: Attempt,
}

impl<'a> Walker<'a> {
    fn new((room, row): Start<'a>) -> Self {
        let dials = room.knobs.iter().map(|knob| {
            let shift = |value: f32| (f64::from(value) - f64::from(room.origin[knob.signal])) / f64::from(knob.unit);
            Dial { shift: shift(row[knob.signal]), slope: 0.0, low: shift(knob.low), high: shift(knob.high) }
        });
        Self { room, dials: dials.collect(), row: row.to_vec(), best: Attempt::untried(row) }
    }

    fn note(&mut self, margin: f32, gradient: &[f32], keep: Keep) {
        if keep == Keep::LowestMargin || !self.best.is_hidden() {
            self.best.offer(&self.row, margin);
        } else if margin <= 0.0 && self.room.distance(&self.row) < self.room.distance(&self.best.row) {
            self.best = Attempt { row: self.row.clone(), margin };
        }
        for (dial, knob) in self.dials.iter_mut().zip(&self.room.knobs) {
            dial.slope = self.room.slope(knob, gradient).into();
        }
    }

    fn turn(&mut self) {
        for (dial, knob) in self.dials.iter_mut().zip(&self.room.knobs) {
            dial.shift = dial.shift.max(dial.low).min(dial.high);
            let value = f64::from(self.room.origin[knob.signal]) + dial.shift * f64::from(knob.unit);
            self.row[knob.signal] = knob.snap(value as f32);
        }
        self.room.follow(&mut self.row);
    }
}

/// Momentum and an adaptive step for one dial, as in Adam, with a memory short enough for a few dozen steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Momentum {
    mean: f64,
    square: f64,
    weight: f64,
}

impl Momentum {
    /// Takes in a slope, and returns a move of about one unit against the recent slopes.
    pub fn push(&mut self, slope: f64) -> f64 {
        self.weight += 0.1 * (1.0 - self.weight);
        self.square += 0.1 * (slope * slope - self.square);
        self.mean += 0.4 * (slope - self.mean);
        -self.mean / ((self.square / self.weight).sqrt() + f64::MIN_POSITIVE)
    }
}
