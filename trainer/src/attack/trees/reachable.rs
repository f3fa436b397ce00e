//! A forest pruned to the nodes that the rows of a box can reach, with bounds on each tree's vote.

use levee_onnx::forest::{Forest, Node};

use super::span::Span;

/// Bounds on a tree's vote. `typical` is the expected vote if each split went either way with equal chance.
#[derive(Clone, Copy)]
pub(super) struct Votes {
    pub least: f32,
    pub most: f32,
    pub typical: f32,
}

pub(super) struct Reachable {
    pub nodes: Vec<Node>,
    /// The root and votes of each tree whose vote still depends on the row.
    pub open: Vec<(usize, Votes)>,
    /// The sum of the other trees' votes.
    settled: f64,
}

impl Reachable {
    pub fn of(forest: &Forest, within: &mut [Span]) -> Self {
        Self::new(forest.trees().iter().map(|tree| (tree.nodes(), 0)), 0.0, within)
    }

    pub fn narrowed(&self, within: &mut [Span]) -> Self {
        Self::new(self.open.iter().map(|&(root, _)| (self.nodes.as_slice(), root)), self.settled, within)
    }

    pub fn sum(&self, vote: impl Fn(&Votes) -> f32) -> f64 {
        self.settled + self.open.iter().map(|(_, votes)| f64::from(vote(votes))).sum::<f64>()
    }

    fn new<'a>(trees: impl Iterator<Item = (&'a [Node], usize)>, settled: f64, within: &mut [Span]) -> Self {
        let mut reachable = Self { nodes: Vec::new(), open: Vec::new(), settled };
        for (nodes, root) in trees {
            let (root, votes) = reachable.copy(nodes, root, within, 0);
            if votes.least < votes.most {
                reachable.open.push((reachable.nodes.len(), votes));
                reachable.nodes.push(root);
            } else {
                reachable.settled += f64::from(votes.least);
            }
        }
        reachable
    }

    /// Copies the reachable part of the subtree at `at`, and returns its new root.
    fn copy(&mut self, nodes: &[Node], mut at: usize, within: &mut [Span], depth: usize) -> (Node, Votes) {
        /// Bounds the recursion. No trained tree is nearly as deep, and a deeper subtree is taken to vote 0.
        const MAX_DEPTH: usize = 1000;
        let leaf = |vote| (Node::Leaf(vote), Votes { least: vote, most: vote, typical: vote });
        loop {
            let (input, threshold, low) = match nodes[at] {
                Node::Leaf(vote) => return leaf(vote),
                _ if depth == MAX_DEPTH => return leaf(0.0),
                Node::Split { input, threshold, low } => (input, threshold, low),
            };
            let span = within[input];
            let Some(halves) = span.halves(threshold) else {
                at = if span.low <= threshold { low } else { low + 1 };
                continue;
            };
            let [(low_node, a), (high_node, b)] = [0, 1].map(|side| {
                within[input] = halves[side];
                self.copy(nodes, low + side, within, depth + 1)
            });
            within[input] = span;
            let votes =
                Votes { least: a.least.min(b.least), most: a.most.max(b.most), typical: a.typical.midpoint(b.typical) };
            if votes.least == votes.most {
                return leaf(votes.least);
            }
            self.nodes.extend([low_node, high_node]);
            return (Node::Split { input, threshold, low: self.nodes.len() - 2 }, votes);
        }
    }
}
