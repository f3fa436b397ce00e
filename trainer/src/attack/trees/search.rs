//! Branch and bound over a forest's thresholds: splits a box until every row in it evades, or none can.

use levee_onnx::forest::Node;

use super::reachable::Reachable;
use super::span::Span;
use crate::attack::FeasibleSet;

/// The search gives up after visiting this many nodes, or halving one box this often.
const MAX_WORK: usize = 2_000_000;
const MAX_HALVINGS: usize = 400;

pub(super) enum Verdict {
    /// Every feasible row within this box evades.
    Box(Vec<Span>),
    Impossible,
    GaveUp,
}

pub(super) struct BranchAndBound<'a> {
    set: &'a FeasibleSet<'a>,
    /// A row evades if its sum of votes is at most this.
    goal: f64,
    work: usize,
}

impl<'a> BranchAndBound<'a> {
    pub fn run(set: &'a FeasibleSet<'a>, goal: f64, reachable: &Reachable, within: Vec<Span>) -> Verdict {
        Self { set, goal, work: 0 }.narrow(reachable, within, 0)
    }

    fn narrow(&mut self, reachable: &Reachable, within: Vec<Span>, halvings: usize) -> Verdict {
        if reachable.sum(|votes| votes.least) > self.goal {
            return Verdict::Impossible;
        }
        if reachable.sum(|votes| votes.most) <= self.goal {
            return Verdict::Box(within);
        }
        self.work += 2 * reachable.nodes.len() + within.len();
        let may_go_on = self.work < MAX_WORK && halvings < MAX_HALVINGS;
        let Some((signal, halves)) = self.halve(reachable, &within).filter(|_| may_go_on) else {
            return Verdict::GaveUp;
        };
        let mut halves = halves.map(|half| {
            let mut within = within.clone();
            within[signal] = half;
            Span::update_derived(self.set, &mut within);
            (reachable.narrowed(&mut within), within)
        });
        halves.sort_by(|(a, _), (b, _)| a.sum(|votes| votes.typical).total_cmp(&b.sum(|votes| votes.typical)));
        let mut verdict = Verdict::Impossible;
        for (reachable, within) in halves {
            match self.narrow(&reachable, within, halvings + 1) {
                Verdict::Box(within) => return Verdict::Box(within),
                Verdict::GaveUp => verdict = Verdict::GaveUp,
                Verdict::Impossible => {}
            }
        }
        verdict
    }

    /// The feature to branch on, and the halves of its span. A threshold on a derived signal is resolved through its
    /// features: those with the largest factors are bisected until one is left, and that one is cut at the threshold.
    fn halve(&self, reachable: &Reachable, within: &[Span]) -> Option<(usize, [Span; 2])> {
        let (input, threshold) = commonest_root_split(reachable)?;
        let Some(derived) = self.set.derived.iter().find(|derived| derived.signal == input) else {
            return Some((input, within[input].halves(threshold)?));
        };
        let open = || derived.terms.iter().filter(|term| within[term.0].low < within[term.0].high);
        let &(signal, factor) = open().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
        let span = within[signal];
        let is_last = open().count() == 1 && factor > 0.0;
        let cut =
            if is_last { span.low + (threshold - within[input].low) / factor } else { span.low.midpoint(span.high) };
        Some((signal, span.halves(cut.min(span.high.next_down()))?))
    }
}

/// The signal that most trees split on at their root, and its median threshold.
fn commonest_root_split(reachable: &Reachable) -> Option<(usize, f32)> {
    let split = |node| if let Node::Split { input, threshold, .. } = node { Some((input, threshold)) } else { None };
    let mut splits: Vec<_> = reachable.open.iter().filter_map(|&(root, _)| split(reachable.nodes[root])).collect();
    splits.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    splits.chunk_by(|a, b| a.0 == b.0).max_by_key(|splits| splits.len()).map(|splits| splits[splits.len() / 2])
}
