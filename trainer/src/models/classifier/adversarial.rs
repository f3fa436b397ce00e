//! The attacker that `--harden adversarial` trains against.

use anyhow::{Result, ensure};
use levee_history::{Frames, Label};
use levee_onnx::network::Network;
use levee_shared::Signal;
use rand::RngExt;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

use crate::attack::FeasibleSet;
use crate::attack::rows::{self, Attempt, Budget, Limits, Target};
use crate::nn::GradientScorer;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The share of attack rows that also yield an adversarial example. More trades accuracy for recall under attack.
    pub weight: f64,
    /// Random perturbations tried for each row.
    pub tries: usize,
    /// Against a network, the projected gradient steps from the best perturbation.
    pub steps: usize,
    /// The clean accuracy that a forest may give up, measured out of bag.
    pub accuracy_loss: f64,
    /// In a table that is not of flows, the share of its range by which the attacker moves each number.
    pub reach: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { weight: 0.2, tries: 16, steps: 4, accuracy_loss: 0.004, reach: 0.05 }
    }
}

impl Settings {
    pub(super) fn validate(&self) -> Result<()> {
        let are_shares =
            [self.weight, self.accuracy_loss, self.reach.into()].iter().all(|share| (0.0..=1.0).contains(share));
        ensure!(are_shares, "classifier.adversarial.weight, accuracy_loss and reach must be from 0 to 1");
        ensure!(
            (1..=1000).contains(&self.tries) && self.steps <= 1000,
            "classifier.adversarial takes 1 to 1000 tries and up to 1000 steps"
        );
        Ok(())
    }
}

pub struct Adversary {
    pub limits: Limits,
    pub settings: Settings,
}

impl Adversary {
    /// The reach is limited: an attacker who could set any value would send a normal row, leaving nothing to learn.
    pub fn new(signals: &[Signal], budget: &Budget, settings: &Settings) -> Result<Self> {
        Ok(Self { limits: Limits::for_rows(signals, budget)?.within(settings.reach), settings: settings.clone() })
    }

    /// The feasible sets of a random share of the attacks among `rows`.
    pub fn sample_attacks<'a>(
        &self,
        frames: &'a Frames,
        rows: impl Iterator<Item = usize>,
        rng: &mut StdRng,
    ) -> Vec<FeasibleSet<'a>> {
        let picked = rows.filter(|&row| frames.labels[row] == Label::Attack && rng.random_bool(self.settings.weight));
        picked.map(|row| self.limits.feasible_set(frames.row(row))).collect()
    }

    /// For each feasible set, the lowest margin among a few random rows.
    pub fn perturb(&self, target: &mut dyn Target, sets: &[FeasibleSet<'_>], rng: &mut StdRng) -> Result<Vec<Attempt>> {
        let mut best: Vec<_> = sets.iter().map(|set| Attempt::untried(set.origin)).collect();
        for _ in 0..self.settings.tries {
            let tried = Attempt::all(target, sets.iter().map(|set| set.random(rng)))?;
            best.iter_mut().zip(tried).for_each(|(best, tried)| best.offer(&tried.row, tried.margin));
        }
        Ok(best)
    }

    /// Adversarial examples for some attacks of `batch`, laid end to end.
    pub fn adversarial_examples(
        &self,
        network: &Network,
        frames: &Frames,
        batch: &[usize],
        rng: &mut StdRng,
    ) -> Result<Vec<f32>> {
        let sets = self.sample_attacks(frames, batch.iter().copied(), rng);
        if sets.is_empty() {
            return Ok(Vec::new());
        }
        let mut target = Logits { scorer: GradientScorer::new(network)?, width: frames.width };
        let starts = self.perturb(&mut target, &sets, rng)?.into_iter().map(|attempt| attempt.row).collect();
        let attempts = rows::pgd(&mut target, &sets, starts, self.settings.steps)?;
        Ok(attempts.into_iter().flat_map(|attempt| attempt.row).collect())
    }
}

struct Logits {
    scorer: GradientScorer,
    width: usize,
}

impl Target for Logits {
    fn margins(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        Ok(self.scorer.scores(rows))
    }

    fn has_gradients(&self) -> bool {
        true
    }

    fn gradients(&mut self, rows: &[f32], gradients: &mut [f32]) -> Result<Vec<f32>> {
        let mut logits = vec![0.0; rows.len() / self.width];
        self.scorer.gradients(rows, &mut logits, gradients);
        Ok(logits)
    }
}
