//! Epochs of shuffled batches, with early stopping.

use anyhow::{Result, ensure};
use levee_onnx::network::combine;
use rand::prelude::*;

use super::Optimiser;
use super::optimiser::DIVERGED;

/// An epoch must cut the validation loss by this share to renew the patience.
const MIN_GAIN: f32 = 1e-3;
/// An epoch whose mean loss is this many times the very first has diverged, though its numbers stay finite.
const RUNAWAY: f32 = 10.0;
/// A first loss below this says little about the sizes that later ones may have.
const SMALL_LOSS: f32 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The most that are run.
    pub epochs: usize,
    pub batch: usize,
    /// Training stops after this many epochs in which the validation loss has not improved.
    pub patience: usize,
}

#[derive(Clone, Debug)]
pub struct Fitted {
    /// Those of the best epoch.
    pub parameters: Vec<f32>,
    /// How many were run.
    pub epochs: usize,
    pub validation_loss: f32,
}

/// Calls `step` with each batch of row numbers below `rows`, and `validate` after each epoch.
///
/// An epoch's parameters are the mean over its steps. Those of its last step are so noisy that one lucky
/// epoch would use up the patience while the network is still learning.
pub fn fit(
    mut optimiser: Optimiser,
    schedule: Schedule,
    rows: usize,
    rng: &mut StdRng,
    mut step: impl FnMut(&mut Optimiser, &[usize], &mut StdRng) -> Result<f32> + Send,
    mut validate: impl FnMut(&[f32]) -> Result<f32> + Send,
) -> Result<Fitted> {
    ensure!(schedule.epochs > 0 && schedule.batch > 0, "epochs and batch must be at least 1");
    ensure!(optimiser.learning_rate > 0.0, "the learning rate must be above 0");
    // On a thread of the pool, a batch's tiles start at once and only the other cores need waking.
    rayon::scope(|_| {
        let mut first_loss = None;
        let mut best = Fitted { parameters: Vec::new(), epochs: 0, validation_loss: f32::INFINITY };
        let mut order: Vec<_> = (0..rows).collect();
        let mut last_gain = 0;
        while best.epochs < schedule.epochs && best.epochs - last_gain < schedule.patience.max(1) {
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
            ensure!(loss.is_finite() && mean_loss <= RUNAWAY * first_loss.unwrap_or(0.0).max(SMALL_LOSS), DIVERGED);
            best.epochs += 1;
            if loss < best.validation_loss * (1.0 - MIN_GAIN) {
                last_gain = best.epochs;
                best = Fitted { parameters: mean, validation_loss: loss, ..best };
            }
        }
        Ok(best)
    })
}
