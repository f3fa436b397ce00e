//! `levee train`: learns from history, and writes one model file.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use levee_history::{History, Options, counted};
use levee_protocol::write_atomically;

use super::decisions;
use crate::config::{self, Config};
use crate::models::budget::Budget;
use crate::models::{self, Hardening, ModelKind};
use crate::nn::DeviceChoice;
use crate::plant_file::PlantFile;
use crate::{outputs, training};

#[derive(clap::Args)]
pub struct Args {
    /// History files or folders, or - for standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,

    /// The model file to write
    #[arg(short, long, value_name = "MODEL.onnx")]
    output: PathBuf,

    /// The kind of model [default: consistency]
    #[arg(long, value_enum)]
    model: Option<ModelKind>,

    /// How to harden it against an attacker
    #[arg(long, value_enum, value_name = "HOW")]
    harden: Option<Hardening>,

    /// The false alarms to put up with, such as 1/month or "four a year" [default: 4/year]
    #[arg(long, value_name = "RATE")]
    false_alarms: Option<Budget>,

    /// The same data, settings and seed give the same file [default: 0]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seed: Option<u64>,

    /// Settings in TOML; flags override them
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// What you know of the plant: units, groups, limits and rules. `levee inspect --draft-plant` writes a first one
    #[arg(long, value_name = "PLANT.toml")]
    plant: Option<PathBuf>,

    /// From `levee-agent decisions --export`: what was accepted is learnt, and what was in maintenance is left out
    #[arg(long, value_name = "FILE.jsonl")]
    decisions: Option<PathBuf>,

    #[command(flatten)]
    device: DeviceChoice,

    #[command(flatten)]
    history: Options,
}

impl Args {
    fn config(&self) -> Result<Config> {
        let mut config: Config = self.config.as_deref().map(config::read).transpose()?.unwrap_or_default();
        config.model = self.model.unwrap_or(config.model);
        config.harden = self.harden.or(config.harden);
        config.seed = self.seed.unwrap_or(config.seed);
        if let Some(budget) = self.false_alarms {
            (config.consistency.false_alarms, config.autoencoder.false_alarms) = (budget, budget);
        }
        Ok(config)
    }
}

pub fn run(args: Args) -> Result<()> {
    let mut config = args.config()?;
    let options = config.merge(&args.history);
    if let (Some(_), Err(error)) = (args.harden, training::verify_hardening(&config)) {
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, format!("{error}\n")).exit();
    }
    let settings = [&args.config, &args.plant, &args.decisions, &args.history.labels].into_iter().flatten();
    outputs::verify([&args.output], args.data.iter().chain(settings))?;
    ensure!(options.map.is_empty(), "--map is for a model that exists; a new one takes the names that the files have");
    args.device.select()?;
    let plant = args.plant.as_deref().map(PlantFile::read).transpose()?;
    ensure!(
        config.model == ModelKind::Consistency || !plant.as_ref().is_some_and(PlantFile::has_rules),
        "only the consistency model can hold the plant file's limits and rules"
    );

    let history = History::open(&args.data, &options.as_records_if(config.model.is_classifier()))?;
    let mut data = training::read(&history, &config)?;
    history.refuse_unmatched_flags(&args.history)?;
    let mut notes = Vec::new();
    if let Some(path) = &args.decisions {
        let groups = plant.as_ref().map(|plant| plant.groups(&data.signals)).transpose()?.unwrap_or_default();
        notes.extend(decisions::apply(path, &groups, &mut data, &mut config)?);
    }
    let breaches = plant.as_ref().map(|plant| plant.prepare(&mut data)).transpose()?.unwrap_or_default();
    notes.extend(breaches.iter().map(|breach| breach.line.clone()));
    let (rows, signals) = (counted(data.frames.len(), "row"), counted(data.signals.len(), "signal"));
    log::info!("Training the {} model on {rows} of {signals}", config.model.name());
    let mut trained = training::train(&data, &config)?;
    if let Some(plant) = &plant {
        plant.add_to_model(&mut trained.file)?;
        let in_breach = breaches.iter().map(|breach| breach.share).sum();
        models::consistency::forecast::allow_for_rules(&mut trained.summary, in_breach);
        trained.file = training::seal(trained.file, &data.frames, &config)?;
    }
    let bytes = trained.file.to_bytes()?;
    write_atomically(&args.output, &bytes)?;

    let mut out = io::stdout().lock();
    notes.iter().chain(&trained.summary).try_for_each(|line| writeln!(out, "{line}"))?;
    Ok(writeln!(out, "Wrote {} ({} kB).", args.output.display(), bytes.len().div_ceil(1_000))?)
}
