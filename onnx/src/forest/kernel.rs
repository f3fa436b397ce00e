//! Branchless forest inference, which walks ten trees at a time.
//!
//! Values are compared as integers, so that a step is a compare and an add with carry. A leaf leads to itself,
//! so that finished walks need removing only after a round of several steps.

use std::hint::select_unpredictable;

use pulp::bytemuck::cast_slice_mut;
use tract_onnx::prelude::TractResult;

use super::{Forest, Node, Tree};
use crate::fused::Kernel;

/// Enough independent walks to hide the latency of a step, and few enough to stay in registers.
const LANES: usize = 10;
/// Steps in a round, unless one round of up to `MAX_ROUND` steps finishes every tree.
const ROUND: usize = 6;
const MAX_ROUND: usize = 10;
/// The most trees that are walked in one call of `vote`.
const MAX_WALKS: usize = 128;
/// A probability of 1. Votes are fixed-point, so that their sum does not depend on which tree finishes first.
const FIXED_ONE: f64 = (1u32 << 31) as f64;

#[derive(Clone, Copy, Debug)]
struct FlatNode {
    /// A split's threshold as a [`key`], or a leaf's vote.
    key: u32,
    /// The slot to compare. Slot 0, which leaves use, holds 0 and so is never above their key.
    slot: u16,
    /// The offset from this node to its low child; 0 at a leaf.
    ahead: u16,
}

#[derive(Debug)]
pub(super) struct PackedForest {
    inputs: usize,
    /// Starts with a leaf that votes 0, on which unused lanes stay.
    nodes: Vec<FlatNode>,
    roots: Vec<usize>,
    round_steps: usize,
}

/// An integer that sorts as the float does, with NaN above all others.
fn key(value: f32) -> u32 {
    // Adding zero turns -0 into 0.
    let bits = (value + 0.0).to_bits();
    let ordered = bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | (1 << 31));
    if value.is_nan() { u32::MAX } else { ordered }
}

impl PackedForest {
    pub fn new(forest: &Forest) -> TractResult<Self> {
        let leaf = |probability: f32| FlatNode { key: (f64::from(probability) * FIXED_ONE) as u32, slot: 0, ahead: 0 };
        let (mut nodes, mut roots) = (vec![leaf(0.0)], Vec::new());
        for tree in forest.trees() {
            roots.push(nodes.len());
            for (at, node) in tree.nodes().iter().enumerate() {
                nodes.push(match *node {
                    Node::Leaf(probability) => leaf(probability),
                    Node::Split { input, threshold, low } => {
                        FlatNode { key: key(threshold), slot: (input + 1).try_into()?, ahead: (low - at).try_into()? }
                    }
                });
            }
        }
        let depth = forest.trees().iter().map(Tree::depth).max().filter(|&depth| depth <= MAX_ROUND);
        Ok(Self { inputs: forest.inputs(), nodes, roots, round_steps: depth.unwrap_or(ROUND) })
    }

    /// The sum of the votes of at most [`MAX_WALKS`] trees.
    #[allow(unsafe_code)]
    fn vote(&self, roots: &[usize], slots: &[u32], walkers: &mut [usize; MAX_WALKS + LANES]) -> u64 {
        assert!(slots.len() > self.inputs);
        // SAFETY: walkers start at a root or at 0 and move only to a child, which every split of a `Tree` has.
        let node = |at: usize| unsafe { self.nodes.get_unchecked(at) };
        // SAFETY: `Forest::new` verified that splits read only its inputs, and `slots` has one more than those.
        let read = |slot: u16| unsafe { *slots.get_unchecked(usize::from(slot)) };
        let (mut walking, mut votes) = (roots.len(), 0);
        walkers[..walking].copy_from_slice(roots);
        while walking > 0 {
            walkers[walking..][..LANES].fill(0);
            let mut unfinished = 0;
            for group in 0..walking.div_ceil(LANES) {
                let mut lanes = walkers.as_chunks::<LANES>().0[group];
                for _ in 0..self.round_steps {
                    for at in &mut lanes {
                        let node = node(*at);
                        *at += usize::from(node.ahead) + usize::from(read(node.slot) > node.key);
                    }
                }
                for at in lanes {
                    let FlatNode { key, ahead, .. } = *node(at);
                    votes += u64::from(select_unpredictable(ahead == 0, key, 0));
                    walkers[unfinished] = at;
                    unfinished += usize::from(ahead != 0);
                }
            }
            walking = unfinished;
        }
        votes
    }
}

impl Kernel for PackedForest {
    fn run(&self, input: &[f32], checks: &mut [f32], _: &mut [f32], scratch: &mut Vec<f32>) -> TractResult<()> {
        scratch.resize(self.inputs + 1, 0.0);
        let slots: &mut [u32] = cast_slice_mut(scratch);
        slots[0] = 0;
        let mut walkers = [0; MAX_WALKS + LANES];
        for (row, check) in input.chunks_exact(self.inputs).zip(checks) {
            for (slot, &value) in slots[1..].iter_mut().zip(row) {
                *slot = key(value);
            }
            let votes: u64 = self.roots.chunks(MAX_WALKS).map(|roots| self.vote(roots, slots, &mut walkers)).sum();
            *check = (votes as f64 / (self.roots.len() as f64 * FIXED_ONE)) as f32;
        }
        Ok(())
    }
}
