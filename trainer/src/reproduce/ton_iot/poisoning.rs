//! The forest on spoiled training rows, with and without the defence.

use anyhow::Result;
use serde::Serialize;

use super::protocols::Division;
use super::trial::{Fitted, Scores};
use crate::models::classifier::poison::{Method, Poison};
use crate::models::classifier::{Codebook, Jury};

#[derive(Serialize)]
pub struct Outcome {
    pub poison: Option<Poison>,
    pub undefended: Scores,
    pub defended: Scores,
    pub spoiled: usize,
    pub suspects: usize,
    /// Suspects that really were spoiled.
    pub found: usize,
}

/// The first outcome is without poison.
pub fn run(data: &Division, share: f64) -> Result<Vec<Outcome>> {
    let methods = [None, Some(Method::Flip), Some(Method::AttackToNormal), Some(Method::Noise)];
    methods.into_iter().map(|method| outcome(data, method.map(|method| Poison { method, share }))).collect()
}

fn outcome(data: &Division, poison: Option<Poison>) -> Result<Outcome> {
    let config = &data.config;
    let (mut training, mut test) = (data.training.clone(), data.test.clone());
    let spoiled = poison.map(|poison| poison.apply(&data.signals, &mut training, config.seed)).unwrap_or_default();
    // The order of states comes from the labels, and the defender has only the spoiled ones.
    let codebook = Codebook::fit(&data.signals, &mut training, config.classifier.encoding);
    codebook.apply(&mut test);
    let undefended = Fitted::new(&codebook.signals, &training, config)?.test(&test)?.scores;
    let (_, suspects) = Jury::purge(&mut training, config.seed)?;
    let defended = Fitted::new(&codebook.signals, &training, config)?.test(&test)?.scores;
    let found = suspects.iter().filter(|suspect| spoiled.binary_search(&suspect.row).is_ok()).count();
    Ok(Outcome { poison, undefended, defended, spoiled: spoiled.len(), suspects: suspects.len(), found })
}
