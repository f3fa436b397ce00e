//! Ways to divide rows between training and testing.

use std::hash::Hash;

use foldhash::HashMap;
use levee_history::{Frames, Label};
use rand::prelude::*;

/// A row with this many copies is frequent.
const FREQUENT_COPIES: usize = 10;

/// Row numbers, in order. Rows without a label are in neither part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Split {
    pub training: Vec<usize>,
    pub test: Vec<usize>,
}

impl Split {
    /// Each row by itself, so that a row's copies can be on both sides.
    pub fn at_random(labels: &[Label], share: f64, seed: u64) -> Self {
        Self::by_group(labels, |row| row, share, seed)
    }

    /// Equal rows stay together.
    pub fn by_content(frames: &Frames, share: f64, seed: u64) -> Self {
        Self::by_group(&frames.labels, |row| content(frames, row), share, seed)
    }

    /// As [`Self::by_content`], but frequent rows always stay in training, as a model that goes into service needs.
    pub fn keeping_frequent_rows(frames: &Frames, share: f64, seed: u64) -> Self {
        Self::by_small_group(&frames.labels, |row| content(frames, row), FREQUENT_COPIES, share, seed)
    }

    /// Rows with the same key stay together. The test part gets up to `share` of each class.
    pub fn by_group<K: Hash + Eq>(labels: &[Label], key: impl Fn(usize) -> K, share: f64, seed: u64) -> Self {
        Self::by_small_group(labels, key, usize::MAX, share, seed)
    }

    fn by_small_group<K: Hash + Eq>(
        labels: &[Label],
        key: impl Fn(usize) -> K,
        too_large: usize,
        share: f64,
        seed: u64,
    ) -> Self {
        let mut numbers = HashMap::default();
        let mut sizes: Vec<[usize; 2]> = Vec::new();
        let mut members = Vec::new();
        for row in (0..labels.len()).filter(|&row| labels[row] != Label::Unknown) {
            let group = *numbers.entry(key(row)).or_insert_with(|| {
                sizes.push([0, 0]);
                sizes.len() - 1
            });
            sizes[group][usize::from(labels[row] == Label::Attack)] += 1;
            members.push((row, group));
        }
        let is_tested = draw(&sizes, too_large, share, seed);
        let mut split = Self::default();
        for (row, group) in members {
            if is_tested[group] { &mut split.test } else { &mut split.training }.push(row);
        }
        split
    }
}

/// Takes groups in random order, as long as they fit in what is left of each class's share.
fn draw(sizes: &[[usize; 2]], too_large: usize, share: f64, seed: u64) -> Vec<bool> {
    let mut order: Vec<_> = (0..sizes.len()).filter(|&group| sizes[group].iter().sum::<usize>() < too_large).collect();
    let mut quota =
        [0, 1].map(|class| (order.iter().map(|&group| sizes[group][class]).sum::<usize>() as f64 * share) as usize);
    order.shuffle(&mut StdRng::seed_from_u64(seed));
    let mut is_drawn = vec![false; sizes.len()];
    for group in order {
        let [normal, attacks] = sizes[group];
        if normal <= quota[0] && attacks <= quota[1] {
            quota = [quota[0] - normal, quota[1] - attacks];
            is_drawn[group] = true;
        }
    }
    is_drawn
}

/// The first of each set of rows with the same values and label.
pub fn distinct(frames: &Frames) -> Vec<usize> {
    let mut seen = foldhash::HashSet::default();
    (0..frames.len()).filter(|&row| seen.insert((content(frames, row), frames.labels[row] as u8))).collect()
}

fn content(frames: &Frames, row: usize) -> &[u8] {
    pulp::bytemuck::cast_slice(frames.row(row))
}
