//! A forest hardened against evasion.
//!
//! Adversarial examples alone leave gaps, which an attacker who knows the trees finds. So some trees are blind: they
//! are trained without the columns that the attacker can change. Where enough of them agree, no evasion outvotes them.

use anyhow::{Context, Result};
use levee_history::Frames;
use levee_onnx::forest::Forest;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rayon::prelude::*;

use super::adversarial::Adversary;
use super::{THRESHOLD, attacks};
use crate::attack::rows::Target;
use crate::metrics::Confusion;
use crate::models::forest::{self, Settings};

/// The shares of blind trees to try, strongest first.
const BLIND_SHARES: [f32; 9] = [0.6, 0.575, 0.55, 0.525, 0.5, 0.45, 0.4, 0.3, 0.2];
/// A rare class counts for little in accuracy, so balanced accuracy may fall at most this many times as far.
const BALANCED_SLACK: f64 = 3.0;

pub fn fit(frames: &Frames, adversary: &Adversary, settings: &Settings, seed: u64) -> Result<Forest> {
    let grow =
        |rows: &[f32], is_attack: &[bool]| forest::fit_with_out_of_bag(rows, frames.width, is_attack, settings, seed);
    let mut is_attack = attacks(frames);
    let (plain, plain_votes) = grow(&frames.values, &is_attack)?;
    let (blind, blind_votes) = grow(&blinded(frames, adversary), &is_attack)?;

    let mut rng = StdRng::seed_from_u64(seed);
    let sets = adversary.sample_attacks(frames, 0..frames.len(), &mut rng);
    let mut rows = frames.values.clone();
    rows.extend(adversary.perturb(&mut Votes(&plain), &sets, &mut rng)?.into_iter().flat_map(|attempt| attempt.row));
    is_attack.resize(rows.len() / frames.width, true);
    let (augmented, augmented_votes) = grow(&rows, &is_attack)?;

    let before = confusion(frames, plain_votes.into_iter());
    let is_affordable = |share: &f32| {
        let votes = blind_votes.iter().zip(&augmented_votes);
        let mixed = votes.map(|(blind, augmented)| share * blind + (1.0 - share) * augmented);
        let (after, allowed) = (confusion(frames, mixed), adversary.settings.accuracy_loss);
        before.accuracy() - after.accuracy() <= allowed
            && before.balanced_accuracy() - after.balanced_accuracy() <= BALANCED_SLACK * allowed
    };
    let share = BLIND_SHARES.into_iter().find(is_affordable).unwrap_or(0.0);
    let count = (share * settings.trees as f32) as usize;
    log::info!("{count} of {} trees are blind to the columns that an attacker can change", settings.trees);
    let trees = [&blind.trees()[..count], &augmented.trees()[count..]].concat();
    Forest::new(frames.width, trees).context("the forest is not well formed")
}

/// The rows with 0 in every column that the attacker can change.
fn blinded(frames: &Frames, adversary: &Adversary) -> Vec<f32> {
    let set = adversary.limits.feasible_set(frames.row(0));
    let features = set.features.iter().map(|feature| feature.signal);
    let changeable: Vec<_> = features.chain(set.derived.iter().map(|derived| derived.signal)).collect();
    let mut rows = frames.values.clone();
    for row in rows.chunks_exact_mut(frames.width) {
        changeable.iter().for_each(|&signal| row[signal] = 0.0);
    }
    rows
}

fn confusion(frames: &Frames, votes: impl Iterator<Item = f32>) -> Confusion {
    Confusion::count(frames.labels.iter().copied().zip(votes.map(|vote| vote > THRESHOLD)))
}

struct Votes<'a>(&'a Forest);

impl Target for Votes<'_> {
    fn margins(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        Ok(rows.par_chunks(self.0.inputs()).map(|row| self.0.probability(row) - THRESHOLD).collect())
    }
}
