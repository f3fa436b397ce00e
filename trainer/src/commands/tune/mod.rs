//! `levee tune`: a seeded search for better settings.

mod journal;
mod search;
mod space;
mod validator;

use std::io::{self, Write};
use std::mem;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use levee_history::{History, Options, counted};
use serde::Deserialize;

use self::journal::Journal;
use self::search::{Trial, TrialResult};
use self::space::Space;
use self::validator::{Objective, Validator};
use crate::config::{self, Config};
use crate::nn::DeviceChoice;
use crate::{outputs, training};

#[derive(clap::Args)]
pub struct Args {
    /// History files or folders to train on
    #[arg(required = true)]
    data: Vec<PathBuf>,

    /// The settings to start from, with the search's own in a [tune] table
    #[arg(long, value_name = "FILE")]
    config: PathBuf,

    /// Where to write the best config [default: beside the config, as NAME.tuned.toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// A labelled recording to score trials on; may be repeated [default: 30% of the data]
    #[arg(long, value_name = "FILE")]
    validation: Vec<PathBuf>,

    /// How many trials in all, those of an interrupted search included [default: 30]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    trials: Option<u32>,

    /// What to make as high as possible [default: detection]
    #[arg(long)]
    objective: Option<Objective>,

    #[command(flatten)]
    device: DeviceChoice,

    #[command(flatten)]
    history: Options,
}

/// The `[tune]` table of a config.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    trials: u32,
    objective: Objective,
    /// How many signals the attacker controls, for robustness.
    signals: usize,
    space: Space,
}

impl Default for Settings {
    fn default() -> Self {
        Self { trials: 30, objective: Objective::default(), signals: 1, space: Space::default() }
    }
}

pub fn run(args: Args) -> Result<()> {
    args.device.select()?;
    let mut base: Config = config::read(&args.config)?;
    let options = base.merge(&args.history);
    let settings =
        take_settings(&args, &mut base).with_context(|| format!("cannot use the config {}", args.config.display()))?;
    let output = args.output.clone().unwrap_or_else(|| args.config.with_extension("tuned.toml"));
    let inputs = args.data.iter().chain(&args.validation).chain([&args.config]).chain(&args.history.labels);
    outputs::verify([&output], inputs)?;

    let validator = prepare_validator(&args, &options, &base, &settings)?;
    let default_space = Space::default_for(&base, validator.training.signals.len());
    let space = if settings.space.is_empty() { &default_space } else { &settings.space };
    let mut journal =
        Journal::open(output.with_extension("trials.json"), fingerprint(&validator, &base, &settings, space))?;
    if !journal.trials.is_empty() {
        log::info!("resuming after {}", counted(journal.trials.len(), "trial"));
    }
    while journal.trials.len() < settings.trials as usize {
        let trial = run_trial(&validator, &base, space, &journal.trials)?;
        log::info!("trial {} of {}: {}", journal.trials.len() + 1, settings.trials, describe(&trial, space));
        journal.record(trial)?;
    }

    let (best, score) = search::best(&journal.trials).context("no trial gave a model")?;
    // Serialised as text, since a `toml::Table` would widen 0.01 in an `f32` to 0.009999999776482582.
    let config = base.model.own_settings(&toml::to_string(&space.config(&base, &journal.trials[best].point)?)?)?;
    levee_protocol::write_atomically(&output, config.as_bytes())?;
    let given = journal.trials[0].score().unwrap_or(0.0);
    log::info!("trial {} is best: {score:.4} against {given:.4} as given; wrote {}", best + 1, output.display());
    Ok(write!(io::stdout(), "{config}")?)
}

/// Takes the search's own settings out of the config.
fn take_settings(args: &Args, config: &mut Config) -> Result<Settings> {
    let mut settings: Settings = mem::take(&mut config.tune).try_into()?;
    settings.trials = args.trials.unwrap_or(settings.trials);
    settings.objective = args.objective.unwrap_or(settings.objective);
    ensure!(settings.trials > 0 && settings.signals > 0, "tune.trials and tune.signals must be at least 1");
    training::verify_hardening(config)?;
    settings.space.verify(config)?;
    Ok(settings)
}

fn prepare_validator(args: &Args, options: &Options, config: &Config, settings: &Settings) -> Result<Validator> {
    let options = &options.as_records_if(config.model.is_classifier());
    let data = training::read(&History::open(&args.data, options)?, config)?;
    let read_validation = || History::open(&args.validation, options)?.frames(&data.signals, data.period);
    let validation = (!args.validation.is_empty()).then(read_validation).transpose()?;
    Validator::new(data, validation, settings.objective, settings.signals, config.seed)
}

/// Hashes everything that a trial's score depends on, which leaves out the number of trials.
fn fingerprint(validator: &Validator, base: &Config, settings: &Settings, space: &Space) -> String {
    let described = (env!("CARGO_PKG_VERSION"), base, settings.objective, settings.signals, space);
    let (described, frames) = (format!("{described:?}"), [&validator.training.frames, &validator.validation.frames]);
    let labels: Vec<_> = frames.iter().flat_map(|frames| &frames.labels).map(|&label| label as u8).collect();
    let values = frames.map(|frames| pulp::bytemuck::cast_slice(&frames.values));
    levee_onnx::sha256([described.as_bytes(), &labels].into_iter().chain(values))
}

/// A training error makes a failed trial, but in the first trial, the config as given, it ends the search.
fn run_trial(validator: &Validator, base: &Config, space: &Space, earlier: &[Trial]) -> Result<Trial> {
    let point = search::suggest(&space.distributions(), earlier, base.seed)?;
    let mut config = space.config(base, &point)?;
    config.classifier.suspects_file = None;
    let early = validator.score(&validator.subset, &config).ok();
    let outcome = if early.is_some_and(|early| search::should_prune(early, earlier)) {
        TrialResult::Pruned
    } else {
        match validator.score(&validator.training, &config) {
            Ok(score) => TrialResult::Scored(score),
            Err(error) if earlier.is_empty() => return Err(error),
            Err(error) => TrialResult::Failed(format!("{error:#}")),
        }
    };
    Ok(Trial { point, early, outcome })
}

fn describe(trial: &Trial, space: &Space) -> String {
    let settings: Vec<_> = space.settings(&trial.point).map(|(key, value)| format!("{key} = {value}")).collect();
    let settings = if settings.is_empty() { "the config as given".into() } else { settings.join(", ") };
    match &trial.outcome {
        TrialResult::Scored(score) => format!("{score:.4} with {settings}"),
        TrialResult::Pruned => format!("pruned with {settings}"),
        TrialResult::Failed(reason) => format!("failed with {settings}: {reason}"),
    }
}
