//! Runs checks a vector at a time, in three sweeps: weighted sums, one call of tract's vector tanh, outputs.

use pulp::{Arch, Simd, WithSimd, bytemuck};
use tract_onnx::prelude::TractResult;

use super::{Checks, Net, UNITS};
use crate::fused::Kernel;
use crate::network::Activation;

/// Networks side by side, one in each lane.
const LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Lanes([f32; LANES]);

impl Lanes {
    /// Lanes beyond the last network, and those that have no such weight, hold zero.
    fn of(nets: &[Net], weight: impl Fn(&Net) -> Option<f32>) -> Self {
        Self(std::array::from_fn(|lane| nets.get(lane).and_then(&weight).unwrap_or(0.0)))
    }

    #[inline(always)]
    fn add_product<S: Simd>(&mut self, simd: S, a: &[f32; LANES], b: &Self) {
        let factors = S::as_simd_f32s(a).0.iter().zip(S::as_simd_f32s(&b.0).0);
        for (sum, (&a, &b)) in S::as_mut_simd_f32s(&mut self.0).0.iter_mut().zip(factors) {
            *sum = simd.mul_add_e_f32s(a, b, *sum);
        }
    }
}

#[derive(Debug)]
struct Block {
    taps: Vec<([u32; LANES], Lanes)>,
    bias: Lanes,
    hidden: Option<Box<HiddenBlock>>,
}

#[derive(Debug)]
struct HiddenBlock {
    weights: Vec<[Lanes; UNITS]>,
    bias: [Lanes; UNITS],
    output: [Lanes; UNITS],
}

impl Block {
    fn new(nets: &[Net]) -> Self {
        let width = nets.iter().map(|net| net.taps.len()).max().unwrap_or(0);
        // A shorter network repeats its first tap with no weight, so that it still reads nothing else.
        let position = |lane: usize, tap: usize| {
            nets.get(lane).and_then(|net| net.taps.get(tap).or(net.taps.first())).map_or(0, |&tap| tap as u32)
        };
        let tap = |tap| {
            (std::array::from_fn(|lane| position(lane, tap)), Lanes::of(nets, |net| net.linear.get(tap).copied()))
        };
        let units = |of: &dyn Fn(&super::Hidden) -> Option<super::Units>| {
            std::array::from_fn(|unit| Lanes::of(nets, |net| Some(of(net.hidden.as_ref()?)?[unit])))
        };
        let hidden = || HiddenBlock {
            weights: (0..width).map(|tap| units(&|hidden| hidden.weights.get(tap).copied())).collect(),
            bias: units(&|hidden| Some(hidden.bias)),
            output: units(&|hidden| Some(hidden.output)),
        };
        let hidden = nets.iter().any(|net| net.hidden.is_some()).then(|| Box::new(hidden()));
        Self { taps: (0..width).map(tap).collect(), bias: Lanes::of(nets, |net| Some(net.bias)), hidden }
    }
}

#[derive(Debug)]
pub(super) struct Packed {
    shift: Vec<f32>,
    gain: Vec<f32>,
    blocks: Vec<Block>,
    curved_blocks: usize,
    checks: usize,
    arch: Arch,
}

impl Packed {
    pub fn new(Checks { shift, gain, nets }: &Checks) -> Self {
        let blocks: Vec<_> = nets.chunks(LANES).map(Block::new).collect();
        let curved_blocks = blocks.iter().filter(|block| block.hidden.is_some()).count();
        Self { shift: shift.clone(), gain: gain.clone(), blocks, curved_blocks, checks: nets.len(), arch: Arch::new() }
    }
}

impl Kernel for Packed {
    fn run(&self, input: &[f32], checks: &mut [f32], _: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()> {
        // A power of two lets a mask stand in for the bounds check of each gathered value.
        let scaled = self.shift.len().next_power_of_two();
        let (units, sums) = (self.curved_blocks * UNITS * LANES, self.blocks.len() * LANES);
        scratch.resize(scratch.len().max(LANES + units + sums + scaled), 0.0);
        let start = scratch.as_ptr().align_offset(align_of::<Lanes>()).min(LANES);
        let (units, rest) = scratch[start..].split_at_mut(units);
        let (sums, rest) = rest.split_at_mut(sums);
        self.arch.dispatch(Rows { packed: self, input, checks, scaled: &mut rest[..scaled], units, sums });
        Ok(())
    }
}

struct Rows<'a> {
    packed: &'a Packed,
    input: &'a [f32],
    checks: &'a mut [f32],
    scaled: &'a mut [f32],
    units: &'a mut [f32],
    sums: &'a mut [f32],
}

impl WithSimd for Rows<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Packed { shift, gain, blocks, .. } = self.packed;
        for (row, checks) in self.input.chunks_exact(shift.len()).zip(self.checks.chunks_exact_mut(self.packed.checks))
        {
            for (((scaled, value), shift), gain) in self.scaled.iter_mut().zip(row).zip(shift).zip(gain) {
                *scaled = (value - shift) * gain;
            }
            weigh(simd, blocks, self.scaled, bytemuck::cast_slice_mut(self.sums), bytemuck::cast_slice_mut(self.units));
            Activation::Tanh.apply(self.units);
            let curved = blocks
                .iter()
                .zip(self.sums.as_chunks_mut().0)
                .filter_map(|(block, sum)| Some((block.hidden.as_ref()?, sum)));
            for ((hidden, sum), units) in curved.zip(bytemuck::cast_slice::<_, [[f32; LANES]; UNITS]>(self.units)) {
                let mut total = Lanes(*sum);
                for (unit, weight) in units.iter().zip(&hidden.output) {
                    total.add_product(simd, unit, weight);
                }
                *sum = total.0;
            }
            checks.copy_from_slice(&self.sums[..checks.len()]);
        }
    }
}

#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    blocks: &[Block],
    scaled: &[f32],
    sums: &mut [[f32; LANES]],
    units: &mut [[[f32; LANES]; UNITS]],
) {
    let Some(mask) = scaled.len().checked_sub(1) else { return };
    let gather = |positions: &[u32; LANES]| std::array::from_fn(|lane| scaled[positions[lane] as usize & mask]);
    let mut units = units.iter_mut();
    for (block, sum) in blocks.iter().zip(sums) {
        let mut straight = block.bias;
        if let Some(hidden) = &block.hidden
            && let Some(units) = units.next()
        {
            let mut curved = hidden.bias;
            for ((positions, linear), weights) in block.taps.iter().zip(&hidden.weights) {
                let values = gather(positions);
                straight.add_product(simd, &values, linear);
                for (unit, weight) in curved.iter_mut().zip(weights) {
                    unit.add_product(simd, &values, weight);
                }
            }
            *units = curved.map(|unit| unit.0);
        } else {
            for (positions, linear) in &block.taps {
                straight.add_product(simd, &gather(positions), linear);
            }
        }
        *sum = straight.0;
    }
}
