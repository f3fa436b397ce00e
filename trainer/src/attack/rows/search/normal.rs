//! Nearest-neighbour search among normal rows, which an attack starts from.

use crate::attack::rows::{FeasibleSet, FeatureBounds};

#[derive(Clone, Debug, Default)]
pub struct Normals {
    /// Row after row.
    pub values: Vec<f32>,
}

impl Normals {
    /// The `count` normal rows nearest to the origin, each projected onto the feasible set.
    pub fn nearest(&self, set: &FeasibleSet<'_>, count: usize) -> Vec<Vec<f32>> {
        let mut near: Vec<_> = self.values.chunks_exact(set.origin.len()).map(|row| (set.distance(row), row)).collect();
        if count < near.len() {
            near.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
            near.truncate(count);
        }
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.into_iter().map(|(_, row)| set.project(row)).collect()
    }

    /// The single nearest, or the origin itself if there are no normal rows.
    pub fn neighbour(&self, set: &FeasibleSet<'_>) -> Vec<f32> {
        self.nearest(set, 1).pop().unwrap_or_else(|| set.origin.to_vec())
    }
}

/// The features, ranked by how far the origins differ from their `neighbours`.
pub fn most_unusual(sets: &[FeasibleSet<'_>], neighbours: &[Vec<f32>]) -> Vec<usize> {
    let difference = |feature: &FeatureBounds| {
        sets.iter().zip(neighbours).map(|(set, neighbour)| set.shift(feature, neighbour).abs()).sum()
    };
    sets.first().map(|set| set.ranked(difference)).unwrap_or_default()
}
