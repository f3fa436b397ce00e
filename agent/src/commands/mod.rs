//! The `levee-agent` command line.

mod bench;
mod check;
mod settings;
mod shelve;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{Control, console, manual, record};
use settings::Settings;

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
    /// Set a signal's checks aside for a stated time
    Shelve(shelve::Args),
    /// End a signal's shelving early
    Unshelve(shelve::Selection),
    #[command(flatten)]
    Manual(manual::Command),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    console::run(|| execute(command))
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Run(settings) => crate::run(settings.to_config()?, &Control::from_signals()?),
        Command::Check(args) => check::run(args),
        Command::Record(args) => record::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Shelve(args) => shelve::shelve(args),
        Command::Unshelve(selection) => shelve::unshelve(selection),
        Command::Manual(command) => command.run(Cli::command()),
    }
}
