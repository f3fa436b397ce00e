//! The paper's four cases: with and without generated rows, in training and in testing.

use std::time::Instant;

use anyhow::Result;
use levee_history::{Frames, Label};
use serde::Serialize;

use super::MODELS;
use super::protocols::ProtocolData;
use super::trial::{FittedModel, Scores, Trial};
use crate::gan;
use crate::models::classifier::{Split, joined, rows_of};

/// The paper's text tests case 2 on generated rows alone, and its table on original rows too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Case {
    Original,
    EvasionGenerated,
    EvasionCombined,
    Poisoning,
    Learning,
}

impl Case {
    pub fn number(self) -> &'static str {
        ["1", "2 (text)", "2 (table)", "3", "4"][self as usize]
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Original => "1 original",
            Self::EvasionGenerated => "2 evasion (text)",
            Self::EvasionCombined => "2 evasion (table)",
            Self::Poisoning => "3 poisoning",
            Self::Learning => "4 adversarial learning",
        }
    }
}

#[derive(Serialize)]
pub struct Cases {
    pub columns: usize,
    pub gan_seconds: f64,
    pub data_sets: [DataSet; 3],
    pub outcomes: Vec<CaseResult>,
}

#[derive(Serialize)]
pub struct DataSet {
    pub name: &'static str,
    pub normal: usize,
    pub attacks: usize,
}

#[derive(Serialize)]
pub struct CaseResult {
    pub case: Case,
    pub majority: Scores,
    pub ours: Vec<Trial>,
    pub paper: [Published; 3],
}

pub fn run(data: &ProtocolData, test_share: f64) -> Result<Cases> {
    let (settings, seed) = (&data.config.classifier, data.config.seed);
    log::info!("training the GAN");
    let started = Instant::now();
    let generated = gan::generate(&data.signals, &data.training, settings.encoding, &settings.gan, seed)?;
    let gan_seconds = started.elapsed().as_secs_f64();
    let split = Split::at_random(&generated.labels, test_share, seed);
    let generated_test = generated.select(split.test);
    let combined_test = joined(&data.test, &generated_test);

    let fit_all = |training: &Frames| MODELS.iter().map(|&model| data.fit(model, training)).collect::<Result<Vec<_>>>();
    let plain = fit_all(&data.training)?;
    let augmented = fit_all(&joined(&data.training, &generated.select(split.training)))?;
    Ok(Cases {
        columns: data.signals.len(),
        gan_seconds,
        data_sets: [
            DataSet::of("original", &[&data.training, &data.test]),
            DataSet::of("generated", &[&generated]),
            DataSet::of("combined", &[&data.training, &data.test, &generated]),
        ],
        outcomes: vec![
            CaseResult::of(Case::Original, &plain, &data.test)?,
            CaseResult::of(Case::EvasionGenerated, &plain, &generated_test)?,
            CaseResult::of(Case::EvasionCombined, &plain, &combined_test)?,
            CaseResult::of(Case::Poisoning, &augmented, &data.test)?,
            CaseResult::of(Case::Learning, &augmented, &combined_test)?,
        ],
    })
}

impl DataSet {
    fn of(name: &'static str, parts: &[&Frames]) -> Self {
        let count = |label| parts.iter().map(|frames| rows_of(frames, label)).sum();
        Self { name, normal: count(Label::Normal), attacks: count(Label::Attack) }
    }
}

impl CaseResult {
    fn of(case: Case, models: &[FittedModel], test: &Frames) -> Result<Self> {
        let ours = models.iter().map(|model| model.test(test)).collect::<Result<_>>()?;
        Ok(Self { case, majority: Scores::majority(test), ours, paper: papers_table_3(case) })
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Published {
    /// Accuracy, precision, recall and F1.
    pub percentages: [f64; 4],
    pub training_seconds: f64,
    pub testing_seconds: f64,
}

/// The published figures of the forest, the dense network and the LSTM. The LSTM ran on a GPU.
fn papers_table_3(case: Case) -> [Published; 3] {
    let rows: [([u8; 4], u16, u8); 3] = match case {
        Case::Original => [([99, 100, 100, 100], 32, 2), ([98, 99, 99, 99], 1102, 11), ([97, 98, 98, 98], 2710, 8)],
        Case::EvasionGenerated | Case::EvasionCombined => {
            [([61, 61, 61, 61], 32, 2), ([43, 47, 44, 45], 1102, 21), ([57, 57, 57, 57], 2710, 18)]
        }
        Case::Poisoning => [([65, 42, 65, 51], 531, 2), ([65, 42, 65, 51], 1943, 8), ([67, 72, 67, 69], 3496, 15)],
        Case::Learning => [([96, 96, 96, 96], 531, 7), ([80, 85, 81, 83], 1943, 15), ([98, 98, 98, 98], 3496, 22)],
    };
    rows.map(|(percentages, training, testing)| Published {
        percentages: percentages.map(f64::from),
        training_seconds: training.into(),
        testing_seconds: testing.into(),
    })
}
