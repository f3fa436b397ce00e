//! Szegedy's attack: box-constrained L-BFGS on `margin + weight x distance²`, with ever less weight.

use std::collections::VecDeque;

use anyhow::Result;

use crate::attack::rows::walk::{Keep, Step, from_origins, walk};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

const WEIGHTS: [f64; 5] = [10.0, 1.0, 0.1, 0.01, 0.0];
const STEPS_A_WEIGHT: usize = 20;
const MEMORY: usize = 6;
/// The length of a step that no curvature guides yet.
const FIRST_STEP: f64 = 0.1;

pub fn run(target: &mut dyn Target, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
    walk(target, from_origins(rooms), WEIGHTS.len() * STEPS_A_WEIGHT, Keep::NearestHidden, |_| {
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
    /// Recent changes of position and of gradient, newest first.
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
}

impl Solver {
    fn advance(&mut self, weight: f64, Step { margin, dials, .. }: Step<'_>) -> bool {
        let shifts: Vec<_> = dials.iter().map(|dial| dial.shift).collect();
        let gradient = dials.iter_mut().map(|dial| {
            dial.slope += 2.0 * weight * dial.shift;
            dial.free_slope()
        });
        let point = Point { gradient: gradient.collect(), loss: margin + weight * dot(&shifts, &shifts), shifts };
        if let Some(last) = &self.accepted {
            if point.loss > last.loss {
                dials.iter_mut().zip(&last.shifts).for_each(|(dial, last)| dial.shift = (dial.shift + last) / 2.0);
                return true;
            }
            let (moved, bent) = (minus(&point.shifts, &last.shifts), minus(&point.gradient, &last.gradient));
            if dot(&moved, &bent) > f64::EPSILON {
                self.pairs.push_front((moved, bent));
                self.pairs.truncate(MEMORY);
            }
        }
        dials.iter_mut().zip(self.newton_step(&point.gradient)).for_each(|(dial, step)| dial.shift -= step);
        self.accepted = Some(point);
        true
    }

    /// The two-loop recursion.
    fn newton_step(&self, gradient: &[f64]) -> Vec<f64> {
        let mut step = gradient.to_vec();
        let mut shares = Vec::new();
        for (moved, bent) in &self.pairs {
            let share = dot(moved, &step) / dot(moved, bent);
            add(&mut step, -share, bent);
            shares.push(share);
        }
        let unguided = FIRST_STEP / dot(gradient, gradient).sqrt().max(f64::EPSILON);
        let scale = self.pairs.front().map_or(unguided, |(moved, bent)| dot(moved, bent) / dot(bent, bent));
        step.iter_mut().for_each(|value| *value *= scale);
        for ((moved, bent), share) in self.pairs.iter().zip(shares).rev() {
            let correction = share - dot(bent, &step) / dot(moved, bent);
            add(&mut step, correction, moved);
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
