//! Runs checks on many rows at once, with one row in each SIMD lane.
//!
//! A tap's values are then contiguous, whereas a single row has to gather them one by one. Each sum is taken in the
//! same order as for a single row, so the results are bit for bit the same.

use pulp::{Simd, WithSimd};

use super::{Checks, Net, UNITS};
use crate::network::{Activation, MAX_LANES, TILE};

/// With fewer rows, most lanes would be idle.
pub(super) const MIN_ROWS: usize = MAX_LANES;

/// One value for each row of a tile.
type Series = [f32; TILE];

#[derive(Debug)]
pub(super) struct BatchLayout {
    /// The positions in the input that some check reads.
    positions: Vec<usize>,
    /// The networks, with each tap replaced by its index in `positions`.
    nets: Vec<Net>,
}

impl BatchLayout {
    pub fn new(Checks { nets, .. }: &Checks) -> Self {
        let mut positions: Vec<_> = nets.iter().flat_map(|net| &net.taps).copied().collect();
        positions.sort_unstable();
        positions.dedup();
        let rank = |tap: &usize| positions.partition_point(|position| position < tap);
        let nets = nets.iter().map(|net| Net { taps: net.taps.iter().map(rank).collect(), ..net.clone() }).collect();
        Self { positions, nets }
    }

    pub fn scratch_length(&self) -> usize {
        (self.positions.len() + UNITS + 1) * TILE
    }
}

pub(super) struct Batch<'a> {
    pub layout: &'a BatchLayout,
    pub shift: &'a [f32],
    pub gain: &'a [f32],
    pub input: &'a [f32],
    pub checks: &'a mut [f32],
    pub scratch: &'a mut [f32],
}

impl WithSimd for Batch<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { layout: BatchLayout { positions, nets }, shift, gain, input, checks, scratch } = self;
        let (inputs, sums) = scratch.as_chunks_mut::<TILE>().0.split_at_mut(positions.len());
        let [output, units @ ..] = sums else { return };
        for (input, checks) in input.chunks(TILE * shift.len()).zip(checks.chunks_mut(TILE * nets.len())) {
            for (series, &position) in inputs.iter_mut().zip(positions) {
                let (shift, gain, values) =
                    (shift[position], gain[position], input[position..].iter().step_by(shift.len()));
                series.iter_mut().zip(values).for_each(|(scaled, value)| *scaled = (value - shift) * gain);
            }
            for (index, net) in nets.iter().enumerate() {
                run_net(simd, net, inputs, units, output);
                checks[index..].iter_mut().step_by(nets.len()).zip(&*output).for_each(|(check, &value)| *check = value);
            }
        }
    }
}

#[inline(always)]
fn run_net<S: Simd>(simd: S, net: &Net, inputs: &[Series], units: &mut [Series], output: &mut Series) {
    output.fill(net.bias);
    for (&tap, &weight) in net.taps.iter().zip(&net.linear) {
        add_scaled(simd, output, &inputs[tap], weight);
    }
    let Some(hidden) = &net.hidden else { return };
    for vector in 0..TILE / S::F32_LANES {
        let mut sums = [simd.splat_f32s(0.0); UNITS];
        for (sum, &bias) in sums.iter_mut().zip(&hidden.bias) {
            *sum = simd.splat_f32s(bias);
        }
        for (&tap, weights) in net.taps.iter().zip(&hidden.weights) {
            let values = S::as_simd_f32s(&inputs[tap]).0[vector];
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum = simd.mul_add_e_f32s(values, simd.splat_f32s(weight), *sum);
            }
        }
        for (unit, sum) in units.iter_mut().zip(sums) {
            S::as_mut_simd_f32s(unit).0[vector] = sum;
        }
    }
    Activation::Tanh.apply(units.as_flattened_mut());
    for (unit, weight) in units.iter().zip(hidden.output) {
        add_scaled(simd, output, unit, weight);
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut Series, values: &Series, weight: f32) {
    for (sum, &value) in S::as_mut_simd_f32s(sums).0.iter_mut().zip(S::as_simd_f32s(values).0) {
        *sum = simd.mul_add_e_f32s(value, simd.splat_f32s(weight), *sum);
    }
}
