//! Rows that pass for normal, for an attacker to start from.

use crate::attack::rows::{FeasibleSet, FeatureBounds};

#[derive(Clone, Debug, Default)]
pub struct Normals {
    /// Row after row.
    pub values: Vec<f32>,
}

impl Normals {
    /// Up to `count` valid rows that come as near as they can to a normal row, for those nearest to the origin.
    pub fn nearest(&self, room: &FeasibleSet<'_>, count: usize) -> Vec<Vec<f32>> {
        let mut near: Vec<_> =
            self.values.chunks_exact(room.origin.len()).map(|row| (room.distance(row), row)).collect();
        if count < near.len() {
            near.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
            near.truncate(count);
        }
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.into_iter().map(|(_, row)| room.project(row)).collect()
    }

    /// The single nearest, or the origin itself if there are no normal rows.
    pub fn donor(&self, room: &FeasibleSet<'_>) -> Vec<f32> {
        self.nearest(room, 1).pop().unwrap_or_else(|| room.origin.to_vec())
    }
}

/// The signals in which the rooms' origins differ most from their donors.
pub fn most_unusual(rooms: &[FeasibleSet<'_>], donors: &[Vec<f32>]) -> Vec<usize> {
    let difference =
        |knob: &FeatureBounds| rooms.iter().zip(donors).map(|(room, donor)| room.shift(knob, donor).abs()).sum();
    rooms.first().map(|room| room.ranked(difference)).unwrap_or_default()
}
