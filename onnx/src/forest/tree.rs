//! One decision tree, well formed by construction.

use std::collections::VecDeque;
use std::iter::successors;
use std::ops::Range;

/// Keeps the offset from a split to its children within 16 bits, so that the kernel's nodes are small.
pub const MAX_LEAVES: usize = u16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    /// The probability of attack.
    Leaf(f32),
    /// Goes on to node `low` if the input is at most `threshold`, and otherwise (NaN too) to node `low + 1`.
    Split { input: usize, threshold: f32, low: usize },
}

/// A node as the callback of [`Tree::unfold`] describes it. A `Part` stands for a subtree that is not built yet.
#[derive(Debug)]
pub enum NodeSpec<Part> {
    Leaf(f32),
    Split { input: usize, threshold: f32, low: Part, high: Part },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    nodes: Vec<Node>,
}

impl Tree {
    /// Builds a tree breadth first, calling `grow` for each node. Returns `None` if `grow` does, or for a leaf
    /// outside 0 to 1, a NaN threshold, or more than [`MAX_LEAVES`] leaves.
    pub fn unfold<Part>(root: Part, mut grow: impl FnMut(Part) -> Option<NodeSpec<Part>>) -> Option<Self> {
        let (mut nodes, mut waiting, mut leaves) = (Vec::new(), VecDeque::from([root]), 1);
        while let Some(part) = waiting.pop_front() {
            nodes.push(match grow(part)? {
                NodeSpec::Leaf(probability) if (0.0..=1.0).contains(&probability) => Node::Leaf(probability),
                NodeSpec::Split { input, threshold, low, high } if leaves < MAX_LEAVES && !threshold.is_nan() => {
                    waiting.extend([low, high]);
                    leaves += 1;
                    Node::Split { input, threshold, low: 2 * leaves - 3 }
                }
                _ => return None,
            });
        }
        Some(Self { nodes })
    }

    /// In breadth-first order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The most splits on the way to a leaf.
    pub fn depth(&self) -> usize {
        let splits = |level: &[Node]| level.iter().filter(|node| matches!(node, Node::Split { .. })).count();
        let next_level = |level: &Range<usize>| level.end..level.end + 2 * splits(&self.nodes[level.clone()]);
        successors(Some(0..1), |level| Some(next_level(level)).filter(|next| !next.is_empty())).count() - 1
    }

    /// The value of the leaf that `row` falls in.
    pub fn probability(&self, row: &[f32]) -> f32 {
        let mut at = 0;
        loop {
            match self.nodes[at] {
                Node::Leaf(probability) => return probability,
                Node::Split { input, threshold, low } => at = if row[input] <= threshold { low } else { low + 1 },
            }
        }
    }
}
