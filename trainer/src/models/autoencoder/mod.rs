//! The autoencoder of Flatscher et al.: it reconstructs each frame, and alarms where it cannot.

mod objective;
mod recode;
mod settings;
#[cfg(test)]
mod tests;
mod threshold;

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_history::{Frames, Label};
use levee_onnx::network::{Network, Scaling};
use levee_onnx::{Graph, Model, ModelFile};
use levee_shared::{CalendarTerm, Check, Evidence, Kind, Manifest, Signal};
use rand::prelude::*;

pub use self::objective::Objective;
pub use self::settings::{Adversarial, Sensitivity, Settings, Threshold};
use self::threshold::Scored;
use super::{Trained, TrainingSet};
use crate::config::Config;
use crate::nn::{self, Optimiser, Rule, Schedule};
use crate::progress;

/// The parameters grow with the square of this.
const MOST_INPUTS: usize = 2_000;
const FEWEST_FRAMES: usize = 100;
/// History is cut into this many stretches, and some from all along it are held out. Single frames
/// would not do, since each is nearly a copy of its neighbours.
const BLOCKS: usize = 25;
/// A network that stops improving with this share of the variance left as its error has learned nothing.
const STALLED: f32 = 0.98;
/// Calendar terms need this many days to have seen every month.
const CALENDAR_DAYS: f64 = 350.0;

/// The frames that are learned from, by number.
struct Split {
    training: Vec<usize>,
    held_out: Vec<usize>,
}

