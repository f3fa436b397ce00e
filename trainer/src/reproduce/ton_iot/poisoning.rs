//! Trains the forest on poisoned rows, with and without the defence that drops suspect rows.

use anyhow::Result;
use serde::Serialize;

use super::protocols::ProtocolData;
use super::trial::{FittedModel, Scores};
use crate::models::classifier::poison::{Method, Poison};
use crate::models::classifier::{Codebook, LabelFilter};

#[derive(Serialize)]
pub struct PoisoningResult {
    pub poison: Option<Poison>,
    pub undefended: Scores,
    pub defended: Scores,
    pub spoiled: usize,
    pub suspects: usize,
    /// How many of the suspects really were poisoned.
    pub found: usize,
}

/// The first outcome is without poison.
pub fn run(data: &ProtocolData, share: f64) -> Result<Vec<PoisoningResult>> {
    let methods = [None, Some(Method::Flip), Some(Method::AttackToNormal), Some(Method::Noise)];
    methods.into_iter().map(|method| outcome(data, method.map(|method| Poison { method, share }))).collect()
}

fn outcome(data: &ProtocolData, poison: Option<Poison>) -> Result<PoisoningResult> {
    let config = &data.config;
    let (mut training, mut test) = (data.training.clone(), data.test.clone());
    let spoiled = poison.map(|poison| poison.apply(&data.signals, &mut training, config.seed)).unwrap_or_default();
    // The codebook orders states by the labels, and the defender has only the poisoned labels.
    let codebook = Codebook::fit(&data.signals, &mut training, config.classifier.encoding);
    codebook.apply(&mut test);
    let undefended = FittedModel::new(&codebook.signals, &training, config)?.test(&test)?.scores;
    let (_, suspects) = LabelFilter::purge(&mut training, config.seed)?;
    let defended = FittedModel::new(&codebook.signals, &training, config)?.test(&test)?.scores;
    let found = suspects.iter().filter(|suspect| spoiled.binary_search(&suspect.row).is_ok()).count();
    Ok(PoisoningResult { poison, undefended, defended, spoiled: spoiled.len(), suspects: suspects.len(), found })
}
