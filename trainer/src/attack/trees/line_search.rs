//! Exact line search on a forest. Along one feature, the sum of votes is a step function.

use levee_onnx::forest::Node;

use super::reachable::Reachable;
use super::span::Span;
use crate::attack::FeasibleSet;

/// Sums of votes that differ by less are equal but for rounding.
const ROUNDING: f64 = 1e-9;

pub(super) struct Move {
    pub value: f32,
    /// The fall in the sum of votes.
    pub gain: f64,
}

/// The value of `signal` within `span` that lowers the sum of votes the most.
pub(super) fn line_search(forest: &Reachable, set: &FeasibleSet<'_>, row: &[f32], signal: usize, span: Span) -> Move {
    let mut changes = changes(forest, set, row, signal, span);
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut sum, mut current_sum) = (0.0, 0.0);
    let (mut best_value, mut best_sum) = (row[signal], f64::INFINITY);
    let mut steps = changes.chunk_by(|a, b| a.0 == b.0).peekable();
    while let Some(step) = steps.next() {
        sum += step.iter().map(|(_, change)| change).sum::<f64>();
        let until = steps.peek().and_then(|next| span.halves(next[0].0.next_down())).map_or(span, |[below, _]| below);
        let value = Span { low: step[0].0, ..until }.nearest(row[signal]);
        if value == row[signal] {
            current_sum = sum;
        }
        if sum < best_sum - ROUNDING {
            (best_value, best_sum) = (value, sum);
        }
    }
    Move { value: best_value, gain: current_sum - best_sum }
}

/// Each value at which a tree's vote changes as `signal` rises, and by how much.
fn changes(forest: &Reachable, set: &FeasibleSet<'_>, row: &[f32], signal: usize, span: Span) -> Vec<(f32, f64)> {
    // The derivative of each signal with respect to this one.
    let mut rates = vec![0.0; row.len()];
    rates[signal] = 1.0;
    for derived in &set.derived {
        rates[derived.signal] = derived.terms.iter().filter(|term| term.0 == signal).map(|term| term.1).sum();
    }
    let (mut changes, mut stack) = (Vec::new(), Vec::new());
    for &(root, _) in &forest.open {
        let mut last_vote = 0.0;
        stack.push((root, span));
        while let Some((at, span)) = stack.pop() {
            match forest.nodes[at] {
                Node::Leaf(vote) => {
                    changes.push((span.low, f64::from(vote) - std::mem::replace(&mut last_vote, vote.into())))
                }
                Node::Split { input, threshold, low } if rates[input] > 0.0 => {
                    let crossing =
                        if input == signal { threshold } else { row[signal] + (threshold - row[input]) / rates[input] };
                    match span.halves(crossing) {
                        Some([below, above]) => stack.extend([(low + 1, above), (low, below)]),
                        None => stack.push((low + usize::from(span.low > crossing), span)),
                    }
                }
                Node::Split { input, threshold, low } => stack.push((low + usize::from(row[input] > threshold), span)),
            }
        }
    }
    changes
}
