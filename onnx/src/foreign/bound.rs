//! Limits the memory and the arithmetic that an untrusted graph needs for one row.
//!
//! tract evaluates the constant parts of a graph as it analyses them. So this pass runs first, node by node, and lets
//! a node be evaluated only once the shapes of its outputs are known to be small.

use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::Factoid;
use tract_onnx::tract_hir::internal::*;

use super::indices;
use super::validate::MAX_AXES;

/// Summed over the outputs of all operators.
const MAX_NUMBERS: u64 = 1 << 23;
const MAX_MULTIPLICATIONS: u64 = 1 << 28;

/// `nodes` are the ONNX form of the model's last nodes. The model's earlier nodes are its input and constants.
pub(super) fn bound(model: &mut InferenceModel, nodes: &[NodeProto]) -> TractResult<()> {
    let (mut numbers, mut multiplications) = (0u64, 0u64);
    for (id, node) in (model.nodes.len() - nodes.len()..).zip(nodes) {
        let (operator, mut op) = (node.op_type.as_str(), model.node(id).op.clone());
        let context = || format!("in the {operator} {:?}", model.node(id).name);
        let (inputs, outputs) = model.node_facts(id)?;
        let shapes: Vec<_> = inputs.iter().map(|fact| shape(fact)).collect::<TractResult<_>>().with_context(context)?;
        indices::verify(node, &inputs, &shapes).with_context(context)?;
        let (_, shaped, _) = op.infer_facts(inputs.clone(), outputs.clone(), tvec![]).with_context(context)?;
        for fact in &shaped {
            let size = volume(&shape(fact).with_context(context)?);
            ensure!(size == 1 || fact.datum_type.concretize() != Some(DatumType::String), "it computes with text");
            numbers = numbers.saturating_add(size);
            multiplications = multiplications.saturating_add(size.saturating_mul(unit_cost(operator, &shapes)));
        }
        ensure!(numbers <= MAX_NUMBERS, "it needs more than {MAX_NUMBERS} numbers of memory for one row");
        ensure!(multiplications <= MAX_MULTIPLICATIONS, "it needs more than {MAX_MULTIPLICATIONS} steps for one row");
        let (_, evaluated, _) = op.infer(inputs, outputs, tvec![]).with_context(context)?;
        for (slot, fact) in evaluated.into_iter().enumerate() {
            model.set_outlet_fact(OutletId::new(id, slot), fact)?;
        }
    }
    Ok(())
}

fn shape(fact: &InferenceFact) -> TractResult<TVec<usize>> {
    let shape = fact.shape.as_concrete_finite()?.filter(|shape| shape.len() <= MAX_AXES);
    shape.with_context(|| format!("a value has no fixed shape of at most {MAX_AXES} axes"))
}

/// The number of elements. An empty axis counts as 1, so that it cannot mask a huge axis.
pub(super) fn volume(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |volume, &dim| volume.saturating_mul(dim.max(1) as u64))
}

/// An upper bound on the multiplications for each element of the operator's output.
fn unit_cost(operator: &str, shapes: &[TVec<usize>]) -> u64 {
    let last_axes = |shape: &[usize], count| volume(&shape[shape.len().saturating_sub(count)..]);
    match (operator, shapes) {
        ("MatMul", [left, ..]) => last_axes(left, 1),
        ("Gemm" | "LinearClassifier" | "LinearRegressor", [left, ..]) => last_axes(left, 2),
        ("LSTM" | "GRU", [steps, _, recurrent, ..]) => {
            let sums = last_axes(steps, 1).saturating_add(last_axes(recurrent, 1));
            sums.saturating_mul(4).saturating_mul(volume(&steps[..steps.len().min(1)]))
        }
        _ => 1,
    }
}
