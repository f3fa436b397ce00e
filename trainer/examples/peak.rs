//! Prints how many multiply-adds a second the cores can do, with every number in a register.
//!
//! It runs on all of rayon's threads at once and adds up the best trial of each, so a busy machine does not lower the
//! peak. It prints `null` where it has no vector instructions to measure.

use std::hint::black_box;
use std::io::{self, Write};
use std::time::Instant;

use anyhow::Result;
use levee_onnx::network::widest;
use pulp::{Arch, Simd, WithSimd};

const ROUNDS: usize = 100_000;
const TRIALS: usize = 1000;

fn main() -> Result<()> {
    let best = || (0..TRIALS).map(|_| widest().dispatch(PeakTrial)).fold(0.0, f64::max);
    let has_vectors = !matches!(widest(), Arch::Scalar);
    let peak = has_vectors.then(|| rayon::broadcast(|_| best()).into_iter().sum::<f64>());
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&peak)?)?)
}

struct PeakTrial;

impl WithSimd for PeakTrial {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        // Enough independent sums to keep every multiplier busy, and few enough for the registers.
        const SUMS: usize = if cfg!(target_arch = "aarch64") { 24 } else { 12 };
        let start = Instant::now();
        let (factor, mut sums) = black_box((simd.splat_f32s(1.0), [simd.splat_f32s(0.0); SUMS]));
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(factor, factor, *sum);
            }
        }
        black_box(sums);
        (ROUNDS * SUMS * S::F32_LANES) as f64 / start.elapsed().as_secs_f64()
    }
}
