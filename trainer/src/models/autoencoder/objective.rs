//! What the autoencoder minimises: plain reconstruction, or one of the paper's two hardened losses.

use anyhow::Result;
use burn::tensor::Tensor;
use levee_onnx::network::{Activation, Head, Network, Scaling, Stack, combine};
use rand::prelude::*;
use rand_distr::StandardNormal;

use super::Settings;
use super::settings::{Adversarial, Sensitivity};
use crate::models::Hardening;
use crate::nn::{self, GradientScorer, Optimiser};

/// Layers each way.
const DEPTH: usize = 4;
/// The paper's 18 latent features for 51 inputs.
const LATENT_SHARE: f64 = 18.0 / 51.0;

/// Works on rows in scaled units.
#[derive(Clone, Debug)]
pub struct Objective {
    pub stack: Stack,
    encoder: Stack,
    decoder: Stack,
    hardening: Hardening,
    adversarial: Adversarial,
    sensitivity: Sensitivity,
}

impl Objective {
    /// The layers narrow in even steps, with a tanh between each two.
    pub fn new(inputs: usize, hardening: Hardening, settings: &Settings) -> Self {
        let latent = settings.latent.map_or((inputs as f64 * LATENT_SHARE).round().max(1.0), |latent| latent as f64);
        let width = |layer: usize| latent + (inputs as f64 - latent) * layer.abs_diff(DEPTH) as f64 / DEPTH as f64;
        let widths: Vec<_> = (0..=2 * DEPTH).map(|layer| width(layer).round() as usize).collect();
        let stack = Stack::dense(&widths, Activation::Tanh);
        let (encoder, decoder) = stack.split_at(DEPTH);
        let Settings { adversarial, sensitivity, .. } = *settings;
        Self { stack, encoder, decoder, hardening, adversarial, sensitivity }
    }

    pub fn step(&self, optimiser: &mut Optimiser, rows: Vec<f32>, rng: &mut StdRng) -> Result<f32> {
        let matrix = |rows| nn::matrix(rows, self.stack.inputs);
        match self.hardening {
            Hardening::Adversarial => {
                let attacked = self.attack(&optimiser.values, &rows)?;
                optimiser.step(|parameters| self.adversarial_loss(&parameters, matrix(rows), matrix(attacked)))
            }
            Hardening::Sensitivity => {
                let noise = self.sensitivity.noise as f32;
                let noisy = || rows.iter().map(|value| value + noise * rng.sample::<f32, _>(StandardNormal)).collect();
                optimiser.step(|parameters| {
                    // Drawing the noise is work for one core, so the others start on the clean rows.
                    let (clean, noisy) = rayon::join(|| self.reconstruct(&parameters, matrix(rows.clone())), noisy);
                    self.add_sensitivity(&parameters, clean, matrix(noisy))
                })
            }
            _ => optimiser.step(|parameters| {
                let rows = matrix(rows);
                nn::squared_error(nn::forward(&self.stack, parameters, rows.clone()), rows)
            }),
        }
    }

    /// Scores rows by their mean squared error.
    pub fn scorer(&self, parameters: &[f32]) -> Result<GradientScorer> {
        GradientScorer::new(&self.network(Scaling::identity(self.stack.inputs), parameters.to_vec()))
    }

    pub fn network(&self, scaling: Scaling, parameters: Vec<f32>) -> Network {
        Network { scaling, stack: self.stack.clone(), parameters, head: Head::Reconstruction }
    }

    /// The paper's equation 1: steps up the sign of the error's gradient, against the model as it now is.
    pub(super) fn attack(&self, parameters: &[f32], rows: &[f32]) -> Result<Vec<f32>> {
        let (scorer, step) = (self.scorer(parameters)?, self.adversarial.step as f32);
        let mut attacked = rows.to_vec();
        let (mut scores, mut gradients) = (vec![0.0; rows.len() / self.stack.inputs], vec![0.0; rows.len()]);
        for _ in 0..self.adversarial.steps {
            scorer.gradients(&attacked, &mut scores, &mut gradients);
            combine(&mut attacked, &gradients, &gradients, move |value, slope, _| value + step.copysign(slope));
        }
        Ok(attacked)
    }

    /// Equation 2, divided by the number of inputs: `|X - Dec(Enc(X*))|^2 + lambda |Enc(X*) - Enc(X)|^2`.
    pub(super) fn adversarial_loss(&self, parameters: &Tensor<1>, rows: Tensor<2>, attacked: Tensor<2>) -> Tensor<1> {
        let (code, attacked_code) = (self.encode(parameters, rows.clone()), self.encode(parameters, attacked));
        let weight = self.adversarial.latent_weight * self.decoder.inputs as f64 / self.stack.inputs as f64;
        let error = nn::squared_error(self.decode(parameters, attacked_code.clone()), rows);
        error + nn::squared_error(attacked_code, code).mul_scalar(weight)
    }

    /// The first half of equation 3: `Enc(X)`, and `|X - Dec(Enc(X))|`.
    fn reconstruct(&self, parameters: &Tensor<1>, rows: Tensor<2>) -> (Tensor<2>, Tensor<1>) {
        let code = self.encode(parameters, rows.clone());
        (code.clone(), self.distance(self.decode(parameters, code), rows))
    }

    /// The second half: `+ gamma |Enc(X) - Enc(X + noise)|`.
    fn add_sensitivity(
        &self,
        parameters: &Tensor<1>,
        (code, error): (Tensor<2>, Tensor<1>),
        noisy: Tensor<2>,
    ) -> Tensor<1> {
        error + self.distance(code, self.encode(parameters, noisy)).mul_scalar(self.sensitivity.latent_weight)
    }

    /// The mean Euclidean distance between rows, or the mean of its square divided by the number of inputs.
    fn distance(&self, a: Tensor<2>, b: Tensor<2>) -> Tensor<1> {
        let share = a.dims()[1] as f64 / self.stack.inputs as f64;
        if self.sensitivity.squared { nn::squared_error(a, b).mul_scalar(share) } else { nn::distance(a, b) }
    }

    #[cfg(test)]
    pub(super) fn sensitivity_loss(&self, parameters: &Tensor<1>, rows: Tensor<2>, noisy: Tensor<2>) -> Tensor<1> {
        self.add_sensitivity(parameters, self.reconstruct(parameters, rows), noisy)
    }

    fn encode(&self, parameters: &Tensor<1>, rows: Tensor<2>) -> Tensor<2> {
        nn::forward(&self.encoder, parameters.clone().narrow(0, 0, self.encoder.parameters()), rows)
    }

    fn decode(&self, parameters: &Tensor<1>, code: Tensor<2>) -> Tensor<2> {
        let parameters = parameters.clone().narrow(0, self.encoder.parameters(), self.decoder.parameters());
        nn::forward(&self.decoder, parameters, code)
    }
}
