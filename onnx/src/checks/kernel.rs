//! Runs one row's checks with a network in each SIMD lane, in three passes: weighted sums, tanh, and output layers.

use std::{array, iter, mem, slice};

use levee_shared::vectors::up_to_256_bits;
use pulp::{Simd, WithSimd};
use tract_onnx::prelude::TractResult;

use super::batch::{self, Batch, BatchLayout};
use super::{Checks, Net, UNITS};
use crate::fused::Kernel;
use crate::network::{Activation, Aligned, LANES, Neon, widest};

type Lanes = [f32; LANES];
/// The position in the input that each lane reads.
type Taps = [u32; LANES];

/// The weighted sums of a network: its linear term, and then its hidden units.
const SUMS: usize = 1 + UNITS;
/// How many taps NEON takes in one call: enough for most checks, and little to clear for each row.
const GATHERED_TAPS: usize = 16;

/// One network in each lane. Unused lanes and absent weights hold zero.
#[derive(Debug)]
struct Block {
    taps: Vec<Taps>,
    /// A row of biases, and a row for each tap. A row has [`SUMS`] vectors, or one if the block has no units.
    weights: Aligned,
    /// The output layer's weights, one vector for each hidden unit.
    output: Option<Aligned>,
}

impl Block {
    fn new(nets: &[Net]) -> Self {
        let width = nets.iter().map(|net| net.taps.len()).max().unwrap_or(0);
        // A shorter network repeats its first tap with no weight, so that it still reads nothing else.
        let position = |lane: usize, tap: usize| {
            nets.get(lane).and_then(|net| net.taps.get(tap).or(net.taps.first())).map_or(0, |&tap| tap as u32)
        };
        let has_hidden = nets.iter().any(|net| net.hidden.is_some());
        let sums = if has_hidden { SUMS } else { 1 };
        let weight = |net: &Net, vector: usize| match (vector / sums, vector % sums) {
            (0, 0) => Some(net.bias),
            (0, sum) => Some(net.hidden.as_ref()?.bias[sum - 1]),
            (row, 0) => net.linear.get(row - 1).copied(),
            (row, sum) => Some(net.hidden.as_ref()?.weights.get(row - 1)?[sum - 1]),
        };
        Self {
            taps: (0..width).map(|tap| array::from_fn(|lane| position(lane, tap))).collect(),
            weights: interleave(nets, (1 + width) * sums, weight),
            output: has_hidden.then(|| interleave(nets, UNITS, |net, unit| Some(net.hidden.as_ref()?.output[unit]))),
        }
    }

    /// The length of `scaled` is a power of two, so that a mask replaces the bounds check of each gathered value.
    #[inline(always)]
    fn weighted_sums<const N: usize>(&self, multiplier: &mut impl MulAdd, scaled: &[f32]) -> [Lanes; N] {
        let (mut sums, weights) = (rows(&self.weights)[0], &rows(&self.weights)[1..]);
        if let Some(mask) = scaled.len().checked_sub(1) {
            multiplier.add_gathered(&mut sums, &self.taps, |tap| scaled[tap as usize & mask], weights);
        }
        sums
    }
}

fn interleave(nets: &[Net], vectors: usize, weight: impl Fn(&Net, usize) -> Option<f32>) -> Aligned {
    let mut weights = Aligned::zeroed(vectors * LANES);
    for (vector, lanes) in weights.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        lanes.iter_mut().zip(nets).for_each(|(lane, net)| *lane = weight(net, vector).unwrap_or(0.0));
    }
    weights
}

#[inline(always)]
fn rows<const N: usize>(numbers: &[f32]) -> &[[Lanes; N]] {
    numbers.as_chunks().0.as_chunks().0
}

#[derive(Debug)]
pub(super) struct PackedChecks {
    shift: Vec<f32>,
    gain: Vec<f32>,
    blocks: Vec<Block>,
    tanh_blocks: usize,
    checks: usize,
    layout: BatchLayout,
    pub neon: Option<Neon>,
}

impl PackedChecks {
    pub fn new(checks: &Checks) -> Self {
        let Checks { shift, gain, nets } = checks;
        let blocks: Vec<_> = nets.chunks(LANES).map(Block::new).collect();
        let tanh_blocks = blocks.iter().filter(|block| block.output.is_some()).count();
        let (layout, neon) = (BatchLayout::new(checks), Neon::detect());
        Self { shift: shift.clone(), gain: gain.clone(), blocks, tanh_blocks, checks: nets.len(), layout, neon }
    }
}

