//! The forward pass, which leaves a tape that the trainer's backward pass can read.

use std::sync::LazyLock;

use tract_onnx::tract_core::tract_linalg::{element_wise::ElementWise, routines::Func};

use super::{Activation, Aligned, Layer, Left, Stack, Stage, combine, gate, multiply, pad_rows, vectorised};

/// One of tract's activation kernels, which are vector code on every processor, 32-bit ARM included.
pub(super) struct Curve(Box<dyn ElementWise<f32>>);

pub(super) static TANH: LazyLock<Curve> = LazyLock::new(|| Curve::new(Func::Tanh));
static SIGMOID: LazyLock<Curve> = LazyLock::new(|| Curve::new(Func::Sigmoid));

impl Curve {
    fn new(function: Func) -> Self {
        Self(function.ew_f32().expect("tract has a portable version of every activation"))
    }

    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    fn apply(&self, values: &mut [f32]) {
        self.0.run(values).expect("activation kernels take any numbers");
    }
}

/// A stack with its parameters laid out for [`multiply`].
#[derive(Debug)]
pub struct Packed {
    pub inputs: usize,
    pub stages: Vec<Stage>,
    /// For each stage, its rows of parameters, padded.
    weights: Vec<Aligned>,
}

impl Packed {
    /// `stack` must pass [`Stack::verify`], and `parameters` be as many as it has.
    pub fn new(stack: &Stack, parameters: &[f32]) -> Self {
        let stages: Vec<_> = stack.stages().collect();
        let weights = stages.iter().map(|stage| pad_rows(&parameters[stage.parameters()], stage.units)).collect();
        Self { inputs: stack.inputs, stages, weights }
    }

    #[inline]
    pub fn last(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    pub fn tape_length(&self, rows: usize) -> usize {
        self.last().tape(rows).end
    }

    /// Runs rows of scaled inputs, and returns their outputs as padded rows.
    pub fn forward<'t>(&self, input: &[f32], tape: &'t mut [f32]) -> &'t [f32] {
        let rows = input.len() / self.inputs;
        for (index, (stage, weights)) in self.stages.iter().zip(&self.weights).enumerate() {
            for step in 0..stage.steps {
                let (past, record) = tape.split_at_mut(stage.tape(rows).start + step * stage.record(rows));
                let (record, width) = (&mut record[..stage.record(rows)], stage.width());
                let left = self.input_of(index, step, input, past);
                for (gate, sums) in record.chunks_exact_mut(rows * width).take(stage.gates).enumerate() {
                    let [direct, recurrent, bias] = stage.gate(gate, width);
                    multiply(left, &weights[direct], Some(&weights[bias]), sums, width);
                    if step > 0 {
                        let memory = Left::rows(&past[stage.output(rows, step - 1)], width);
                        multiply(memory, &weights[recurrent], None, sums, width);
                    }
                }
                match stage.layer {
                    Layer::Dense(_, activation) => activation.apply(record),
                    Layer::Lstm(_) => {
                        let previous = (step > 0).then(|| &past[past.len() - record.len()..]);
                        run_cell(record, previous, rows * width);
                    }
                }
            }
        }
        &tape[self.last().output(rows, 0)]
    }

    /// What the stage at `index` reads at a step.
    #[inline]
    pub fn input_of<'a>(&self, index: usize, step: usize, input: &'a [f32], tape: &'a [f32]) -> Left<'a> {
        let stage = &self.stages[index];
        let Some(before) = self.stages[..index].last() else {
            return Left::rows(&input[step * stage.inputs..], self.inputs);
        };
        let output = before.output(input.len() / self.inputs, before.steps - stage.steps + step);
        Left::rows(&tape[output], before.width())
    }
}

impl Activation {
    pub fn apply(self, sums: &mut [f32]) {
        match self {
            Self::Linear => {}
            Self::Tanh => TANH.apply(sums),
            // Not `max`, which would turn a NaN into an innocent zero. Adding zero keeps the compiler from
            // storing only the numbers that change, with a masked store that is ten times slower.
            Self::Relu => vectorised(
                #[inline(always)]
                || sums.iter_mut().for_each(|sum| *sum = if *sum < 0.0 { 0.0 } else { *sum + 0.0 }),
            ),
        }
    }
}

/// Completes an LSTM's record, whose gates hold their weighted sums.
fn run_cell(record: &mut [f32], previous: Option<&[f32]>, plane: usize) {
    let (gates, state) = record.split_at_mut(record.len() - 3 * plane);
    for (index, sums) in gates.chunks_exact_mut(plane).enumerate() {
        let curve: &Curve = if index == gate::CANDIDATE { &TANH } else { &SIGMOID };
        curve.apply(sums);
    }
    let gate_at = |index: usize| &gates[index * plane..][..plane];
    let (cell, state) = state.split_at_mut(plane);
    let (squashed, output) = state.split_at_mut(plane);
    combine(cell, gate_at(gate::INPUT), gate_at(gate::CANDIDATE), |_, open, candidate| open * candidate);
    if let Some(previous) = previous {
        combine(cell, gate_at(gate::FORGET), &previous[gates.len()..], |cell, keep, before| cell + keep * before);
    }
    squashed.copy_from_slice(cell);
    TANH.apply(squashed);
    combine(output, gate_at(gate::OUTPUT), squashed, |_, open, squashed| open * squashed);
}
