//! The training loop: epochs of shuffled mini-batches, with early stopping.

use anyhow::{Result, ensure};
use levee_onnx::network::combine;
use rand::prelude::*;

use super::Optimiser;
use super::optimiser::DIVERGED;

/// An epoch counts as an improvement only if it cuts the validation loss by this share.
const MIN_IMPROVEMENT: f32 = 1e-3;
/// Training has diverged, though still finite, if an epoch's mean loss is this many times the first batch's loss.
const MAX_GROWTH: f32 = 10.0;
/// A floor on the first loss in that test, since a tiny one says little about the scale of later losses.
const MIN_FIRST_LOSS: f32 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The maximum.
    pub epochs: usize,
    pub batch: usize,
    /// Training stops after this many epochs in which the validation loss has not improved.
    pub patience: usize,
}

#[derive(Clone, Debug)]
pub struct BestEpoch {
    /// From the epoch with the best validation loss.
    pub parameters: Vec<f32>,
    /// The number of epochs that ran.
    pub epochs: usize,
    pub validation_loss: f32,
}

/// Calls `step` with each batch of row numbers below `rows`, and `validate` after each epoch.
///
/// An epoch's parameters are the mean over its steps (Polyak averaging). The last step's are so noisy that one lucky
/// epoch would trigger early stopping while the network is still learning.
pub fn fit(
    mut optimiser: Optimiser,
    schedule: Schedule,
    rows: usize,
    rng: &mut StdRng,
    mut step: impl FnMut(&mut Optimiser, &[usize], &mut StdRng) -> Result<f32> + Send,
    mut validate: impl FnMut(&[f32]) -> Result<f32> + Send,
) -> Result<BestEpoch> {
    ensure!(schedule.epochs > 0 && schedule.batch > 0, "epochs and batch must be at least 1");
    ensure!(optimiser.learning_rate > 0.0, "the learning rate must be above 0");
    // On a thread of the pool, a batch's tiles start at once and only the other cores need waking.
    rayon::scope(|_| {
        let mut first_loss: Option<f32> = None;
        let mut best = BestEpoch { parameters: Vec::new(), epochs: 0, validation_loss: f32::INFINITY };
        let mut order: Vec<_> = (0..rows).collect();
        let mut best_epoch = 0;
        while best.epochs < schedule.epochs && best.epochs - best_epoch < schedule.patience.max(1) {
            order.shuffle(rng);
            let (mut mean, mut mean_loss) = (vec![0.0; optimiser.values.len()], 0.0);
            for (done, batch) in order.chunks(schedule.batch).enumerate() {
                let loss = step(&mut optimiser, batch, rng)?;
                first_loss.get_or_insert(loss);
                let (values, weight) = (&optimiser.values, 1.0 / (done + 1) as f32);
                combine(&mut mean, values, values, move |mean, value, _| mean + weight * (value - mean));
                mean_loss += weight * (loss - mean_loss);
            }
            let loss = validate(&mean)?;
            let max_loss = MAX_GROWTH * first_loss.unwrap_or(0.0).max(MIN_FIRST_LOSS);
            ensure!(loss.is_finite() && mean_loss <= max_loss, DIVERGED);
            best.epochs += 1;
            if loss < best.validation_loss * (1.0 - MIN_IMPROVEMENT) {
                best_epoch = best.epochs;
                best = BestEpoch { parameters: mean, validation_loss: loss, ..best };
            }
        }
        Ok(best)
    })
}
