//! Szegedy's attack: box-constrained L-BFGS on `margin + weight · distance²`, with a falling weight.

use std::collections::VecDeque;

use anyhow::Result;

use crate::attack::rows::optimise::{Keep, Step, from_origins, optimise};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const WEIGHTS: [f64; 5] = [10.0, 1.0, 0.1, 0.01, 0.0];
const STEPS_A_WEIGHT: usize = 20;
const MEMORY: usize = 6;
/// The length of a step, in units, before there is an estimate of the curvature.
const FIRST_STEP: f64 = 0.1;

pub fn run(target: &mut dyn Target, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    optimise(target, from_origins(sets), WEIGHTS.len() * STEPS_A_WEIGHT, Keep::NearestHidden, |_| {
        let mut solver = Solver::default();
        move |step: Step<'_>| {
            if step.index.is_multiple_of(STEPS_A_WEIGHT) {
                solver = Solver::default();
            }
            step.margin > 0.0 && solver.advance(WEIGHTS[step.index / STEPS_A_WEIGHT], step)
        }
    })
}

struct Point {
    shifts: Vec<f64>,
    gradient: Vec<f64>,
    loss: f64,
}

#[derive(Default)]
struct Solver {
    accepted: Option<Point>,
    /// Recent changes of position `s` and of gradient `y`, newest first.
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
}

impl Solver {
    fn advance(&mut self, weight: f64, Step { margin, coords, .. }: Step<'_>) -> bool {
        let shifts: Vec<_> = coords.iter().map(|coord| coord.shift).collect();
        let gradient = coords.iter_mut().map(|coord| {
            coord.slope += 2.0 * weight * coord.shift;
            coord.free_slope()
        });
        let point = Point { gradient: gradient.collect(), loss: margin + weight * dot(&shifts, &shifts), shifts };
        if let Some(last) = &self.accepted {
            if point.loss > last.loss {
                coords.iter_mut().zip(&last.shifts).for_each(|(coord, last)| coord.shift = (coord.shift + last) / 2.0);
                return true;
            }
            let (s, y) = (minus(&point.shifts, &last.shifts), minus(&point.gradient, &last.gradient));
            if dot(&s, &y) > f64::EPSILON {
                self.pairs.push_front((s, y));
                self.pairs.truncate(MEMORY);
            }
        }
        coords.iter_mut().zip(self.newton_step(&point.gradient)).for_each(|(coord, step)| coord.shift -= step);
        self.accepted = Some(point);
        true
    }

    /// The two-loop recursion.
    fn newton_step(&self, gradient: &[f64]) -> Vec<f64> {
        let mut step = gradient.to_vec();
        let mut alphas = Vec::new();
        for (s, y) in &self.pairs {
            let alpha = dot(s, &step) / dot(s, y);
            add(&mut step, -alpha, y);
            alphas.push(alpha);
        }
        let initial_scale = FIRST_STEP / dot(gradient, gradient).sqrt().max(f64::EPSILON);
        let scale = self.pairs.front().map_or(initial_scale, |(s, y)| dot(s, y) / dot(y, y));
        step.iter_mut().for_each(|value| *value *= scale);
        for ((s, y), alpha) in self.pairs.iter().zip(alphas).rev() {
            let correction = alpha - dot(y, &step) / dot(s, y);
            add(&mut step, correction, s);
        }
        step
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn minus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

fn add(sum: &mut [f64], factor: f64, values: &[f64]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
