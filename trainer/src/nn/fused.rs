//! The burn extension: a whole stack as one op of the flex backend, with its own backward pass.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Flex, backend_extension};
use burn::tensor::TensorData;
use levee_onnx::network::{Aligned, PackedStack, Stack, combine, pad_rows};
use rayon::prelude::*;

use super::backward::{TilePass, Transposed, unpad_rows};
use super::tiles::Tiling;

#[backend_extension(Autodiff, Flex)]
pub(super) trait FusedOps: Backend {
    fn run_stack(parameters: FloatTensor<Self>, input: FloatTensor<Self>, stack: &Stack) -> FloatTensor<Self>;
}

impl FusedOps for Flex {
    fn run_stack(parameters: FloatTensor<Self>, input: FloatTensor<Self>, stack: &Stack) -> FloatTensor<Self> {
        BatchPass::forward(stack, &parameters, &input, false).1
    }
}

impl<C: CheckpointStrategy> FusedOps for Autodiff<Flex, C> {
    fn run_stack(parameters: FloatTensor<Self>, input: FloatTensor<Self>, stack: &Stack) -> FloatTensor<Self> {
        let (nodes, parameters, input) = ([parameters.node(), input.node()], parameters.primitive(), input.primitive());
        match StackBackward.prepare::<C>(nodes).compute_bound().stateful() {
            OpsKind::Tracked(op) => {
                let (pass, output) = BatchPass::forward(stack, parameters, input, true);
                op.finish(Arc::new(pass), output)
            }
            OpsKind::UnTracked(op) => op.finish(BatchPass::forward(stack, parameters, input, false).1),
        }
    }
}

#[derive(Debug)]
struct StackBackward;

impl Backward<Flex, 2> for StackBackward {
    type State = Arc<BatchPass>;

    fn backward(self, ops: Ops<Self::State, 2>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let d_output = gradients.consume::<Flex>(&ops.node).to_contiguous();
        let found = ops.state.backward(numbers(&d_output), ops.parents.each_ref().map(Option::is_some));
        for (parent, gradient) in ops.parents.into_iter().zip(found) {
            if let Some(parent) = parent {
                gradients.register::<Flex>(parent.id, gradient);
            }
        }
    }
}

/// A forward pass over a batch, with a tape for each tile.
#[derive(Debug)]
struct BatchPass {
    stack: Stack,
    packed: PackedStack,
    parameters: FlexTensor,
    input: FlexTensor,
    tiling: Tiling,
    tapes: Vec<Aligned>,
}

impl BatchPass {
    fn forward(stack: &Stack, parameters: &FlexTensor, input: &FlexTensor, keep_tapes: bool) -> (Self, FlexTensor) {
        let (parameters, input) = (parameters.to_contiguous(), input.to_contiguous());
        let packed = PackedStack::new(stack, numbers(&parameters));
        let (rows, width) = (numbers(&input).len() / stack.inputs, packed.last().units);
        let tiling = Tiling::new(&packed, rows);
        let mut output = vec![0.0; rows * width];
        let run = |(input, output): (&[f32], &mut [f32])| {
            let mut tape = Aligned::zeroed(packed.tape_length(input.len() / stack.inputs));
            unpad_rows(packed.forward(input, &mut tape), width, output, width);
            if keep_tapes { tape } else { Aligned::zeroed(0) }
        };
        let tapes =
            tiling.split(numbers(&input), stack.inputs).zip(tiling.split_mut(&mut output, width)).map(run).collect();
        (Self { stack: stack.clone(), packed, parameters, input, tiling, tapes }, rows_of(output, width))
    }

    /// The gradients with respect to the parameters and to the input. A gradient that is not wanted is empty.
    fn backward(&self, d_output: &[f32], [wants_parameters, wants_input]: [bool; 2]) -> [FlexTensor; 2] {
        let Self { stack, packed, tiling, .. } = self;
        let transposed = Transposed::new(stack, numbers(&self.parameters));
        let stages = if wants_parameters { &packed.stages[..] } else { &[] };
        let run = |(input, d_output, tape, d_input): (_, _, &Aligned, _)| {
            let mut d_weights: Vec<_> =
                stages.iter().map(|stage| Aligned::zeroed(stage.gates * stage.depth() * stage.width())).collect();
            let delta = pad_rows(d_output, packed.last().units);
            transposed.backward(TilePass { packed, input, tape }, delta, &mut d_weights, d_input);
            d_weights
        };
        let mut d_input = vec![0.0; if wants_input { numbers(&self.input).len() } else { 0 }];
        // Empty where the gradient is not wanted.
        let mut shares: Vec<_> = d_input.chunks_mut(tiling.rows * stack.inputs).collect();
        shares.resize_with(self.tapes.len(), Default::default);
        let (inputs, d_outputs) =
            (tiling.split(numbers(&self.input), stack.inputs), tiling.split(d_output, packed.last().units));
        let d_weights: Vec<_> = (inputs, d_outputs, &self.tapes, shares).into_par_iter().map(run).collect();

        let mut d_parameters = vec![0.0; if wants_parameters { stack.parameters() } else { 0 }];
        for (stage, total) in stages.iter().zip(d_weights.into_iter().reduce(add).unwrap_or_default()) {
            unpad_rows(&total, stage.units, &mut d_parameters[stage.parameters()], stage.units);
        }
        let shape = [d_parameters.len()];
        [FlexTensor::from_data(TensorData::new(d_parameters, shape)), rows_of(d_input, stack.inputs)]
    }
}

fn add(mut totals: Vec<Aligned>, parts: Vec<Aligned>) -> Vec<Aligned> {
    for (total, part) in totals.iter_mut().zip(&parts) {
        combine(total, part, part, |total, part, _| total + part);
    }
    totals
}

pub(super) fn numbers(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("the tensor was made contiguous, and networks use f32")
}

pub(super) fn rows_of(values: Vec<f32>, width: usize) -> FlexTensor {
    let shape = [values.len() / width, width];
    FlexTensor::from_data(TensorData::new(values, shape))
}
