//! A network's score and its gradient with respect to the input, for gradient-based attacks.

use anyhow::Result;
use levee_onnx::network::{
    Aligned, Head, Network, PackedStack, RepeatedScaling, combine, mean_squared_error, pad_rows, padded,
};
use rayon::prelude::*;

use super::backward::{TilePass, Transposed};
use super::tiles::Tiling;

/// Takes rows in engineering units, end to end, and uses every core on large batches.
///
/// An autoencoder's score is its `checks`. A classifier's is the logit of its `checks`, which never saturates.
#[derive(Debug)]
pub struct GradientScorer {
    scaling: RepeatedScaling,
    packed: PackedStack,
    transposed: Transposed,
    head: Head,
}

impl GradientScorer {
    pub fn new(network: &Network) -> Result<Self> {
        network.verify()?;
        let Network { scaling, stack, parameters, head } = network;
        let (packed, transposed) = (PackedStack::new(stack, parameters), Transposed::new(stack, parameters));
        Ok(Self { scaling: scaling.repeated(), packed, transposed, head: *head })
    }

    pub fn scores(&self, rows: &[f32]) -> Vec<f32> {
        let mut scores = vec![0.0; rows.len() / self.packed.inputs];
        let tiling = Tiling::new(&self.packed, scores.len());
        let tiles = tiling.split(rows, self.packed.inputs).zip(tiling.split_mut(&mut scores, 1));
        tiles.for_each(|(rows, scores)| drop(self.forward(rows, scores)));
        scores
    }

    /// Fills in a score for each row, and the score's gradient with respect to each of the row's values.
    pub fn gradients(&self, rows: &[f32], scores: &mut [f32], gradients: &mut [f32]) {
        let inputs = self.packed.inputs;
        let count = rows.len() / inputs;
        let (tiling, scores, gradients) =
            (Tiling::new(&self.packed, count), &mut scores[..count], &mut gradients[..rows.len()]);
        let tiles =
            tiling.split(rows, inputs).zip(tiling.split_mut(scores, 1)).zip(tiling.split_mut(gradients, inputs));
        tiles.for_each(|((rows, scores), gradients)| self.differentiate(rows, scores, gradients));
    }

    /// Fills in `scores`, and returns the scaled rows and the tape.
    fn forward(&self, rows: &[f32], scores: &mut [f32]) -> (Vec<f32>, Aligned) {
        let (mut scaled, mut tape) = (vec![0.0; rows.len()], Aligned::zeroed(self.packed.tape_length(scores.len())));
        self.scaling.apply(rows, &mut scaled);
        let outputs = self.packed.forward(&scaled, &mut tape).chunks_exact(self.packed.last().width());
        for ((score, output), scaled) in scores.iter_mut().zip(outputs).zip(scaled.chunks_exact(self.packed.inputs)) {
            *score = match self.head {
                Head::Reconstruction => mean_squared_error(scaled, &output[..scaled.len()]),
                Head::Probability => output[0],
            };
        }
        (scaled, tape)
    }

    fn differentiate(&self, rows: &[f32], scores: &mut [f32], gradients: &mut [f32]) {
        let ((scaled, tape), inputs) = (self.forward(rows, scores), self.packed.inputs);
        let pass = TilePass { packed: &self.packed, input: &scaled, tape: &tape };
        match self.head {
            Head::Probability => {
                self.transposed.backward(pass, pad_rows(&vec![1.0; scores.len()], 1), &mut [], gradients)
            }
            Head::Reconstruction => {
                let (outputs, weight) = (&tape[self.packed.last().output(scores.len(), 0)], 2.0 / inputs as f32);
                let mut d_output = pad_rows(&scaled, inputs);
                combine(&mut d_output, outputs, outputs, move |scaled, output, _| weight * (output - scaled));
                self.transposed.backward(pass, d_output.clone(), &mut [], gradients);
                // The input is also the target of the reconstruction, which adds a direct term.
                for (row, d_output) in gradients.chunks_exact_mut(inputs).zip(d_output.chunks_exact(padded(inputs))) {
                    row.iter_mut().zip(d_output).for_each(|(gradient, direct)| *gradient -= direct);
                }
            }
        }
        self.scaling.chain(rows, gradients);
    }
}
