//! NEON on 32-bit ARM, where stable Rust reaches it only through assembly.
//!
//! One kernel serves dense products and checks. Other processors never pick it, and have a plain loop in the place
//! of the assembly, so that all the rest is compiled and tested everywhere.

#![allow(unsafe_code)]

use tract_onnx::tract_core::tract_linalg::isa::{self, Isa};

use super::LANES;

/// A token that exists only if the processor can run the kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

impl Neon {
    #[inline]
    pub fn detect() -> Option<Self> {
        (cfg!(target_arch = "arm") && isa::native().has(Isa::ArmNeon)).then_some(Self(()))
    }

    /// The kernel, or the plain loop that stands in for it.
    #[cfg(test)]
    pub fn for_tests() -> Self {
        assert!(!cfg!(target_arch = "arm") || Self::detect().is_some(), "this processor has no NEON");
        Self(())
    }

    /// Adds each row of `weights`, times its factor, to `sums`, which are whole vectors. Factors start `stride` apart.
    /// A factor is `SPAN` numbers: one for all lanes, or one for each.
    #[inline]
    pub fn add_products<const SPAN: usize>(self, sums: &mut [f32], factors: &[f32], stride: usize, weights: &[f32]) {
        const { assert!(SPAN == 1 || SPAN == LANES) };
        let (width, depth) = (sums.len(), weights.len() / sums.len());
        let Some(last) = depth.checked_sub(1) else { return };
        assert!(width.is_multiple_of(LANES) && last.saturating_mul(stride).saturating_add(SPAN) <= factors.len());
        for (strip, sums) in sums.chunks_mut(4 * LANES).enumerate() {
            let terms = Terms { factors, stride, weights: &weights[strip * 4 * LANES..], width, depth };
            // SAFETY: `self` proves NEON. There are `depth` factors, as asserted, and `depth` rows of weights,
            // each of which holds this strip. `depth` is not 0.
            unsafe {
                match sums.len() / LANES {
                    1 => terms.add_to::<SPAN, 1>(sums),
                    2 => terms.add_to::<SPAN, 2>(sums),
                    3 => terms.add_to::<SPAN, 3>(sums),
                    _ => terms.add_to::<SPAN, 4>(sums),
                }
            }
        }
    }
}

/// `depth` factors that start `stride` apart, and as many rows of weights that start `width` apart.
struct Terms<'a> {
    factors: &'a [f32],
    stride: usize,
    weights: &'a [f32],
    width: usize,
    depth: usize,
}

impl Terms<'_> {
    /// # Safety
    ///
    /// The processor has NEON, `depth` is not 0, and `sums` and each row of weights hold `VECTORS` x 8 numbers.
    #[cfg(target_arch = "arm")]
    #[inline]
    unsafe fn add_to<const SPAN: usize, const VECTORS: usize>(self, sums: &mut [f32]) {
        // The factor is in q0 and q1, weights pass through q2 and q3, and the sums are in q8 to q15.
        // SAFETY: it touches only the numbers that the caller vouches for, and registers that a C function may.
        unsafe {
            std::arch::asm!(
                ".fpu neon",
                "vldmia r0, {{d16-d{last_sum}}}",
                "2:",
                ".if {span} == 1",
                "vld1.32 {{d0[], d1[]}}, [r1], r2",
                "vmov q1, q0",
                ".else",
                "vld1.32 {{d0-d3}}, [r1], r2",
                ".endif",
                add_vector!(0, "q8", "q9"),
                add_vector!(1, "q10", "q11"),
                add_vector!(2, "q12", "q13"),
                add_vector!(3, "q14", "q15"),
                "add r3, r3, r4",
                "subs r5, r5, #1",
                "bne 2b",
                "vstmia r0, {{d16-d{last_sum}}}",
                span = const SPAN,
                vectors = const VECTORS,
                last_sum = const 15 + 4 * VECTORS,
                in("r0") sums.as_mut_ptr(),
                inout("r1") self.factors.as_ptr() => _,
                in("r2") self.stride.wrapping_mul(size_of::<f32>()),
                inout("r3") self.weights.as_ptr() => _,
                in("r4") (self.width - VECTORS * LANES) * size_of::<f32>(),
                inout("r5") self.depth => _,
                clobber_abi("C"),
                options(nostack),
            );
        }
    }

    #[cfg(not(target_arch = "arm"))]
    unsafe fn add_to<const SPAN: usize, const VECTORS: usize>(self, sums: &mut [f32]) {
        for term in 0..self.depth {
            for (at, sum) in sums[..VECTORS * LANES].iter_mut().enumerate() {
                *sum += self.factors[term * self.stride + at % SPAN] * self.weights[term * self.width + at];
            }
        }
    }
}

/// Adds the next eight weights, times the factor, to two registers of sums, if the strip is that wide.
#[cfg(target_arch = "arm")]
macro_rules! add_vector {
    ($index:literal, $low:literal, $high:literal) => {
        concat!(
            concat!(".if {vectors} > ", $index, "\n"),
            "vld1.32 {{d4-d7}}, [r3]!\n",
            concat!("vmla.f32 ", $low, ", q2, q0\n"),
            concat!("vmla.f32 ", $high, ", q3, q1\n"),
            ".endif",
        )
    };
}
#[cfg(target_arch = "arm")]
use add_vector;
