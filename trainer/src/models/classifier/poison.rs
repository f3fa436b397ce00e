//! Poisons training rows on purpose, to measure the harm.

use anyhow::{Result, ensure};
use levee_history::{Frames, Label};
use levee_shared::{Kind, Signal};
use rand::prelude::*;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Poison {
    pub method: Method,
    /// The share of all training rows that the attacker spoils.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Rows of either class get the other label.
    Flip,
    /// Attacks are labelled as normal.
    AttackToNormal,
    /// Each number gains Gaussian noise of its column's standard deviation.
    Noise,
}

impl Method {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Flip => "labels flipped at random",
            Self::AttackToNormal => "attacks labelled as normal",
            Self::Noise => "noise added to the values",
        }
    }
}

impl Poison {
    pub(super) fn validate(&self) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.share), "classifier.poison.share must be from 0 to 1");
        Ok(())
    }

    /// Spoils labelled rows, and returns their numbers in order.
    pub fn apply(&self, signals: &[Signal], frames: &mut Frames, seed: u64) -> Vec<usize> {
        let mut rng = StdRng::seed_from_u64(seed);
        let is_eligible = |&row: &usize| self.method != Method::AttackToNormal || frames.labels[row] == Label::Attack;
        let mut rows: Vec<_> = (0..frames.len()).filter(is_eligible).collect();
        rows.shuffle(&mut rng);
        rows.truncate((frames.len() as f64 * self.share).round() as usize);
        rows.sort_unstable();
        if self.method == Method::Noise {
            add_noise(signals, frames, &rows, &mut rng);
        } else {
            for &row in &rows {
                frames.labels[row] = if frames.labels[row] == Label::Attack { Label::Normal } else { Label::Attack };
            }
        }
        rows
    }
}

/// Noisy values stay in range, and whole where they were, so that no row stands out by its form.
fn add_noise(signals: &[Signal], frames: &mut Frames, rows: &[usize], rng: &mut StdRng) {
    for (position, signal) in signals.iter().enumerate().filter(|(_, signal)| signal.kind != Kind::Category) {
        let column = || (0..frames.len()).map(|row| f64::from(frames.row(row)[position]));
        let mean = column().sum::<f64>() / frames.len() as f64;
        let deviation = (column().map(|value| (value - mean).powi(2)).sum::<f64>() / frames.len() as f64).sqrt() as f32;
        for &row in rows {
            let value = &mut frames.row_mut(row)[position];
            let noisy = (*value + deviation * rng.sample::<f32, _>(StandardNormal)).clamp(signal.min, signal.max);
            *value = if signal.resolution == 1.0 { noisy.round() } else { noisy };
        }
    }
}
