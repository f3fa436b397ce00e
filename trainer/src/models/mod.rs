//! The kinds of model, and what they have in common.

pub mod autoencoder;
pub mod budget;
pub mod classifier;
pub mod consistency;
pub mod forest;
mod kind;
mod recode;

use std::time::Duration;

use levee_history::Frames;
use levee_onnx::ModelFile;
use levee_shared::Signal;

pub use self::kind::{Hardening, ModelKind};

/// What a model learns from: timed frames if there is a period, and otherwise independent rows.
#[derive(Clone, Debug, Default)]
pub struct TrainingSet {
    pub signals: Vec<Signal>,
    pub period: Option<Duration>,
    pub frames: Frames,
    /// For each row, a number for the host that sent it. Empty unless the rows have addresses.
    pub hosts: Vec<u32>,
}

impl TrainingSet {
    pub fn has_independent_rows(&self) -> bool {
        self.period.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Trained {
    pub file: ModelFile,
    /// What the user should know about the model, a line each.
    pub summary: Vec<String>,
}
