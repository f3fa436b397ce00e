//! Covers each signal with checks that have different witnesses.
//!
//! An attacker who fakes a signal must also hold a witness in each of its checks. So find the
//! cheapest such set, as a certificate would, ban it, fit another check, and repeat for as long as
//! the physics offers one.

use std::collections::HashSet;

use levee_shared::Tap;
use rayon::prelude::*;

use super::columns::Columns;
use super::recipe::Recipe;
use super::select::{Breadth, Selector};
use super::shortlist::Catalogue;
use super::statistics::quantiles;
use crate::episodes::hitting::smallest_hitting_set;
use crate::progress;

const MOST_GATED_RANGES: usize = 4;
/// The share of a signal's range that a gate has to rule out to be worth a check.
const LEAST_NARROWING: f32 = 0.1;

/// Up to `depth` checks a signal that ignore its past, fewer that use it, and its ranges.
pub fn recipes(columns: &Columns, rows: &[usize], depth: usize) -> Vec<Recipe> {
    let catalogue = Catalogue::new(columns, rows);
    let bar = progress::bar("choosing inputs", columns.columns.len());
    let cover = |signal| {
        let shortlist = catalogue.shortlist(signal);
        let mut recipes = vec![Recipe::range(signal, None)];
        if !shortlist.is_empty() {
            let selector = Selector::new(columns, rows, signal, &shortlist);
            recipes.extend(grow(&selector, &[signal], depth));
            recipes.extend(grow(&selector, &[], depth.div_ceil(3)));
            // Wide checks add detection, and count for little in a certificate.
            recipes
                .extend([&[][..], &[signal]].into_iter().filter_map(|banned| selector.choose(banned, Breadth::Wide)));
            let gates = narrowing_gates(columns, rows, signal).into_iter().take(depth.min(MOST_GATED_RANGES));
            recipes.extend(gates.map(|gate| Recipe::range(signal, Some(gate))));
        }
        bar.inc(1);
        recipes
    };
    let covers: Vec<_> = (0..columns.columns.len()).into_par_iter().map(cover).collect();
    let mut seen = HashSet::new();
    covers.into_iter().flatten().filter(|recipe| seen.insert((recipe.target, recipe.gate, recipe.taps()))).collect()
}

fn grow(selector: &Selector<'_>, always_banned: &[usize], depth: usize) -> Vec<Recipe> {
    let mut recipes: Vec<Recipe> = Vec::new();
    while recipes.len() < depth {
        let witnesses: Vec<_> = recipes.iter().map(Recipe::witnesses).collect();
        let Some(cheapest) = smallest_hitting_set(&witnesses, depth) else { break };
        let Some(recipe) = selector.choose(&[&cheapest, always_banned].concat(), Breadth::Sparse) else { break };
        recipes.push(recipe);
    }
    recipes
}

/// The gates that rule out most of a signal's range, as a controller does: the pump is never on when its tank is full.
fn narrowing_gates(columns: &Columns, rows: &[usize], signal: usize) -> Vec<usize> {
    let series = columns.series(Tap::now(signal));
    let span = |included: &dyn Fn(usize) -> bool| {
        let values = rows.iter().enumerate().filter(|&(index, _)| included(index)).map(|(_, &row)| series[row]);
        let [low, high] = quantiles(&mut values.filter(|value| !value.is_nan()).collect::<Vec<_>>(), [0.002, 0.998]);
        high - low
    };
    let whole = span(&|_| true);
    let narrowing = |gate| {
        let gated = Recipe::range(signal, Some(gate)).gated(columns, rows.iter().copied());
        (gate, 2.0 - (span(&|index| gated[index]) + span(&|index| !gated[index])) / whole)
    };
    let gates = (0..columns.columns.len())
        .filter(|&gate| gate != signal && !columns.columns[signal].is_idle && columns.columns[gate].divide.is_some());
    let mut ranked: Vec<_> = gates.map(narrowing).filter(|&(_, share)| share > LEAST_NARROWING).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().map(|(gate, _)| gate).collect()
}
