//! A custom tract op that replaces a whole recognised graph with one kernel.

use std::sync::Arc;

use tract_onnx::tract_core::internal::*;
use tract_onnx::tract_core::model::typed::TypedSimpleState;

use crate::builder::Widths;

/// Computes a graph's outputs for any number of rows.
pub(crate) trait Kernel: std::fmt::Debug + Send + Sync {
    /// Overwrites all of the outputs. `scratch` is kept between calls, so that steady scoring need not allocate.
    fn run(&self, input: &[f32], checks: &mut [f32], expected: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()>;
}

/// The op's node id. Node 0 is the input.
const NODE: usize = 1;

#[derive(Clone, Debug)]
struct FusedOp {
    widths: Widths,
    kernel: Arc<dyn Kernel>,
}

/// A model of one node. Without a fixed `batch` it takes any number of rows.
pub(crate) fn model(widths: Widths, kernel: Arc<dyn Kernel>, batch: Option<usize>) -> TractResult<TypedModel> {
    let mut model = TypedModel::default();
    let rows = batch.map_or_else(|| model.sym("batch").to_dim(), |rows| rows.to_dim());
    let input = model.add_source("input", f32::fact([rows, widths.input.to_dim()]))?;
    let outputs = model.wire_node("fused", FusedOp { widths, kernel }, &[input])?;
    model.select_output_outlets(&outputs)?;
    Ok(model)
}

/// Evaluates the fused node directly. tract's plan executor would cost more than a small network's arithmetic.
pub(crate) fn run(state: &mut TypedSimpleState, input: TValue) -> TractResult<()> {
    state.turn_state.values.clear();
    state.turn_state.values.resize(NODE + 1, None);
    state.compute_one_with_inputs(NODE, tvec![input])
}

/// A tensor of `shape` to overwrite. Reuses the allocation if it has that shape and is not shared.
pub(crate) fn recycle(tensor: &mut Arc<Tensor>, shape: [usize; 2]) -> TractResult<PlainViewMut<'_>> {
    if tensor.shape() != shape {
        *tensor = Arc::new(Tensor::zero::<f32>(&shape)?);
    }
    Arc::make_mut(tensor).try_as_plain_ram_mut()
}

impl FusedOp {
    fn output_widths(&self) -> impl Iterator<Item = usize> {
        [self.widths.checks, self.widths.expected].into_iter().filter(|&width| width > 0)
    }
}

impl PartialEq for FusedOp {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel)
    }
}

impl Eq for FusedOp {}

impl Op for FusedOp {
    fn name(&self) -> StaticName {
        "LeveeFused".into()
    }

    op_as_typed_op!();
}

impl EvalOp for FusedOp {
    not_out_of_plan!();

    fn state(&self, _: &EvalContext) -> TractResult<Option<Box<dyn OpState>>> {
        Ok(Some(Box::new(Workspace { op: self.clone(), outputs: Default::default(), scratch: Vec::new() })))
    }
}

impl TypedOp for FusedOp {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(self.output_widths().map(|width| f32::fact([inputs[0].shape[0].clone(), width.to_dim()])).collect())
    }

    as_op!();
}

/// The buffers that the op keeps between calls.
#[derive(Clone, Debug)]
struct Workspace {
    op: FusedOp,
    outputs: [Arc<Tensor>; 2],
    scratch: Vec<f32>,
}

impl OpState for Workspace {
    fn eval(&mut self, _: &EvalContext, _: &dyn Op, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let Self { op, outputs: [checks, expected], scratch } = self;
        let (rows, input) = (inputs[0].shape()[0], inputs[0].try_as_plain_ram()?.as_slice::<f32>()?);
        op.kernel.run(
            input,
            recycle(checks, [rows, op.widths.checks])?.as_slice_mut()?,
            recycle(expected, [rows, op.widths.expected])?.as_slice_mut()?,
            scratch,
        )?;
        Ok(self.outputs.iter().zip(op.output_widths()).map(|(output, _)| output.clone().into_tvalue()).collect())
    }

    fn reset_lanes(&mut self, _: &[LaneId]) -> TractResult<()> {
        Ok(())
    }
}
