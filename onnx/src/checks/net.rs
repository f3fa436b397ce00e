//! One check's network, on its own: how training and attacks see it.

use crate::network::{Activation, combine};

/// The tanh units of a network: one vector on most processors.
pub const UNITS: usize = 8;
pub type Units = [f32; UNITS];

/// tract's tanh copies what is not aligned, which costs more than the tanh.
#[repr(align(32))]
struct AlignedUnits(Units);

/// Rows at a time, so that a long series is worked on in the cache.
const STRIDE: usize = 2_048;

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
        for (stride, outputs) in outputs.chunks_mut(STRIDE).enumerate() {
            let rows = stride * STRIDE..stride * STRIDE + outputs.len();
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

    /// The output for one value of each tap, and a function that gives its slope along a tap.
    #[inline]
    pub fn at(&self, values: &[f32]) -> (f32, impl Fn(usize) -> f32 + use<'_>) {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let (mut output, mut by_sums) = (self.bias + dot(values, &self.linear), [0.0; UNITS]);
        if let Some(hidden) = &self.hidden {
            let add = |sums: Units, (value, weights): (&f32, &Units)| {
                std::array::from_fn(|unit| sums[unit] + value * weights[unit])
            };
            let mut sums = AlignedUnits(values.iter().zip(&hidden.weights).fold(hidden.bias, add));
            Activation::Tanh.apply(&mut sums.0);
            let units = sums.0;
            output += dot(&units, &hidden.output);
            by_sums = std::array::from_fn(|unit| (1.0 - units[unit] * units[unit]) * hidden.output[unit]);
        }
        (output, move |tap| {
            self.linear[tap] + self.hidden.as_ref().map_or(0.0, |hidden| dot(&hidden.weights[tap], &by_sums))
        })
    }
}
