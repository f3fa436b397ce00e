//! The graph of the `consistency` model: one tiny network for each check, reading a few inputs (its taps).
//!
//! Inputs are gathered, never multiplied by zero, so no value outside a check's taps can reach its output.

mod batch;
mod kernel;
mod net;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tract_onnx::pb::GraphProto;

pub use self::net::{Hidden, Net, NetEvaluator, UNITS, Units};
use crate::builder::{CHECKS, Constants, GraphBuilder, INPUT, Widths, int, ints};
use crate::family::Family;
use crate::fused::Kernel;

#[derive(Clone, Debug, PartialEq)]
pub struct Checks {
    /// Networks read `(input - shift) * gain`.
    pub shift: Vec<f32>,
    pub gain: Vec<f32>,
    /// Consecutive networks of the same [`Net::shape`] share their ONNX nodes, so sort them by shape.
    pub nets: Vec<Net>,
}

impl Family for Checks {
    fn widths(&self) -> Widths {
        Widths { input: self.shift.len(), checks: self.nets.len(), expected: 0 }
    }

    fn emit(&self, graph: &mut GraphBuilder) {
        let shift = graph.floats("shift", &[self.shift.len()], self.shift.iter().copied());
        let gain = graph.floats("gain", &[self.gain.len()], self.gain.iter().copied());
        let centred = graph.op("Sub", &[INPUT, &shift]);
        let scaled = graph.op("Mul", &[&centred, &gain]);
        let banks = self.nets.chunk_by(|a, b| a.shape() == b.shape()).enumerate();
        let banks: Vec<_> =
            banks.map(|(index, nets)| emit_bank(graph, &format!("bank{index}"), nets, &scaled)).collect();
        let banks: Vec<_> = banks.iter().map(String::as_str).collect();
        let joined = graph.op_with("Concat", &banks, [int("axis", 0)]);
        let by_row = graph.op_with("Transpose", &[&joined], [ints("perm", [1, 0, 2])]);
        graph.op("Flatten", &[&by_row]);
        graph.rename_last(CHECKS);
    }

    fn recover(graph: &GraphProto) -> Option<Self> {
        let mut constants = Constants::of(graph);
        let ([inputs], shift) = constants.floats("shift")?;
        let gain = constants.floats_shaped("gain", [inputs])?;
        let mut nets = Vec::new();
        while let Some((shape, taps)) = constants.ints(".taps") {
            let taps = taps.into_iter().map(|tap| usize::try_from(tap).ok().filter(|&tap| tap < inputs));
            nets.extend(recover_bank(&mut constants, shape, &taps.collect::<Option<Vec<_>>>()?)?);
        }
        (!nets.is_empty()).then_some(Self { shift, gain, nets })
    }

    fn kernel(&self) -> anyhow::Result<Arc<dyn Kernel>> {
        Ok(Arc::new(kernel::PackedChecks::new(self)))
    }
}

/// Emits a bank (networks of one shape) as batched matrix products. The output is `[nets, batch, 1]`.
fn emit_bank(graph: &mut GraphBuilder, bank: &str, nets: &[Net], scaled: &str) -> String {
    let (count, (has_hidden, width)) = (nets.len(), nets[0].shape());
    let name = |part| format!("{bank}.{part}");
    let taps = graph.ints(&name("taps"), &[count, width], nets.iter().flat_map(|net| &net.taps).map(|&tap| tap as i64));
    let linear = graph.floats(&name("linear"), &[count, width, 1], nets.iter().flat_map(|net| &net.linear).copied());
    let bias = graph.floats(&name("bias"), &[count, 1, 1], nets.iter().map(|net| net.bias));
    let gathered = graph.op_with("Gather", &[scaled, &taps], [int("axis", 1)]);
    let by_net = graph.op_with("Transpose", &[&gathered], [ints("perm", [1, 0, 2])]);
    let product = graph.op("MatMul", &[&by_net, &linear]);
    let affine = graph.op("Add", &[&product, &bias]);
    if !has_hidden {
        return affine;
    }
    let layers = || nets.iter().flat_map(|net| &net.hidden);
    let weights = layers().flat_map(|layer| layer.weights.as_flattened()).copied();
    let weights = graph.floats(&name("weights"), &[count, width, UNITS], weights);
    let offsets = graph.floats(&name("offsets"), &[count, 1, UNITS], layers().flat_map(|layer| layer.bias));
    let output = graph.floats(&name("output"), &[count, UNITS, 1], layers().flat_map(|layer| layer.output));
    let product = graph.op("MatMul", &[&by_net, &weights]);
    let sum = graph.op("Add", &[&product, &offsets]);
    let units = graph.op("Tanh", &[&sum]);
    let nonlinear = graph.op("MatMul", &[&units, &output]);
    graph.op("Add", &[&affine, &nonlinear])
}

fn recover_bank(constants: &mut Constants<'_>, [count, width]: [usize; 2], taps: &[usize]) -> Option<Vec<Net>> {
    let linear = constants.floats_shaped(".linear", [count, width, 1])?;
    let bias = constants.floats_shaped(".bias", [count, 1, 1])?;
    let rows = taps.chunks(width).zip(linear.chunks(width)).zip(bias);
    let mut nets: Vec<_> = rows
        .map(|((taps, linear), bias)| Net { taps: taps.into(), linear: linear.into(), bias, hidden: None })
        .collect();
    if let Some(weights) = constants.floats_shaped(".weights", [count, width, UNITS]) {
        let offsets = constants.floats_shaped(".offsets", [count, 1, UNITS])?;
        let output = constants.floats_shaped(".output", [count, UNITS, 1])?;
        let layers = weights.as_chunks().0.chunks(width).zip(offsets.as_chunks().0).zip(output.as_chunks().0);
        for (net, ((weights, &bias), &output)) in nets.iter_mut().zip(layers) {
            net.hidden = Some(Hidden { weights: weights.into(), bias, output });
        }
    }
    Some(nets)
}
