//! How both binaries log, report an error and exit.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use log::Level;

pub fn run(command: impl FnOnce() -> Result<()>) -> ExitCode {
    start_logging();
    match command() {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// As when the output goes to `head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn start_logging() {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("LEVEE_LOG", "levee=info"))
        .format(|out, record| match record.level() {
            Level::Error => writeln!(out, "error: {}", record.args()),
            Level::Warn => writeln!(out, "warning: {}", record.args()),
            _ => writeln!(out, "{}", record.args()),
        })
        .init();
}
