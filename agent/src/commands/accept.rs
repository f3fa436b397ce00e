//! `levee-agent accept`, `unaccept` and `decisions`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::place::{Place, Signature, submit};
use crate::decisions::{self, Action};
use crate::journal::Folder;

#[derive(clap::Args)]
pub struct Accept {
    /// As `levee-agent alarms` lists them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Why it was normal, for the log
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    place: Place,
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
    signature: Signature,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct List {
    /// Write them to a file for `levee train --decisions`
    #[arg(long, value_name = "FILE.jsonl")]
    export: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

pub fn accept(args: Accept) -> Result<()> {
    let folder = args.place.state_folder()?;
    let (log, journal) = (decisions::read(&folder)?, Folder::within(&folder));
    let decide = |id: &String| {
        let (detector, acceptance) = journal.acceptance(id, &log)?;
        Ok(args.signature.decide(Some(detector), &args.reason, Action::Accept(acceptance)))
    };
    submit(&folder, &args.ids.iter().map(decide).collect::<Result<Vec<_>>>()?)
}

pub fn unaccept(Unaccept { alarm: id, reason, signature, place }: Unaccept) -> Result<()> {
    let folder = place.state_folder()?;
    let log = decisions::read(&folder)?;
    let accepted = decisions::acceptances(&log).into_iter().find(|(_, acceptance)| acceptance.id == id);
    let (earlier, _) =
        accepted.with_context(|| format!("{id:?} is not accepted; `levee-agent decisions` lists what is"))?;
    submit(&folder, &[signature.decide(earlier.detector.clone(), &reason, Action::Unaccept { id })])
}

pub fn list(args: List) -> Result<()> {
    let log = decisions::read(&args.place.state_folder()?)?;
    if let Some(path) = &args.export {
        let lines: String = log.iter().map(|decision| crate::event::to_json(decision) + "\n").collect();
        return super::write_new(path, lines.as_bytes());
    }
    log.iter().try_for_each(|decision| Ok(writeln!(io::stdout(), "{:.0}  {}", decision.time, decision.describe())?))
}