pub fn train(data: &TrainingSet, config: &Config) -> Result<Trained> {
    let settings = &config.autoencoder;
    let data = if settings.calendar { with_calendar(data) } else { Cow::Borrowed(data) };
    let (frames, inputs) = (&data.frames, data.signals.len());
    ensure!(inputs <= MOST_INPUTS, "the autoencoder takes up to {MOST_INPUTS} signals, not {inputs}; use --ignore");
    settings.validate(inputs)?;
    let split = Split::of(frames, settings.validation)?;
    let (network, learned) = learn(frames, &split, config)?;

    let checks = vec![Check::over_all(inputs, 1.0)];
    let manifest = Manifest::new(config.model.name(), data.signals.clone(), data.period, checks);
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

/// Sets the threshold and off-delay of any model with one check, and returns what the user should know of them.
/// `held_out` numbers, in order, the complete normal frames that the model did not learn from.
pub fn calibrate(
    file: &mut ModelFile,
    frames: &Frames,
    held_out: &[usize],
    settings: &Settings,
) -> Result<Vec<String>> {
    file.manifest.alarm.off_delay = settings.off_delay;
    let (reason, doubts) = match settings.threshold {
        Threshold::BestF1 => {
            (format!("an F1 of {:.3} on the labelled frames", set_best_f1_threshold(file, frames)?), Vec::new())
        }
        Threshold::Budget => (
            format!("false alarms at {}", settings.false_alarms),
            set_budget_threshold(file, frames, held_out, settings)?,
        ),
    };
    let line = format!("threshold {:.2e}, set for {reason}", file.manifest.checks[0].evidence.threshold());
    Ok([vec![line], doubts].concat())
}

/// The mean squared error of reconstructing every row as each column's mean.
pub fn variance(rows: &[f32], width: usize) -> f32 {
    let means = Scaling::standard(rows, vec![false; width]).shift;
    let squares = rows.iter().zip(means.iter().cycle()).map(|(value, mean)| f64::from(value - mean).powi(2));
    (squares.sum::<f64>() / rows.len() as f64) as f32
}

/// Moves the threshold to where F1 is highest on `frames`, which hold the model's signals, and returns that F1.
pub fn set_best_f1_threshold(file: &mut ModelFile, frames: &Frames) -> Result<f64> {
    ensure!(frames.width == file.manifest.inputs(), "the frames do not hold the model's signals");
    let (threshold, f1) = threshold::from_best_f1(&scores(file, &frames.values)?, &frames.labels)?;
    set_threshold(file, threshold);
    Ok(f1)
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
fn learn(frames: &Frames, split: &Split, config: &Config) -> Result<(Network, String)> {
    let (settings, inputs) = (&config.autoencoder, frames.width);
    let mut rows = nn::gather(&frames.values, inputs, &[&split.training[..], &split.held_out].concat());
    let scaling = scaling(&rows, inputs);
    rows = scaling.apply(&rows);
    let (training, held_out) = rows.split_at(split.training.len() * inputs);

    let objective = Objective::new(inputs, config.hardening(), settings);
    let mut rng = StdRng::seed_from_u64(config.seed);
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
        epochs == settings.epochs || variance == 0.0 || error < STALLED * variance,
        "training stalled, and reconstructs the held-out frames no better than each signal's mean does; \
         try another autoencoder.learning_rate, or more history"
    );
    let widths: String = objective.stack.stages().map(|stage| format!("-{}", stage.units)).collect();
    let line = format!(
        "layers {inputs}{widths}, {epochs} epochs, held-out error {error:.2e} (each signal's mean gives {variance:.2e})"
    );
    Ok((objective.network(scaling, fitted.parameters), line))
}

/// Min-max, but a range that rounding alone could fill is widened: to 0.1, or to 3% of a small signal's level.
/// Live values often come with fewer decimals than the history had.
fn scaling(rows: &[f32], inputs: usize) -> Scaling {
    let mut scaling = Scaling::min_max(rows, vec![false; inputs]);
    for (gain, level) in scaling.gain.iter_mut().zip(&scaling.shift) {
        *gain = gain.min((0.03 * level.abs()).min(0.1).recip());
    }
    scaling
}

/// Returns a line for each reason to doubt that the budget will hold.
fn set_budget_threshold(
    file: &mut ModelFile,
    frames: &Frames,
    held_out: &[usize],
    settings: &Settings,
) -> Result<Vec<String>> {
    let period = file.manifest.period.context("a false-alarm budget needs timed data; use the best-F1 threshold")?;
    let scores = scores(file, &frames.values)?;
    let calibrate_on = |normal: &[usize]| {
        let scored: Vec<_> = normal.iter().map(|&frame| Scored { frame, score: scores[frame] }).collect();
        threshold::from_budget(
            &scored,
            settings.false_alarms.allowed(scored.len(), period),
            settings.off_delay as usize,
        )
    };
    // A short held-out part can miss a whole way of running, so the budget must hold on the learned frames too.
    let normal = normal_frames(frames)?;
    let (unseen, whole) = (calibrate_on(held_out), calibrate_on(&normal));
    set_threshold(file, unseen.threshold.max(whole.threshold));

    let abnormal = |&frame: &usize| {
        format!("the history looks abnormal at {}; if that was an incident, --exclude it", frames.times[frame])
    };
    let mut doubts: Vec<_> = whole.incidents.iter().map(abnormal).collect();
    let (budget, allowed) = (settings.false_alarms, settings.false_alarms.allowed(normal.len(), period));
    if allowed < 1.0 {
        let needed = days(normal.len(), period) / allowed;
        doubts
            .push(format!("the history is too short to promise the budget of {budget}, which takes {needed:.0} days"));
    } else if whole.is_capped {
        doubts.push(format!("the history's errors vary too much to promise the budget of {budget}; expect more"));
    }
    Ok(doubts)
}

fn days(frames: usize, period: Duration) -> f64 {
    frames as f64 * period.as_secs_f64() / 86_400.0
}

fn scores(file: &ModelFile, rows: &[f32]) -> Result<Vec<f32>> {
    Ok(Model::new(file)?.runner()?.run(rows)?.checks.to_vec())
}

fn set_threshold(file: &mut ModelFile, threshold: f32) {
    file.manifest.checks[0].evidence = Evidence::Instant { threshold };
}

/// The frames that are complete and not labelled as attacks.
pub fn normal_frames(frames: &Frames) -> Result<Vec<usize>> {
    let is_complete = |frame| frames.row(frame).iter().all(|value| value.is_finite());
    let normal: Vec<_> =
        (0..frames.len()).filter(|&frame| frames.labels[frame] != Label::Attack && is_complete(frame)).collect();
    ensure!(
        normal.len() >= FEWEST_FRAMES,
        "this model needs {FEWEST_FRAMES} normal frames with no missing value, and there are {}; \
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
