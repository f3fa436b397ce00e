//! The dense and the recurrent classifier.

use std::f32::consts::PI;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::network::{Activation, Head, Network, Scaling, Stack};
use levee_shared::{Kind, Signal};
use rand::prelude::*;

use super::Setup;
use super::adversarial::Adversary;
use super::settings::Sequence;
use crate::encoding::{Encoding, scaling};
use crate::models::ModelKind;
use crate::nn::{self, Optimiser, Rule};
use crate::progress;

const EPOCHS: usize = 20;
/// A small table gets more epochs, to make up this many steps.
const MIN_STEPS: usize = 1000;
/// One row in this many has a category masked as unseen.
const ROWS_PER_MASK: usize = 16;

/// With an adversary, each batch also holds adversarial examples against the current network.
pub fn fit(signals: &[Signal], frames: &Frames, adversary: Option<&Adversary>, setup: Setup<'_>) -> Result<Network> {
    let settings = setup.settings;
    let mut rng = StdRng::seed_from_u64(setup.seed);
    let stack = stack(frames.width, setup);
    let mut optimiser = Optimiser::new(Rule::Adam, settings.learning_rate, nn::initial_parameters(&stack, &mut rng));
    let scaling = scaling(signals, frames, settings.encoding);
    let scaled = scaling.apply(&frames.values);
    let unseen = if settings.encoding == Encoding::Ranked { unseen_states(signals, &scaling) } else { Vec::new() };
    let mut network = Network { scaling, stack, parameters: Vec::new(), head: Head::Probability };

    let batches = frames.len().div_ceil(settings.batch);
    let epochs = settings.epochs.unwrap_or(EPOCHS.max(MIN_STEPS / batches));
    let mut order: Vec<_> = (0..frames.len()).collect();
    let bar = progress::bar("training", epochs);
    for epoch in bar.wrap_iter(0..epochs) {
        order.shuffle(&mut rng);
        for (step, batch) in order.chunks(settings.batch).enumerate() {
            let done = (epoch as f32 + step as f32 / batches as f32) / epochs as f32;
            optimiser.learning_rate = settings.learning_rate * (1.0 + (PI * done).cos()) / 2.0;
            let mut rows = nn::gather(&scaled, frames.width, batch);
            mask_states(&mut rows, frames.width, &unseen, &mut rng);
            let mut targets: Vec<_> = batch.iter().map(|&row| f32::from(frames.labels[row] == Label::Attack)).collect();
            if let Some(adversary) = adversary {
                network.parameters.clone_from(&optimiser.values);
                rows.extend(network.scaling.apply(&adversary.adversarial_examples(&network, frames, batch, &mut rng)?));
                targets.resize(rows.len() / frames.width, 1.0);
            }
            optimiser.step(|parameters| {
                let logits = nn::forward(&network.stack, parameters, nn::matrix(rows, frames.width));
                nn::cross_entropy(logits, nn::matrix(targets, 1))
            })?;
        }
    }
    Ok(Network { parameters: optimiser.values, ..network })
}

/// Each category's position, and the scaled value of a state that it never saw.
fn unseen_states(signals: &[Signal], scaling: &Scaling) -> Vec<(usize, f32)> {
    let scaled = scaling.apply(&vec![Signal::UNSEEN as f32; signals.len()]);
    scaled.into_iter().enumerate().filter(|&(position, _)| signals[position].kind == Kind::Category).collect()
}

/// Teaches the network to go by the other columns when a state is new. Its answer would otherwise be arbitrary.
fn mask_states(rows: &mut [f32], width: usize, unseen: &[(usize, f32)], rng: &mut StdRng) {
    for row in rows.chunks_exact_mut(width).step_by(ROWS_PER_MASK) {
        if let Some(&(position, value)) = unseen.choose(rng) {
            row[position] = value;
        }
    }
}

fn stack(inputs: usize, setup: Setup<'_>) -> Stack {
    let settings = setup.settings;
    let widths = |usual: &[usize]| {
        [&[inputs][..], if settings.hidden.is_empty() { usual } else { &settings.hidden }, &[1]].concat()
    };
    match (setup.kind, settings.sequence) {
        (ModelKind::Lstm, Sequence::Row) => Stack::lstm(&widths(&[50, 50]), 1),
        (ModelKind::Lstm, Sequence::Columns) => Stack::lstm(&widths(&[50, 50]), inputs),
        _ => Stack::dense(&widths(&[24, 12]), Activation::Relu),
    }
}