impl Kernel for PackedChecks {
    fn run(&self, input: &[f32], checks: &mut [f32], _: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()> {
        if self.neon.is_none() && checks.len() >= batch::MIN_ROWS * self.checks {
            let Self { layout, shift, gain, .. } = self;
            let mut buffer = Aligned::reusing(mem::take(scratch), layout.scratch_length());
            widest().dispatch(Batch { layout, shift, gain, input, checks, scratch: &mut buffer });
            *scratch = buffer.into_storage();
            return Ok(());
        }
        let (units, sums) = (self.tanh_blocks * UNITS * LANES, self.blocks.len() * LANES);
        let mut buffer = Aligned::reusing(mem::take(scratch), units + sums + self.shift.len().next_power_of_two());
        let (units, rest) = buffer.split_at_mut(units);
        let (sums, scaled) = rest.split_at_mut(sums);
        let rows = RowKernel { packed: self, input, checks, scaled, units, sums: sums.as_chunks_mut().0 };
        match self.neon {
            Some(neon) => rows.score(NeonMulAdd { neon, gathered: Default::default() }),
            None => up_to_256_bits().dispatch(rows),
        }
        *scratch = buffer.into_storage();
        Ok(())
    }
}

struct RowKernel<'a> {
    packed: &'a PackedChecks,
    input: &'a [f32],
    checks: &'a mut [f32],
    scaled: &'a mut [f32],
    units: &'a mut [f32],
    sums: &'a mut [Lanes],
}

impl WithSimd for RowKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.score(Portable(simd));
    }
}

impl RowKernel<'_> {
    #[inline(always)]
    fn score(self, mut multiplier: impl MulAdd) {
        let Self { packed, input, checks, scaled, units, sums } = self;
        let PackedChecks { shift, gain, blocks, checks: count, .. } = packed;
        for (row, checks) in input.chunks_exact(shift.len()).zip(checks.chunks_exact_mut(*count)) {
            for (((scaled, value), shift), gain) in scaled.iter_mut().zip(row).zip(shift).zip(gain) {
                *scaled = (value - shift) * gain;
            }
            let mut by_block = units.as_chunks_mut().0.as_chunks_mut::<UNITS>().0.iter_mut();
            for (block, sum) in blocks.iter().zip(&mut *sums) {
                if block.output.is_some()
                    && let Some(units) = by_block.next()
                {
                    // By reference: on ARMv7 each move of these arrays is a call of `memcpy`.
                    let [linear_sum, hidden_sums @ ..] = &block.weighted_sums::<SUMS>(&mut multiplier, scaled);
                    *sum = *linear_sum;
                    *units = *hidden_sums;
                } else {
                    [*sum] = block.weighted_sums(&mut multiplier, scaled);
                }
            }
            Activation::Tanh.apply(units);
            let layers = blocks.iter().zip(&mut *sums).filter_map(|(block, sum)| Some((block.output.as_ref()?, sum)));
            for ((output, sum), units) in layers.zip(rows::<UNITS>(units)) {
                multiplier.add(array::from_mut(sum), units, &rows(output)[..UNITS]);
            }
            checks.copy_from_slice(&sums.as_flattened()[..*count]);
        }
    }
}

trait MulAdd {
    /// Adds each of `values`, times its row of `weights`, to `sums`, lane by lane.
    fn add<const N: usize>(&self, sums: &mut [Lanes; N], values: &[Lanes], weights: &[[Lanes; N]]);

    /// The same, for the values that `read` gives for each of `taps`.
    #[inline(always)]
    fn add_gathered<const N: usize>(
        &mut self,
        sums: &mut [Lanes; N],
        taps: &[Taps],
        read: impl Fn(u32) -> f32,
        weights: &[[Lanes; N]],
    ) {
        for (taps, weights) in taps.iter().zip(weights) {
            self.add(sums, &[array::from_fn(|lane| read(taps[lane]))], slice::from_ref(weights));
        }
    }
}

struct Portable<S>(S);

impl<S: Simd> MulAdd for Portable<S> {
    #[inline(always)]
    fn add<const N: usize>(&self, sums: &mut [Lanes; N], values: &[Lanes], weights: &[[Lanes; N]]) {
        for (values, weights) in values.iter().zip(weights) {
            for (sum, weights) in sums.iter_mut().zip(weights) {
                let factors = iter::zip(S::as_simd_f32s(values).0, S::as_simd_f32s(weights).0);
                for (sum, (&value, &weight)) in S::as_mut_simd_f32s(sum).0.iter_mut().zip(factors) {
                    *sum = self.0.mul_add_e_f32s(value, weight, *sum);
                }
            }
        }
    }
}

/// The NEON kernel reads its factors from memory, so they are gathered there a few at a time.
struct NeonMulAdd {
    neon: Neon,
    gathered: [Lanes; GATHERED_TAPS],
}

impl MulAdd for NeonMulAdd {
    #[inline(always)]
    fn add<const N: usize>(&self, sums: &mut [Lanes; N], values: &[Lanes], weights: &[[Lanes; N]]) {
        let weights = weights.as_flattened().as_flattened();
        self.neon.add_products::<LANES>(sums.as_flattened_mut(), values.as_flattened(), LANES, weights);
    }

    #[inline(always)]
    fn add_gathered<const N: usize>(
        &mut self,
        sums: &mut [Lanes; N],
        taps: &[Taps],
        read: impl Fn(u32) -> f32,
        weights: &[[Lanes; N]],
    ) {
        for (taps, weights) in taps.chunks(GATHERED_TAPS).zip(weights.chunks(GATHERED_TAPS)) {
            for (values, taps) in self.gathered.iter_mut().zip(taps) {
                values.iter_mut().zip(taps).for_each(|(value, &tap)| *value = read(tap));
            }
            self.add(sums, &self.gathered, weights);
        }
    }
}
