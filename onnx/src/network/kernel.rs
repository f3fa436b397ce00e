//! Scores rows with a network: scaling, the stack and the head in one pass.

use std::mem;

use tract_onnx::prelude::TractResult;

use super::{Aligned, Head, LANES, Network, PackedStack, RepeatedScaling, Scaling, padded, sigmoid, vectorised};
use crate::fused::Kernel;

/// Rows in a tile: enough to amortise each call, and few enough to stay in the L1 cache.
pub(crate) const TILE: usize = 48;

#[derive(Debug)]
pub(super) struct NetworkKernel {
    scaling: Scaling,
    repeated: RepeatedScaling,
    stack: PackedStack,
    head: Head,
}

impl NetworkKernel {
    pub fn new(network: &Network) -> Self {
        let Network { scaling, stack, parameters, head } = network;
        let stack = PackedStack::new(stack, parameters);
        Self { scaling: scaling.clone(), repeated: scaling.repeated(), stack, head: *head }
    }

    fn reconstruct(&self, scaled: &[f32], outputs: &[f32], checks: &mut [f32], expected: &mut [f32]) {
        let (inputs, Scaling { shift, gain, .. }) = (self.stack.inputs, &self.scaling);
        let rows = scaled.chunks_exact(inputs).zip(outputs.chunks_exact(padded(inputs)));
        vectorised(
            #[inline(always)]
            || {
                for (((scaled, output), check), expected) in rows.zip(checks).zip(expected.chunks_exact_mut(inputs)) {
                    *check = mean_squared_error(scaled, &output[..inputs]);
                    for (((expected, output), gain), shift) in expected.iter_mut().zip(output).zip(gain).zip(shift) {
                        *expected = output / gain + shift;
                    }
                }
            },
        );
    }
}

impl Kernel for NetworkKernel {
    fn run(&self, input: &[f32], checks: &mut [f32], expected: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()> {
        let (inputs, rows) = (self.stack.inputs, checks.len().min(TILE));
        let mut buffer = Aligned::reusing(mem::take(scratch), self.stack.tape_length(rows) + rows * inputs);
        let (tape, scaled) = buffer.split_at_mut(self.stack.tape_length(rows));
        for (tile, (input, checks)) in input.chunks(TILE * inputs).zip(checks.chunks_mut(TILE)).enumerate() {
            let scaled = &mut scaled[..input.len()];
            self.repeated.apply(input, scaled);
            let outputs = self.stack.forward(scaled, tape);
            match self.head {
                Head::Reconstruction => {
                    self.reconstruct(scaled, outputs, checks, &mut expected[tile * TILE * inputs..])
                }
                Head::Probability => {
                    let logits = outputs.iter().step_by(padded(1));
                    checks.iter_mut().zip(logits).for_each(|(check, &logit)| *check = sigmoid(logit));
                }
            }
        }
        *scratch = buffer.into_storage();
        Ok(())
    }
}

/// The rows have the same length. There is a sum for each lane, so that the loop vectorises.
#[inline(always)]
pub fn mean_squared_error(a: &[f32], b: &[f32]) -> f32 {
    let ((whole_a, rest_a), (whole_b, rest_b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in whole_a.iter().zip(whole_b) {
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            *sum += (a - b) * (a - b);
        }
    }
    let rest: f32 = rest_a.iter().zip(rest_b).map(|(a, b)| (a - b) * (a - b)).sum();
    (sums.iter().sum::<f32>() + rest) / a.len() as f32
}
