//! Converts trees to and from the attribute lists of ONNX's tree ensemble operators.

use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::{AttributeProto, NodeProto};

use super::{Node, NodeSpec, Tree};
use crate::builder::{attribute, int, ints};

pub(crate) const REGRESSOR: &str = "TreeEnsembleRegressor";
pub(crate) const CLASSIFIER: &str = "TreeEnsembleClassifier";
const SPLIT: &[u8] = b"BRANCH_LEQ";
const LEAF: &[u8] = b"LEAF";

/// The attributes of a regressor that averages `trees`.
pub(super) fn attributes(trees: &[Tree]) -> Vec<AttributeProto> {
    let count = trees.iter().map(|tree| tree.nodes().len()).sum();
    let [mut tree_ids, mut node_ids, mut inputs, mut lows, mut highs] = [(); 5].map(|()| Vec::with_capacity(count));
    let (mut modes, mut thresholds) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let (mut leaf_trees, mut leaf_nodes, mut weights) = (Vec::new(), Vec::new(), Vec::new());
    for (tree, tree_id) in trees.iter().zip(0..) {
        for (&node, node_id) in tree.nodes().iter().zip(0..) {
            let (mode, input, threshold, [low, high]) = match node {
                Node::Split { input, threshold, low } => (SPLIT, input, threshold, [low, low + 1]),
                Node::Leaf(weight) => {
                    leaf_trees.push(tree_id);
                    leaf_nodes.push(node_id);
                    weights.push(weight);
                    (LEAF, 0, 0.0, [0, 0])
                }
            };
            tree_ids.push(tree_id);
            node_ids.push(node_id);
            modes.push(mode.to_vec());
            inputs.push(input as i64);
            thresholds.push(threshold);
            lows.push(low as i64);
            highs.push(high as i64);
        }
    }
    let floats = |name, floats| AttributeProto { floats, ..attribute(name, AttributeType::Floats) };
    vec![
        AttributeProto { s: b"AVERAGE".into(), ..attribute("aggregate_function", AttributeType::String) },
        int("n_targets", 1),
        ints("nodes_treeids", tree_ids),
        ints("nodes_nodeids", node_ids),
        AttributeProto { strings: modes, ..attribute("nodes_modes", AttributeType::Strings) },
        ints("nodes_featureids", inputs),
        floats("nodes_values", thresholds),
        ints("nodes_truenodeids", lows),
        ints("nodes_falsenodeids", highs),
        ints("target_ids", vec![0; weights.len()]),
        ints("target_treeids", leaf_trees),
        ints("target_nodeids", leaf_nodes),
        floats("target_weights", weights),
    ]
}

pub(crate) fn find<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name == name)
}

/// An untrusted ensemble whose nodes are numbered from 0 in each tree, tree after tree.
pub(crate) struct Ensemble<'a> {
    node: &'a NodeProto,
    /// Where each tree's nodes start in the lists, and where the last one's end.
    starts: Vec<usize>,
}

impl<'a> Ensemble<'a> {
    pub fn of(node: &'a NodeProto) -> Option<Self> {
        let (tree_ids, node_ids) = (&find(node, "nodes_treeids")?.ints, &find(node, "nodes_nodeids")?.ints);
        let mut starts = vec![0];
        for (tree, id) in tree_ids.chunk_by(i64::eq).zip(0..) {
            let start = *starts.last()?;
            let numbers = node_ids.get(start..start + tree.len())?;
            if tree[0] != id || !numbers.iter().copied().eq(0..tree.len() as i64) {
                return None;
            }
            starts.push(start + tree.len());
        }
        Some(Self { node, starts })
    }

    pub fn tree_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether each split's children are later nodes of its own tree. `None` if a list is missing or too short.
    pub fn is_acyclic(&self) -> Option<bool> {
        let modes = &find(self.node, "nodes_modes")?.strings;
        let (lows, highs) = (&find(self.node, "nodes_truenodeids")?.ints, &find(self.node, "nodes_falsenodeids")?.ints);
        let mut nodes = modes.iter().zip(lows).zip(highs);
        for size in self.starts.windows(2).map(|tree| (tree[1] - tree[0]) as i64) {
            for at in 0..size {
                let ((mode, low), high) = nodes.next()?;
                let leads_forward = [low, high].into_iter().all(|child| (at + 1..size).contains(child));
                if mode != LEAF && !leads_forward {
                    return Some(false);
                }
            }
        }
        Some(true)
    }

    /// For each node, the sum of its weights over the classes or targets for which `counts` is true.
    pub fn weights(&self, counts: impl Fn(i64) -> bool) -> Option<Vec<f32>> {
        let prefix = if self.node.op_type == REGRESSOR { "target" } else { "class" };
        let list = |name: &str| find(self.node, &format!("{prefix}_{name}"));
        let owners = list("treeids")?.ints.iter().zip(&list("nodeids")?.ints);
        let mut sums = vec![0.0; *self.starts.last()?];
        for (((&tree, &at), &id), weight) in owners.zip(&list("ids")?.ints).zip(&list("weights")?.floats) {
            let index = self.flat_index(usize::try_from(tree).ok()?, at)?;
            sums[index] += if counts(id) { *weight } else { 0.0 };
        }
        Some(sums)
    }

    /// The trees, with `leaves[node]` at their leaves and `threshold(input, as written)` at their splits.
    pub fn trees(&self, leaves: &[f32], threshold: impl Fn(usize, f32) -> Option<f32>) -> Option<Vec<Tree>> {
        let names = ["nodes_modes", "nodes_featureids", "nodes_values", "nodes_truenodeids", "nodes_falsenodeids"];
        let [Some(modes), Some(inputs), Some(values), Some(lows), Some(highs)] =
            names.map(|name| find(self.node, name))
        else {
            return None;
        };
        // A node that is reached twice is in a cycle, or in a shared branch whose copies could grow without bound.
        let mut reached = vec![false; leaves.len()];
        let mut grow = |tree, at| {
            let index = self.flat_index(tree, at)?;
            if std::mem::replace(reached.get_mut(index)?, true) {
                return None;
            }
            match modes.strings.get(index)?.as_slice() {
                LEAF => Some(NodeSpec::Leaf(leaves[index])),
                SPLIT => {
                    let input = usize::try_from(*inputs.ints.get(index)?).ok()?;
                    let threshold = threshold(input, *values.floats.get(index)?)?;
                    Some(NodeSpec::Split {
                        input,
                        threshold,
                        low: *lows.ints.get(index)?,
                        high: *highs.ints.get(index)?,
                    })
                }
                _ => None,
            }
        };
        (0..self.tree_count()).map(|tree| Tree::unfold(0, |at| grow(tree, at))).collect()
    }

    fn flat_index(&self, tree: usize, at: i64) -> Option<usize> {
        let &[start, end] = self.starts.get(tree..)?.first_chunk()?;
        start.checked_add(usize::try_from(at).ok()?).filter(|&index| index < end)
    }
}
