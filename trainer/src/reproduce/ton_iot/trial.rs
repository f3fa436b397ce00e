//! Trains and tests one model, and times both steps.

use std::time::Instant;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::{Model, ModelFile};
use levee_shared::Signal;
use serde::Serialize;

use crate::config::Config;
use crate::metrics::{Confusion, share};
use crate::models::ModelKind;
use crate::models::classifier::{self, rows_of};

/// Precision, recall and F1 are means over both classes, weighted by their rows, as the paper's evidently are.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Scores {
    pub accuracy: f64,
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    pub macro_f1: f64,
    pub counts: Confusion,
}

impl Scores {
    pub fn of(counts: Confusion) -> Self {
        let attacks = share(counts.attacks(), counts.attacks() + counts.normals());
        let weighted =
            |score: fn(&Confusion) -> f64| attacks * score(&counts) + (1.0 - attacks) * score(&counts.flipped());
        Self {
            accuracy: counts.accuracy(),
            precision: weighted(Confusion::precision),
            recall: weighted(Confusion::recall),
            f1: weighted(Confusion::f1),
            macro_f1: counts.macro_f1(),
            counts,
        }
    }

    /// The scores of always predicting the majority class.
    pub fn majority(test: &Frames) -> Self {
        let is_attack = 2 * rows_of(test, Label::Attack) > test.len();
        Self::of(Confusion::count(test.labels.iter().map(|&label| (label, is_attack))))
    }

    /// In the order of the paper's columns.
    pub fn percentages(&self) -> [f64; 4] {
        [self.accuracy, self.precision, self.recall, self.f1].map(|score| 100.0 * score)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Trial {
    pub model: ModelKind,
    #[serde(flatten)]
    pub scores: Scores,
    pub training_seconds: f64,
    pub testing_seconds: f64,
}

pub struct FittedModel {
    pub file: ModelFile,
    kind: ModelKind,
    model: Model,
    seconds: f64,
}

impl FittedModel {
    pub fn new(signals: &[Signal], training: &Frames, config: &Config) -> Result<Self> {
        let started = Instant::now();
        let file = classifier::fit(signals, training, config.for_classifier())?;
        let seconds = started.elapsed().as_secs_f64();
        log::info!("trained the {} on {} rows in {seconds:.1} s", config.model.name(), training.len());
        Ok(Self { kind: config.model, model: Model::new(&file)?, file, seconds })
    }

    pub fn test(&self, frames: &Frames) -> Result<Trial> {
        let started = Instant::now();
        let scores = Scores::of(classifier::measure(&self.model, frames)?);
        let testing_seconds = started.elapsed().as_secs_f64();
        Ok(Trial { model: self.kind, scores, training_seconds: self.seconds, testing_seconds })
    }
}
