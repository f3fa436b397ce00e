//! The GAN of the ToN_IoT paper, which generates rows from noise. Its last output is the row's label.

use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use levee_history::{Frames, Label};
use levee_onnx::network::{Activation, Scaling, Stack};
use levee_shared::{Frame, Signal, Time};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::encoding::{Encoding, ranges};
use crate::nn::{self, Optimiser, Rule};
use crate::progress;

/// The width of the generator's input. This and the hidden widths below are the paper's.
pub const NOISE_WIDTH: usize = 45;
const GENERATOR_HIDDEN: [usize; 2] = [20, 30];
const DISCRIMINATOR_HIDDEN: [usize; 2] = [30, 50];
const PAPER_SAMPLES: usize = 400_000;
const MAX_SAMPLES: usize = 10_000_000;
const ROWS_AT_ONCE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// By default, as many as there are training rows, up to 400,000.
    pub samples: Option<usize>,
    pub epochs: usize,
    pub batch: usize,
    pub learning_rate: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { samples: None, epochs: 100, batch: 512, learning_rate: 0.001 }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        ensure!(self.samples.unwrap_or(0) <= MAX_SAMPLES, "classifier.gan.samples must be at most {MAX_SAMPLES}");
        ensure!(self.epochs > 0 && self.batch > 0, "classifier.gan.epochs and batch must be at least 1");
        let is_in_range = self.learning_rate > 0.0 && self.learning_rate <= 1.0;
        ensure!(is_in_range, "classifier.gan.learning_rate must be above 0 and at most 1");
        Ok(())
    }
}

/// Trains a GAN on labelled `frames`, and returns the rows that it makes. They need not be valid flows.
pub fn generate(
    signals: &[Signal],
    frames: &Frames,
    encoding: Encoding,
    settings: &Settings,
    seed: u64,
) -> Result<Frames> {
    let mut rng = StdRng::seed_from_u64(seed);
    let scaling = ranges(signals, frames, encoding);
    let mut gan = Gan::new(frames.width + 1, settings.learning_rate, &mut rng);
    rayon::scope(|_| gan.train(&with_labels(&scaling, frames), settings, &mut rng))?;
    let count = settings.samples.unwrap_or(frames.len().min(PAPER_SAMPLES));
    let mut generated = Frames::new(frames.width);
    while generated.len() < count {
        let rows = gan.generate_rows(ROWS_AT_ONCE.min(count - generated.len()), &mut rng);
        for row in rows.chunks_exact(frames.width + 1) {
            let label = if row[frames.width] > 0.5 { Label::Attack } else { Label::Normal };
            let values = scaling.invert(&row[..frames.width]);
            let are_finite = values.iter().all(|value| value.is_finite());
            ensure!(are_finite, "the GAN diverged; lower classifier.gan.learning_rate");
            generated.push(&Frame { time: Time::EPOCH, values: &values, skipped: Frame::RESTART }, label);
        }
    }
    Ok(generated)
}

/// Trains a GAN briefly on `frames`, and returns `count` generated rows, end to end.
pub fn imitate(signals: &[Signal], frames: &Frames, count: usize, seed: u64) -> Result<Vec<f32>> {
    const STEPS: usize = 2000;
    ensure!(!frames.is_empty(), "a GAN needs normal rows to imitate");
    let batch = frames.len().min(128);
    let epochs = STEPS.div_ceil(frames.len().div_ceil(batch));
    let settings = Settings { samples: Some(count), epochs, batch, ..Settings::default() };
    Ok(generate(signals, frames, Encoding::Ranked, &settings, seed)?.values)
}

fn with_labels(scaling: &Scaling, frames: &Frames) -> Vec<f32> {
    let scaled = scaling.apply(&frames.values);
    let rows = scaled.chunks_exact(frames.width).zip(&frames.labels);
    rows.flat_map(|(row, &label)| row.iter().copied().chain([f32::from(label == Label::Attack)])).collect()
}

struct GanNetwork {
    stack: Stack,
    optimiser: Optimiser,
}

impl GanNetwork {
    fn new(inputs: usize, hidden: [usize; 2], outputs: usize, learning_rate: f32, rng: &mut StdRng) -> Self {
        let stack = Stack::dense(&[inputs, hidden[0], hidden[1], outputs], Activation::Relu);
        let mut optimiser = Optimiser::new(Rule::Adam, learning_rate, nn::initial_parameters(&stack, rng));
        // With Adam's usual momentum of 0.9, the generator and the discriminator oscillate.
        optimiser.momentum = 0.5;
        Self { stack, optimiser }
    }

    fn infer(&self, input: Tensor<2>) -> Tensor<2> {
        nn::forward(&self.stack, self.optimiser.constants(), input)
    }
}

pub struct Gan {
    generator: GanNetwork,
    discriminator: GanNetwork,
}

impl Gan {
    pub fn new(width: usize, learning_rate: f32, rng: &mut StdRng) -> Self {
        let generator = GanNetwork::new(NOISE_WIDTH, GENERATOR_HIDDEN, width, learning_rate, rng);
        let discriminator = GanNetwork::new(width, DISCRIMINATOR_HIDDEN, 1, learning_rate, rng);
        Self { generator, discriminator }
    }

    fn train(&mut self, real: &[f32], settings: &Settings, rng: &mut StdRng) -> Result<()> {
        let width = self.discriminator.stack.inputs;
        let mut order: Vec<_> = (0..real.len() / width).collect();
        for _ in progress::bar("training the GAN", settings.epochs).wrap_iter(0..settings.epochs) {
            order.shuffle(rng);
            for batch in order.chunks(settings.batch) {
                self.step(nn::matrix(nn::gather(real, width, batch), width), noise(batch.len(), rng))?;
            }
        }
        Ok(())
    }

    fn generate_rows(&self, rows: usize, rng: &mut StdRng) -> Vec<f32> {
        nn::values(self.generator.infer(noise(rows, rng)))
    }

    /// One step for the discriminator, on `real` rows and as many generated from `noise`, then one for the generator.
    /// Returns the generator's loss. As in the paper, the discriminator's 1 means generated.
    pub fn step(&mut self, real: Tensor<2>, noise: Tensor<2>) -> Result<f32> {
        let Self { generator, discriminator } = self;
        let [count, _] = noise.dims();
        let is_generated = nn::matrix((0..2 * count).map(|row| f32::from(row >= count)).collect(), 1);
        let mut discriminators_loss = Ok(0.0);
        // The steps are nested, so that both use the same forward pass of the generator.
        let loss = generator.optimiser.step(|parameters| {
            let generated = nn::forward(&generator.stack, parameters, noise);
            let rows = Tensor::cat(vec![real, generated.clone().detach()], 0);
            discriminators_loss = discriminator.optimiser.step(|parameters| {
                nn::cross_entropy(nn::forward(&discriminator.stack, parameters, rows), is_generated)
            });
            nn::cross_entropy(discriminator.infer(generated), nn::matrix(vec![0.0; count], 1))
        });
        discriminators_loss.and(loss)
    }
}

fn noise(rows: usize, rng: &mut StdRng) -> Tensor<2> {
    let mut fast_rng = rand::rngs::Xoshiro256PlusPlus::from_rng(rng);
    nn::matrix((0..rows * NOISE_WIDTH).map(|_| fast_rng.sample(StandardNormal)).collect(), NOISE_WIDTH)
}
