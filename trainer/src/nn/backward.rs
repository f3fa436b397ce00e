//! Backpropagation over one tile's tape. `d_x` is the gradient of the loss with respect to `x`.

use levee_onnx::network::{
    Activation, Aligned, Layer, Left, PackedStack, Stack, Stage, combine, copy_rows, gate, multiply, padded,
};

/// A stack's weights, transposed: for each stage and gate, the direct and the recurrent ones.
#[derive(Debug)]
pub(super) struct Transposed(Vec<Vec<[Aligned; 2]>>);

/// The weights, input and tape of the forward pass over one tile.
#[derive(Clone, Copy)]
pub(super) struct TilePass<'a> {
    pub packed: &'a PackedStack,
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

    /// Propagates `delta`, the gradient of the padded outputs, back through the stack. Adds to the padded `d_weights`,
    /// which has one entry for each stage, and fills `d_input`. Either may be empty, and is then skipped.
    pub fn backward(&self, pass: TilePass<'_>, mut delta: Aligned, d_weights: &mut [Aligned], d_input: &mut [f32]) {
        let stages = &pass.packed.stages;
        for (index, stage) in stages.iter().enumerate().rev() {
            let steps_below = match index {
                0 if d_input.is_empty() => 0,
                0 => stage.steps,
                _ => stages[index - 1].steps,
            };
            let mut below = Aligned::zeroed(steps_below * pass.rows() * padded(stage.inputs));
            self.through_stage(pass, index, &mut delta, d_weights.get_mut(index), &mut below);
            delta = below;
        }
        let width = stages[0].inputs;
        for (step, plane) in delta.chunks_exact(pass.rows() * padded(width)).enumerate() {
            unpad_rows(plane, width, &mut d_input[step * width..], pass.packed.inputs);
        }
    }

    /// `delta` and `below` hold a plane for each step of the stage and of the one below it.
    fn through_stage(
        &self,
        pass: TilePass<'_>,
        index: usize,
        delta: &mut [f32],
        mut d_weights: Option<&mut Aligned>,
        below: &mut [f32],
    ) {
        let (stage, rows) = (&pass.packed.stages[index], pass.rows());
        let (width, plane) = (stage.width(), rows * stage.width());
        let mut planes_below = below.rchunks_exact_mut(rows * padded(stage.inputs));
        let mut cell = None;
        for step in (0..stage.steps).rev() {
            let (earlier, output) = delta[..(step + 1) * plane].split_at_mut(step * plane);
            let d_sums = match stage.layer {
                Layer::Dense(_, activation) => through_activation(activation, pass.record(stage, step), output),
                Layer::Lstm(_) => {
                    cell.get_or_insert_with(|| LstmGradients::new(stage, plane)).backward(pass, stage, step, output)
                }
            };
            let mut below = planes_below.next();
            for (gate, (d_sum, [direct, recurrent])) in d_sums.chunks_exact(plane).zip(&self.0[index]).enumerate() {
                if let Some(d_weights) = &mut d_weights {
                    pass.add_to_weights(index, step, gate, d_sum, d_weights);
                }
                if let Some(below) = &mut below {
                    multiply(Left::rows(d_sum, width), direct, None, below, padded(stage.inputs));
                }
                if step > 0 {
                    multiply(Left::rows(d_sum, width), recurrent, None, &mut earlier[(step - 1) * plane..], width);
                }
            }
        }
    }
}

impl<'a> TilePass<'a> {
    fn rows(self) -> usize {
        self.input.len() / self.packed.inputs
    }

    fn record(self, stage: &Stage, step: usize) -> &'a [f32] {
        let length = stage.record(self.rows());
        &self.tape[stage.tape(self.rows())][step * length..][..length]
    }

    fn add_to_weights(self, index: usize, step: usize, gate: usize, d_sum: &[f32], d_weights: &mut [f32]) {
        let stage = &self.packed.stages[index];
        let ([direct, recurrent, bias], width) = (stage.gate(gate, stage.width()), stage.width());
        let input = self.packed.input_of(index, step, self.input, self.tape);
        multiply(input.transposed(), d_sum, None, &mut d_weights[direct], width);
        multiply(Left::ONES, d_sum, None, &mut d_weights[bias], width);
        if step > 0 {
            let last_output = Left::rows(&self.tape[stage.output(self.rows(), step - 1)], width);
            multiply(last_output.transposed(), d_sum, None, &mut d_weights[recurrent], width);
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
struct LstmGradients {
    d_state: Aligned,
    d_sums: Aligned,
}

impl LstmGradients {
    fn new(stage: &Stage, plane: usize) -> Self {
        Self { d_state: Aligned::zeroed(plane), d_sums: Aligned::zeroed(stage.gates * plane) }
    }

    /// Returns the gradients of the gates' weighted sums at `step`. Overwrites `d_output`.
    fn backward(&mut self, pass: TilePass<'_>, stage: &Stage, step: usize, d_output: &mut [f32]) -> &[f32] {
        let plane = d_output.len();
        let part = |step, index: usize| &pass.record(stage, step)[index * plane..][..plane];
        let [input, output, candidate] = [gate::INPUT, gate::OUTPUT, gate::CANDIDATE].map(|gate| part(step, gate));
        let tanh_cell = part(step, stage.gates + 1);
        let through_sigmoid = |delta: f32, factor: f32, value: f32| delta * factor * value * (1.0 - value);
        let through_tanh = |delta: f32, factor: f32, value: f32| delta * factor * (1.0 - value * value);

        let Self { d_state, d_sums } = self;
        combine(set_plane(d_sums, gate::OUTPUT, d_output), tanh_cell, output, through_sigmoid);
        combine(d_output, output, tanh_cell, through_tanh);
        combine(d_state, d_output, d_output, |later, now, _| later + now);
        combine(set_plane(d_sums, gate::INPUT, d_state), candidate, input, through_sigmoid);
        combine(set_plane(d_sums, gate::CANDIDATE, d_state), input, candidate, through_tanh);
        if step > 0 {
            let (forget, state_before) = (part(step, gate::FORGET), part(step - 1, stage.gates));
            combine(set_plane(d_sums, gate::FORGET, d_state), state_before, forget, through_sigmoid);
            combine(d_state, forget, forget, |delta, forget, _| delta * forget);
        } else {
            d_sums[gate::FORGET * plane..].fill(0.0);
        }
        d_sums
    }
}

/// Copies `delta` into a gate's plane, and returns the plane.
fn set_plane<'a>(planes: &'a mut [f32], gate: usize, delta: &[f32]) -> &'a mut [f32] {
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
