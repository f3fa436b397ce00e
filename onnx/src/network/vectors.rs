//! The processor's vectors: which are used, loops over them, and memory laid out for them.

use std::ops::{Deref, DerefMut};

use pulp::Arch;

use super::Neon;
use super::forward::TANH;

/// Numbers in the widest vector that is used.
pub(crate) const LANES: usize = 8;

/// What was picked for this processor, such as `ARMv7 NEON for products, armv7neon_tanh_f32_4n for tanh`.
pub fn vector_kernel() -> String {
    let products = match (Neon::detect(), Arch::new()) {
        (Some(_), _) => "ARMv7 NEON",
        (None, Arch::Scalar) => "no vectors",
        _ if cfg!(target_arch = "aarch64") => "NEON",
        _ => "AVX2 and FMA",
    };
    format!("{products} for products, {} for tanh", TANH.name())
}

pub const fn padded(width: usize) -> usize {
    width.next_multiple_of(LANES)
}

/// Runs loops with the widest vectors that this processor has. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(loops: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(loops)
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

/// Numbers that start on a vector boundary, so that no load straddles two cache lines.
#[derive(Debug)]
pub struct Aligned {
    storage: Vec<f32>,
    start: usize,
}

impl Aligned {
    pub fn zeroed(length: usize) -> Self {
        Self::reusing(vec![0.0; length + LANES], length)
    }

    /// Holds whatever `storage` held, and allocates only if that is too small.
    pub(crate) fn reusing(mut storage: Vec<f32>, length: usize) -> Self {
        storage.resize(length + LANES, 0.0);
        let start = storage.as_ptr().align_offset(LANES * size_of::<f32>()).min(LANES);
        Self { storage, start }
    }

    pub(crate) fn into_storage(self) -> Vec<f32> {
        self.storage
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
        &self.storage[self.start..][..self.storage.len() - LANES]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        let length = self.storage.len() - LANES;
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
