//! Training of small networks on burn, through the kernels that the gateway runs.
//!
//! A network's parameters are one flat tensor, and its whole stack is one op. Nothing here uses burn's
//! global random generator, so the same seed gives the same network.

mod backward;
mod device;
mod fit;
mod fused;
mod loss;
mod optimiser;
mod plain;
mod scorer;
#[cfg(test)]
mod tests;
mod tiles;

use burn::backend::Dispatch;
use burn::tensor::{Device, Tensor};
use levee_onnx::network::{Activation, Layer, Stack, gate};
use rand::{Rng, RngExt};

pub use self::device::{DeviceChoice, device, gather, matrix, values, vector};
pub use self::fit::{BestEpoch, Schedule, fit};
use self::fused::FusedOps;
pub use self::loss::{cross_entropy, distance, huber, squared_error};
pub use self::optimiser::{Optimiser, Rule};
pub use self::scorer::GradientScorer;

/// Runs rows in scaled units through a stack. It is differentiable in the parameters and in the input.
pub fn forward(stack: &Stack, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    if input.device() != Device::flex() {
        return plain::forward(stack, parameters, input);
    }
    Tensor::from_dispatch(<Dispatch as FusedOps>::run_stack(parameters.into_dispatch(), input.into_dispatch(), stack))
}

/// Glorot's uniform weights, or He's before a ReLU. Biases are 0, except that an LSTM's forget gate has 1.
pub fn initial_parameters(stack: &Stack, rng: &mut impl Rng) -> Vec<f32> {
    let mut parameters = Vec::with_capacity(stack.parameters());
    for stage in stack.stages() {
        let inputs = stage.inputs + stage.recurrent;
        let fan = if matches!(stage.layer, Layer::Dense(_, Activation::Relu)) { inputs } else { inputs + stage.units };
        let bound = (6.0 / fan as f32).sqrt();
        for index in 0..stage.gates {
            parameters.extend((0..inputs * stage.units).map(|_| rng.random_range(-bound..bound)));
            parameters.resize(parameters.len() + stage.units, f32::from(index == gate::FORGET));
        }
    }
    parameters
}
