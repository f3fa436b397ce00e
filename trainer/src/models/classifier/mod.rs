//! Classifiers of labelled rows, such as network flows: a forest, a dense network and an LSTM.
//!
//! ```text
//! table --prepare--> rows --split--> training rows --codebook, suspects--> fit, harden --> model
//!                               \--> held-out rows ---------------------------------------> measure
//! ```

mod adversarial;
mod cells;
mod codebook;
mod columns;
mod hard_forest;
mod hosts;
mod label_leakage;
mod neural;
pub mod poison;
mod role;
mod settings;
mod split;
mod suspects;
#[cfg(test)]
mod tests;
mod train;

use anyhow::{Result, ensure};
use levee_history::{Frames, Label, Table};
use levee_onnx::{Graph, Model, ModelFile};
use levee_shared::{Check, Manifest, Signal};

use self::adversarial::Adversary;
pub use self::codebook::Codebook;
pub use self::settings::{Sequence, Settings};
pub use self::split::{Split, distinct};
pub use self::suspects::{LabelFilter, SuspectRow};
pub use self::train::train;
use super::{TrainingSet, forest};
use crate::metrics::Confusion;
use crate::models::{Hardening, ModelKind};
use crate::{gan, scoring};

/// The probability of attack above which a row alarms.
const THRESHOLD: f32 = 0.5;
/// A balanced accuracy below this is hardly better than guessing, which gives 0.5.
pub const CHANCE_LEVEL: f64 = 0.6;

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub kind: ModelKind,
    pub hardening: Hardening,
    pub seed: u64,
    pub settings: &'a Settings,
    pub forest: &'a forest::Settings,
    /// The columns that the user leaves out.
    pub ignore: &'a [String],
}

/// Picks the columns that are safe to learn from, logs those that it left out, and encodes every row of the table.
pub fn prepare(table: &Table, setup: Setup<'_>) -> Result<TrainingSet> {
    setup.settings.validate()?;
    ensure!(
        table.labels.iter().any(|&label| label != Label::Unknown),
        "the {} model learns from labelled rows and the data has none; name the label column with --label",
        setup.kind.name()
    );
    require_both_classes(&table.labels, "labelled row")?;
    let choice = columns::choose(table, setup)?;
    for (role, names) in &choice.left_out {
        log::info!("left out as {}: {}", role.plural(), names.join(", "));
    }
    let (signals, frames) = cells::encode(&choice.used, &table.labels);
    for signal in signals.iter().filter(|signal| signal.states.len() == cells::MAX_STATES) {
        log::info!("{} keeps its {} commonest values, and any other counts as unseen", signal.name, cells::MAX_STATES);
    }
    for found in label_leakage::find(&signals, &frames) {
        log::warn!(
            "{0} alone gives the label away ({1:.1}% balanced accuracy); unless it would in service too, pass --ignore {0}",
            found.column,
            100.0 * found.balanced_accuracy
        );
    }
    Ok(TrainingSet { signals, period: None, frames, hosts: hosts::of(table) })
}

/// Fits and hardens the config's model on every row of `training`, which a [`Codebook`] has coded as `signals`.
pub fn fit(signals: &[Signal], training: &Frames, setup: Setup<'_>) -> Result<ModelFile> {
    require_both_classes(&training.labels, "row that is left to train on")?;
    let settings = setup.settings;
    let graph = match setup.hardening {
        Hardening::Gan => {
            let generated = gan::generate(signals, training, settings.encoding, &settings.gan, setup.seed)?;
            fit_graph(signals, &joined(training, &generated), None, setup)?
        }
        Hardening::Adversarial => {
            let adversary = Adversary::new(signals, &settings.budget, &settings.adversarial)?;
            fit_graph(signals, training, Some(&adversary), setup)?
        }
        _ => fit_graph(signals, training, None, setup)?,
    };
    let checks = vec![Check::over_all(signals.len(), THRESHOLD)];
    Ok(ModelFile { manifest: Manifest::new(setup.kind.name(), signals.to_vec(), None, checks), graph })
}

fn fit_graph(signals: &[Signal], frames: &Frames, adversary: Option<&Adversary>, setup: Setup<'_>) -> Result<Graph> {
    Ok(match (setup.kind, adversary) {
        (ModelKind::Forest, None) => {
            Graph::Forest(forest::fit(&frames.values, frames.width, &attacks(frames), setup.forest, setup.seed)?)
        }
        (ModelKind::Forest, Some(adversary)) => {
            Graph::Forest(hard_forest::fit(frames, adversary, setup.forest, setup.seed)?)
        }
        // On a thread of the pool, each batch starts at once and only the other cores need waking.
        _ => Graph::Network(rayon::scope(|_| neural::fit(signals, frames, adversary, setup))?),
    })
}

/// How the model does on labelled rows, run as the agent runs it.
pub fn measure(model: &Model, frames: &Frames) -> Result<Confusion> {
    Ok(Confusion::count(frames.labels.iter().copied().zip(scoring::judge(model, frames)?.alarms)))
}

/// The rows of both, one after the other.
pub fn joined(first: &Frames, second: &Frames) -> Frames {
    Frames {
        width: first.width,
        values: [&first.values[..], &second.values].concat(),
        times: [&first.times[..], &second.times].concat(),
        skipped: [&first.skipped[..], &second.skipped].concat(),
        labels: [&first.labels[..], &second.labels].concat(),
    }
}

pub fn rows_of(frames: &Frames, wanted: Label) -> usize {
    frames.labels.iter().filter(|&&label| label == wanted).count()
}

fn attacks(frames: &Frames) -> Vec<bool> {
    frames.labels.iter().map(|&label| label == Label::Attack).collect()
}

fn require_both_classes(labels: &[Label], row: &str) -> Result<()> {
    ensure!(
        labels.contains(&Label::Attack),
        "every {row} is normal: a classifier needs both classes; for data without attacks use --model consistency"
    );
    ensure!(labels.contains(&Label::Normal), "every {row} is an attack: a classifier needs both classes");
    Ok(())
}
