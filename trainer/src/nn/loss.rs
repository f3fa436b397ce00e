//! Loss functions, each fused into one op on the flex backend. As separate ops they would leave the other cores idle.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Dispatch, Flex, backend_extension};
use burn::tensor::activation::log_sigmoid;
use burn::tensor::{Device, Tensor, TensorData};
use levee_onnx::network::{mean_squared_error, sigmoid};

use super::fused::{numbers, rows_of};

/// Added to a squared distance, to keep the gradient finite where that is zero.
const EPSILON: f32 = 1e-20;

/// The mean over all values.
pub fn squared_error(output: Tensor<2>, target: Tensor<2>) -> Tensor<1> {
    Loss::Squared.mean(output, target)
}

/// The mean Euclidean distance between the rows.
pub fn distance(output: Tensor<2>, target: Tensor<2>) -> Tensor<1> {
    Loss::Distance.mean(output, target)
}

/// Huber's loss: half the squared error up to `bound`, and a straight line beyond.
pub fn huber(output: Tensor<2>, target: Tensor<2>, bound: f32) -> Tensor<1> {
    Loss::Huber { bound }.mean(output, target)
}

/// The mean binary cross-entropy, for targets from 0 to 1.
pub fn cross_entropy(logits: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
    Loss::CrossEntropy.mean(logits, targets)
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Loss {
    Squared,
    Distance,
    Huber { bound: f32 },
    CrossEntropy,
}

impl Loss {
    pub fn mean(self, output: Tensor<2>, target: Tensor<2>) -> Tensor<1> {
        if output.device() != Device::flex() || output.dims() != target.dims() {
            return self.plain(output, target);
        }
        Tensor::from_dispatch(<Dispatch as LossOps>::mean_loss(output.into_dispatch(), target.into_dispatch(), self))
    }

    pub fn plain(self, output: Tensor<2>, target: Tensor<2>) -> Tensor<1> {
        match self {
            Self::Squared => (output - target).square().mean(),
            Self::Distance => (output - target).square().sum_dim(1).add_scalar(EPSILON).sqrt().mean(),
            Self::Huber { bound } => {
                let error = output - target;
                let clamped = error.clone().clamp(-bound, bound);
                (clamped.clone() * (error - clamped / 2.0)).mean()
            }
            Self::CrossEntropy => (target.neg().add_scalar(1.0) * output.clone() - log_sigmoid(output)).mean(),
        }
    }

    fn value(self, outputs: &[f32], targets: &[f32], width: usize) -> f32 {
        match self {
            Self::Squared => mean_squared_error(outputs, targets),
            Self::Distance => {
                let rows = outputs.chunks_exact(width).zip(targets.chunks_exact(width));
                rows.map(|(output, target)| row_distance(output, target)).sum::<f32>() / (outputs.len() / width) as f32
            }
            Self::Huber { bound } => {
                let loss = |error: f32| error.clamp(-bound, bound) * (error - error.clamp(-bound, bound) / 2.0);
                let total: f32 = outputs.iter().zip(targets).map(|(output, target)| loss(output - target)).sum();
                total / outputs.len() as f32
            }
            Self::CrossEntropy => total_cross_entropy(outputs, targets) / outputs.len() as f32,
        }
    }

    /// The derivative with respect to each output, or else to each target, times the number of outputs and `weight`.
    fn derivatives(self, outputs: &[f32], targets: &[f32], width: usize, wrt_output: bool, weight: f32) -> Vec<f32> {
        let pairs = outputs.iter().zip(targets);
        match (self, wrt_output) {
            (Self::Squared | Self::Distance | Self::Huber { .. }, false) => {
                self.derivatives(targets, outputs, width, true, weight)
            }
            (Self::Squared, true) => pairs.map(|(output, target)| 2.0 * weight * (output - target)).collect(),
            (Self::Distance, true) => {
                let mut derivatives = Vec::with_capacity(outputs.len());
                for (output, target) in outputs.chunks_exact(width).zip(targets.chunks_exact(width)) {
                    let factor = weight * width as f32 / row_distance(output, target);
                    derivatives.extend(output.iter().zip(target).map(|(output, target)| factor * (output - target)));
                }
                derivatives
            }
            (Self::Huber { bound }, true) => {
                pairs.map(|(output, target)| weight * (output - target).clamp(-bound, bound)).collect()
            }
            (Self::CrossEntropy, true) => pairs.map(|(&logit, target)| weight * (sigmoid(logit) - target)).collect(),
            (Self::CrossEntropy, false) => outputs.iter().map(|logit| -weight * logit).collect(),
        }
    }
}

fn total_cross_entropy(logits: &[f32], targets: &[f32]) -> f32 {
    let linear = logits.iter().zip(targets).map(|(logit, target)| logit.max(0.0) - logit * target);
    // A sum of logarithms, taken as the logarithm of a product. Factors are at most 2, so 64 of them cannot overflow.
    let softplus =
        logits.chunks(64).map(|logits| logits.iter().map(|logit| 1.0 + (-logit.abs()).exp()).product::<f32>().ln());
    linear.sum::<f32>() + softplus.sum::<f32>()
}

fn row_distance(a: &[f32], b: &[f32]) -> f32 {
    (mean_squared_error(a, b) * a.len() as f32 + EPSILON).sqrt()
}

#[backend_extension(Autodiff, Flex)]
trait LossOps: Backend {
    fn mean_loss(output: FloatTensor<Self>, target: FloatTensor<Self>, loss: Loss) -> FloatTensor<Self>;
}

impl LossOps for Flex {
    fn mean_loss(output: FloatTensor<Self>, target: FloatTensor<Self>, loss: Loss) -> FloatTensor<Self> {
        let width = output.layout().shape()[1];
        let value = loss.value(numbers(&output.to_contiguous()), numbers(&target.to_contiguous()), width);
        FlexTensor::from_data(TensorData::new(vec![value], [1]))
    }
}

impl<C: CheckpointStrategy> LossOps for Autodiff<Flex, C> {
    fn mean_loss(output: FloatTensor<Self>, target: FloatTensor<Self>, loss: Loss) -> FloatTensor<Self> {
        let pair = [output.primitive().to_contiguous(), target.primitive().to_contiguous()];
        let value = Flex::mean_loss(pair[0].clone(), pair[1].clone(), loss);
        match loss.prepare::<C>([output.node(), target.node()]).compute_bound().stateful() {
            OpsKind::Tracked(op) => op.finish(pair, value),
            OpsKind::UnTracked(op) => op.finish(value),
        }
    }
}

impl Backward<Flex, 2> for Loss {
    type State = [FlexTensor; 2];

    fn backward(self, ops: Ops<Self::State, 2>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let ([outputs, targets], width) = (ops.state.each_ref().map(numbers), ops.state[0].layout().shape()[1]);
        let weight = numbers(&gradients.consume::<Flex>(&ops.node).to_contiguous())[0] / outputs.len() as f32;
        for (parent, wrt_output) in ops.parents.into_iter().zip([true, false]) {
            if let Some(parent) = parent {
                let derivatives = self.derivatives(outputs, targets, width, wrt_output, weight);
                gradients.register::<Flex>(parent.id, rows_of(derivatives, width));
            }
        }
    }
}
