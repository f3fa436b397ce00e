//! Recall against an attacker who keeps each flow valid, for plain and hardened models.

use anyhow::{Result, ensure};
use levee_history::Label;
use serde::{Deserialize, Serialize};

use super::MODELS;
use super::protocols::{Protocol, ProtocolData};
use super::trial::{FittedModel, Trial};
use crate::attack::rows::{self, Plan};
use crate::config::Config;
use crate::models::Hardening;
use crate::models::classifier::Split;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// How many test rows, drawn at random, the attacker gets.
    pub rows: usize,
    /// Multiples of the budget that the models are hardened for.
    pub budgets: Vec<f32>,
}

#[derive(Serialize)]
pub struct Curve {
    pub protocol: Protocol,
    pub hardening: Hardening,
    /// The result on all test rows, without an attack.
    pub clean: Trial,
    /// The first point has a budget of 0.
    pub points: Vec<Point>,
}

#[derive(Serialize)]
pub struct Point {
    pub budget: f32,
    pub recall: f64,
}

pub fn run(data: &ProtocolData, settings: &Settings) -> Result<Vec<Curve>> {
    let (seed, budget) = (data.config.seed, &data.config.classifier.budget);
    let sample =
        data.test.select(Split::at_random(&data.test.labels, settings.rows as f64 / data.test.len() as f64, seed).test);
    ensure!(sample.labels.contains(&Label::Attack), "evasion.rows is too few to draw any attack");
    let plan = Plan { seed, ..Plan::default() };
    let mut curves = Vec::new();
    for model in MODELS {
        for hardening in [Hardening::None, Hardening::Adversarial] {
            let config = Config { model, harden: Some(hardening), ..data.config.clone() };
            let fitted = FittedModel::new(&data.signals, &data.training, &config)?;
            let outcomes = rows::budget_curve(&fitted.file, &sample, budget, &settings.budgets, &plan)?;
            let mut points = vec![Point { budget: 0.0, recall: fitted.test(&sample)?.scores.counts.recall() }];
            for (&budget, outcome) in settings.budgets.iter().zip(outcomes) {
                points.push(Point { budget, recall: outcome.recall });
            }
            curves.push(Curve { protocol: data.protocol, hardening, clean: fitted.test(&data.test)?, points });
        }
    }
    Ok(curves)
}
