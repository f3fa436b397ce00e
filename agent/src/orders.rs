//! Turns an operator's order into a decision, or says why it cannot be obeyed.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use levee_protocol::command::{Order, Request};
use levee_shared::{Manifest, Time, nearest_names};

use crate::decisions::{Action, Decision, MAX_OUTAGE, Subject, acceptances, outages, read};
use crate::detector::Detector;
use crate::journal;

/// `detectors` is used only to validate the names in a shelving or maintenance order.
pub fn decide(order: Order, state_folder: &Path, detectors: &[Detector], now: Time) -> Result<Decision> {
    let Order { by, reason, mut detector, request } = order;
    let log = read(state_folder)?;
    let is_in_force = |subject: Subject| {
        let own = log.iter().filter(|decision| detector.as_ref().is_none_or(|only| decision.is_for(only)));
        outages(own).iter().any(|outage| outage.subject == subject && outage.is_in_force(now))
    };
    let action = match request {
        Request::Accept { alarm } => {
            let (own, acceptance) = journal::Folder::within(state_folder).acceptance(&alarm, &log)?;
            detector = Some(own);
            Action::Accept(acceptance)
        }
        Request::Unaccept { alarm: id } => {
            let accepted = acceptances(&log).into_iter().find(|(_, acceptance)| acceptance.id == id);
            let (earlier, _) =
                accepted.with_context(|| format!("{id:?} is not accepted; `levee-agent decisions` lists what is"))?;
            detector = earlier.detector.clone();
            Action::Unaccept { id }
        }
        Request::Shelve { signal, seconds } => {
            let manifests = manifests(detectors, detector.as_deref())?;
            let signals = manifests.iter().flat_map(|manifest| &manifest.signals);
            verify("signal", &signal, signals.map(|signal| signal.name.as_str()).collect())?;
            Action::Shelve { signal, until: end_of(seconds, now)? }
        }
        Request::Unshelve { signal } => {
            ensure!(is_in_force(Subject::Signal(signal.clone())), "{signal} is not shelved");
            Action::Unshelve { signal }
        }
        Request::Maintenance { group, seconds } => {
            let manifests = manifests(detectors, detector.as_deref())?;
            if let Some(group) = &group {
                let groups = manifests.iter().flat_map(|manifest| manifest.groups.keys());
                verify("group", group, groups.map(String::as_str).collect())?;
            }
            Action::Maintenance { group, until: end_of(seconds, now)? }
        }
        Request::EndMaintenance { group } => {
            ensure!(is_in_force(Subject::of_maintenance(&group)), "no such maintenance is under way");
            Action::EndMaintenance { group }
        }
    };
    Ok(Decision { time: now, by, reason, detector, action })
}

fn manifests<'a>(detectors: &'a [Detector], only: Option<&str>) -> Result<Vec<&'a Manifest>> {
    let chosen = detectors.iter().filter(|detector| only.is_none_or(|only| only == detector.name()));
    let manifests: Vec<_> = chosen.map(|detector| &**detector.model().manifest()).collect();
    match only {
        Some(only) if manifests.is_empty() => bail!("there is no detector {only}"),
        _ => Ok(manifests),
    }
}

/// Refuses a name that none of the models has.
fn verify(what: &str, name: &str, names: Vec<&str>) -> Result<()> {
    match nearest_names(name, names.iter().copied()).first() {
        _ if names.contains(&name) => Ok(()),
        Some(nearest) => bail!("no model has a {what} {name}; did you mean {nearest}?"),
        None => bail!("no model has a {what} {name}"),
    }
}

fn end_of(seconds: u64, now: Time) -> Result<Time> {
    let length = Duration::from_secs(seconds);
    ensure!(length <= MAX_OUTAGE, "checks can be set aside for at most 30 days");
    Ok(now + length)
}
