//! The best value of one knob while the others stay.

use levee_onnx::forest::Node;

use super::reachable::Reachable;
use super::span::Span;
use crate::attack::FeasibleSet;

/// Sums of votes that differ by less are equal but for rounding.
const ROUNDING: f64 = 1e-9;

/// The value of `signal` within `span` that lowers the sum of votes the most, and by how much.
pub(super) fn sweep(
    reachable: &Reachable,
    room: &FeasibleSet<'_>,
    row: &[f32],
    signal: usize,
    span: Span,
) -> (f32, f64) {
    let mut changes = changes(reachable, room, row, signal, span);
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut sum, mut now, mut best) = (0.0, 0.0, (row[signal], f64::INFINITY));
    let mut stretches = changes.chunk_by(|a, b| a.0 == b.0).peekable();
    while let Some(stretch) = stretches.next() {
        sum += stretch.iter().map(|(_, change)| change).sum::<f64>();
        let until =
            stretches.peek().and_then(|next| span.halves(next[0].0.next_down())).map_or(span, |[below, _]| below);
        let value = Span { low: stretch[0].0, ..until }.nearest(row[signal]);
        if value == row[signal] {
            now = sum;
        }
        if sum < best.1 - ROUNDING {
            best = (value, sum);
        }
    }
    (best.0, now - best.1)
}

/// Each value at which a tree's vote changes as `signal` rises, and by how much.
fn changes(reachable: &Reachable, room: &FeasibleSet<'_>, row: &[f32], signal: usize, span: Span) -> Vec<(f32, f64)> {
    // How fast each signal rises with this one.
    let mut rates = vec![0.0; row.len()];
    rates[signal] = 1.0;
    for tie in &room.ties {
        rates[tie.signal] = tie.terms.iter().filter(|term| term.0 == signal).map(|term| term.1).sum();
    }
    let (mut changes, mut waiting) = (Vec::new(), Vec::new());
    for &(root, _) in &reachable.open {
        let mut last_vote = 0.0;
        waiting.push((root, span));
        while let Some((at, span)) = waiting.pop() {
            match reachable.nodes[at] {
                Node::Leaf(vote) => {
                    changes.push((span.low, f64::from(vote) - std::mem::replace(&mut last_vote, vote.into())))
                }
                Node::Split { input, threshold, low } if rates[input] > 0.0 => {
                    let crossing =
                        if input == signal { threshold } else { row[signal] + (threshold - row[input]) / rates[input] };
                    match span.halves(crossing) {
                        Some([below, above]) => waiting.extend([(low + 1, above), (low, below)]),
                        None => waiting.push((low + usize::from(span.low > crossing), span)),
                    }
                }
                Node::Split { input, threshold, low } => {
                    waiting.push((low + usize::from(row[input] > threshold), span))
                }
            }
        }
    }
    changes
}
