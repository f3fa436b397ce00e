//! SIMD support: the choice of instruction set, vectorised loops, and aligned and padded buffers.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use levee_shared::vectors::up_to_256_bits;
use pulp::Arch;
use tract_onnx::tract_core::tract_linalg::isa::{self, Isa};

/// Rows are padded to a multiple of this many numbers, which is one vector of AVX2.
pub(crate) const LANES: usize = 8;
/// The numbers in a cache line, and in one vector of AVX-512.
pub(crate) const MAX_LANES: usize = 16;

/// The widest vectors of this processor. `TRACT_CPU_ISA=-avx512f` turns AVX-512 off, here as in tract's own kernels.
#[inline]
pub fn widest() -> Arch {
    static WIDEST: LazyLock<Arch> =
        LazyLock::new(|| if isa::native().has(Isa::X86_64Avx512f) { Arch::new() } else { up_to_256_bits() });
    *WIDEST
}

pub const fn padded(width: usize) -> usize {
    width.next_multiple_of(LANES)
}

/// Runs loops with the widest vectors that this processor has. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(loops: impl FnOnce() -> T) -> T {
    widest().dispatch(loops)
}

/// Replaces each number of `out` by `rule(out, a, b)`, a vector at a time.
pub fn combine(out: &mut [f32], a: &[f32], b: &[f32], rule: impl Fn(f32, f32, f32) -> f32) {
    vectorised(
        #[inline(always)]
        || {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = rule(*out, a, b);
            }
        },
    );
}

/// A buffer that starts on a cache line, so that no vector straddles two lines.
#[derive(Debug)]
pub struct Aligned {
    storage: Vec<f32>,
    start: usize,
}

impl Aligned {
    pub fn zeroed(length: usize) -> Self {
        Self::reusing(vec![0.0; length + MAX_LANES], length)
    }

    /// Holds whatever `storage` held, and allocates only if that is too small.
    pub(crate) fn reusing(mut storage: Vec<f32>, length: usize) -> Self {
        storage.resize(length + MAX_LANES, 0.0);
        let start = storage.as_ptr().align_offset(MAX_LANES * size_of::<f32>()).min(MAX_LANES);
        Self { storage, start }
    }

    pub(crate) fn into_storage(self) -> Vec<f32> {
        self.storage
    }
}

impl Default for Aligned {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

impl Clone for Aligned {
    fn clone(&self) -> Self {
        let mut copy = Self::zeroed(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.storage.len() - MAX_LANES]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        let length = self.storage.len() - MAX_LANES;
        &mut self.storage[self.start..][..length]
    }
}

/// Rows of `width` numbers, each filled up with zeros to whole vectors.
pub fn pad_rows(rows: &[f32], width: usize) -> Aligned {
    let mut out = Aligned::zeroed(rows.len() / width * padded(width));
    copy_rows(rows, width, &mut out, padded(width), width);
    out
}

/// Copies the first `width` numbers of rows that start `stride` apart to rows that start `out_stride` apart.
#[inline]
pub fn copy_rows(rows: &[f32], stride: usize, out: &mut [f32], out_stride: usize, width: usize) {
    for (out, row) in out.chunks_mut(out_stride).zip(rows.chunks(stride)) {
        out[..width].copy_from_slice(&row[..width]);
    }
}
