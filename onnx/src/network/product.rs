//! The matrix multiplication (GEMM) that inference, training and attacks share.
//!
//! Rows of the right factor and of the result are padded to whole vectors. The left factor is read a
//! number at a time, so it needs no padding and is transposed for free. Every result is summed in the
//! same order whichever tile it falls in, so a row scores the same alone as in a batch, and with AVX-512 as with AVX2.

#![allow(unsafe_code)]

use levee_shared::vectors::up_to_256_bits;
use pulp::{Simd, WithSimd};

use super::{Neon, padded, widest};

/// Batches of a multiple of this many rows are multiplied fastest.
pub const TILE_ROWS: usize = 3;
/// Cache blocking of the inner dimension: a strip of the right factor stays in L1 while all rows pass over it.
const BLOCK_TERMS: usize = 96;
/// A single row reads each number once, so a wide factor is read a few whole rows at a time, as prefetchers expect.
const STREAMED_TERMS: usize = 8;
const MIN_STREAMED_WIDTH: usize = 128;

/// The left factor of a product.
#[derive(Clone, Copy, Debug)]
pub struct Left<'a> {
    values: &'a [f32],
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Left<'a> {
    /// Multiplying by this sums the rows of the right factor.
    pub const ONES: Self = Self { values: &[1.0], row_stride: 0, column_stride: 0 };

    /// Rows that start `stride` numbers apart.
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, row_stride: stride, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }
}

/// Sets `out` to `left x right` plus `bias`, or without a bias adds `left x right` to it.
/// `right`, `bias` and `out` are rows of `width` numbers, where `width` is [`padded`].
pub fn multiply(left: Left<'_>, right: &[f32], bias: Option<&[f32]>, out: &mut [f32], width: usize) {
    multiply_with(|product| widest().dispatch(product), left, right, bias, out, width);
}

/// `dispatch` runs a product with one SIMD instruction set, and returns how many columns its vectors covered.
#[inline(always)]
pub(super) fn multiply_with(
    dispatch: impl Fn(Product<'_>) -> usize,
    left: Left<'_>,
    right: &[f32],
    bias: Option<&[f32]>,
    out: &mut [f32],
    width: usize,
) {
    let (rows, depth) = (out.len() / width, right.len() / width);
    let last = |count: usize, stride: usize| count.saturating_sub(1).saturating_mul(stride);
    let last_left = last(rows, left.row_stride).saturating_add(last(depth, left.column_stride));
    assert!(rows == 0 || depth == 0 || last_left < left.values.len(), "the left factor is too small");
    assert!(width == padded(width) && bias.is_none_or(|bias| bias.len() == width), "rows are not padded");
    if let Some(neon) = Neon::detect() {
        return multiply_neon(neon, left, right, bias, out, width);
    }
    let terms = match rows {
        TILE_ROWS.. => BLOCK_TERMS,
        _ if width >= MIN_STREAMED_WIDTH => STREAMED_TERMS,
        _ => usize::MAX,
    };
    for first in (0..depth.max(1)).step_by(terms) {
        let left = Left { values: left.values.get(first * left.column_stride..).unwrap_or_default(), ..left };
        let (right, bias, depth) = (&right[first * width..], bias.filter(|_| first == 0), terms.min(depth - first));
        let first_column = dispatch(Product { left, right, bias, out, rows, depth, width, first_column: 0 });
        // A padded row may end in half a vector of AVX-512.
        if first_column < width {
            up_to_256_bits().dispatch(Product { left, right, bias, out, rows, depth, width, first_column });
        }
    }
}

/// Multiplies one row at a time, which is how gateways score.
pub(super) fn multiply_neon(
    neon: Neon,
    left: Left<'_>,
    right: &[f32],
    bias: Option<&[f32]>,
    out: &mut [f32],
    width: usize,
) {
    for (row, sums) in out.chunks_exact_mut(width).enumerate() {
        if let Some(bias) = bias {
            sums.copy_from_slice(bias);
        }
        neon.add_products::<1>(sums, &left.values[row * left.row_stride..], left.column_stride, right);
    }
}

pub(super) struct Product<'a> {
    left: Left<'a>,
    right: &'a [f32],
    bias: Option<&'a [f32]>,
    out: &'a mut [f32],
    rows: usize,
    depth: usize,
    width: usize,
    first_column: usize,
}

