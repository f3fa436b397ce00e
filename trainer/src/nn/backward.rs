//! The backward pass over one tile's tape, on the product that the forward pass uses.

use levee_onnx::network::{
    Activation, Aligned, Layer, Left, Packed, Stack, Stage, combine, copy_rows, gate, multiply, padded,
};

/// A stack's weights, transposed: for each stage and gate, the direct and the recurrent ones.
#[derive(Debug)]
pub(super) struct Transposed(Vec<Vec<[Aligned; 2]>>);

/// What a forward pass read and left behind.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub packed: &'a Packed,
    pub input: &'a [f32],
    pub tape: &'a [f32],
}

impl Transposed {
    pub fn new(stack: &Stack, parameters: &[f32]) -> Self {
        let of_stage = |stage: Stage| {
            let parameters = &parameters[stage.parameters()];
            let of_gate = |gate| {
                let [direct, recurrent, _] = stage.gate(gate, stage.units);
                [direct, recurrent].map(|rows| transpose(&parameters[rows], stage.units))
            };
            (0..stage.gates).map(of_gate).collect()
        };
        Self(stack.stages().map(of_stage).collect())
    }

    /// Carries `delta`, the gradient by the padded outputs, back through the stack. It adds to the padded
    /// gradients `by_weights`, one for each stage, and fills `by_input`; whichever is empty is skipped.
    pub fn backward(&self, pass: Pass<'_>, mut delta: Aligned, by_weights: &mut [Aligned], by_input: &mut [f32]) {
        let stages = &pass.packed.stages;
        for (index, stage) in stages.iter().enumerate().rev() {
            let steps_below = match index {
                0 if by_input.is_empty() => 0,
                0 => stage.steps,
                _ => stages[index - 1].steps,
            };
            let mut below = Aligned::zeroed(steps_below * pass.rows() * padded(stage.inputs));
            self.through_stage(pass, index, &mut delta, by_weights.get_mut(index), &mut below);
            delta = below;
        }
        let width = stages[0].inputs;
        for (step, plane) in delta.chunks_exact(pass.rows() * padded(width)).enumerate() {
            unpad_rows(plane, width, &mut by_input[step * width..], pass.packed.inputs);
        }
    }

    /// `delta` and `below` hold a plane for each step of the stage and of the one below it.
    fn through_stage(
        &self,
        pass: Pass<'_>,
        index: usize,
        delta: &mut [f32],
        mut by_weights: Option<&mut Aligned>,
        below: &mut [f32],
    ) {
        let (stage, rows) = (&pass.packed.stages[index], pass.rows());
        let (width, plane) = (stage.width(), rows * stage.width());
        let mut planes_below = below.rchunks_exact_mut(rows * padded(stage.inputs));
        let mut cell = None;
        for step in (0..stage.steps).rev() {
            let (earlier, output) = delta[..(step + 1) * plane].split_at_mut(step * plane);
            let by_sums = match stage.layer {
                Layer::Dense(_, activation) => through_activation(activation, pass.record(stage, step), output),
                Layer::Lstm(_) => {
                    cell.get_or_insert_with(|| Cell::new(stage, plane)).backward(pass, stage, step, output)
                }
            };
            let mut below = planes_below.next();
            for (gate, (by_sum, [direct, recurrent])) in by_sums.chunks_exact(plane).zip(&self.0[index]).enumerate() {
                if let Some(by_weights) = &mut by_weights {
                    pass.add_to_weights(index, step, gate, by_sum, by_weights);
                }
                if let Some(below) = &mut below {
                    multiply(Left::rows(by_sum, width), direct, None, below, padded(stage.inputs));
                }
                if step > 0 {
                    multiply(Left::rows(by_sum, width), recurrent, None, &mut earlier[(step - 1) * plane..], width);
                }
            }
        }
    }
}

impl<'a> Pass<'a> {
    fn rows(self) -> usize {
        self.input.len() / self.packed.inputs
    }

