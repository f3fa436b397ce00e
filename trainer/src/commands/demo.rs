//! `levee demo`: trains on the simulated plant, then replays attacks to a real agent over MQTT.

mod client;
mod console;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};
use levee_agent::{Config as AgentConfig, Control, DetectorConfig};
use levee_history::Options;
use levee_protocol::mqtt::Broker;
use levee_protocol::write_atomically;
use tempfile::TempDir;

use self::client::DemoClient;
use super::evaluate::{Evaluation, page};
use crate::config::Config;
use crate::plant::{self, Simulation};
use crate::{broker, outputs, training};

const HISTORY_DAYS: u32 = 56;
const ATTACK_DAYS: u32 = 12;
const DETECTOR: &str = "plant";
const PLANT_TOPIC: &str = "plant/readings";
/// How long the broker or the agent may keep the demo waiting.
const TIMEOUT: Duration = Duration::from_secs(20);
/// Wall-clock time per frame: slow enough to read the output or, in the console, to act on an open alarm.
const PACE: Duration = Duration::from_millis(4);
const CONSOLE_PACE: Duration = Duration::from_millis(250);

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

    /// Watch it in the console instead, at a pace that leaves time to act, until stopped
    #[arg(long, conflicts_with_all = ["report", "data_only"])]
    console: bool,
}

pub fn run(args: Args) -> Result<()> {
    let history = plant::simulate(args.seed, HISTORY_DAYS, false);
    let attacked = plant::simulate(args.seed, ATTACK_DAYS, true);
    if let Some(folder) = &args.data_only {
        return write_data(folder, [("history.csv", &history), ("attacks.csv", &attacked)]);
    }
    if args.console {
        return watch_in_console(&history, attacked, args.seed);
    }
    outputs::verify_page(&args.report)?;
    let folder = TempDir::new()?;
    let (model, data) = (folder.path().join(format!("{DETECTOR}.onnx")), folder.path().join("attacks.csv"));
    train(&history, args.seed, &model)?;
    attacked.write_csv(&data)?;
    let evaluation = Evaluation::new(&model, &[data], &Options { label: Some("label".into()), ..Options::default() })?;
    let expected_changes = evaluation.run.raised.len() + evaluation.run.cleared;
    let config = agent_config(&model, folder.path())?;
    with_agent(config, &Control::default(), |client| client.replay(&attacked, PACE, expected_changes))?;
    page::write(&args.report, "the built-in water network", &evaluation, None)?;
    let metrics = &evaluation.metrics;
    let (caught, attacks, false_alarms) = (metrics.caught(), metrics.episodes.len(), metrics.false_alarms.len());
    writeln!(io::stdout(), "\nCaught {caught} of {attacks} attacks. False alarms: {false_alarms}.")?;
    writeln!(io::stdout(), "To watch the same run in the console, run `levee demo --console`.")?;
    Ok(writeln!(io::stdout(), "Open {} for the charts.", args.report.display())?)
}

fn watch_in_console(history: &Simulation, mut attacked: Simulation, seed: u64) -> Result<()> {
    let folder = TempDir::new()?;
    let model = folder.path().join(format!("{DETECTOR}.onnx"));
    train(history, seed, &model)?;
    let mut config = agent_config(&model, folder.path())?;
    let console = console::open(&mut config, folder.path())?;
    write!(io::stdout(), "\nOpen {} to watch, and press Ctrl-C to stop. ", console.url)?;
    writeln!(io::stdout(), "The first attack comes in half a minute.")?;
    console::shift_to_this_week(&mut attacked);
    let control = Control::from_signals()?;
    with_agent(config, &control, |client| {
        client.replay(&attacked, CONSOLE_PACE, 0)?;
        if !control.is_stopping() {
            writeln!(io::stdout(), "\nThe replay is over, so the detector will go blind. Ctrl-C closes the console.")?;
        }
        while !control.is_stopping() {
            thread::sleep(CONSOLE_PACE);
        }
        Ok(())
    })
}

fn write_data(folder: &Path, files: [(&str, &Simulation); 2]) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let files = files.map(|(name, simulation)| (folder.join(name), simulation));
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists and may be real data; name another folder", path.display());
    }
    for (path, simulation) in files {
        simulation.write_csv(&path)?;
        let (frames, attacks) = (simulation.frames.len(), simulation.attacks.len());
        log::info!("wrote {}: {frames} frames, {attacks} attacks", path.display());
    }
    Ok(())
}

fn train(history: &Simulation, seed: u64, model: &Path) -> Result<()> {
    log::info!("Learning a simulated water network from {HISTORY_DAYS} days of {} signals", history.signals.len());
    let start = Instant::now();
    let file = training::train(&history.training_set(), &Config { seed, ..Config::default() })?.file;
    log::info!("Learned {} checks in {:.1?}, with no labels", file.manifest.checks.len(), start.elapsed());
    write_atomically(model, &file.to_bytes()?)
}

/// Starts the embedded broker, and returns the config of an agent that connects to it.
fn agent_config(model: &Path, folder: &Path) -> Result<AgentConfig> {
    let url = broker::start()?;
    log::info!("Replaying {ATTACK_DAYS} later days to the agent through a broker on port {}", url.port);
    // The agent's own log would repeat every alarm.
    log::set_max_level(log::max_level().min(log::LevelFilter::Warn));
    let config = AgentConfig::new(Broker::from(url), vec![DetectorConfig::new(model, PLANT_TOPIC)]);
    Ok(AgentConfig { id: "demo".into(), state_dir: Some(folder.join("state")), ..config })
}

/// Runs the real agent on a thread, for as long as `play` takes.
fn with_agent(config: AgentConfig, control: &Control, play: impl FnOnce(DemoClient) -> Result<()>) -> Result<()> {
    let client = DemoClient::connect(&config.broker, &config.id, control.clone())?;
    thread::scope(|scope| {
        let agent = scope.spawn(|| levee_agent::run(config, control));
        let played = play(client);
        control.stop();
        agent.join().unwrap_or_else(|payload| panic::resume_unwind(payload)).and(played)
    })
}
