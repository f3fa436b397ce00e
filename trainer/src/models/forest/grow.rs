//! Grows one tree on its bootstrap sample (its bag).

use levee_onnx::forest::{MAX_LEAVES, NodeSpec, Tree};
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use super::Settings;
use super::bag::bag;
use super::bins::Binned;
use super::split::{BagEntry, Splitter, Tally};

/// For all trees together. It keeps the model file within its size limit.
const MAX_FOREST_LEAVES: usize = 3_000_000;

/// A node that has yet to be split or made a leaf.
struct OpenNode<'a> {
    samples: &'a mut [BagEntry],
    tally: Tally,
    depth: usize,
    /// The columns that are not yet known to be constant in this node.
    columns: Vec<u16>,
}

pub(super) fn grow(data: &Binned, settings: &Settings, seed: u64) -> Option<Tree> {
    let mut samples = draw_samples(data, seed);
    let mut spare = samples.clone();
    let columns: Vec<_> =
        (0..).zip(&data.edges).filter(|(_, edges)| !edges.is_empty()).map(|(column, _)| column).collect();
    let columns_per_split = settings.columns_per_split.unwrap_or(data.width().isqrt());
    let mut splitter = Splitter::new(data, columns_per_split, settings.min_leaf);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(!seed);
    let mut splits_left = MAX_LEAVES.min(MAX_FOREST_LEAVES / settings.trees) - 1;
    let tally = samples.iter().fold(Tally::default(), |sum, sample| sum + sample.tally);
    let root = OpenNode { samples: &mut samples, tally, depth: 0, columns };
    Tree::unfold(root, |OpenNode { samples, tally, depth, mut columns }| {
        let is_mixed = (1..tally.rows()).contains(&tally.attacks());
        let may_split = is_mixed && splits_left > 0 && settings.max_depth.is_none_or(|most| depth < most);
        let Some(split) = may_split.then(|| splitter.best(samples, tally, &mut columns, &mut rng)).flatten() else {
            return Some(NodeSpec::Leaf(tally.attacks() as f32 / tally.rows() as f32));
        };
        splits_left -= 1;
        let (low, high) = partition(samples, &mut spare, |sample| data.row(sample.group)[split.column] <= split.bin);
        Some(NodeSpec::Split {
            input: split.column,
            threshold: data.edges[split.column][usize::from(split.bin)],
            low: OpenNode { samples: low, tally: split.low, depth: depth + 1, columns: columns.clone() },
            high: OpenNode { samples: high, tally: tally - split.low, depth: depth + 1, columns },
        })
    })
}

/// The tree's bag; or every row, where there are so few that none was drawn.
fn draw_samples(data: &Binned, seed: u64) -> Vec<BagEntry> {
    let sample =
        |group: usize, times| BagEntry { group: group as u32, tally: Tally::new(times, data.groups[group].is_attack) };
    let (mut samples, mut count) = (vec![BagEntry::default(); data.groups.len()], 0);
    for (group, draw) in bag(&data.groups, seed).enumerate() {
        samples[count] = sample(group, draw.times);
        count += usize::from(draw.times > 0);
    }
    if count == 0 {
        return data.groups.iter().enumerate().map(|(index, group)| sample(index, group.rows)).collect();
    }
    samples.truncate(count);
    samples
}

/// A stable partition, so that rows are always read forwards. It writes to both sides to avoid a branch.
fn partition<'a>(
    samples: &'a mut [BagEntry],
    spare: &mut [BagEntry],
    goes_low: impl Fn(&BagEntry) -> bool,
) -> (&'a mut [BagEntry], &'a mut [BagEntry]) {
    let mut lows = 0;
    for index in 0..samples.len() {
        let sample = samples[index];
        (samples[lows], spare[index - lows]) = (sample, sample);
        lows += usize::from(goes_low(&sample));
    }
    let (low, high) = samples.split_at_mut(lows);
    high.copy_from_slice(&spare[..high.len()]);
    (low, high)
}
