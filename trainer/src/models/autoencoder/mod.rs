//! The autoencoder of Flatscher et al.: it reconstructs each frame, and alarms where it cannot.

mod calibration;
mod objective;
mod settings;
#[cfg(test)]
mod tests;
mod threshold;

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};
use levee_history::{Frames, Label, counted};
use levee_onnx::network::{Network, Scaling};
use levee_onnx::{Graph, ModelFile};
use levee_shared::{CalendarTerm, Check, Kind, Manifest, Signal};
use rand::prelude::*;

pub use self::calibration::{calibrate, set_best_f1_threshold};
pub use self::objective::Objective;
pub use self::settings::{Adversarial, Sensitivity, Settings, Threshold};
use super::{Hardening, ModelKind, Trained, TrainingSet};
use crate::nn::{self, Optimiser, Rule, Schedule};
use crate::progress;

/// The parameters grow with the square of this.
const MAX_INPUTS: usize = 2_000;
const MIN_FRAMES: usize = 100;
/// The history is held out in whole blocks, of this many, since a single frame is nearly a copy of its neighbours.
const BLOCKS: usize = 25;
/// A network that stops improving with this share of the variance left as its error has learned nothing.
const STALLED_ERROR_SHARE: f32 = 0.98;
/// Calendar terms need this many days to have seen every month.
const CALENDAR_DAYS: f64 = 350.0;

/// Frame numbers.
struct Split {
    training: Vec<usize>,
    held_out: Vec<usize>,
}

pub fn train(data: &TrainingSet, settings: &Settings, hardening: Hardening, seed: u64) -> Result<Trained> {
    let data = if settings.calendar { with_calendar(data) } else { Cow::Borrowed(data) };
    let (frames, inputs) = (&data.frames, data.signals.len());
    ensure!(inputs <= MAX_INPUTS, "the autoencoder takes up to {MAX_INPUTS} signals, not {inputs}; use --ignore");
    settings.validate(inputs)?;
    let split = Split::of(frames, settings.validation)?;
    let (network, learned) = learn(frames, &split, settings, hardening, seed)?;

    let checks = vec![Check::over_all(inputs, 1.0)];
    let manifest = Manifest::new(ModelKind::Autoencoder.name(), data.signals.clone(), data.period, checks);
    let mut file = ModelFile { manifest, graph: Graph::Network(network) };
    let calibrated = calibrate(&mut file, frames, &split.held_out, settings)?;
    let (training, held_out) = (split.training.len(), split.held_out.len());
    let left_out = frames.len() - training - held_out;
    let used = format!("{training} frames learned, {held_out} held out, {left_out} left out for an attack or a gap");
    let mut summary = [vec![used, learned], calibrated].concat();
    if settings.calendar && data.period.is_some_and(|period| days(frames.len(), period) < CALENDAR_DAYS) {
        summary
            .push("calendar terms need a year of history: a month that training never saw looks like an attack".into());
    }
    Ok(Trained { file, summary })
}

/// The mean squared error of reconstructing every row as each column's mean.
pub fn variance(rows: &[f32], width: usize) -> f32 {
    let means = Scaling::standard(rows, vec![false; width]).shift;
    let squares = rows.iter().zip(means.iter().cycle()).map(|(value, mean)| f64::from(value - mean).powi(2));
    (squares.sum::<f64>() / rows.len() as f64) as f32
}

pub fn calendar_signals() -> Vec<Signal> {
    CalendarTerm::ALL.map(|(term, name)| Signal::new(name, Kind::Calendar(term), -1.0, 1.0)).into()
}

fn with_calendar(data: &TrainingSet) -> Cow<'_, TrainingSet> {
    if !data.signals.iter().all(Signal::is_measured) {
        return Cow::Borrowed(data);
    }
    Cow::Owned(data.as_signals([data.signals.clone(), calendar_signals()].concat()))
}

/// The network, and a line about its training.
fn learn(
    frames: &Frames,
    split: &Split,
    settings: &Settings,
    hardening: Hardening,
    seed: u64,
) -> Result<(Network, String)> {
    let inputs = frames.width;
    let mut rows = nn::gather(&frames.values, inputs, &[&split.training[..], &split.held_out].concat());
    let scaling = scaling(&rows, inputs);
    rows = scaling.apply(&rows);
    let (training, held_out) = rows.split_at(split.training.len() * inputs);

    let objective = Objective::new(inputs, hardening, settings);
    let mut rng = StdRng::seed_from_u64(seed);
    let parameters = nn::initial_parameters(&objective.stack, &mut rng);
    let bar = progress::bar("autoencoder", settings.epochs);
    let fitted = nn::fit(
        Optimiser::new(Rule::Adamax, settings.learning_rate as f32, parameters),
        Schedule { epochs: settings.epochs, batch: settings.batch, patience: settings.patience },
        split.training.len(),
        &mut rng,
        |optimiser, batch, rng| objective.step(optimiser, nn::gather(training, inputs, batch), rng),
        |parameters| {
            bar.inc(1);
            let errors = objective.scorer(parameters)?.scores(held_out);
            Ok((errors.iter().copied().map(f64::from).sum::<f64>() / errors.len() as f64) as f32)
        },
    )?;
    let (epochs, error, variance) = (fitted.epochs, fitted.validation_loss, variance(held_out, inputs));
    ensure!(
        epochs == settings.epochs || variance == 0.0 || error < STALLED_ERROR_SHARE * variance,
        "training stalled, and reconstructs the held-out frames no better than each signal's mean does; \
         try another autoencoder.learning_rate, or more history"
    );
    let widths: String = objective.stack.stages().map(|stage| format!("-{}", stage.units)).collect();
    let line = format!(
        "layers {inputs}{widths}, {}, held-out error {error:.2e} (each signal's mean gives {variance:.2e})",
        counted(epochs, "epoch")
    );
    Ok((objective.network(scaling, fitted.parameters), line))
}

/// Min-max scaling, but a range that rounding alone could fill is widened: to 0.1, or to 3% of a small signal's level.
/// Live values often come with fewer decimals than the history had.
fn scaling(rows: &[f32], inputs: usize) -> Scaling {
    let mut scaling = Scaling::min_max(rows, vec![false; inputs]);
    for (gain, level) in scaling.gain.iter_mut().zip(&scaling.shift) {
        *gain = gain.min((0.03 * level.abs()).min(0.1).recip());
    }
    scaling
}

fn days(frames: usize, period: Duration) -> f64 {
    frames as f64 * period.as_secs_f64() / 86_400.0
}

/// The frames that are complete and not labelled as attacks.
pub fn normal_frames(frames: &Frames) -> Result<Vec<usize>> {
    let normal: Vec<_> =
        (0..frames.len()).filter(|&frame| frames.labels[frame] != Label::Attack && frames.is_complete(frame)).collect();
    ensure!(
        normal.len() >= MIN_FRAMES,
        "this model needs {MIN_FRAMES} normal frames with no missing value, and there are {}; \
         `levee inspect` shows which signals to --ignore",
        normal.len()
    );
    Ok(normal)
}

impl Split {
    fn of(frames: &Frames, share: f64) -> Result<Self> {
        let usable = normal_frames(frames)?;
        let mut split = Self { training: Vec::new(), held_out: Vec::new() };
        let held_before = |block: usize| (block as f64 * share + 1e-9) as usize;
        for (position, &frame) in usable.iter().enumerate() {
            let block = position * BLOCKS / usable.len();
            let side =
                if held_before(block + 1) > held_before(block) { &mut split.held_out } else { &mut split.training };
            side.push(frame);
        }
        Ok(split)
    }
}
