//! The text that `levee train` prints about a newly trained detector.

use std::cmp::Reverse;
use std::time::Duration;

use levee_history::{Frames, counted};
use levee_shared::words::{format_duration, list};
use levee_shared::{Manifest, Signal};

use super::columns::Columns;
use super::coverage::Coverage;
use super::coverage::MAX_HITTING_SET;
use super::drill::MAX_EXTRA_SIGNALS;
use super::forecast;
use super::forward_replay::ReplayAlarms;
use super::harden::DrillCounts;
use super::incidents::Departure;
use super::screening::Screening;
use super::statistics::{present, runs};

/// A measurement that keeps one value for this share of the history, and is not at rest, is frozen.
const FROZEN_SHARE: f32 = 0.1;
/// A larger plant's table shows only its weakest signals.
const MAX_ROWS: usize = 60;

pub struct Summary<'a> {
    pub manifest: &'a Manifest,
    pub columns: &'a Columns,
    pub history: &'a Frames,
    pub period: Duration,
    pub replay: Option<&'a ReplayAlarms>,
    pub screening: &'a Screening,
    pub drills: DrillCounts,
    pub coverage: &'a [Coverage],
}

impl Summary<'_> {
    pub fn lines(&self) -> Vec<String> {
        let (signals, checks) =
            (counted(self.manifest.signals.len(), "signal"), counted(self.manifest.checks.len(), "check"));
        let (frames, period) = (self.columns.known_rows.len(), format_duration(self.period));
        let mut lines = vec![format!("Learnt {checks} on {signals} from {frames} frames, one every {period}.")];
        lines.extend(self.screening());
        for (signal, column) in self.manifest.signals.iter().zip(&self.columns.columns) {
            let (name, count) = (&signal.name, column.placeholders_removed);
            lines.extend((count > 0).then(|| format!("Left out as absurd: {count} of the values of {name}.")));
        }
        lines.extend(self.drills());
        lines.extend(self.stuck_sensors());
        lines.extend(forecast::lines(self.replay, &self.manifest.signals, self.period));
        lines.push(String::new());
        lines.push(
            "The unseen bias is the largest steady error of a signal, in its units, that raises no alarm.".into(),
        );
        lines.extend(self.coverage());
        lines
    }

    fn screening(&self) -> Vec<String> {
        let Screening { incidents, departures, changes } = self.screening;
        let time = |row: usize| self.history.times[self.columns.frames[row]];
        let mut lines = Vec::new();
        for rows in incidents {
            let own = departures.iter().filter(|departure| rows.contains(&departure.rows.start));
            let (from, to, what) = (time(rows.start), time(rows.end - 1), self.describe(&own.collect::<Vec<_>>()));
            lines.push(format!("Set aside as an incident: {from} to {to}, when {what}."));
        }
        let screened =
            self.screening.change_start().map(|start| (time(start), self.describe(&Vec::from_iter(changes))));
        let replayed = self.replay.and_then(|replay| replay.lasting.clone());
        if let Some((from, what)) = replayed.into_iter().chain(screened).min_by_key(|(from, _)| *from) {
            let to = time(self.columns.rows() - 1);
            lines.push(format!(
                "Learnt as the new normal, since it lasts to the end of the history: from {from}, {what}."
            ));
            lines.push(format!("If that is a fault, pass --exclude {from}..{to}"));
        }
        lines
    }

    /// Names the signal that most of these checks have in common, and says what it did.
    fn describe(&self, departures: &[&Departure]) -> String {
        let name = |signal: usize| &self.manifest.signals[signal].name;
        let blame = |signal: usize| -> usize {
            let weight =
                |one: &&Departure| usize::from(one.signals[0] == signal) + usize::from(one.signals.contains(&signal));
            departures.iter().map(weight).sum()
        };
        let signal = (0..self.manifest.signals.len()).min_by_key(|&signal| Reverse(blame(signal))).unwrap_or(0);
        let simplest =
            departures.iter().filter(|one| one.signals.contains(&signal)).min_by_key(|one| one.signals.len());
        let others = simplest.into_iter().flat_map(|one| &one.signals).filter(|&&other| other != signal);
        match list(others.map(|&other| name(other))).as_str() {
            "" => format!("{} left its usual values", name(signal)),
            others => format!("{} no longer agreed with {others}", name(signal)),
        }
    }

    fn drills(&self) -> Option<String> {
        let DrillCounts { faults, hidden, checks_added } = self.drills;
        let held = MAX_EXTRA_SIGNALS.min(self.coverage.len() - 1) + 1;
        (faults > 0 && held > 1).then(|| {
            format!(
                "An attacker who holds {held} signals could hide {hidden} of {faults} simulated faults. \
                 Hardening added {} to expose them.",
                counted(checks_added, "check")
            )
        })
    }

    /// Measurements that gave one value for a long time in a row. A flow that rests at 0 time and again is not stuck.
    fn stuck_sensors(&self) -> Option<String> {
        let frames = self.columns.known_rows.len() as f32;
        let stuck = |(index, signal): (usize, &Signal)| {
            let values: Vec<_> = present(&self.columns.recorded(index, self.history)).collect();
            let longest = runs(&values).max_by(|a, b| a.frames.total_cmp(&b.frames))?;
            let at_that_value = values.iter().filter(|&&value| value == longest.value).count() as f32;
            let (share, value) = (longest.frames / frames, signal.spell(longest.value));
            // A sensor that has only ever given 0 cannot be told from a switch.
            let may_be_a_sensor = !signal.is_discrete() || signal.max == 0.0;
            let is_stuck = may_be_a_sensor && share >= FROZEN_SHARE && 2.0 * longest.frames > at_that_value;
            is_stuck.then(|| format!("{} at {value} for {:.0}% of the history", signal.name, 100.0 * share))
        };
        let stuck: Vec<_> = self.manifest.signals.iter().enumerate().filter_map(stuck).collect();
        (!stuck.is_empty())
            .then(|| format!("Dead or frozen, unless it is a set-point or on standby: {}.", stuck.join(", ")))
    }

    fn coverage(&self) -> Vec<String> {
        let name = |signal: usize| self.manifest.signals[signal].name.as_str();
        let varies = |&signal: &usize| !self.columns.columns[signal].is_constant;
        let (mut varying, constant): (Vec<_>, Vec<_>) = (0..self.coverage.len()).partition(varies);
        varying.sort_by_key(|&signal| self.coverage[signal].hitting_set.as_ref().map_or(usize::MAX, Vec::len));
        let width = varying.iter().map(|&signal| name(signal).chars().count()).fold("Signal".len(), usize::max);
        let row = |&signal: &usize| {
            let Coverage { unseen_bias, hitting_set } = &self.coverage[signal];
            let group = match hitting_set.as_deref() {
                None => format!("more than {MAX_HITTING_SET} others"),
                Some([]) => "nothing else (weakly covered)".to_owned(),
                Some([only]) => format!("{} (weakly covered)", name(*only)),
                Some(group) => group.iter().map(|&signal| name(signal)).collect::<Vec<_>>().join(", "),
            };
            let decimals = (1.0 - unseen_bias.log10().floor()).clamp(0.0, 9.0) as usize;
            let bias = match unseen_bias.is_finite() {
                true if self.columns.columns[signal].is_discrete => "-".to_owned(),
                true => format!("{unseen_bias:.decimals$}"),
                false => "very large".to_owned(),
            };
            format!("{:width$}  {bias:>11}  {group}", name(signal))
        };
        let heading = format!("{:width$}  Unseen bias  To hide a large bias, an attacker also needs", "Signal");
        let mut lines = Vec::from_iter((!varying.is_empty()).then_some(heading));
        lines.extend(varying.iter().take(MAX_ROWS).map(row));
        lines.extend(
            (varying.len() > MAX_ROWS).then(|| format!("... and {} better covered signals.", varying.len() - MAX_ROWS)),
        );
        let constant: Vec<_> = constant.into_iter().map(name).collect();
        lines.extend(
            (!constant.is_empty()).then(|| format!("Constant, so any change alarms: {}.", constant.join(", "))),
        );
        lines
    }
}
