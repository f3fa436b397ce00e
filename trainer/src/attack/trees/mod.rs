//! The white-box attack on a forest: finds a row of a [`FeasibleSet`] with a low probability of attack.
//!
//! A forest is piecewise constant, so greedy coordinate descent with exact line searches finds a good row quickly. If
//! that row is still detected, branch and bound finds one that is not, or proves that there is none.

mod line_search;
mod reachable;
mod search;
mod span;

use levee_onnx::forest::Forest;

use self::line_search::line_search;
use self::reachable::Reachable;
use self::search::{BranchAndBound, Verdict};
use self::span::Span;
use crate::attack::FeasibleSet;

#[derive(Clone, Debug, PartialEq)]
pub struct Evasion {
    pub row: Vec<f32>,
    pub probability: f32,
    /// The row evades, or it is proven that no feasible row does.
    pub is_exact: bool,
}

/// A row with a low probability of attack: at most `threshold`, wherever a bounded search can reach that.
pub fn evade(forest: &Forest, set: &FeasibleSet<'_>, threshold: f32) -> Evasion {
    let mut spans = Span::around(set);
    let reachable = Reachable::of(forest, &mut spans);
    let judge = |row: Vec<f32>| {
        let probability = forest.probability(&row);
        Evasion { row, probability, is_exact: probability <= threshold }
    };
    let best_move = |row: &[f32]| {
        let search = |signal: usize| (signal, line_search(&reachable, set, row, signal, spans[signal]));
        let moves = set.features.iter().map(|feature| search(feature.signal));
        let (signal, best) = moves.max_by(|(_, a), (_, b)| a.gain.total_cmp(&b.gain))?;
        Some(judge(set.row(|feature| if feature.signal == signal { best.value } else { row[feature.signal] })))
    };
    let descend_within = |within: &[Span]| {
        let mut evasion = judge(set.row(|feature| within[feature.signal].nearest(set.origin[feature.signal])));
        while let Some(better) = best_move(&evasion.row).filter(|next| next.probability < evasion.probability) {
            evasion = better;
        }
        evasion
    };
    let descended = descend_within(&spans);
    if descended.is_exact {
        return descended;
    }
    // The largest sum of votes whose mean rounds to the threshold, and so still evades.
    let goal = f64::from(threshold).midpoint(f64::from(threshold.next_up())) * forest.trees().len() as f64;
    match BranchAndBound::run(set, goal, &reachable, spans.clone()) {
        Verdict::Box(within) => descend_within(&within),
        Verdict::Impossible => Evasion { is_exact: true, ..descended },
        Verdict::GaveUp => descended,
    }
}
