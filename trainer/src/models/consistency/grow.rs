//! Covers each signal with checks that have different witnesses.
//!
//! An attacker who fakes a signal must also hold a witness in each of its checks. So find the
//! cheapest such set, as a certificate would, ban it, fit another check, and repeat for as long as
//! the physics offers one.

use std::collections::HashSet;

use rayon::prelude::*;

use super::columns::Columns;
use super::control::ControlRules;
use super::recipe::Recipe;
use super::select::{Breadth, Selector};
use super::shortlist::Catalogue;
use crate::episodes::hitting::smallest_hitting_set;
use crate::progress;

/// Up to `depth` checks a signal that ignore its past, fewer that use it, and its ranges.
pub fn recipes(columns: &Columns, rows: &[usize], depth: usize) -> Vec<Recipe> {
    let catalogue = Catalogue::new(columns, rows);
    let control = ControlRules::new(columns, rows);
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
            recipes.extend(control.recipes(signal, depth));
        }
        bar.inc(1);
        recipes
    };
    let covers: Vec<_> = (0..columns.columns.len()).into_par_iter().map(cover).collect();
    let mut seen = HashSet::new();
    covers
        .into_iter()
        .flatten()
        .filter(|recipe| seen.insert((recipe.target, recipe.gate.map(|gate| (gate.signal, gate.when)), recipe.taps())))
        .collect()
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
