//! Rewrites standard operators that tract lacks, or supports only in part, into forms that it runs.

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::{AttributeProto, NodeProto};

use super::is_recurrent;
use crate::builder::{GraphBuilder, int, ints};
use crate::forest::ensemble::{CLASSIFIER, Ensemble, REGRESSOR, find};

/// tract's work on an ensemble grows as the number of trees times the number of leaves.
const MAX_TREES_TIMES_LEAVES: usize = 1 << 30;

pub(super) fn lower(graph: &mut GraphBuilder) -> Result<()> {
    for mut node in std::mem::take(&mut graph.graph.node) {
        let score = (node.op_type == REGRESSOR).then(|| as_classifier(&mut node)).transpose()?;
        number_classes(&mut node);
        if is_recurrent(&node) {
            widen_single_input(&mut node, graph);
        }
        if node.op_type == CLASSIFIER {
            prepare_classifier(&mut node)?;
        }
        let scores = node.output.last().cloned().unwrap_or_default();
        graph.graph.node.push(node);
        if let Some(score) = score {
            let second = graph.ints(&format!("{score}.column"), &[1], [1]);
            graph.op_with("Gather", &[&scores, &second], [int("axis", 1)]);
            graph.rename_last(&score);
        }
    }
    // tract names an unnamed node after its output, which is unique.
    graph.graph.node.iter_mut().for_each(|node| node.name.clear());
    Ok(())
}

/// Rewrites a tree regressor as a two-class classifier whose second score is the sum. Returns the old output's name.
fn as_classifier(node: &mut NodeProto) -> Result<String> {
    let trees = Ensemble::of(node).context("a tree's nodes are not numbered in order from its root")?.tree_count();
    let aggregate = find(node, "aggregate_function").map_or(&b"SUM"[..], |attribute| &attribute.s);
    let has_one_target = find(node, "n_targets").is_some_and(|targets| targets.i == 1);
    let is_plain = find(node, "post_transform").is_none_or(|transform| transform.s == b"NONE");
    ensure!(
        has_one_target && is_plain && matches!(aggregate, b"SUM" | b"AVERAGE"),
        "Levee runs a {REGRESSOR} only as the sum or average of one target"
    );
    let share = if aggregate == b"SUM" { 1.0 } else { 1.0 / trees as f32 };
    for attribute in &mut node.attribute {
        if attribute.name == "target_weights" {
            attribute.floats.iter_mut().for_each(|weight| *weight *= share);
        }
        attribute.name = attribute.name.replace("target_", "class_");
    }
    node.attribute.push(ints("classlabels_int64s", [0, 1]));
    node.op_type = CLASSIFIER.into();
    let score = node.output.pop().unwrap_or_default();
    node.output = vec![format!("{score}.label"), format!("{score}.scores")];
    Ok(score)
}

fn prepare_classifier(node: &mut NodeProto) -> Result<()> {
    let trees = Ensemble::of(node).map_or(0, |ensemble| ensemble.tree_count());
    let leaves = find(node, "class_weights").map_or(0, |weights| weights.floats.len());
    ensure!(trees.saturating_mul(leaves) <= MAX_TREES_TIMES_LEAVES, "its tree ensemble is too large to run unfused");
    // Boosted trees for two classes come with one base value, and tract wants one for each class.
    let base =
        node.attribute.iter_mut().find(|attribute| attribute.name == "base_values" && attribute.floats.len() == 1);
    base.into_iter().for_each(|base| base.floats.push(0.0));
    Ok(())
}

/// Replaces text labels, which tract cannot predict, by numbers. Only the scores are used.
fn number_classes(node: &mut NodeProto) {
    let name = if node.op_type == CLASSIFIER { "classlabels_int64s" } else { "classlabels_ints" };
    for labels in node.attribute.iter_mut().filter(|attribute| attribute.name == "classlabels_strings") {
        *labels = ints(name, Vec::from_iter(0..labels.strings.len() as i64));
    }
}

/// tract fails on a recurrent layer with one input a step, so this adds a second input with zero weights.
fn widen_single_input(node: &mut NodeProto, graph: &mut GraphBuilder) {
    let [steps, weights, ..] = &mut node.input[..] else { return };
    let constant = graph.graph.initializer.iter().find(|constant| constant.name == *weights);
    if constant.is_some_and(|constant| constant.dims.last() == Some(&1)) {
        let zeros = add_op(graph, "Sub", [weights, weights], []);
        *weights = add_op(graph, "Concat", [weights, &zeros], [int("axis", 2)]);
        *steps = add_op(graph, "Concat", [steps, steps], [int("axis", 2)]);
    }
}

/// Adds a node under a name that the graph does not use already.
fn add_op(graph: &mut GraphBuilder, op: &str, inputs: [&str; 2], attributes: impl Into<Vec<AttributeProto>>) -> String {
    let name = graph.op_with(op, &inputs, attributes) + ".lowered";
    graph.rename_last(&name);
    name
}
