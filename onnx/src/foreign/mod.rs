//! Runs graphs that match no `Family` on tract's own operators, and imports models trained elsewhere ([`Source`]).
//!
//! Such a graph is untrusted. It is validated and its cost is bounded before tract evaluates any of it. It runs on one
//! row at a time, so the bounds hold for any batch, and no row's score depends on another row.

mod bound;
mod indices;
mod lower;
mod source;
#[cfg(test)]
mod tests;
mod trees;
mod validate;
mod wrap;

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
pub use source::Source;
use tract_onnx::pb::{ModelProto, NodeProto};
use tract_onnx::tract_core::model::typed::TypedSimplePlan;
use tract_onnx::tract_hir::internal::*;
pub use trees::ScoreLayout;

use crate::builder::{GraphBuilder, Widths};
use crate::fused::{self, Kernel};

/// Without a fixed `batch` the model takes any number of rows.
pub(crate) fn model(proto: &ModelProto, inputs: usize, batch: Option<usize>) -> Result<TypedModel> {
    // tract would carry a recurrent layer's state from one row to the next, and only `RowByRow` clears it.
    let mut nodes = proto.graph.iter().flat_map(|graph| &graph.node);
    if batch == Some(1) && !nodes.any(is_recurrent) {
        return one_row(proto, inputs);
    }
    let rows = RowByRow::new(proto, inputs)?;
    fused::model(rows.widths, Arc::new(rows), batch)
}

fn is_recurrent(node: &NodeProto) -> bool {
    matches!(node.op_type.as_str(), "LSTM" | "GRU")
}

fn one_row(proto: &ModelProto, inputs: usize) -> Result<TypedModel> {
    let mut builder = GraphBuilder { graph: proto.graph.clone().context("it has no graph")? };
    lower::lower(&mut builder)?;
    // Levee's input and outputs replace the declared ones, whose shapes are inferred instead of trusted.
    let expected = usize::from(builder.graph.output.len() > 1);
    let graph = builder.finish(Widths { input: inputs, checks: 1, expected });
    validate::validate(&graph)?;
    let proto = ModelProto { graph: Some(graph), opset_import: proto.opset_import.clone(), ..ModelProto::default() };
    let translate = || {
        let onnx = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
        let mut model = onnx.model_for_proto_model(&proto)?.with_input_fact(0, f32::fact([1, inputs]).into())?;
        bound::bound(&mut model, proto.graph.as_ref().map_or(&[], |graph| &graph.node))?;
        model.into_optimized()
    };
    // tract does not validate some attributes, and panics if they do not fit the shapes.
    catch_unwind(AssertUnwindSafe(translate)).unwrap_or_else(|_| bail!("its operators do not fit together"))
}

#[derive(Debug)]
struct RowByRow {
    plan: Arc<TypedSimplePlan>,
    widths: Widths,
}

impl RowByRow {
    fn new(proto: &ModelProto, input: usize) -> Result<Self> {
        let model = one_row(proto, input)?;
        let width = |output| -> Result<usize> {
            Ok(if output < model.outputs.len() { model.output_fact(output)?.shape.volume().to_usize()? } else { 0 })
        };
        let widths = Widths { input, checks: width(0)?, expected: width(1)? };
        ensure!(widths.checks > 0, "its output is empty");
        Ok(Self { plan: TypedSimplePlan::new(model)?, widths })
    }
}

impl Kernel for RowByRow {
    fn run(&self, input: &[f32], checks: &mut [f32], expected: &mut [f32], _: &mut Vec<f32>) -> Result<()> {
        let mut state = self.plan.spawn()?;
        for (index, row) in input.chunks_exact(self.widths.input).enumerate() {
            state.reset_state()?;
            state.run_reuse(&mut tvec![Tensor::from_shape(&[1, row.len()], row)?.into()])?;
            let outputs = [&mut *checks, &mut *expected];
            for (output, rows) in outputs.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                let values = state.output(output)?.try_as_plain_ram()?.as_slice::<f32>()?;
                let place = rows.get_mut(index * values.len()..(index + 1) * values.len());
                place.context("an output changes its size")?.copy_from_slice(values);
            }
        }
        Ok(())
    }
}
