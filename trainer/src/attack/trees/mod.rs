//! The tree-aware attack: looks for the row of a [`FeasibleSet`] that a forest suspects least.
//!
//! A forest is constant between its thresholds. Exact sweeps of one knob at a time find a good row quickly. If that
//! is not good enough, branch and bound finds one that is, or proves that there is none.

mod reachable;
mod search;
mod span;
mod sweep;

use levee_onnx::forest::Forest;

use self::reachable::Reachable;
use self::search::{Finding, Search};
use self::span::Span;
use crate::attack::FeasibleSet;

#[derive(Clone, Debug, PartialEq)]
pub struct Evasion {
    /// A row that the room allows.
    pub row: Vec<f32>,
    /// What the forest gives for `row`.
    pub probability: f32,
    /// The row evades, or it is proven that no row of the room does.
    pub is_exact: bool,
}

/// A row with a low probability of attack: at most `threshold`, wherever a bounded search can reach that.
pub fn evade(forest: &Forest, room: &FeasibleSet<'_>, threshold: f32) -> Evasion {
    let mut spans = Span::around(room);
    let reachable = Reachable::of(forest, &mut spans);
    let judge = |row: Vec<f32>| {
        let probability = forest.probability(&row);
        Evasion { row, probability, is_exact: probability <= threshold }
    };
    let best_turn = |row: &[f32]| {
        let sweeps = room
            .knobs
            .iter()
            .map(|knob| (knob.signal, sweep::sweep(&reachable, room, row, knob.signal, spans[knob.signal])));
        let (signal, (value, _)) = sweeps.max_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b))?;
        Some(judge(room.row(|knob| if knob.signal == signal { value } else { row[knob.signal] })))
    };
    let descend_within = |within: &[Span]| {
        let mut evasion = judge(room.row(|knob| within[knob.signal].nearest(room.origin[knob.signal])));
        while let Some(better) = best_turn(&evasion.row).filter(|next| next.probability < evasion.probability) {
            evasion = better;
        }
        evasion
    };
    let descended = descend_within(&spans);
    if descended.is_exact {
        return descended;
    }
    // Any mean that rounds to the threshold evades.
    let goal = f64::from(threshold).midpoint(f64::from(threshold.next_up())) * forest.trees().len() as f64;
    match Search::run(room, goal, &reachable, spans.clone()) {
        Finding::Box(within) => descend_within(&within),
        Finding::Impossible => Evasion { is_exact: true, ..descended },
        Finding::GaveUp => descended,
    }
}
