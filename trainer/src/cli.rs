//! The `levee` command line.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::*;

/// Detects attacks and faults in industrial control systems
#[derive(Parser)]
#[command(name = "levee", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a plant, train on it, and watch the agent catch attacks over MQTT
    Demo(demo::Args),
    /// Show what is understood of history files, or a model's manifest
    Inspect(inspect::Args),
    /// Learn a plant from its history and write one ONNX file
    Train(train::Args),
    /// Say what a model has learnt, in words
    Explain(explain::Args),
    /// Write a score, an alarm flag and suspects for each frame, as CSV
    Score(score::Args),
    /// Measure detection on labelled data
    Evaluate(evaluate::Args),
    /// Try to hide labelled attacks from a model
    Attack(attack::Args),
    /// Prove how many signals it takes to hide labelled attacks
    Certify(certify::Args),
    /// Search for better settings and write them as a config
    Tune(tune::Args),
    /// Reproduce a paper's tables and figures
    Reproduce(reproduce::Args),
    /// Publish a history file over MQTT as a plant would
    Replay(replay::Args),
    /// Wrap and calibrate a model that was trained elsewhere
    Import(import::Args),
    /// Show every agent's alarms in a browser, keep them, and forward them
    Console(Box<console::Args>),
    /// Add a user of the console, or change their password
    Password(password::Args),
    /// Make a key pair for signing models or commands
    Keygen(keygen::Args),
    /// Sign a model, so that agents with the public key will load it
    Sign(sign::Args),
    #[command(flatten)]
    Manual(levee_agent::manual::Command),
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    levee_agent::program::run(|| match command {
        Command::Demo(args) => demo::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Train(args) => train::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Score(args) => score::run(args),
        Command::Evaluate(args) => evaluate::run(args),
        Command::Attack(args) => attack::run(args),
        Command::Certify(args) => certify::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Reproduce(args) => reproduce::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Import(args) => import::run(args),
        Command::Console(args) => console::run(*args),
        Command::Password(args) => password::run(args),
        Command::Keygen(args) => keygen::run(args),
        Command::Sign(args) => sign::run(args),
        Command::Manual(command) => command.run(Cli::command()),
    })
}
