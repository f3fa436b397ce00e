//! The `levee-agent` command line.

mod accept;
mod alarms;
mod bench;
mod check;
mod location;
mod outages;
mod settings;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use settings::Settings;

use crate::{Control, manual, program, record};

/// Scores plant data from MQTT on a gateway and reports alarms
#[derive(Parser)]
#[command(name = "levee-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a plant until stopped
    Run(Settings),
    /// Verify the settings, certificates and models without running
    Check(check::Args),
    /// Write the frames that arrive as a CSV that `levee train` reads
    Record(record::Args),
    /// Measure a model's latency and memory on this hardware
    Bench(bench::Args),
    /// List open and recent alarms, or export the frames of one
    Alarms(alarms::Args),
    /// Say that an alarm or advisory was normal, so that the same does not alarm again
    Accept(accept::Accept),
    /// Take that back
    Unaccept(accept::Unaccept),
    /// Set the checks of the plant, or of a group, aside for a stated time
    Maintenance(outages::Maintenance),
    /// Set a signal's checks aside for a stated time
    Shelve(outages::Shelve),
    /// End a signal's shelving early
    Unshelve(outages::Unshelve),
    /// List what operators have decided, or export it for the next training
    Decisions(accept::List),
    #[command(flatten)]
    Manual(manual::Command),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    program::run(|| execute(command))
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Run(settings) => crate::run(settings.to_config()?, &Control::from_signals()?),
        Command::Check(args) => check::run(args),
        Command::Record(args) => record::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Alarms(args) => alarms::run(args),
        Command::Accept(args) => accept::accept(args),
        Command::Unaccept(args) => accept::unaccept(args),
        Command::Maintenance(args) => outages::maintenance(args),
        Command::Shelve(args) => outages::shelve(args),
        Command::Unshelve(args) => outages::unshelve(args),
        Command::Decisions(args) => accept::list(args),
        Command::Manual(command) => command.run(Cli::command()),
    }
}

/// Fails if the file exists.
fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}
