//! The layers of a network, and the layout of their parameters and activations in memory.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::padded;

/// The activations that one row may put on the tape. This bounds what a file can make a gateway allocate.
const MAX_TAPE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Linear,
    Relu,
    Tanh,
}

/// A layer and its number of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Dense(usize, Activation),
    Lstm(usize),
}

/// An LSTM's gates, in the order of its parameters. With a single step there is nothing to forget.
pub mod gate {
    pub const INPUT: usize = 0;
    pub const OUTPUT: usize = 1;
    pub const CANDIDATE: usize = 2;
    pub const FORGET: usize = 3;
}

/// LSTM layers, if any, and then dense layers, which read the last step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub inputs: usize,
    /// The LSTM layers read a row as this many steps of equal width. 1 where there are none.
    pub steps: usize,
    pub layers: Vec<Layer>,
}

impl Stack {
    /// Dense layers from the first width to the last. The last layer is linear.
    pub fn dense(widths: &[usize], hidden: Activation) -> Self {
        Self::ending_linear(widths, 1, |units| Layer::Dense(units, hidden))
    }

    /// LSTM layers, and a linear layer of the last width.
    pub fn lstm(widths: &[usize], steps: usize) -> Self {
        Self::ending_linear(widths, steps, Layer::Lstm)
    }

    fn ending_linear(widths: &[usize], steps: usize, hidden: impl Fn(usize) -> Layer) -> Self {
        let layer =
            |at| if at + 1 < widths.len() { hidden(widths[at]) } else { Layer::Dense(widths[at], Activation::Linear) };
        Self { inputs: widths.first().copied().unwrap_or(0), steps, layers: (1..widths.len()).map(layer).collect() }
    }

    pub fn outputs(&self) -> usize {
        self.stages().last().map_or(0, |stage| stage.units)
    }

    pub fn parameters(&self) -> usize {
        self.stages().last().map_or(0, |stage| stage.parameters().end)
    }

    /// The first `layers` layers, and the rest. Their parameters lie end to end in this stack's.
    pub fn split_at(&self, layers: usize) -> (Self, Self) {
        let front = Self { layers: self.layers[..layers].to_vec(), ..*self };
        let back = Self { inputs: front.outputs(), steps: 1, layers: self.layers[layers..].to_vec() };
        (front, back)
    }

    pub fn verify(&self) -> Result<()> {
        let is_dense = |layer: &Layer| matches!(layer, Layer::Dense(..));
        let ends_dense = self.layers.is_sorted_by_key(is_dense) && self.layers.last().is_some_and(is_dense);
        ensure!(ends_dense, "a network needs dense layers, after any LSTM layers");
        let steps_fit =
            self.inputs.checked_rem(self.steps) == Some(0) && (self.steps == 1 || !is_dense(&self.layers[0]));
        ensure!(self.inputs > 0 && steps_fit, "{} inputs cannot be read as {} steps", self.inputs, self.steps);
        let is_usable = |stage: Stage| {
            (1..=MAX_TAPE).contains(&stage.units)
                && stage.steps.saturating_mul(stage.record(1)).saturating_add(stage.first_record) <= MAX_TAPE
        };
        ensure!(self.stages().all(is_usable), "a layer of the network is empty or far too large");
        Ok(())
    }

    pub fn stages(&self) -> impl Iterator<Item = Stage> {
        let mut before: Option<Stage> = None;
        self.layers.iter().map(move |&layer| {
            let (units, steps, gates) = match layer {
                Layer::Dense(units, _) => (units, 1, 1),
                Layer::Lstm(units) => (units, self.steps, if self.steps > 1 { 4 } else { 3 }),
            };
            let stage = Stage {
                layer,
                inputs: before.map_or(self.inputs / self.steps.max(1), |before| before.units),
                recurrent: if steps > 1 { units } else { 0 },
                units,
                steps,
                gates,
                first_parameter: before.map_or(0, |before| before.parameters().end),
                first_record: before.map_or(0, |before| before.tape(1).end),
            };
            *before.insert(stage)
        })
    }
}

/// A layer with its dimensions and its offsets in the parameters and on the tape.
///
/// Its parameters are rows of `units` numbers: for each gate, a row for each input, a row for each
/// recurrent input, and the bias. A dense layer is one gate.
///
/// The tape holds the activations of a forward pass, with a record for each step of each layer. A record is a list of
/// planes (matrices of padded rows): the gates, then for an LSTM the cell, its tanh and the output.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    pub layer: Layer,
    pub inputs: usize,
    pub recurrent: usize,
    pub units: usize,
    pub steps: usize,
    pub gates: usize,
    first_parameter: usize,
    first_record: usize,
}

impl Stage {
    /// The rows of parameters in one gate.
    #[inline]
    pub fn depth(&self) -> usize {
        self.inputs + self.recurrent + 1
    }

    pub fn parameters(&self) -> Range<usize> {
        self.first_parameter..self.first_parameter + self.gates * self.depth() * self.units
    }

    /// Where a gate's weights, recurrent weights and bias lie among the layer's rows of `width` numbers.
    #[inline]
    pub fn gate(&self, gate: usize, width: usize) -> [Range<usize>; 3] {
        let ends = [0, self.inputs, self.inputs + self.recurrent, self.depth()];
        let [weights, recurrent, bias, end] = ends.map(|row| (gate * self.depth() + row) * width);
        [weights..recurrent, recurrent..bias, bias..end]
    }

    #[inline]
    pub fn width(&self) -> usize {
        padded(self.units)
    }

    /// The length of one step's record.
    #[inline]
    pub fn record(&self, rows: usize) -> usize {
        let planes = if matches!(self.layer, Layer::Lstm(_)) { self.gates + 3 } else { 1 };
        planes * rows * self.width()
    }

    /// Where the layer's records lie on the tape.
    #[inline]
    pub fn tape(&self, rows: usize) -> Range<usize> {
        self.first_record * rows..self.first_record * rows + self.steps * self.record(rows)
    }

    /// Where the layer's output at a step lies on the tape.
    #[inline]
    pub fn output(&self, rows: usize, step: usize) -> Range<usize> {
        let end = self.tape(rows).start + (step + 1) * self.record(rows);
        end - rows * self.width()..end
    }
}
