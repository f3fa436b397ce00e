//! A random forest for labelled rows, grown from histograms.

mod bag;
mod bins;
mod grow;
mod split;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use levee_onnx::forest::Forest;
use levee_shared::manifest::MAX_SIGNALS;
use rand::prelude::*;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::bins::Binned;

const MAX_TREES: usize = 10_000;
/// A bag's rows are counted in 32 bits.
const MAX_ROWS: usize = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub trees: usize,
    /// Without it, trees grow until their leaves are pure.
    pub max_depth: Option<usize>,
    /// The fewest drawn rows in a leaf.
    pub min_leaf: u32,
    /// How many varying columns each split chooses from; by default the square root of all.
    pub columns_per_split: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { trees: 100, max_depth: None, min_leaf: 1, columns_per_split: None }
    }
}

/// `rows` lie end to end, `width` values each. The same seed gives the same forest on any number of threads.
pub fn fit(rows: &[f32], width: usize, is_attack: &[bool], settings: &Settings, seed: u64) -> Result<Forest> {
    Ok(fit_binned(rows, width, is_attack, settings, seed)?.0)
}

/// As [`fit`], with each row's probability of attack by the trees that did not draw it (0.5 if all did).
pub fn fit_with_out_of_bag(
    rows: &[f32],
    width: usize,
    is_attack: &[bool],
    settings: &Settings,
    seed: u64,
) -> Result<(Forest, Vec<f32>)> {
    let (forest, data) = fit_binned(rows, width, is_attack, settings, seed)?;
    let left_out = |seed| bag::bag(&data.groups, seed).map(|draw| draw.is_left_out).collect::<Vec<_>>();
    let mut tallies = vec![(0.0, 0u32); data.groups.len()];
    for (tree, seed) in forest.trees().iter().zip(tree_seeds(settings, seed)) {
        let judged =
            tallies.par_iter_mut().zip(&data.groups).zip(left_out(seed)).filter(|(_, is_left_out)| *is_left_out);
        judged.for_each(|(((sum, voters), group), _)| {
            *sum += tree.probability(&rows[group.first_row * width..][..width]);
            *voters += 1;
        });
    }
    let mean = |(sum, voters): (f32, u32)| if voters == 0 { 0.5 } else { sum / voters as f32 };
    Ok((forest, data.group_of_row.iter().map(|&group| mean(tallies[group as usize])).collect()))
}

fn fit_binned(
    rows: &[f32],
    width: usize,
    is_attack: &[bool],
    settings: &Settings,
    seed: u64,
) -> Result<(Forest, Binned)> {
    ensure!((1..=MAX_TREES).contains(&settings.trees), "forest.trees must be from 1 to {MAX_TREES}");
    let are_positive = settings.min_leaf > 0 && settings.max_depth != Some(0) && settings.columns_per_split != Some(0);
    ensure!(are_positive, "forest.min_leaf, max_depth and columns_per_split must be at least 1");
    ensure!((1..=MAX_SIGNALS).contains(&width), "a forest needs 1 to {MAX_SIGNALS} columns");
    ensure!((1..=MAX_ROWS).contains(&is_attack.len()), "a forest needs 1 to {MAX_ROWS} labelled rows");
    ensure!(rows.len() == width * is_attack.len(), "a forest needs one label for each row");
    let data = Binned::new(rows, width, is_attack);
    let seeds = tree_seeds(settings, seed).into_par_iter().with_max_len(1);
    let trees: Option<_> = seeds.map(|seed| grow::grow(&data, settings, seed)).collect();
    Ok((trees.and_then(|trees| Forest::new(width, trees)).context("the forest is not well formed")?, data))
}

fn tree_seeds(settings: &Settings, seed: u64) -> Vec<u64> {
    StdRng::seed_from_u64(seed).random_iter().take(settings.trees).collect()
}
