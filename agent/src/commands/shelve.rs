//! `levee-agent shelve` and `unshelve`. A running agent takes the change up within a second.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use levee_shared::{Time, nearest_names};

use super::Settings;
use crate::daemon::{Clock, Fleet, state_folder};
use crate::shelves::{self, Shelf};
use crate::{Config, duration};

#[derive(clap::Args)]
pub struct Selection {
    /// As the model names it
    signal: String,
    /// Only in this detector [default: every one that has the signal]
    #[arg(long, value_name = "NAME")]
    detector: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct Args {
    /// How long, such as 90m or 2d; at most 30 days
    #[arg(long = "for", value_name = "TIME", value_parser = duration::parse)]
    length: Duration,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", default_value = "no reason given")]
    reason: String,
    #[command(flatten)]
    selection: Selection,
}

pub fn shelve(Args { length, reason, selection }: Args) -> Result<()> {
    ensure!(length <= shelves::LONGEST, "a signal can be shelved for at most 30 days");
    let (config, since) = (selection.settings.to_config()?, Clock::wall());
    let (signal, until) = (&selection.signal, since + length);
    let detectors = selection.detectors(&config)?;
    let shelf = |detector: &String| Shelf {
        detector: detector.clone(),
        signal: signal.clone(),
        since,
        until,
        reason: reason.clone(),
    };
    selection.replace(&config, since, detectors.iter().map(shelf))?;
    Ok(writeln!(io::stdout(), "{signal} is shelved in {} until {until:.0}", detectors.join(", "))?)
}

pub fn unshelve(selection: Selection) -> Result<()> {
    let removed = selection.replace(&selection.settings.to_config()?, Clock::wall(), [])?;
    ensure!(removed > 0, "{} is not shelved", selection.signal);
    Ok(writeln!(io::stdout(), "{} is watched again", selection.signal)?)
}

impl Selection {
    fn covers(&self, detector: &str) -> bool {
        self.detector.as_ref().is_none_or(|only| only == detector)
    }

    fn detectors(&self, config: &Config) -> Result<Vec<String>> {
        let fleet = Fleet::load(config)?;
        let covered = fleet.detectors.iter().filter(|detector| self.covers(detector.name()));
        let signals: Vec<_> = covered
            .flat_map(|detector| {
                detector.model().manifest().signals.iter().map(|signal| (detector.name(), &*signal.name))
            })
            .collect();
        ensure!(!signals.is_empty(), "there is no detector {}", self.detector.as_deref().unwrap_or_default());
        let holders: Vec<_> =
            signals.iter().filter(|(_, name)| *name == self.signal).map(|&(detector, _)| detector.into()).collect();
        match nearest_names(&self.signal, signals.iter().map(|&(_, name)| name)).first() {
            _ if !holders.is_empty() => Ok(holders),
            Some(nearest) => bail!("no model has a signal {}; did you mean {nearest}?", self.signal),
            None => bail!("no model has a signal {}", self.signal),
        }
    }

    /// Returns how many shelves gave way to the new ones.
    fn replace(&self, config: &Config, now: Time, new: impl IntoIterator<Item = Shelf>) -> Result<usize> {
        let folder = state_folder::locate(config)?;
        ensure!(folder.is_dir(), "no agent has run in {}; give the settings that it runs with", folder.display());
        let mut shelves = shelves::read(&folder, now)?;
        let removed =
            shelves.extract_if(.., |shelf| shelf.signal == self.signal && self.covers(&shelf.detector)).count();
        shelves.extend(new);
        shelves::write(&folder, &shelves)?;
        Ok(removed)
    }
}
