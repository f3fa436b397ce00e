//! The tract op that stands in for a whole recognised graph.

use std::cell::RefCell;
use std::sync::Arc;

use tract_onnx::tract_core::internal::*;

use crate::builder::Widths;

/// Computes a graph's outputs for any number of rows.
pub(crate) trait Kernel: std::fmt::Debug + Send + Sync {
    /// The outputs come zeroed. `scratch` is kept between calls, so that steady scoring need not allocate.
    fn run(&self, input: &[f32], checks: &mut [f32], expected: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()>;
}

thread_local! {
    static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Debug)]
struct Fused {
    widths: Widths,
    kernel: Arc<dyn Kernel>,
}

/// A model of one node. Without a fixed `batch` it takes any number of rows.
pub(crate) fn model(widths: Widths, kernel: Arc<dyn Kernel>, batch: Option<usize>) -> TractResult<TypedModel> {
    let mut model = TypedModel::default();
    let rows = batch.map_or_else(|| model.sym("batch").to_dim(), |rows| rows.to_dim());
    let input = model.add_source("input", f32::fact([rows, widths.input.to_dim()]))?;
    let outputs = model.wire_node("fused", Fused { widths, kernel }, &[input])?;
    model.select_output_outlets(&outputs)?;
    Ok(model)
}

impl Fused {
    fn output_widths(&self) -> impl Iterator<Item = usize> {
        [self.widths.checks, self.widths.expected].into_iter().filter(|&width| width > 0)
    }
}

impl PartialEq for Fused {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel)
    }
}

impl Eq for Fused {}

impl Op for Fused {
    fn name(&self) -> StaticName {
        "LeveeFused".into()
    }

    op_as_typed_op!();
}

impl EvalOp for Fused {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let (rows, input) = (inputs[0].shape()[0], inputs[0].try_as_plain_ram()?.as_slice::<f32>()?);
        let mut checks = Tensor::zero::<f32>(&[rows, self.widths.checks])?;
        let mut expected = self.output_widths().nth(1).map(|width| Tensor::zero::<f32>(&[rows, width])).transpose()?;
        {
            let mut checks = checks.try_as_plain_ram_mut()?;
            let mut expected = expected.as_mut().map(Tensor::try_as_plain_ram_mut).transpose()?;
            let expected = expected.as_mut().map(|view| view.as_slice_mut::<f32>()).transpose()?.unwrap_or_default();
            SCRATCH.with_borrow_mut(|scratch| self.kernel.run(input, checks.as_slice_mut()?, expected, scratch))?;
        }
        Ok([checks].into_iter().chain(expected).map(TValue::from).collect())
    }
}

impl TypedOp for Fused {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(self.output_widths().map(|width| f32::fact([inputs[0].shape[0].clone(), width.to_dim()])).collect())
    }

    as_op!();
}
