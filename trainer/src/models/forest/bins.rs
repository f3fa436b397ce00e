//! The training rows as small integers, with rows that no split can tell apart counted once.

use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;

pub(super) type Bin = u8;
pub(super) const BINS: usize = 256;
/// Edges are placed from at most this many rows.
const MAX_SAMPLED_ROWS: usize = 200_000;

/// Rows with the same bins and label.
pub(super) struct Group {
    pub first_row: usize,
    pub rows: u32,
    pub is_attack: bool,
}

pub(super) struct Binned {
    /// For each column. Bin `b` holds the values above edge `b - 1` and up to edge `b`; the last one holds NaN too.
    pub edges: Vec<Vec<f32>>,
    /// A row for each group.
    pub bins: Vec<Bin>,
    pub groups: Vec<Group>,
    pub group_of_row: Vec<u32>,
}

impl Binned {
    pub fn new(values: &[f32], width: usize, is_attack: &[bool]) -> Self {
        let stride = width * is_attack.len().div_ceil(MAX_SAMPLED_ROWS);
        let column = |column| values[column..].iter().step_by(stride).copied();
        let edges: Vec<_> = (0..width).into_par_iter().map(|index| edges(column(index))).collect();
        let mut all_bins = vec![0; values.len()];
        all_bins.par_chunks_mut(width).zip(values.par_chunks(width)).for_each(|(bins, row)| {
            for ((bin, value), edges) in bins.iter_mut().zip(row).zip(&edges) {
                *bin = if value.is_nan() { edges.len() } else { edges.partition_point(|edge| edge < value) } as Bin;
            }
        });
        let mut binned = Self { edges, bins: Vec::new(), groups: Vec::new(), group_of_row: Vec::new() };
        let mut known = HashMap::with_capacity(is_attack.len());
        for (first_row, (bins, &is_attack)) in all_bins.chunks(width).zip(is_attack).enumerate() {
            let group = *known.entry((bins, is_attack)).or_insert_with(|| {
                binned.bins.extend_from_slice(bins);
                binned.groups.push(Group { first_row, rows: 0, is_attack });
                binned.groups.len() - 1
            });
            binned.groups[group].rows += 1;
            binned.group_of_row.push(group as u32);
        }
        binned
    }

    pub fn width(&self) -> usize {
        self.edges.len()
    }

    pub fn row(&self, group: u32) -> &[Bin] {
        &self.bins[group as usize * self.width()..][..self.width()]
    }
}

/// Gives each distinct value a bin where there are few. Otherwise a frequent value gets a bin of its own, and
/// the others share the remaining bins evenly.
fn edges(column: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut sorted: Vec<_> = column.filter(|value| !value.is_nan()).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let runs: Vec<_> = sorted.chunk_by(f32::eq).map(|run| (run[0], run.len())).collect();
    // A larger capacity never gives more cuts, so bisection finds the smallest that needs at most `BINS` bins.
    let cuts = |capacity: usize| {
        let mut held = 0;
        runs.windows(2).filter(move |pair| {
            held += pair[0].1;
            let is_full = held + pair[1].1 > capacity;
            held = if is_full { 0 } else { held };
            is_full
        })
    };
    let (mut too_small, mut capacity) = (0, sorted.len());
    while capacity - too_small > 1 {
        let middle = too_small.midpoint(capacity);
        *if cuts(middle).nth(BINS - 1).is_none() { &mut capacity } else { &mut too_small } = middle;
    }
    cuts(capacity).map(|pair| between(pair[0].0, pair[1].0)).collect()
}

/// At least `low`, and below `high`.
fn between(low: f32, high: f32) -> f32 {
    Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low)
}
