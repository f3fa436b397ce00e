//! Recognises a foreign random forest, with any scaling before it, as a [`Forest`].

use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{GraphProto, NodeProto};

use super::source::constant;
use crate::builder::INPUT;
use crate::forest::Forest;
use crate::forest::ensemble::{CLASSIFIER, Ensemble, find};

/// Leaves hold a probability divided by the number of trees, so multiplying back may land just above 1.
const ROUNDING: f32 = 1e-5;

/// How to read a classifier's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScoreLayout {
    /// One for each class, or a single column that scores the second of two classes.
    pub columns: usize,
    pub are_logits: bool,
    /// Every other class is an attack.
    pub normal_class: usize,
}

/// A non-decreasing operation between each column and its constant.
struct MonotonicOp {
    apply: fn(f32, f32) -> f32,
    constants: Vec<f32>,
}

pub(super) fn forest(graph: &GraphProto, output: &str, inputs: usize, scores: ScoreLayout) -> Option<Forest> {
    let (node, before) = graph.node.split_last().filter(|(node, _)| node.op_type == CLASSIFIER)?;
    let is_plain = find(node, "post_transform").is_none_or(|transform| transform.s == b"NONE");
    if !is_plain || scores.are_logits || find(node, "base_values").is_some() || node.output.get(1)? != output {
        return None;
    }
    let steps = scaling(graph, before, node, inputs)?;
    let ensemble = Ensemble::of(node)?;
    // With two classes, weights may be given for one alone. It is numbered 0, but means the second.
    let is_single = scores.columns == 2 && find(node, "class_ids")?.ints.iter().all(|&class| class == 0);
    let weights = ensemble.weights(|class| is_single || class != scores.normal_class as i64)?;
    let leaves = weights.iter().map(|weight| weight * ensemble.tree_count() as f32).map(|leaf| {
        let leaf = if leaf <= 1.0 + ROUNDING { leaf.min(1.0) } else { leaf };
        if is_single && scores.normal_class == 1 { 1.0 - leaf } else { leaf }
    });
    let unscaled = |input: usize, threshold: f32| {
        let scaled = |value| steps.iter().fold(value, |value, step| (step.apply)(value, step.constants[input]));
        (input < inputs).then(|| largest_where(|value| scaled(value) <= threshold))
    };
    Forest::new(inputs, ensemble.trees(&leaves.collect::<Vec<_>>(), unscaled)?)
}

/// The steps from the input to `last`, if `nodes` are nothing but such a chain.
fn scaling(graph: &GraphProto, nodes: &[NodeProto], last: &NodeProto, inputs: usize) -> Option<Vec<MonotonicOp>> {
    let (mut value, mut steps) = (INPUT, Vec::new());
    for node in nodes {
        if node.input.first()? != value {
            return None;
        }
        value = node.output.first()?;
        let (apply, min_constant): (fn(f32, f32) -> f32, f32) = match node.op_type.as_str() {
            "Identity" => continue,
            "Cast" if find(node, "to")?.i == DataType::Float as i64 => continue,
            "Add" => (|value, constant| value + constant, f32::MIN),
            "Sub" => (|value, constant| value - constant, f32::MIN),
            "Mul" => (|value, constant| value * constant, f32::MIN_POSITIVE),
            "Div" => (|value, constant| value / constant, f32::MIN_POSITIVE),
            _ => return None,
        };
        let tensor = constant(graph, node.input.get(1)?).filter(|tensor| tensor.data_type == DataType::Float as i32)?;
        let raw = tensor.raw_data.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        let constants: Vec<_> = raw.chain(tensor.float_data.iter().copied()).collect();
        let constants = if constants.len() == 1 { constants.repeat(inputs) } else { constants };
        if constants.len() != inputs || !constants.iter().all(|constant| (min_constant..=f32::MAX).contains(constant)) {
            return None;
        }
        steps.push(MonotonicOp { apply, constants });
    }
    (last.input == [value]).then_some(steps)
}

/// The largest float for which the monotonic predicate `holds` is true. A bisection over bit patterns is exact,
/// whereas inverting the scaling would round.
fn largest_where(holds: impl Fn(f32) -> bool) -> f32 {
    let float = |rank: i64| f32::from_bits(rank.unsigned_abs() as u32).copysign(rank as f32);
    let infinity = i64::from(f32::INFINITY.to_bits());
    let (mut inside, mut outside) = (-infinity, infinity + 1);
    while outside - inside > 1 {
        let middle = inside.midpoint(outside);
        (inside, outside) = if holds(float(middle)) { (middle, outside) } else { (inside, middle) };
    }
    float(inside)
}
