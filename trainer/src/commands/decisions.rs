//! `levee train --decisions`: applies operators' decisions, from an agent's log, to the training data.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use levee_agent::decisions::{self, Outage, Subject};
use levee_history::counted;
use levee_shared::SignalIndex;

use crate::config::Config;
use crate::models::TrainingSet;

/// Leaves out values that were shelved or in maintenance, and marks accepted alarms as normal. Returns summary lines.
pub fn apply(
    path: &Path,
    groups: &BTreeMap<String, Vec<usize>>,
    data: &mut TrainingSet,
    config: &mut Config,
) -> Result<Vec<String>> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let log = decisions::parse(&text);
    let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).count();
    ensure!(log.len() == lines, "{} is not as `levee-agent decisions --export` writes it", path.display());
    let (index, frames, mut notes) = (SignalIndex::new(&data.signals), &mut data.frames, Vec::new());

    for Outage { subject, since, until } in decisions::outages(&log) {
        let during: Vec<_> = (0..frames.len()).filter(|&frame| (since..until).contains(&frames.times[frame])).collect();
        let (name, signals) = match &subject {
            _ if during.is_empty() => continue,
            Subject::Signal(name) => (name.as_str(), Vec::from_iter(index.find(name))),
            Subject::Group(name) => {
                let group = groups
                    .get(name)
                    .with_context(|| format!("the group {name:?} needs the plant file; pass --plant"))?;
                (name.as_str(), group.clone())
            }
            Subject::Plant => ("the plant", (0..frames.width).collect()),
        };
        during.iter().for_each(|&frame| signals.iter().for_each(|&signal| frames.row_mut(frame)[signal] = f32::NAN));
        let count = counted(during.len(), "frame");
        notes.push(format!("Left out, as it was shelved or in maintenance: {name}, for {count} from {since:.0}."));
    }
    let accepted = decisions::acceptances(&log);
    // If an alarm was still open when it was accepted, the change lasted at least until the decision.
    config.consistency.normal.extend(accepted.iter().map(|(decision, it)| [it.onset, it.end.unwrap_or(decision.time)]));
    notes.push(format!("Taken as normal, as operators accepted: {}.", counted(accepted.len(), "alarm")));
    Ok(notes)
}
