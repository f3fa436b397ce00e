//! Branch and bound over the thresholds: halves the box until all of it evades, or none of it can.

use levee_onnx::forest::Node;

use super::reachable::Reachable;
use super::span::Span;
use crate::attack::FeasibleSet;

/// The search gives up after visiting this many nodes, or halving one box this often.
const MAX_WORK: usize = 2_000_000;
const MAX_HALVINGS: usize = 400;

pub(super) enum Finding {
    /// Every row of the room within this box reaches the goal.
    Box(Vec<Span>),
    Impossible,
    GaveUp,
}

pub(super) struct Search<'a> {
    room: &'a FeasibleSet<'a>,
    /// The sum of votes to reach.
    goal: f64,
    work: usize,
}

impl<'a> Search<'a> {
    pub fn run(room: &'a FeasibleSet<'a>, goal: f64, reachable: &Reachable, within: Vec<Span>) -> Finding {
        Self { room, goal, work: 0 }.narrow(reachable, within, 0)
    }

    fn narrow(&mut self, reachable: &Reachable, within: Vec<Span>, halvings: usize) -> Finding {
        if reachable.sum(|votes| votes.least) > self.goal {
            return Finding::Impossible;
        }
        if reachable.sum(|votes| votes.most) <= self.goal {
            return Finding::Box(within);
        }
        self.work += 2 * reachable.nodes.len() + within.len();
        let may_go_on = self.work < MAX_WORK && halvings < MAX_HALVINGS;
        let Some((signal, halves)) = self.halve(reachable, &within).filter(|_| may_go_on) else {
            return Finding::GaveUp;
        };
        let mut halves = halves.map(|half| {
            let mut within = within.clone();
            within[signal] = half;
            Span::follow(self.room, &mut within);
            (reachable.narrowed(&mut within), within)
        });
        halves.sort_by(|(a, _), (b, _)| a.sum(|votes| votes.typical).total_cmp(&b.sum(|votes| votes.typical)));
        let mut finding = Finding::Impossible;
        for (reachable, within) in halves {
            match self.narrow(&reachable, within, halvings + 1) {
                Finding::Box(within) => return Finding::Box(within),
                Finding::GaveUp => finding = Finding::GaveUp,
                Finding::Impossible => {}
            }
        }
        finding
    }

    /// A knob and the halves of its span. A tied signal's threshold is settled through the knobs that it follows:
    /// the coarse ones are halved until only one is left to cross it.
    fn halve(&self, reachable: &Reachable, within: &[Span]) -> Option<(usize, [Span; 2])> {
        let (input, threshold) = most_telling_split(reachable)?;
        let Some(tie) = self.room.ties.iter().find(|tie| tie.signal == input) else {
            return Some((input, within[input].halves(threshold)?));
        };
        let open = || tie.terms.iter().filter(|term| within[term.0].low < within[term.0].high);
        let &(signal, factor) = open().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
        let span = within[signal];
        let is_last = open().count() == 1 && factor > 0.0;
        let cut =
            if is_last { span.low + (threshold - within[input].low) / factor } else { span.low.midpoint(span.high) };
        Some((signal, span.halves(cut.min(span.high.next_down()))?))
    }
}

/// The median threshold of the signal that most trees ask about first.
fn most_telling_split(reachable: &Reachable) -> Option<(usize, f32)> {
    let split = |node| if let Node::Split { input, threshold, .. } = node { Some((input, threshold)) } else { None };
    let mut splits: Vec<_> = reachable.open.iter().filter_map(|&(root, _)| split(reachable.nodes[root])).collect();
    splits.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    splits.chunk_by(|a, b| a.0 == b.0).max_by_key(|splits| splits.len()).map(|splits| splits[splits.len() / 2])
}
