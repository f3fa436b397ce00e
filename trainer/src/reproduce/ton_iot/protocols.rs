//! Which columns and rows a model learns from, and which it is tested on.

use anyhow::{Context, Result, bail, ensure};
use levee_history::{Frames, Table, Values};
use levee_shared::Signal;
use serde::Serialize;

use super::trial::{FittedModel, Scores, Trial};
use super::{MODELS, Settings};
use crate::config::Config;
use crate::models::ModelKind;
use crate::models::classifier::{self, Codebook, Split};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Paper,
    Distinct,
    HostPairs,
    Connection,
}

/// The training and test sets of one protocol.
pub struct ProtocolData {
    pub protocol: Protocol,
    pub config: Config,
    pub signals: Vec<Signal>,
    pub training: Frames,
    pub test: Frames,
}

impl Protocol {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Paper => "as published",
            Self::Distinct => "no identifiers, deduplicated",
            Self::HostPairs => "split by host pair",
            Self::Connection => "connection fields only",
        }
    }

    pub(super) fn divide(self, table: &Table, settings: &Settings) -> Result<ProtocolData> {
        log::info!("protocol: {}", self.describe());
        let config = settings.config(self);
        let data = classifier::prepare(table, config.for_classifier())?;
        let mut rows =
            if self == Self::Paper { (0..data.frames.len()).collect() } else { classifier::distinct(&data.frames) };
        if settings.sample < 1.0 {
            let labels: Vec<_> = rows.iter().map(|&row| data.frames.labels[row]).collect();
            let sample = Split::at_random(&labels, settings.sample, !settings.seed).test;
            rows = sample.iter().map(|&index| rows[index]).collect();
        }
        let mut split = self.split(table, &data.frames, &rows, settings)?;
        if settings.validation {
            split = self.split(table, &data.frames, &split.training, settings)?;
        }
        ensure!(!split.test.is_empty(), "there are too few rows to test on with the protocol {:?}", self.describe());
        let [mut training, mut test] = [split.training, split.test].map(|rows| data.frames.select(rows));
        let codebook = Codebook::fit(&data.signals, &mut training, config.classifier.encoding);
        codebook.apply(&mut test);
        Ok(ProtocolData { protocol: self, config, signals: codebook.signals, training, test })
    }

    /// Splits the given rows of the table.
    fn split(self, table: &Table, all: &Frames, rows: &[usize], settings: &Settings) -> Result<Split> {
        let (frames, share, seed) = (all.select(rows.iter().copied()), settings.test_share, settings.seed);
        let split = match self {
            Self::Paper => Split::at_random(&frames.labels, share, seed),
            Self::Distinct | Self::Connection => Split::by_content(&frames, share, seed),
            Self::HostPairs => {
                let (source, destination) = (hosts(table, "src_ip")?, hosts(table, "dst_ip")?);
                let pair = |index: usize| {
                    let (a, b) = (source[rows[index]], destination[rows[index]]);
                    (a.min(b), a.max(b))
                };
                Split::by_group(&frames.labels, pair, share, seed)
            }
        };
        let [training, test] =
            [split.training, split.test].map(|part| part.into_iter().map(|index| rows[index]).collect());
        Ok(Split { training, test })
    }
}

fn hosts<'a>(table: &'a Table, name: &str) -> Result<Vec<&'a str>> {
    let column = table.columns.iter().find(|column| column.name == name);
    let column = column.with_context(|| format!("the data has no {name} column"))?;
    let Values::Texts { words, codes } = &column.values else { bail!("{name} does not hold addresses") };
    Ok(codes.iter().map(|&code| words[code as usize].as_str()).collect())
}

impl ProtocolData {
    /// Trains with this protocol's config. `training` must be encoded with this protocol's codebook.
    pub fn fit(&self, model: ModelKind, training: &Frames) -> Result<FittedModel> {
        FittedModel::new(&self.signals, training, &Config { model, ..self.config.clone() })
    }
}

#[derive(Serialize)]
pub struct ProtocolResult {
    pub protocol: Protocol,
    pub columns: usize,
    pub training_rows: usize,
    pub test_rows: usize,
    pub majority: Scores,
    pub trials: Vec<Trial>,
}

pub fn run(data: &ProtocolData) -> Result<ProtocolResult> {
    Ok(ProtocolResult {
        protocol: data.protocol,
        columns: data.signals.len(),
        training_rows: data.training.len(),
        test_rows: data.test.len(),
        majority: Scores::majority(&data.test),
        trials: MODELS.iter().map(|&model| data.fit(model, &data.training)?.test(&data.test)).collect::<Result<_>>()?,
    })
}
