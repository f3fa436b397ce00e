//! Runs every check in three sweeps: weighted sums, one call of tract's vector tanh, outputs.

use pulp::{Arch, Simd, WithSimd};
use tract_onnx::prelude::TractResult;
use tract_onnx::tract_core::tract_linalg::{element_wise::ElementWise, routines::Func};

use super::{Checks, UNITS, Units};
use crate::fused::Kernel;

#[derive(Debug)]
pub(super) struct Packed {
    checks: Checks,
    curved: usize,
    tanh: Box<dyn ElementWise<f32>>,
    arch: Arch,
}

impl Packed {
    pub fn new(checks: &Checks) -> TractResult<Self> {
        let curved = checks.nets.iter().filter(|net| net.hidden.is_some()).count();
        Ok(Self { checks: checks.clone(), curved, tanh: Func::Tanh.ew_f32()?, arch: Arch::new() })
    }
}

impl Kernel for Packed {
    fn run(&self, input: &[f32], checks: &mut [f32], _: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()> {
        scratch.resize(self.checks.shift.len() + self.curved * UNITS, 0.0);
        self.arch.dispatch(Rows { packed: self, input, checks, scratch })
    }
}

struct Rows<'a> {
    packed: &'a Packed,
    input: &'a [f32],
    checks: &'a mut [f32],
    scratch: &'a mut [f32],
}

impl WithSimd for Rows<'_> {
    type Output = TractResult<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> TractResult<()> {
        let Checks { shift, gain, nets } = &self.packed.checks;
        let (scaled, units) = self.scratch.split_at_mut(shift.len());
        for (row, checks) in self.input.chunks_exact(shift.len()).zip(self.checks.chunks_exact_mut(nets.len())) {
            for (((scaled, value), shift), gain) in scaled.iter_mut().zip(row).zip(shift).zip(gain) {
                *scaled = (value - shift) * gain;
            }
            let mut sums = units.as_chunks_mut::<UNITS>().0.iter_mut();
            for (net, check) in nets.iter().zip(checks.iter_mut()) {
                *check =
                    net.taps.iter().zip(&net.linear).fold(net.bias, |sum, (&tap, weight)| sum + scaled[tap] * weight);
                if let Some(hidden) = &net.hidden
                    && let Some(sum) = sums.next()
                {
                    let add = |sum: Units, (&tap, weights): (&usize, &Units)| {
                        std::array::from_fn(|unit| sum[unit] + scaled[tap] * weights[unit])
                    };
                    *sum = net.taps.iter().zip(&hidden.weights).fold(hidden.bias, add);
                }
            }
            self.packed.tanh.run(units)?;
            let curved = nets.iter().zip(checks).filter_map(|(net, check)| Some((net.hidden.as_ref()?, check)));
            for ((hidden, check), units) in curved.zip(units.as_chunks::<UNITS>().0) {
                *check += units.iter().zip(&hidden.output).map(|(unit, weight)| unit * weight).sum::<f32>();
            }
        }
        Ok(())
    }
}
