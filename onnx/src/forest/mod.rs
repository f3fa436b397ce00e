//! The `forest` graph: one standard tree ensemble that averages its trees' probabilities of attack.

pub(crate) mod ensemble;
mod kernel;
#[cfg(test)]
mod tests;
mod tree;

use std::sync::Arc;

use levee_shared::manifest::MAX_SIGNALS;
use tract_onnx::pb::GraphProto;
pub use tree::{MAX_LEAVES, Node, NodeSpec, Tree};

use self::ensemble::{Ensemble, REGRESSOR};
use crate::builder::{CHECKS, GraphBuilder, INPUT, ML_DOMAIN, Widths, declared_width};
use crate::family::Family;
use crate::fused::Kernel;

#[derive(Clone, Debug, PartialEq)]
pub struct Forest {
    inputs: usize,
    trees: Vec<Tree>,
}

impl Forest {
    /// `None` unless there is a tree, and every split reads one of 1 to [`MAX_SIGNALS`] inputs.
    pub fn new(inputs: usize, trees: Vec<Tree>) -> Option<Self> {
        let is_out_of_range = |node: &Node| matches!(*node, Node::Split { input, .. } if input >= inputs);
        let fits = (1..=MAX_SIGNALS).contains(&inputs) && !trees.iter().flat_map(Tree::nodes).any(is_out_of_range);
        (fits && !trees.is_empty()).then_some(Self { inputs, trees })
    }

    pub fn inputs(&self) -> usize {
        self.inputs
    }

    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The probability of attack, by a plain walk. A [`Runner`](crate::Runner) is several times faster.
    pub fn probability(&self, row: &[f32]) -> f32 {
        let sum: f64 = self.trees.iter().map(|tree| f64::from(tree.probability(row))).sum();
        (sum / self.trees.len() as f64) as f32
    }
}

impl Family for Forest {
    fn widths(&self) -> Widths {
        Widths { input: self.inputs, checks: 1, expected: 0 }
    }

    fn emit(&self, builder: &mut GraphBuilder) {
        builder.op_with(REGRESSOR, &[INPUT], ensemble::attributes(&self.trees));
        builder.rename_last(CHECKS);
        if let Some(node) = builder.graph.node.last_mut() {
            node.domain = ML_DOMAIN.into();
        }
    }

    fn recover(graph: &GraphProto) -> Option<Self> {
        let ensemble = Ensemble::of(graph.node.first()?)?;
        let trees = ensemble.trees(&ensemble.weights(|_| true)?, |_, threshold| Some(threshold))?;
        Self::new(declared_width(graph.input.first()?)?, trees)
    }

    fn kernel(&self) -> anyhow::Result<Arc<dyn Kernel>> {
        Ok(Arc::new(kernel::PackedForest::new(self)?))
    }
}