    fn record(self, stage: &Stage, step: usize) -> &'a [f32] {
        let length = stage.record(self.rows());
        &self.tape[stage.tape(self.rows())][step * length..][..length]
    }

    fn add_to_weights(self, index: usize, step: usize, gate: usize, by_sum: &[f32], by_weights: &mut [f32]) {
        let stage = &self.packed.stages[index];
        let ([direct, recurrent, bias], width) = (stage.gate(gate, stage.width()), stage.width());
        let input = self.packed.input_of(index, step, self.input, self.tape);
        multiply(input.transposed(), by_sum, None, &mut by_weights[direct], width);
        multiply(Left::ONES, by_sum, None, &mut by_weights[bias], width);
        if step > 0 {
            let memory = Left::rows(&self.tape[stage.output(self.rows(), step - 1)], width);
            multiply(memory.transposed(), by_sum, None, &mut by_weights[recurrent], width);
        }
    }
}

fn through_activation<'a>(activation: Activation, output: &[f32], delta: &'a mut [f32]) -> &'a [f32] {
    match activation {
        Activation::Linear => {}
        // Adding zero avoids a masked store, as in the forward pass.
        Activation::Relu => {
            combine(delta, output, output, |delta, output, _| if output > 0.0 { delta + 0.0 } else { 0.0 })
        }
        Activation::Tanh => combine(delta, output, output, |delta, output, _| delta * (1.0 - output * output)),
    }
    delta
}

/// The gradients inside an LSTM layer, as they are carried from step to step.
struct Cell {
    by_state: Aligned,
    by_sums: Aligned,
}

impl Cell {
    fn new(stage: &Stage, plane: usize) -> Self {
        Self { by_state: Aligned::zeroed(plane), by_sums: Aligned::zeroed(stage.gates * plane) }
    }

    /// Uses up the gradient by a step's output, and gives the gradients by its gates' weighted sums.
    fn backward(&mut self, pass: Pass<'_>, stage: &Stage, step: usize, by_output: &mut [f32]) -> &[f32] {
        let plane = by_output.len();
        let part = |step, index: usize| &pass.record(stage, step)[index * plane..][..plane];
        let [input, output, candidate] = [gate::INPUT, gate::OUTPUT, gate::CANDIDATE].map(|gate| part(step, gate));
        let squashed = part(step, stage.gates + 1);
        let through_sigmoid = |delta: f32, partner: f32, open: f32| delta * partner * open * (1.0 - open);
        let through_tanh = |delta: f32, partner: f32, value: f32| delta * partner * (1.0 - value * value);

        let Self { by_state, by_sums } = self;
        combine(seed(by_sums, gate::OUTPUT, by_output), squashed, output, through_sigmoid);
        combine(by_output, output, squashed, through_tanh);
        combine(by_state, by_output, by_output, |later, now, _| later + now);
        combine(seed(by_sums, gate::INPUT, by_state), candidate, input, through_sigmoid);
        combine(seed(by_sums, gate::CANDIDATE, by_state), input, candidate, through_tanh);
        if step > 0 {
            let (keep, state_before) = (part(step, gate::FORGET), part(step - 1, stage.gates));
            combine(seed(by_sums, gate::FORGET, by_state), state_before, keep, through_sigmoid);
            combine(by_state, keep, keep, |delta, keep, _| delta * keep);
        } else {
            by_sums[gate::FORGET * plane..].fill(0.0);
        }
        by_sums
    }
}

/// A gate's plane, set to `delta`.
fn seed<'a>(planes: &'a mut [f32], gate: usize, delta: &[f32]) -> &'a mut [f32] {
    let plane = &mut planes[gate * delta.len()..][..delta.len()];
    plane.copy_from_slice(delta);
    plane
}

fn transpose(rows: &[f32], width: usize) -> Aligned {
    let stride = padded(rows.len() / width);
    let mut transposed = Aligned::zeroed(width * stride);
    for (column, out) in transposed.chunks_exact_mut(stride.max(1)).enumerate() {
        out.iter_mut().zip(rows.chunks_exact(width)).for_each(|(out, row)| *out = row[column]);
    }
    transposed
}

/// Copies the `width` real numbers of each padded row to rows that start `stride` apart.
pub(super) fn unpad_rows(rows: &[f32], width: usize, out: &mut [f32], stride: usize) {
    copy_rows(rows, padded(width), out, stride, width);
}