impl WithSimd for Product<'_> {
    /// The column after the last whole vector.
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> usize {
        let (first_vector, vectors) = (self.first_column / S::F32_LANES, self.width / S::F32_LANES);
        let tiled = self.rows / TILE_ROWS * TILE_ROWS;
        let has_many_registers = S::REGISTER_COUNT >= 32;
        let mut vector = first_vector;
        // Fewer than eight sums leave the multipliers idle, and four rows by three spill out of AVX2's registers.
        while tiled > 0 && vector < vectors {
            vector += match vectors - vector {
                1 => self.strip::<S, 1>(simd, tiled, vector),
                3 | 5 | 6 if has_many_registers => self.strip::<S, 3>(simd, tiled, vector),
                4.. if has_many_registers => self.strip::<S, 4>(simd, tiled, vector),
                2 | 4 => self.strip::<S, 2>(simd, tiled, vector),
                _ => self.tiles::<S, 3, 3>(simd, 0, tiled, vector),
            };
        }
        vector = first_vector;
        while tiled < self.rows && vector < vectors {
            vector += match vectors - vector {
                1 => self.tiles::<S, 1, 1>(simd, tiled, self.rows, vector),
                2 => self.tiles::<S, 1, 2>(simd, tiled, self.rows, vector),
                3 => self.tiles::<S, 1, 3>(simd, tiled, self.rows, vector),
                4 => self.tiles::<S, 1, 4>(simd, tiled, self.rows, vector),
                5 => self.tiles::<S, 1, 5>(simd, tiled, self.rows, vector),
                6 => self.tiles::<S, 1, 6>(simd, tiled, self.rows, vector),
                7 => self.tiles::<S, 1, 7>(simd, tiled, self.rows, vector),
                _ => self.tiles::<S, 1, 8>(simd, tiled, self.rows, vector),
            };
        }
        vectors * S::F32_LANES
    }
}

impl Product<'_> {
    /// Computes `VECTORS` vectors of the first `rows`, six rows at a time where it can, and returns `VECTORS`.
    #[inline(always)]
    fn strip<S: Simd, const VECTORS: usize>(&mut self, simd: S, rows: usize, vector: usize) -> usize {
        self.tiles::<S, 6, VECTORS>(simd, 0, rows / 6 * 6, vector);
        self.tiles::<S, 3, VECTORS>(simd, rows / 6 * 6, rows, vector)
    }

    /// Computes `VECTORS` vectors of each row in `first..end`, `ROWS` rows at a time, and returns `VECTORS`.
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
        end: usize,
        vector: usize,
    ) -> usize {
        let (width, column) = (self.width, vector * S::F32_LANES);
        let Left { values, row_stride, column_stride } = self.left;
        let (left, right, out) = (values.as_ptr(), self.right.as_ptr(), self.out.as_mut_ptr());
        let (start, start_stride) = self.bias.map_or((out.cast_const(), width), |bias| (bias.as_ptr(), 0));
        assert!(end <= self.rows && column + VECTORS * S::F32_LANES <= width);
        let mut top = first;
        while top + ROWS <= end {
            // SAFETY: the tile lies within `rows` x `width`, as asserted above, and `multiply` verified that
            // `left` holds `rows` x `depth` numbers, `right` `depth` rows, `out` `rows` rows and `bias` one.
            unsafe {
                let load = |row: *const f32, at: usize| row.add(column).cast::<S::f32s>().add(at).read_unaligned();
                let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (at, sum) in sums.iter_mut().enumerate() {
                        *sum = load(start.add((top + row) * start_stride), at);
                    }
                }
                for term in 0..self.depth {
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let factor = simd.splat_f32s(*left.add((top + row) * row_stride + term * column_stride));
                        for (at, sum) in sums.iter_mut().enumerate() {
                            *sum = simd.mul_add_e_f32s(factor, load(right.add(term * width), at), *sum);
                        }
                    }
                }
                for (row, sums) in sums.into_iter().enumerate() {
                    out.add((top + row) * width + column).cast::<[S::f32s; VECTORS]>().write_unaligned(sums);
                }
            }
            top += ROWS;
        }
        VECTORS
    }
}
