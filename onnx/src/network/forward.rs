//! The forward pass. It records every activation on a tape, for the trainer's backward pass.
//!
//! With gates `i`, `o`, `f` and candidate `g`, an LSTM step is `cell = i·g + f·previous cell; output = o·tanh(cell)`.

use std::sync::LazyLock;

use tract_onnx::tract_core::tract_linalg::element_wise::ElementWise;
use tract_onnx::tract_core::tract_linalg::routines::Func;

use super::{Activation, Aligned, Layer, Left, Stack, Stage, combine, copy_rows, gate, multiply, padded, vectorised};

/// One of tract's activation kernels, which are vector code on every processor, 32-bit ARM included.
pub(super) struct ActivationOp(Box<dyn ElementWise<f32>>);

pub(super) static TANH: LazyLock<ActivationOp> = LazyLock::new(|| ActivationOp::new(Func::Tanh));
static SIGMOID: LazyLock<ActivationOp> = LazyLock::new(|| ActivationOp::new(Func::Sigmoid));

impl ActivationOp {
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
pub struct PackedStack {
    pub inputs: usize,
    pub stages: Vec<Stage>,
    /// For each stage, its rows of parameters. All gates lie side by side, so that a row is padded only once.
    weights: Vec<Aligned>,
}

impl PackedStack {
    /// `stack` must pass [`Stack::verify`], and `parameters` be as many as it has.
    pub fn new(stack: &Stack, parameters: &[f32]) -> Self {
        let stages: Vec<_> = stack.stages().collect();
        let weights = stages.iter().map(|stage| join_gates(stage, &parameters[stage.parameters()])).collect();
        Self { inputs: stack.inputs, stages, weights }
    }

    #[inline]
    pub fn last(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    /// The stages' records, followed by scratch space for the joined sums of an LSTM's gates.
    pub fn tape_length(&self, rows: usize) -> usize {
        let joined = self.stages.iter().filter(|stage| stage.gates > 1).map(joined_width).max();
        self.last().tape(rows).end + rows * joined.unwrap_or(0)
    }

    /// Runs rows of scaled inputs, and returns their outputs as padded rows.
    pub fn forward<'t>(&self, input: &[f32], tape: &'t mut [f32]) -> &'t [f32] {
        let rows = input.len() / self.inputs;
        let (tape, joined) = tape.split_at_mut(self.last().tape(rows).end);
        for (index, (stage, weights)) in self.stages.iter().zip(&self.weights).enumerate() {
            let width = joined_width(stage);
            let [direct, recurrent, bias] = stage.gate(0, width).map(|rows| &weights[rows]);
            for step in 0..stage.steps {
                let (past, record) = tape.split_at_mut(stage.tape(rows).start + step * stage.record(rows));
                let record = &mut record[..stage.record(rows)];
                let left = self.input_of(index, step, input, past);
                if let Layer::Dense(_, activation) = stage.layer {
                    multiply(left, direct, Some(bias), record, width);
                    activation.apply(record);
                    continue;
                }
                let sums = &mut joined[..rows * width];
                multiply(left, direct, Some(bias), sums, width);
                if step > 0 {
                    let last_output = Left::rows(&past[stage.output(rows, step - 1)], stage.width());
                    multiply(last_output, recurrent, None, sums, width);
                }
                separate_gates(stage, sums, record, rows);
                run_cell(record, (step > 0).then(|| &past[past.len() - record.len()..]), rows * stage.width());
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

fn joined_width(stage: &Stage) -> usize {
    padded(stage.gates * stage.units)
}

fn join_gates(stage: &Stage, parameters: &[f32]) -> Aligned {
    let (units, width) = (stage.units, joined_width(stage));
    let mut joined = Aligned::zeroed(stage.depth() * width);
    for (gate, rows) in parameters.chunks_exact(stage.depth() * units).enumerate() {
        copy_rows(rows, units, &mut joined[gate * units..], width, units);
    }
    joined
}

/// Gives each gate's sums their own plane of the record.
fn separate_gates(stage: &Stage, sums: &[f32], record: &mut [f32], rows: usize) {
    for (gate, plane) in record.chunks_exact_mut(rows * stage.width()).take(stage.gates).enumerate() {
        copy_rows(&sums[gate * stage.units..], joined_width(stage), plane, stage.width(), stage.units);
    }
}

impl Activation {
    pub fn apply(self, sums: &mut [f32]) {
        match self {
            Self::Linear => {}
            Self::Tanh => TANH.apply(sums),
            // Not `max`, which would hide a NaN by turning it into zero. Adding zero keeps the compiler from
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
        let activation: &ActivationOp = if index == gate::CANDIDATE { &TANH } else { &SIGMOID };
        activation.apply(sums);
    }
    let gate_at = |index: usize| &gates[index * plane..][..plane];
    let (cell, state) = state.split_at_mut(plane);
    let (tanh_cell, output) = state.split_at_mut(plane);
    combine(cell, gate_at(gate::INPUT), gate_at(gate::CANDIDATE), |_, gate, candidate| gate * candidate);
    if let Some(previous) = previous {
        combine(cell, gate_at(gate::FORGET), &previous[gates.len()..], |cell, forget, before| cell + forget * before);
    }
    tanh_cell.copy_from_slice(cell);
    TANH.apply(tanh_cell);
    combine(output, gate_at(gate::OUTPUT), tanh_cell, |_, gate, tanh_cell| gate * tanh_cell);
}
