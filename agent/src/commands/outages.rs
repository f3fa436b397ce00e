//! `levee-agent shelve`, `unshelve` and `maintenance`: checks are set aside for a time.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use levee_shared::{Manifest, Time, nearest_names};

use super::place::{Place, Signature, submit};
use crate::daemon::{Clock, Fleet};
use crate::decisions::{self, Action, MAX_OUTAGE, Subject};
use crate::duration;

const NO_REASON: &str = "no reason given";

#[derive(clap::Args)]
struct Common {
    /// Only in this detector [default: every one that it applies to]
    #[arg(long, value_name = "NAME")]
    detector: Option<String>,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Unshelve {
    /// As the model names it
    signal: String,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", default_value = NO_REASON)]
    reason: String,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Shelve {
    /// How long, such as 90m or 2d; at most 30 days
    #[arg(long = "for", value_name = "TIME", value_parser = duration::parse)]
    length: Duration,
    #[command(flatten)]
    rest: Unshelve,
}

#[derive(clap::Args)]
pub struct Maintenance {
    /// How long, such as 90m or 2d; at most 30 days
    #[arg(long = "for", value_name = "TIME", value_parser = duration::parse, required_unless_present = "end")]
    length: Option<Duration>,
    /// End it early
    #[arg(long, conflicts_with = "length")]
    end: bool,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", required_unless_present = "end")]
    reason: Option<String>,
    /// A group of the plant file [default: the whole plant]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn shelve(Shelve { length, rest: Unshelve { signal, reason, common } }: Shelve) -> Result<()> {
    common.verify("signal", &signal, |manifest| manifest.signals.iter().map(|signal| &*signal.name).collect())?;
    common.submit(&reason, Action::Shelve { signal, until: end_of(length)? })
}

pub fn unshelve(Unshelve { signal, reason, common }: Unshelve) -> Result<()> {
    ensure!(common.is_in_force(Subject::Signal(signal.clone()))?, "{signal} is not shelved");
    common.submit(&reason, Action::Unshelve { signal })
}

pub fn maintenance(Maintenance { length, reason, group, common, .. }: Maintenance) -> Result<()> {
    let reason = reason.as_deref().unwrap_or(NO_REASON);
    let Some(length) = length else {
        ensure!(common.is_in_force(Subject::of_maintenance(&group))?, "no such maintenance is under way");
        return common.submit(reason, Action::EndMaintenance { group });
    };
    match (&group, &common.detector) {
        (Some(group), _) => {
            common.verify("group", group, |manifest| manifest.groups.keys().map(|name| &**name).collect())?
        }
        (None, Some(_)) => _ = common.fleet()?,
        (None, None) => {}
    }
    common.submit(reason, Action::Maintenance { group, until: end_of(length)? })
}

fn end_of(length: Duration) -> Result<Time> {
    ensure!(length <= MAX_OUTAGE, "checks can be set aside for at most 30 days");
    Ok(Clock::wall() + length)
}

impl Common {
    /// With only the detectors that the command is about.
    fn fleet(&self) -> Result<Fleet> {
        let mut fleet = Fleet::load(&self.place.config()?)?;
        fleet.detectors.retain(|detector| self.detector.as_ref().is_none_or(|only| only == detector.name()));
        ensure!(!fleet.detectors.is_empty(), "there is no detector {}", self.detector.as_deref().unwrap_or_default());
        Ok(fleet)
    }

    /// Refuses a name that none of the models has.
    fn verify(&self, what: &str, name: &str, names_in: impl Fn(&Manifest) -> Vec<&str>) -> Result<()> {
        let fleet = self.fleet()?;
        let names: Vec<_> = fleet.detectors.iter().flat_map(|detector| names_in(detector.model().manifest())).collect();
        match nearest_names(name, names.iter().copied()).first() {
            _ if names.contains(&name) => Ok(()),
            Some(nearest) => bail!("no model has a {what} {name}; did you mean {nearest}?"),
            None => bail!("no model has a {what} {name}"),
        }
    }

    fn is_in_force(&self, subject: Subject) -> Result<bool> {
        let mut log = decisions::read(&self.place.state_folder()?)?;
        log.retain(|decision| self.detector.as_ref().is_none_or(|only| decision.is_for(only)));
        Ok(decisions::outages(&log).iter().any(|outage| outage.subject == subject && outage.is_in_force(Clock::wall())))
    }

    fn submit(&self, reason: &str, action: Action) -> Result<()> {
        submit(&self.place.state_folder()?, &[self.signature.decide(self.detector.clone(), reason, action)])
    }
}
