//! Dense and recurrent networks: the autoencoder, the MLP and the LSTM.
//!
//! The kernels are public, so that training and attacks run the very code that the gateway runs.

mod forward;
mod kernel;
mod neon;
mod operators;
mod product;
mod scaling;
mod stack;
#[cfg(test)]
mod tests;
mod vectors;

use std::sync::Arc;

use anyhow::{Result, ensure};
pub use forward::PackedStack;
pub(crate) use kernel::TILE;
pub use kernel::mean_squared_error;
pub(crate) use neon::Neon;
pub use product::{Left, TILE_ROWS, multiply};
use pulp::Arch;
pub use scaling::{RepeatedScaling, Scaling};
pub use stack::{Activation, Layer, Stack, Stage, gate};
use tract_onnx::pb::GraphProto;
pub use vectors::{Aligned, combine, copy_rows, pad_rows, padded, vectorised, widest};
pub(crate) use vectors::{LANES, MAX_LANES};

use crate::builder::{GraphBuilder, Widths};
use crate::family::Family;
use crate::fused::Kernel;

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub scaling: Scaling,
    pub stack: Stack,
    /// Layer after layer, each laid out as [`Stage`] describes.
    pub parameters: Vec<f32>,
    pub head: Head,
}

/// How the stack's outputs become the graph's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    /// `checks` is the mean squared error in scaled units, and `expected` is the reconstruction in engineering units.
    Reconstruction,
    /// The stack has one output, a logit, and `checks` is its sigmoid.
    Probability,
}

/// Names the kernels in use on this processor, such as `ARMv7 NEON for products, armv7neon_tanh_f32_4n for tanh`.
pub fn vector_kernel() -> String {
    let products = match (Neon::detect(), widest()) {
        (Some(_), _) => "ARMv7 NEON",
        (None, Arch::Scalar) => "no vectors",
        #[cfg(target_arch = "x86_64")]
        (None, Arch::V4(_)) => "AVX-512",
        _ if cfg!(target_arch = "aarch64") => "NEON",
        _ => "AVX2 and FMA",
    };
    format!("{products} for products, {} for tanh", forward::TANH.name())
}

#[inline]
pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

impl Network {
    /// Verifies every invariant that the kernels assume.
    pub fn verify(&self) -> Result<()> {
        let Self { scaling, stack, parameters, head } = self;
        stack.verify()?;
        let count = |stage: Stage| (stage.gates * stage.units) as u64 * stage.depth() as u64;
        let needed: u64 = stack.stages().map(count).sum();
        ensure!(needed == parameters.len() as u64, "the parameters do not fit the layers");
        let columns = [scaling.log.len(), scaling.shift.len(), scaling.gain.len()];
        ensure!(columns == [stack.inputs; 3], "the scaling does not fit the inputs");
        let head_fits = match head {
            Head::Reconstruction => stack.outputs() == stack.inputs && !scaling.has_logs(),
            Head::Probability => stack.outputs() == 1,
        };
        ensure!(head_fits, "the head does not fit the network");
        Ok(())
    }
}

impl Family for Network {
    fn widths(&self) -> Widths {
        let input = self.stack.inputs;
        Widths { input, checks: 1, expected: if self.head == Head::Reconstruction { input } else { 0 } }
    }

    fn emit(&self, graph: &mut GraphBuilder) {
        operators::emit(self, graph);
    }

    fn recover(graph: &GraphProto) -> Option<Self> {
        operators::recover(graph)
    }

    fn kernel(&self) -> Result<Arc<dyn Kernel>> {
        self.verify()?;
        Ok(Arc::new(kernel::NetworkKernel::new(self)))
    }
}
