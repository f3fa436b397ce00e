//! `levee-agent accept`, `unaccept` and `decisions`: declare an alarm normal, withdraw that, and list the decisions.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use levee_protocol::command::Request;

use super::location::{AgentLocation, Author};
use crate::decisions;

#[derive(clap::Args)]
pub struct Accept {
    /// As `levee-agent alarms` lists them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Why it was normal, for the log
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    author: Author,
    #[command(flatten)]
    location: AgentLocation,
}

#[derive(clap::Args)]
pub struct Unaccept {
    /// As `levee-agent decisions` lists it
    #[arg(value_name = "ID")]
    alarm: String,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", default_value = "no reason given")]
    reason: String,
    #[command(flatten)]
    author: Author,
    #[command(flatten)]
    location: AgentLocation,
}

#[derive(clap::Args)]
pub struct List {
    /// Write them to a file for `levee train --decisions`
    #[arg(long, value_name = "FILE.jsonl")]
    export: Option<PathBuf>,
    #[command(flatten)]
    location: AgentLocation,
}

pub fn accept(Accept { ids, reason, author, location }: Accept) -> Result<()> {
    location.submit(ids.into_iter().map(|alarm| author.order(None, &reason, Request::Accept { alarm })).collect())
}

pub fn unaccept(Unaccept { alarm, reason, author, location }: Unaccept) -> Result<()> {
    location.submit(vec![author.order(None, &reason, Request::Unaccept { alarm })])
}

pub fn list(args: List) -> Result<()> {
    let log = decisions::read(&args.location.state_folder()?)?;
    if let Some(path) = &args.export {
        let lines: String = log.iter().map(|decision| crate::event::to_json(decision) + "\n").collect();
        return super::write_new(path, lines.as_bytes());
    }
    log.iter().try_for_each(|decision| Ok(writeln!(io::stdout(), "{:.0}  {}", decision.time, decision.describe())?))
}
