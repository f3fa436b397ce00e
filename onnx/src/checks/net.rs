//! One check's network, and its evaluation outside the fused op, for training and attacks.

use crate::network::{Activation, Aligned, combine, vectorised};

/// A network's hidden tanh units, which fill one SIMD vector on most processors.
pub const UNITS: usize = 8;
pub type Units = [f32; UNITS];

/// Rows that are evaluated together: few enough to stay in the cache.
const CHUNK_ROWS: usize = 2_048;

/// `bias + linear . x + output . tanh(hidden.bias + x . hidden.weights)`, where `x` is what the taps read.
#[derive(Clone, Debug, PartialEq)]
pub struct Net {
    /// Positions in the input.
    pub taps: Vec<usize>,
    pub linear: Vec<f32>,
    pub bias: f32,
    pub hidden: Option<Hidden>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hidden {
    /// A row for each tap.
    pub weights: Vec<Units>,
    pub bias: Units,
    pub output: Units,
}

impl Net {
    pub fn shape(&self) -> (bool, usize) {
        (self.hidden.is_some(), self.taps.len())
    }

    /// The output in each row, given the series that each tap reads. A NaN in a row makes its output NaN.
    pub fn along(&self, series: &[impl AsRef<[f32]>]) -> Vec<f32> {
        let add = |sums: &mut [f32], values: &[f32], weight: f32| {
            combine(sums, values, values, move |sum, value, _| sum + value * weight)
        };
        let mut outputs = vec![self.bias; series.first().map_or(0, |series| series.as_ref().len())];
        for (chunk, outputs) in outputs.chunks_mut(CHUNK_ROWS).enumerate() {
            let rows = chunk * CHUNK_ROWS..chunk * CHUNK_ROWS + outputs.len();
            let inputs = || series.iter().map(|series| &series.as_ref()[rows.clone()]);
            inputs().zip(&self.linear).for_each(|(input, &weight)| add(outputs, input, weight));
            let Some(hidden) = &self.hidden else { continue };
            for unit in 0..UNITS {
                let mut sums = vec![hidden.bias[unit]; outputs.len()];
                inputs().zip(&hidden.weights).for_each(|(input, weights)| add(&mut sums, input, weights[unit]));
                Activation::Tanh.apply(&mut sums);
                add(outputs, &sums, hidden.output[unit]);
            }
        }
        outputs
    }
}

/// Evaluates many networks, each at one input. One tanh call for all their units is several times faster than one each.
#[derive(Debug, Default)]
pub struct NetEvaluator {
    /// For each network, its output, and the position of its units if it has any.
    outputs: Vec<(f32, usize)>,
    units: Aligned,
}

impl NetEvaluator {
    /// `inputs` are standardised, and laid out as the taps expect.
    pub fn run<'a>(&mut self, nets: impl ExactSizeIterator<Item = (&'a Net, &'a [f32])> + Clone) {
        if self.units.len() < nets.len() * UNITS {
            self.units = Aligned::zeroed(nets.len() * UNITS);
        }
        self.outputs.resize(nets.len(), (0.0, 0));
        let (outputs, units) = (&mut self.outputs[..], self.units.as_chunks_mut::<UNITS>().0);
        vectorised(
            #[inline(always)]
            move || {
                let mut used = 0;
                for ((net, input), output) in nets.clone().zip(&mut *outputs) {
                    let (mut affine, mut sums) = (0.0, net.hidden.as_ref().map_or([0.0; UNITS], |hidden| hidden.bias));
                    let terms = net.taps.iter().map(|&tap| input[tap]).zip(&net.linear);
                    match &net.hidden {
                        None => terms.for_each(|(value, weight)| affine += value * weight),
                        Some(hidden) => {
                            for ((value, weight), weights) in terms.zip(&hidden.weights) {
                                affine += value * weight;
                                sums = std::array::from_fn(|unit| sums[unit] + value * weights[unit]);
                            }
                        }
                    }
                    (*output, units[used]) = ((net.bias + affine, used), sums);
                    used += usize::from(net.hidden.is_some());
                }
                Activation::Tanh.apply(units[..used].as_flattened_mut());
                for ((net, _), (output, position)) in nets.zip(outputs) {
                    if let Some(hidden) = &net.hidden {
                        *output += dot(&units[*position], &hidden.output);
                    }
                }
            },
        );
    }

    #[inline]
    pub fn output(&self, index: usize) -> f32 {
        self.outputs[index].0
    }

    /// The partial derivative of `net`, which was run at `index`, with respect to one of its taps.
    #[inline]
    pub fn slope(&self, index: usize, net: &Net, tap: usize) -> f32 {
        let Some(hidden) = &net.hidden else { return net.linear[tap] };
        let units = &self.units.as_chunks::<UNITS>().0[self.outputs[index].1];
        let d_sums = std::array::from_fn(|unit| (1.0 - units[unit] * units[unit]) * hidden.output[unit]);
        net.linear[tap] + dot(&hidden.weights[tap], &d_sums)
    }
}

#[inline(always)]
fn dot(a: &Units, b: &Units) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
