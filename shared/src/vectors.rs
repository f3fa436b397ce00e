//! Run-time choice of the SIMD instruction set.

use pulp::Arch;

/// The widest vectors of this processor short of AVX-512, for numbers that are laid out in eights.
#[inline]
pub fn up_to_256_bits() -> Arch {
    match Arch::new() {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Arch::V4(avx512) => Arch::V3(*avx512),
        narrower => narrower,
    }
}
