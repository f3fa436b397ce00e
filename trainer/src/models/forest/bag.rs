//! Each tree's bootstrap sample: every row is drawn a Poisson number of times, with a mean of one.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::StandardNormal;

use super::bins::Group;

/// The cumulative distribution function of Poisson(1).
const POISSON_CDF: [f32; 7] = [0.367_88, 0.735_76, 0.919_7, 0.981_01, 0.996_34, 0.999_41, 0.999_92];
/// From this many rows on, the sum of their draws is close to normal.
const MIN_ROWS_FOR_NORMAL: u32 = 8;

pub(super) struct Draw {
    /// How often the group's rows were drawn in all.
    pub times: u32,
    /// Whether the group's first row was left out. Its duplicates may still be in the bag, as in any random forest.
    pub is_left_out: bool,
}

/// A draw for each group. The same seed gives the same bag.
pub(super) fn bag(groups: &[Group], seed: u64) -> impl Iterator<Item = Draw> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    groups.iter().map(move |group| {
        let (first, copies) = (draw_one(&mut rng), group.rows - 1);
        let others = if copies < MIN_ROWS_FOR_NORMAL {
            (0..copies).map(|_| draw_one(&mut rng)).sum()
        } else {
            (copies as f32 + (copies as f32).sqrt() * rng.sample::<f32, _>(StandardNormal) + 0.5) as u32
        };
        Draw { times: first + others, is_left_out: first == 0 }
    })
}

fn draw_one(rng: &mut Xoshiro256PlusPlus) -> u32 {
    let chance: f32 = rng.random();
    POISSON_CDF.iter().map(|&share| u32::from(chance >= share)).sum()
}
