//! Covers each signal with checks that have different witnesses.
//!
//! An attacker who fakes a signal must also hold a witness in each of its checks. So find the
//! cheapest such set, as a certificate would, ban it, fit another check, and repeat for as long as
//! the physics offers one.

use std::collections::HashSet;

use levee_shared::{Tap, When};
use rayon::prelude::*;

use super::columns::Columns;
use super::control::ControlRules;
use super::recipe::Recipe;
use super::select::{Breadth, Selector};
use super::shortlist::Catalogue;
use crate::episodes::hitting::smallest_hitting_set;
use crate::progress;

/// Recipes with the same target, gate and taps would be fitted to the same check.
type Identity = (usize, Option<(usize, When)>, Vec<Tap>);

/// Offers each recipe once.
pub struct Grower<'a> {
    columns: &'a Columns,
    rows: &'a [usize],
    catalogue: Catalogue,
    offered: HashSet<Identity>,
}

impl<'a> Grower<'a> {
    pub fn new(columns: &'a Columns, rows: &'a [usize]) -> Self {
        Self { columns, rows, catalogue: Catalogue::new(columns, rows), offered: HashSet::new() }
    }

    /// Up to `depth` checks a signal that ignore its past, fewer that use it, and its ranges.
    pub fn cover(&mut self, depth: usize) -> Vec<Recipe> {
        let control = ControlRules::new(self.columns, self.rows);
        let bar = progress::bar("choosing inputs", self.columns.columns.len());
        let cover = |signal| {
            let mut recipes = vec![Recipe::range(signal, None)];
            if let Some(selector) = self.selector(signal, &[]) {
                recipes.extend(grow(&selector, &[signal], depth));
                recipes.extend(grow(&selector, &[], depth.div_ceil(3)));
                // Wide checks add detection, and count for little in a certificate.
                let wide = |banned| selector.choose(banned, Breadth::Wide);
                recipes.extend([&[][..], &[signal]].into_iter().filter_map(wide));
                recipes.extend(control.recipes(signal, depth));
            }
            bar.inc(1);
            recipes
        };
        let recipes = (0..self.columns.columns.len()).into_par_iter().flat_map_iter(cover).collect();
        self.keep_new(recipes)
    }

    /// For each signal of each group, checks whose witnesses are all outside that group.
    pub fn witness_from_outside<'g>(&mut self, groups: impl Iterator<Item = &'g [usize]>) -> Vec<Recipe> {
        let mut wanted: Vec<_> = groups.flat_map(|group| group.iter().map(move |&signal| (signal, group))).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let choose = |(signal, group): (usize, &[usize])| {
            let others: Vec<_> = group.iter().copied().filter(|&other| other != signal).collect();
            let Some(selector) = self.selector(signal, &others) else { return Vec::new() };
            let kinds =
                [Breadth::Sparse, Breadth::Wide].into_iter().flat_map(|breadth| [(group, breadth), (&others, breadth)]);
            kinds.filter_map(|(banned, breadth)| selector.choose(banned, breadth)).collect()
        };
        let recipes = wanted.into_par_iter().flat_map_iter(choose).collect();
        self.keep_new(recipes)
    }

    fn selector(&self, signal: usize, banned: &[usize]) -> Option<Selector<'a>> {
        let shortlist = self.catalogue.shortlist(signal, banned);
        (!shortlist.is_empty()).then(|| Selector::new(self.columns, self.rows, signal, &shortlist))
    }

    fn keep_new(&mut self, mut recipes: Vec<Recipe>) -> Vec<Recipe> {
        recipes.retain(|recipe| {
            self.offered.insert((recipe.target.signal, recipe.gate.map(|gate| (gate.signal, gate.when)), recipe.taps()))
        });
        recipes
    }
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
