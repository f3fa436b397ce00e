//! Adam and Adamax (Kingma and Ba) over one flat vector of parameters. With gradient `g` at step `t`:
//!
//! `m ← β₁ m + (1 − β₁) g`, and `θ ← θ − rate · m / ((1 − β₁ᵗ) s)`. Adam has `v ← β₂ v + (1 − β₂) g²` and
//! `s = √(v / (1 − β₂ᵗ)) + ε`. Adamax has `s ← max(β₂ s, |g| + ε)`.

use anyhow::{Context, Result, ensure};
use burn::tensor::Tensor;
use levee_onnx::network::{combine, vectorised};

use super::{values, vector};

/// The decay rates of the first and second moments: Kingma and Ba's defaults.
const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// Added at each step, so that the moments of a dead unit never decay into slow subnormal numbers.
const FLOOR: f32 = 1e-24;

pub(super) const DIVERGED: &str = "training diverged; lower the learning rate";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Adam,
    Adamax,
}

/// The parameters stay in main memory: for networks this small, one pass there beats a dozen tensor ops.
#[derive(Clone, Debug)]
pub struct Optimiser {
    pub values: Vec<f32>,
    pub learning_rate: f32,
    pub momentum: f32,
    rule: Rule,
    steps: i32,
    first_moments: Vec<f32>,
    /// Adam's mean square, or Adamax's decaying maximum.
    second_moments: Vec<f32>,
}

impl Optimiser {
    pub fn new(rule: Rule, learning_rate: f32, values: Vec<f32>) -> Self {
        let (first_moments, second_moments) = (vec![0.0; values.len()], vec![0.0; values.len()]);
        Self { values, learning_rate, momentum: BETA_1, rule, steps: 0, first_moments, second_moments }
    }

    /// The parameters as a tensor that no gradient is kept for.
    pub fn constants(&self) -> Tensor<1> {
        vector(self.values.clone())
    }

    /// Takes one step to reduce `loss`, a function of the parameters, and returns the loss before the step.
    pub fn step(&mut self, loss: impl FnOnce(Tensor<1>) -> Tensor<1>) -> Result<f32> {
        let parameters = self.constants().require_grad();
        let loss = loss(parameters.clone());
        let gradient = parameters.grad_remove(&mut loss.backward()).context("the loss ignores the parameters")?;
        self.descend(&values(gradient));
        let loss = values(loss)[0];
        ensure!(self.values.iter().fold(loss.is_finite(), |all, value| all & value.is_finite()), DIVERGED);
        Ok(loss)
    }

    pub fn descend(&mut self, gradient: &[f32]) {
        self.steps = self.steps.saturating_add(1);
        let momentum = self.momentum;
        let rate = self.learning_rate / (1.0 - momentum.powi(self.steps));
        combine(&mut self.first_moments, gradient, gradient, move |m, g, _| {
            momentum * m + (1.0 - momentum) * g + FLOOR
        });
        match self.rule {
            Rule::Adam => {
                let correction = (1.0 - BETA_2.powi(self.steps)).recip();
                let update_v = |v: f32, g: f32| BETA_2 * v + (1.0 - BETA_2) * g * g + FLOOR;
                self.apply(gradient, rate, update_v, move |v| (v * correction).sqrt() + EPSILON);
            }
            Rule::Adamax => self.apply(gradient, rate, |v, g| (BETA_2 * v).max(g.abs() + EPSILON), |v| v),
        }
    }

    fn apply(&mut self, gradient: &[f32], rate: f32, update_v: impl Fn(f32, f32) -> f32, scale: impl Fn(f32) -> f32) {
        let entries = self.values.iter_mut().zip(&mut self.second_moments).zip(&self.first_moments).zip(gradient);
        vectorised(
            #[inline(always)]
            move || {
                for (((value, v), &m), &g) in entries {
                    *v = update_v(*v, g);
                    *value -= rate * m / scale(*v);
                }
            },
        );
    }
}
