//! `levee demo`: the whole path on the built-in plant, from history to alarms over MQTT.

mod broker;
mod console;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};
use levee_agent::mqtt::Broker;
use levee_agent::{Control, DetectorConfig};
use levee_history::Options;
use levee_onnx::write_atomically;
use tempfile::TempDir;

use self::console::Console;
use super::evaluate::{Evaluation, page};
use super::outputs;
use crate::config::Config;
use crate::plant::{self, Simulation};
use crate::{models, report};

const HISTORY_DAYS: u32 = 56;
const ATTACK_DAYS: u32 = 12;
const DETECTOR: &str = "plant";
const PLANT_TOPIC: &str = "plant/readings";
/// How long the broker or the agent may keep the demo waiting.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Args {
    /// Decides the plant's demand, noise and attack times
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Where to leave the report
    #[arg(long, value_name = "FILE.html", default_value = "levee-demo.html")]
    report: PathBuf,

    /// Only write the plant's data into a folder: history.csv, free of attacks, and the labelled attacks.csv
    #[arg(long, value_name = "DIR", conflicts_with = "report")]
    data_only: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let history = plant::simulate(args.seed, HISTORY_DAYS, false);
    let attacked = plant::simulate(args.seed, ATTACK_DAYS, true);
    if let Some(folder) = &args.data_only {
        return write_data(folder, [("history.csv", &history), ("attacks.csv", &attacked)]);
    }
    outputs::verify([&args.report], [])?;
    report::verify_place(&args.report)?;
    let folder = TempDir::new()?;
    let (model, data) = (folder.path().join(format!("{DETECTOR}.onnx")), folder.path().join("attacks.csv"));
    train(&history, args.seed, &model)?;
    attacked.write_csv(&data)?;
    let evaluation = Evaluation::new(&model, &[data], &Options { label: Some("label".into()), ..Options::default() })?;
    let changes = evaluation.run.raised.len() + evaluation.run.cleared;
    watch(&attacked, &model, &folder.path().join("state"), changes)?;
    page::write(&args.report, "the built-in water network", &evaluation, None)?;
    let metrics = &evaluation.metrics;
    let (caught, attacks, false_alarms) = (metrics.caught(), metrics.episodes.len(), metrics.false_alarms.len());
    writeln!(io::stdout(), "\nCaught {caught} of {attacks} attacks. False alarms: {false_alarms}.")?;
    Ok(writeln!(io::stdout(), "Open {} for the charts.", args.report.display())?)
}

fn write_data(folder: &Path, files: [(&str, &Simulation); 2]) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let files = files.map(|(name, simulation)| (folder.join(name), simulation));
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists and may be real data; name another folder", path.display());
    }
    for (path, simulation) in files {
        simulation.write_csv(&path)?;
        log::info!(
            "wrote {}: {} frames, {} attacks",
            path.display(),
            simulation.frames.len(),
            simulation.attacks.len()
        );
    }
    Ok(())
}

fn train(history: &Simulation, seed: u64, model: &Path) -> Result<()> {
    log::info!("Learning a simulated water network from {HISTORY_DAYS} days of {} signals", history.signals.len());
    let start = Instant::now();
    let file = models::train(&history.training_set(), &Config { seed, ..Config::default() })?.file;
    log::info!("Learned {} checks in {:.1?}, with no labels", file.manifest.checks.len(), start.elapsed());
    write_atomically(model, &file.to_bytes()?)
}

/// Runs the real agent on a thread, and plays the plant to it through a broker.
fn watch(plant: &Simulation, model: &Path, state: &Path, changes: usize) -> Result<()> {
    let url = broker::start()?;
    log::info!("Replaying {ATTACK_DAYS} later days to the agent through a broker on port {}", url.port);
    // The agent's own log would repeat every alarm.
    log::set_max_level(log::max_level().min(log::LevelFilter::Warn));
    let broker = Broker::from(url);
    let mut config = levee_agent::Config::new(broker.clone(), vec![DetectorConfig::new(model, PLANT_TOPIC)]);
    (config.id, config.state_dir) = ("demo".into(), Some(state.to_owned()));
    let console = Console::connect(&broker, &config.id)?;
    let control = Control::default();
    thread::scope(|scope| {
        let agent = scope.spawn(|| levee_agent::run(config, &control));
        let replayed = console.replay(plant, changes);
        control.stop();
        agent.join().unwrap_or_else(|payload| panic::resume_unwind(payload)).and(replayed)
    })
}
