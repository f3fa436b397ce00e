//! Verifies axes, indices and integer divisors. tract does not, and panics or loops on one that is out of range.

use std::collections::HashSet;

use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::infer::Factoid;
use tract_onnx::tract_hir::internal::*;

use crate::forest::ensemble::find;

pub(super) fn verify(node: &NodeProto, inputs: &[&InferenceFact], shapes: &[TVec<usize>]) -> TractResult<()> {
    let is_safe = |fact: &&InferenceFact| is_float_or_bool(fact) || fact.value.is_concrete();
    ensure!(inputs.iter().all(is_safe), "it computes with integers that depend on the row");
    let Some(shape) = shapes.first() else { return Ok(()) };
    verify_axes(node, inputs, shape.len() as i64)?;
    let range = match node.op_type.as_str() {
        "Div" if !is_float_or_bool(inputs[1]) => 1..i64::MAX,
        "Gather" if !shape.is_empty() => {
            let axis = find(node, "axis").map_or(0, |axis| axis.i).rem_euclid(shape.len() as i64);
            let length = shape[axis as usize] as i64;
            -length..length
        }
        "Gather" => bail!("a scalar has no index"),
        _ => return Ok(()),
    };
    let are_in_range = integers(inputs[1])?.iter().all(|integer| range.contains(integer));
    ensure!(are_in_range, "an index or a divisor is out of range");
    Ok(())
}

fn verify_axes(node: &NodeProto, inputs: &[&InferenceFact], rank: i64) -> TractResult<()> {
    let operator = node.op_type.as_str();
    let given_as_input = match operator {
        "Slice" if node.input.get(3).is_some_and(|axes| !axes.is_empty()) => inputs.get(3),
        "Squeeze" | "Unsqueeze" => inputs.get(1),
        _ => inputs.get(1).filter(|_| operator.starts_with("Reduce")),
    };
    let given_as_attributes = node.attribute.iter().filter_map(|attribute| match attribute.name.as_str() {
        "axis" => Some(vec![attribute.i]),
        "axes" | "perm" => Some(attribute.ints.clone()),
        _ => None,
    });
    for axes in given_as_attributes.chain(given_as_input.map(|fact| integers(fact)).transpose()?) {
        let count = axes.len() as i64;
        let range = match operator {
            "Unsqueeze" => -(rank + count)..rank + count,
            "Flatten" => -rank..rank + 1,
            "Transpose" if count == rank => 0..rank,
            "Transpose" => 0..0,
            _ => -rank..rank,
        };
        let mut seen = HashSet::new();
        let is_new = |axis: &i64| range.contains(axis) && seen.insert(axis.rem_euclid(range.end));
        ensure!(axes.iter().all(is_new), "an axis is out of range or repeated");
    }
    Ok(())
}

fn is_float_or_bool(fact: &InferenceFact) -> bool {
    fact.datum_type.concretize().is_some_and(|kind| kind.is_float() || kind == DatumType::Bool)
}

fn integers(fact: &InferenceFact) -> TractResult<Vec<i64>> {
    let value = fact.value.concretize().context("an index depends on the row")?;
    let value = value.cast_to::<i64>()?;
    Ok(value.try_as_plain_ram()?.as_slice::<i64>()?.to_vec())
}
