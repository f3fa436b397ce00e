//! Reproduces "Defending the Defender" (Sheikh et al., 2023) on ToN_IoT, and adds protocols without leakage.

mod cases;
mod evasion;
mod page;
mod poisoning;
mod protocols;
mod trial;

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use levee_history::{History, Options};
use serde::{Deserialize, Serialize};

use self::protocols::Protocol;
use super::Job;
use crate::config::Config;
use crate::models::{ModelKind, classifier, forest};

/// The names of the 211,043-row and the 461,043-row release differ only in case.
const FILES: [&str; 2] = ["train_test_network.csv", "train_test_network.csv.gz"];
const MODELS: [ModelKind; 3] = [ModelKind::Forest, ModelKind::Mlp, ModelKind::Lstm];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    seed: u64,
    studies: Vec<Study>,
    test_share: f64,
    /// Measures on a share of the training rows and never on the test rows, for choosing settings.
    #[serde(default)]
    validation: bool,
    /// The share of the file that is used, for a quick run.
    sample: f64,
    connection_columns: Vec<String>,
    evasion: evasion::Settings,
    poisoned_share: f64,
    #[serde(default)]
    forest: forest::Settings,
    as_published: classifier::Settings,
    #[serde(default)]
    sound: classifier::Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Study {
    Cases,
    Protocols,
    Evasion,
    Poisoning,
}

impl Settings {
    fn validate(&self) -> Result<()> {
        ensure!(!self.studies.is_empty(), "studies must name at least one");
        ensure!(self.test_share > 0.0 && self.test_share < 1.0, "test_share must be between 0 and 1");
        ensure!(self.sample > 0.0 && self.sample <= 1.0, "sample must be above 0 and at most 1");
        ensure!((0.0..=1.0).contains(&self.poisoned_share), "poisoned_share must be from 0 to 1");
        ensure!(self.evasion.budgets.is_sorted(), "evasion.budgets must ascend");
        for classifier in [&self.as_published, &self.sound] {
            classifier.validate()?;
            let is_clean = classifier.poison.is_none() && !classifier.drop_suspects;
            ensure!(is_clean, "only the poisoning study poisons and drops suspects; set its poisoned_share");
        }
        Ok(())
    }

    fn config(&self, protocol: Protocol) -> Config {
        let classifier = match protocol {
            Protocol::Paper => self.as_published.clone(),
            Protocol::Distinct | Protocol::HostPairs => self.sound.clone(),
            Protocol::Connection => {
                classifier::Settings { columns: self.connection_columns.clone(), ..self.sound.clone() }
            }
        };
        let forest = self.forest.clone();
        Config { model: ModelKind::Forest, seed: self.seed, classifier, forest, ..Config::default() }
    }
}

#[derive(Default, Serialize)]
struct Results {
    rows: usize,
    validation: bool,
    cases: Option<cases::Cases>,
    protocols: Vec<protocols::ProtocolResult>,
    evasion: Vec<evasion::Curve>,
    poisoning: Vec<poisoning::PoisoningResult>,
    seconds: f64,
}

pub fn run(job: &Job) -> Result<()> {
    let started = Instant::now();
    let settings: Settings = job.settings()?;
    settings.validate()?;
    let options = Options { label: Some("label".into()), ..Options::default() };
    let table = History::open(&[job.find(&FILES)?], &options.as_records_if(true))?.table()?;
    let divide = |protocol: Protocol| protocol.divide(&table, &settings);

    let mut results = Results { rows: table.labels.len(), validation: settings.validation, ..Results::default() };
    for study in &settings.studies {
        match study {
            Study::Cases => results.cases = Some(cases::run(&divide(Protocol::Paper)?, settings.test_share)?),
            Study::Protocols => {
                for protocol in [Protocol::Distinct, Protocol::HostPairs, Protocol::Connection] {
                    results.protocols.push(protocols::run(&divide(protocol)?)?);
                }
            }
            Study::Evasion => {
                for protocol in [Protocol::Distinct, Protocol::Connection] {
                    results.evasion.extend(evasion::run(&divide(protocol)?, &settings.evasion)?);
                }
            }
            Study::Poisoning => {
                results.poisoning = poisoning::run(&divide(Protocol::Distinct)?, settings.poisoned_share)?
            }
        }
    }
    results.seconds = started.elapsed().as_secs_f64();

    let sections = page::sections(&results);
    for section in &sections {
        writeln!(std::io::stdout(), "{}\n{}", section.title, section.table)?;
    }
    job.publish("ton-iot", &results, page::TITLE, page::body(&results, &sections))
}
