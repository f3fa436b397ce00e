//! Adam and Adamax over one flat vector of parameters.

use anyhow::{Context, Result, ensure};
use burn::tensor::Tensor;
use levee_onnx::network::{combine, vectorised};

use super::{values, vector};

/// How much of the gradients' size is remembered from step to step.
const SIZE_MEMORY: f32 = 0.999;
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
    means: Vec<f32>,
    /// Adam's mean square, or Adamax's decaying maximum.
    sizes: Vec<f32>,
}

impl Optimiser {
    pub fn new(rule: Rule, learning_rate: f32, values: Vec<f32>) -> Self {
        let zeros = vec![0.0; values.len()];
        Self { values, learning_rate, momentum: 0.9, rule, steps: 0, means: zeros.clone(), sizes: zeros }
    }

    /// The parameters as a tensor that no gradient is kept for.
    pub fn constants(&self) -> Tensor<1> {
        vector(self.values.clone())
    }

    /// Takes one step down `loss`, a function of the parameters, and returns the loss before it.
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
        combine(&mut self.means, gradient, gradient, move |mean, slope, _| {
            momentum * mean + (1.0 - momentum) * slope + FLOOR
        });
        match self.rule {
            Rule::Adam => {
                let unbias = (1.0 - SIZE_MEMORY.powi(self.steps)).recip();
                let remember = |size: f32, slope: f32| SIZE_MEMORY * size + (1.0 - SIZE_MEMORY) * slope * slope + FLOOR;
                self.advance(gradient, rate, remember, move |size| (size * unbias).sqrt() + EPSILON);
            }
            Rule::Adamax => {
                self.advance(gradient, rate, |size, slope| (SIZE_MEMORY * size).max(slope.abs() + EPSILON), |size| size)
            }
        }
    }

    fn advance(&mut self, gradient: &[f32], rate: f32, remember: impl Fn(f32, f32) -> f32, scale: impl Fn(f32) -> f32) {
        let entries = self.values.iter_mut().zip(&mut self.sizes).zip(&self.means).zip(gradient);
        vectorised(
            #[inline(always)]
            move || {
                for (((value, size), &mean), &slope) in entries {
                    *size = remember(*size, slope);
                    *value -= rate * mean / scale(*size);
                }
            },
        );
    }
}
