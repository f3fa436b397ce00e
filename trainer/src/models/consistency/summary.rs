//! What an engineer should know about a newly trained detector.

use std::ops::Range;
use std::time::Duration;

use levee_agent::duration::spell;
use levee_history::counted;
use levee_shared::{Manifest, Time};

use super::columns::Columns;
use super::coverage::Coverage;
use super::harden::Drills;
use crate::episodes::MOST_ACCOMPLICES;
use crate::models::budget::Budget;

const YEAR: Duration = Duration::from_hours(8_766);
/// A larger plant's table shows only its weakest signals.
const MOST_ROWS: usize = 60;

pub struct Summary<'a> {
    pub manifest: &'a Manifest,
    pub columns: &'a Columns,
    pub times: &'a [Time],
    pub period: Duration,
    pub frames: usize,
    pub budget: Budget,
    pub false_alarms: usize,
    pub incidents: &'a [Range<usize>],
    pub drills: Drills,
    pub coverage: &'a [Coverage],
}

impl Summary<'_> {
    pub fn lines(&self) -> Vec<String> {
        let (signals, checks) =
            (counted(self.manifest.signals.len(), "signal"), counted(self.manifest.checks.len(), "check"));
        let (frames, period) = (self.frames, spell(self.period));
        let mut lines = vec![format!("Learnt {checks} on {signals} from {frames} frames, one every {period}.")];
        let time = |row: usize| self.times[self.columns.frames[row]];
        lines.extend(
            self.incidents
                .iter()
                .map(|rows| format!("Set aside as an incident: {} to {}.", time(rows.start), time(rows.end - 1))),
        );
        let absurd = self.manifest.signals.iter().zip(&self.columns.columns).filter(|(_, column)| column.absurd > 0);
        lines.extend(absurd.map(|(signal, column)| {
            format!("Left out as absurd: {} of the values of {}.", column.absurd, signal.name)
        }));
        lines.extend(self.drills());
        lines.push(self.false_alarms());
        lines.push(String::new());
        lines.extend(self.coverage());
        lines
    }

    fn drills(&self) -> Option<String> {
        let Drills { faults, hidden, checks_added } = self.drills;
        let (accomplices, added) = (MOST_ACCOMPLICES.min(self.coverage.len() - 1), counted(checks_added, "check"));
        (faults > 0 && accomplices > 0).then(|| {
            format!(
                "Hardening added {added} against {hidden} of {faults} made-up faults, \
                 which an attacker could hide with up to {}.",
                counted(accomplices, "more signal")
            )
        })
    }

    fn false_alarms(&self) -> String {
        let Self { budget, false_alarms, .. } = self;
        let allowed = budget.allowed(self.frames, self.period);
        let days = self.period.as_secs_f64() * self.frames as f64 / 86_400.0;
        let a_year = *false_alarms as f64 * YEAR.as_secs_f64() / 86_400.0 / days;
        if allowed < 1.0 {
            format!(
                "False alarms to expect: unknown. Held-out history gave {false_alarms} in {days:.2} days, but that is too short \
                 to promise the budget of {budget}, which takes {:.0} days.",
                days / allowed
            )
        } else if *false_alarms as f64 > allowed {
            format!(
                "False alarms to expect: about {a_year:.0} a year, over the budget of {budget}. \
                 The history shows some states too rarely for any threshold to allow for them."
            )
        } else {
            let rate = if *false_alarms == 0 {
                format!("under one in {days:.0} days")
            } else {
                format!("about {a_year:.1} a year")
            };
            format!("False alarms to expect: {rate}, by held-out history (budget {budget}).")
        }
    }

    fn coverage(&self) -> Vec<String> {
        let name = |signal: usize| self.manifest.signals[signal].name.as_str();
        let varies = |&signal: &usize| !self.columns.columns[signal].is_constant;
        let (mut varying, constant): (Vec<_>, Vec<_>) = (0..self.coverage.len()).partition(varies);
        varying.sort_by_key(|&signal| self.coverage[signal].accomplices.as_ref().map_or(usize::MAX, Vec::len));
        let width = varying.iter().map(|&signal| name(signal).chars().count()).fold("Signal".len(), usize::max);
        let row = |&signal: &usize| {
            let Coverage { unseen_bias, accomplices } = &self.coverage[signal];
            let group = match accomplices.as_deref() {
                None => "more than 5 others".to_owned(),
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
        lines.extend(varying.iter().take(MOST_ROWS).map(row));
        lines.extend(
            (varying.len() > MOST_ROWS)
                .then(|| format!("... and {} better covered signals.", varying.len() - MOST_ROWS)),
        );
        let constant: Vec<_> = constant.into_iter().map(name).collect();
        lines.extend(
            (!constant.is_empty()).then(|| format!("Constant, so any change alarms: {}.", constant.join(", "))),
        );
        lines
    }
}
