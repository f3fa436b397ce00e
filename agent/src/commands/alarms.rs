//! `levee-agent alarms`: open and recent alarms, from the gateway's own journal.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use levee_shared::Change;

use super::location::AgentLocation;
use crate::decisions;
use crate::event::{AlarmEvent, to_json};
use crate::journal::{Entry, Folder};

/// How many cleared alarms are listed without `--all`.
const MAX_CLEARED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Show each event of this alarm
    #[arg(value_name = "ID")]
    alarm: Option<String>,
    /// Write its frames, from before it to after it, as a file that `levee` reads
    #[arg(long, value_name = "FILE.csv", requires = "alarm")]
    export: Option<PathBuf>,
    /// List all that the journal has, and not only the open and the last 20
    #[arg(long, conflicts_with = "alarm")]
    all: bool,
    /// Print events as JSON, one a line
    #[arg(long, conflicts_with = "export")]
    json: bool,
    #[command(flatten)]
    location: AgentLocation,
}

pub fn run(args: Args) -> Result<()> {
    let state_folder = args.location.state_folder()?;
    let (journal, log) = (Folder::within(&state_folder), decisions::read(&state_folder)?);
    let accepted = decisions::acceptances(&log);
    let events = match (&args.alarm, &args.export) {
        (Some(id), Some(path)) => {
            journal.entry(id)?;
            return super::write_new(path, &fs::read(journal.frames(id)).context("the journal has no frames of it")?);
        }
        (Some(id), None) => journal.entry(id)?.events,
        (None, _) => {
            let listed = open_and_recent(journal.entries(), if args.all { usize::MAX } else { MAX_CLEARED });
            listed.iter().map(|entry| if args.json { entry.latest().clone() } else { summary(entry) }).collect()
        }
    };
    if events.is_empty() {
        log::info!("the journal has no alarms");
    }
    for event in &events {
        let is_in_force = accepted.iter().any(|(_, acceptance)| acceptance.id == event.id);
        let is_accepted = if args.alarm.is_some() { event.accepted_by.is_some() } else { is_in_force };
        writeln!(io::stdout(), "{}", if args.json { to_json(event) } else { describe(event, is_accepted) })?;
    }
    Ok(())
}

/// Open alarms come last, so that they stay in view in a terminal.
fn open_and_recent(entries: Vec<Entry>, max_cleared: usize) -> Vec<Entry> {
    let (open, mut cleared): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.latest().is_open());
    cleared.drain(..cleared.len().saturating_sub(max_cleared));
    cleared.into_iter().chain(open).collect()
}

/// An open alarm as it is now, or a cleared one at its worst.
fn summary(entry: &Entry) -> AlarmEvent {
    let latest = entry.latest();
    let shown = AlarmEvent::worst(&entry.events).filter(|_| !latest.is_open()).unwrap_or(latest);
    AlarmEvent { state: latest.state, time: latest.time, ..shown.clone() }
}

fn describe(event: &AlarmEvent, is_accepted: bool) -> String {
    let state = match event.state {
        _ if is_accepted => "accepted",
        Change::Cleared => "cleared",
        _ if event.standing => "standing",
        Change::Raised | Change::Updated => "open",
    };
    let (kind, priority, time, size) = (event.kind.name(), event.priority.name(), event.time, event.size);
    let mut lines = vec![format!("{}  {kind}, {priority}, size {size:.1}, {state} at {time}", event.id)];
    lines.push(format!("    {}", event.reason));
    lines.extend(event.suspects.iter().take(3).map(|suspect| format!("    {}: {}", suspect.signal, suspect.text)));
    // Control characters are removed, so that a name from a file cannot inject terminal escapes.
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}
