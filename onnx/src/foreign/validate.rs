//! Validates an untrusted graph's operators, constants and wiring without evaluating it, before tract sees the graph.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, TensorProto};

use crate::builder::{INPUT, ML_DOMAIN};
use crate::forest::ensemble::{CLASSIFIER, Ensemble};

pub(super) const MAX_NODES: usize = 2000;
const MAX_CONSTANTS: usize = 4000;
pub(super) const MAX_AXES: usize = 6;

/// The allowed operators, indexed by their minimum number of inputs. None has a subgraph, is random, or has an
/// output whose size depends on the row.
const STANDARD: [&str; 4] = [
    "Constant",
    "Abs Cast Celu Clip Concat ConstantOfShape Dropout Elu Erf Exp Flatten Gelu HardSigmoid HardSwish Identity \
     LeakyRelu Log LogSoftmax Max Min Mish Neg Reciprocal ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean \
     ReduceMin ReduceSum ReduceSumSquare Relu Selu Shape Sigmoid Sign Slice Softmax Softplus Softsign Sqrt Squeeze \
     Sum Tanh Transpose Unsqueeze",
    "Add Div Equal Expand Gather Gemm Greater LayerNormalization Less MatMul Mul Pow PRelu Reshape Sub",
    "BatchNormalization GRU LSTM Where",
];
const MACHINE_LEARNING: [&str; 4] = ["LinearClassifier", "LinearRegressor", "Normalizer", CLASSIFIER];
/// Unsupported kinds of model, each with the operators that together identify it.
const UNSUPPORTED_KINDS: [(&str, &str); 5] = [
    ("LabelEncoder Log Pow", "an isolation forest"),
    ("SVMRegressor", "a one-class or regression support vector machine"),
    ("SVMClassifier", "a support vector machine"),
    ("TopK", "a nearest-neighbour model, such as a local outlier factor"),
    ("Conv", "a convolutional network"),
];

pub(super) fn validate(graph: &GraphProto) -> Result<()> {
    let unsupported = graph.node.iter().filter(|node| min_inputs(node).is_none());
    let names: BTreeSet<_> = unsupported.map(|node| node.op_type.escape_debug().to_string()).collect();
    let is_used = |operator| graph.node.iter().any(|node| node.op_type == operator);
    let kind = UNSUPPORTED_KINDS.iter().find(|(operators, _)| operators.split(' ').all(is_used));
    let hint = kind.map(|(_, kind)| format!("it seems to be {kind}, a kind of model that is not supported; "));
    let hint = hint.unwrap_or_default();
    ensure!(names.is_empty(), "{hint}it uses operators that Levee does not run: {}", Vec::from_iter(names).join(", "));
    ensure!(graph.node.len() <= MAX_NODES, "it has more than {MAX_NODES} operators");
    ensure!(graph.initializer.len() <= MAX_CONSTANTS, "it has more than {MAX_CONSTANTS} constants");
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    graph.initializer.iter().chain(attributes.flat_map(|attribute| &attribute.t)).try_for_each(validate_tensor)?;
    graph.node.iter().try_for_each(validate_node)?;
    validate_wiring(graph)
}

fn min_inputs(node: &NodeProto) -> Option<usize> {
    match node.domain.as_str() {
        "" | "ai.onnx" => STANDARD.iter().position(|names| names.split(' ').any(|name| name == node.op_type)),
        ML_DOMAIN => MACHINE_LEARNING.contains(&node.op_type.as_str()).then_some(1),
        _ => None,
    }
}

fn validate_node(node: &NodeProto) -> Result<()> {
    let operator = node.op_type.as_str();
    let inputs = node.input.iter().take_while(|input| !input.is_empty()).count();
    let is_wired = Some(inputs) >= min_inputs(node) && node.output.iter().any(|output| !output.is_empty());
    ensure!(is_wired && node.input.len().max(node.output.len()) <= MAX_NODES, "a {operator} is not well connected");
    match operator {
        CLASSIFIER => {
            let is_acyclic = Ensemble::of(node).and_then(|ensemble| ensemble.is_acyclic());
            ensure!(is_acyclic == Some(true), "a tree's nodes are not numbered in order from its root");
        }
        "LinearClassifier" => {
            let classes = node.attribute.iter().filter(|attribute| attribute.name.starts_with("classlabels"));
            let classes = classes.map(|labels| labels.ints.len() + labels.strings.len()).min();
            ensure!(classes > Some(0), "a {operator} has no classes");
        }
        // tract would ignore these, and give other numbers than the model's author saw.
        "LSTM" | "GRU" => {
            let is_ignored = |attribute: &&AttributeProto| match attribute.name.as_str() {
                "input_forget" => attribute.i != 0,
                name => matches!(name, "activations" | "clip"),
            };
            if let Some(attribute) = node.attribute.iter().find(is_ignored) {
                bail!("Levee does not run {operator} with `{}`", attribute.name);
            }
        }
        _ => {}
    }
    Ok(())
}

/// A constant has to lie in the file itself, with as many values as its shape says.
fn validate_tensor(tensor: &TensorProto) -> Result<()> {
    ensure!(
        tensor.external_data.is_empty() && tensor.data_location.unwrap_or(0) == 0,
        "it keeps weights in another file; export it as one file (in PyTorch, with external_data=False)"
    );
    let (bytes, listed) = match DataType::try_from(tensor.data_type) {
        Ok(DataType::Float) => (4, tensor.float_data.len()),
        Ok(DataType::Double) => (8, tensor.double_data.len()),
        Ok(DataType::Int64) => (8, tensor.int64_data.len()),
        Ok(DataType::Int32) => (4, tensor.int32_data.len()),
        Ok(DataType::Bool) => (1, tensor.int32_data.len()),
        _ => bail!("the constant {:?} is not of floats, integers or booleans", tensor.name),
    };
    let held = if tensor.raw_data.is_empty() { listed * bytes } else { tensor.raw_data.len() };
    let needed = tensor.dims.iter().try_fold(bytes, |size, &dim| size.checked_mul(usize::try_from(dim).ok()?));
    let fits = needed == Some(held) && tensor.dims.len() <= MAX_AXES;
    ensure!(fits, "the constant {:?} does not fit its shape", tensor.name);
    Ok(())
}

/// Every value has to be defined once, and before it is used, which rules out cycles.
fn validate_wiring(graph: &GraphProto) -> Result<()> {
    let mut defined = HashSet::from([INPUT]);
    for constant in &graph.initializer {
        ensure!(defined.insert(&constant.name), "two values are named {:?}", constant.name);
    }
    for node in &graph.node {
        for input in node.input.iter().filter(|name| !name.is_empty()) {
            ensure!(defined.contains(input.as_str()), "{input:?} is used before anything makes it");
        }
        for output in node.output.iter().filter(|name| !name.is_empty()) {
            ensure!(defined.insert(output), "two values are named {output:?}");
        }
    }
    for output in &graph.output {
        ensure!(defined.contains(output.name.as_str()), "nothing makes the output {:?}", output.name);
    }
    Ok(())
}
