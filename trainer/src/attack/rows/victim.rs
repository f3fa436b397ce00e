//! Adapts a model file to the [`Target`] interface: with gradients for a network, and by queries otherwise.

use anyhow::{Result, ensure};
use levee_onnx::forest::Forest;
use levee_onnx::network::Head;
use levee_onnx::{Graph, Model, ModelFile, Runner};
use levee_shared::{Evidence, Manifest};

use super::Target;
use crate::nn::GradientScorer;

/// An evasion has to clear the threshold by this much, so that it holds on a processor that rounds differently.
const CLEARANCE: f32 = 1e-4;

pub struct VictimModel<'a> {
    pub file: &'a ModelFile,
    pub model: Model,
    scorer: Option<GradientScorer>,
}

impl<'a> VictimModel<'a> {
    pub fn new(file: &'a ModelFile) -> Result<Self> {
        let is_instant = file.manifest.checks.iter().all(|check| matches!(check.evidence, Evidence::Instant { .. }));
        ensure!(file.manifest.window == 1 && is_instant, "these attacks need a model that judges each row by itself");
        let scorer = if let Graph::Network(network) = &file.graph { Some(GradientScorer::new(network)?) } else { None };
        Ok(Self { file, model: Model::new(file)?, scorer })
    }

    /// One thread's handle on the model.
    pub fn target(&self) -> Result<Box<dyn Target + '_>> {
        let (manifest, threshold) = (&self.file.manifest, self.threshold());
        Ok(match (&self.file.graph, &self.scorer) {
            (Graph::Network(network), Some(scorer)) => {
                let (boundary, gain) = match network.head {
                    Head::Reconstruction => (threshold, threshold.recip()),
                    Head::Probability => ((threshold / (1.0 - threshold)).ln(), 1.0),
                };
                Box::new(Differentiable { scorer, width: manifest.inputs(), boundary, gain })
            }
            // A forest scores the same on every processor, and a score equal to the threshold is no alarm.
            (Graph::Forest(_), _) => Box::new(Queried { runner: self.model.runner()?, manifest, clearance: 0.0 }),
            _ => Box::new(Queried { runner: self.model.runner()?, manifest, clearance: CLEARANCE }),
        })
    }

    /// The trees and their threshold, if the model is a forest.
    pub fn forest(&self) -> Option<(&'a Forest, f32)> {
        if let Graph::Forest(forest) = &self.file.graph { Some((forest, self.threshold())) } else { None }
    }

    pub fn has_gradients(&self) -> bool {
        self.scorer.is_some()
    }

    fn threshold(&self) -> f32 {
        self.file.manifest.checks[0].evidence.threshold()
    }
}

/// A network. A classifier's margin is on the scale of its logit, which does not saturate.
struct Differentiable<'a> {
    scorer: &'a GradientScorer,
    width: usize,
    boundary: f32,
    gain: f32,
}

impl Differentiable<'_> {
    fn to_margins(&self, mut scores: Vec<f32>) -> Vec<f32> {
        scores.iter_mut().for_each(|score| *score = ((*score - self.boundary) * self.gain + CLEARANCE).min(f32::MAX));
        scores
    }
}

impl Target for Differentiable<'_> {
    fn margins(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        Ok(if rows.is_empty() { Vec::new() } else { self.to_margins(self.scorer.scores(rows)) })
    }

    fn has_gradients(&self) -> bool {
        true
    }

    fn gradients(&mut self, rows: &[f32], gradients: &mut [f32]) -> Result<Vec<f32>> {
        let mut scores = vec![0.0; rows.len() / self.width];
        self.scorer.gradients(rows, &mut scores, gradients);
        gradients.iter_mut().for_each(|slope| *slope *= self.gain);
        Ok(self.to_margins(scores))
    }
}

/// Any other graph, as a black box.
struct Queried<'a> {
    runner: Runner,
    manifest: &'a Manifest,
    clearance: f32,
}

impl Target for Queried<'_> {
    fn margins(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        let checks = &self.manifest.checks;
        let margin = |outputs: &[f32]| {
            let levels =
                checks.iter().zip(outputs).map(|(check, &output)| output.min(f32::MAX) / check.evidence.threshold());
            levels.fold(f32::MIN, f32::max) - 1.0 + self.clearance
        };
        Ok(self.runner.run(rows)?.checks.chunks_exact(checks.len()).map(margin).collect())
    }
}
