//! A stack in burn's own ops: what other backends run, and what the fused op is tested against.

use std::ops::Range;

use burn::tensor::Tensor;
use burn::tensor::activation::{relu, sigmoid};
use levee_onnx::network::{Activation, Layer, Stack, Stage, gate};

pub(super) fn forward(stack: &Stack, parameters: Tensor<1>, input: Tensor<2>) -> Tensor<2> {
    let width = stack.inputs / stack.steps;
    let mut steps: Vec<_> = (0..stack.steps).map(|step| input.clone().narrow(1, step * width, width)).collect();
    for stage in stack.stages() {
        let weights = Weights { stage, parameters: &parameters };
        let inputs = &steps[steps.len() - stage.steps..];
        steps = match stage.layer {
            Layer::Dense(_, activation) => vec![activate(activation, weights.sum(0, &inputs[0], None))],
            Layer::Lstm(_) => weights.run_lstm(inputs),
        };
    }
    steps.remove(0)
}

fn activate(activation: Activation, sums: Tensor<2>) -> Tensor<2> {
    match activation {
        Activation::Linear => sums,
        Activation::Relu => relu(sums),
        Activation::Tanh => sums.tanh(),
    }
}

struct Weights<'a> {
    stage: Stage,
    parameters: &'a Tensor<1>,
}

impl Weights<'_> {
    fn rows(&self, part: Range<usize>) -> Tensor<2> {
        let flat = self.parameters.clone().narrow(0, self.stage.parameters().start + part.start, part.len());
        flat.reshape([part.len() / self.stage.units, self.stage.units])
    }

    fn sum(&self, gate: usize, input: &Tensor<2>, last_output: Option<&Tensor<2>>) -> Tensor<2> {
        let [direct, recurrent, bias] = self.stage.gate(gate, self.stage.units);
        let sum = input.clone().matmul(self.rows(direct)) + self.rows(bias);
        match last_output {
            Some(last_output) => sum + last_output.clone().matmul(self.rows(recurrent)),
            None => sum,
        }
    }

    fn run_lstm(&self, inputs: &[Tensor<2>]) -> Vec<Tensor<2>> {
        let mut outputs = Vec::new();
        let mut state: Option<Tensor<2>> = None;
        for input in inputs {
            let sum = |gate| self.sum(gate, input, outputs.last());
            let mut cell = sigmoid(sum(gate::INPUT)) * sum(gate::CANDIDATE).tanh();
            if let Some(before) = state {
                cell = cell + sigmoid(sum(gate::FORGET)) * before;
            }
            let output = sigmoid(sum(gate::OUTPUT)) * cell.clone().tanh();
            outputs.push(output);
            state = Some(cell);
        }
        outputs
    }
}
