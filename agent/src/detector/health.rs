//! Tracks a detector's input and how many of its checks can run, and builds its state report.

use std::time::Duration;

use levee_shared::words::{format_duration, list};
use levee_shared::{Manifest, Note, Time};

use crate::decisions::{Outage, Subject};
use crate::event::{AlarmEvent, EventKind, State, StateReport};

/// How many checks ran on the latest frame, or why there is no frame. When `Stalled`, readings do arrive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Coverage {
    #[default]
    NoDataYet,
    Silent {
        since: Time,
    },
    Stalled {
        since: Time,
    },
    SubscriptionRefused,
    ModelFailed,
    Stopped,
    NoCheck,
    SomeChecks,
    EveryCheck,
}

#[derive(Default)]
pub(super) struct Health {
    coverage: Coverage,
    missing: Vec<bool>,
    outages: Vec<Outage>,
    is_drifting: bool,
    /// What is wrong with the input, to explain a lack of data.
    problem: Option<String>,
    notes: Vec<Note>,
    /// Something has changed since the last report.
    pub needs_report: bool,
}

impl Health {
    pub fn new() -> Self {
        Self { needs_report: true, ..Self::default() }
    }

    pub fn coverage(&self) -> Coverage {
        self.coverage
    }

    pub fn has_data(&self) -> bool {
        matches!(self.coverage, Coverage::NoCheck | Coverage::SomeChecks | Coverage::EveryCheck)
    }

    pub fn outages(&self) -> &[Outage] {
        &self.outages
    }

    pub fn set_coverage(&mut self, coverage: Coverage) {
        self.needs_report |= std::mem::replace(&mut self.coverage, coverage) != coverage;
    }

    pub fn set_missing(&mut self, missing: impl ExactSizeIterator<Item = bool>) {
        self.missing.resize(missing.len(), false);
        for (was, is) in self.missing.iter_mut().zip(missing) {
            self.needs_report |= std::mem::replace(was, is) != is;
        }
    }

    pub fn set_outages(&mut self, outages: Vec<Outage>) {
        self.needs_report |= self.outages != outages;
        self.outages = outages;
    }

    /// Returns whether drift has just begun.
    pub fn set_drifting(&mut self, is_drifting: bool) -> bool {
        let has_changed = std::mem::replace(&mut self.is_drifting, is_drifting) != is_drifting;
        self.needs_report |= has_changed;
        has_changed && is_drifting
    }

    /// Returns whether the problem has changed.
    pub fn set_problem(&mut self, problem: Option<String>) -> bool {
        let has_changed = self.problem != problem;
        self.problem = problem;
        self.needs_report |= has_changed;
        has_changed
    }

    /// Returns the texts that are new.
    pub fn set_notes(&mut self, notes: Vec<Note>) -> Vec<String> {
        let added = notes.iter().filter(|note| !self.notes.contains(note)).map(|note| note.text.clone()).collect();
        (self.notes, self.needs_report) = (notes, true);
        added
    }

    pub fn has_full_coverage(&self) -> bool {
        self.coverage == Coverage::EveryCheck && !self.missing.contains(&true)
    }

    fn state(&self, open: &[AlarmEvent]) -> State {
        match self.coverage {
            _ if open.iter().any(AlarmEvent::is_active) => State::Alarm,
            _ if self.is_blind() => State::Blind,
            _ if open.iter().any(|event| event.standing) => State::Degraded,
            _ if self.notes.iter().any(|note| note.is_fault) => State::Degraded,
            _ if self.has_full_coverage() && self.outages.is_empty() => State::Normal,
            _ => State::Degraded,
        }
    }

    fn is_blind(&self) -> bool {
        !matches!(self.coverage, Coverage::SomeChecks | Coverage::EveryCheck)
    }

    /// `open` has the latest event of each open alarm and advisory.
    pub fn report(&self, manifest: &Manifest, model: &str, open: &[AlarmEvent]) -> StateReport {
        let missing =
            manifest.signals.iter().zip(&self.missing).filter(|&(_, &is_missing)| is_missing && self.has_data());
        let missing: Vec<_> = missing.map(|(signal, _)| signal.name.clone()).collect();
        let (state, blind) = (self.state(open), self.is_blind());
        let mut reasons: Vec<_> = open.iter().filter(|event| event.kind == EventKind::Alarm).map(describe).collect();
        if !missing.is_empty() {
            reasons.push(format!("no good value of {}", list(&missing)));
        }
        let (mut shelved, mut maintenance) = (Vec::new(), Vec::new());
        for Outage { subject, until, .. } in &self.outages {
            let (list, name, phrase) = match subject {
                Subject::Signal(name) => (&mut shelved, &name[..], format!("{name} is shelved")),
                Subject::Group(name) => (&mut maintenance, &name[..], format!("{name} is in maintenance")),
                Subject::Plant => (&mut maintenance, "", "the plant is in maintenance".into()),
            };
            list.push(name.to_owned());
            reasons.push(format!("{phrase} until {until:.0}"));
        }
        let is_standing = open.iter().any(|event| event.standing);
        let is_explained = is_standing || !missing.is_empty() || !self.outages.is_empty();
        reasons.extend(self.describe_coverage(state, is_explained, manifest.period));
        reasons.extend(self.notes.iter().map(|note| note.text.clone()));
        reasons.extend(self.problem.clone().filter(|_| !self.has_full_coverage()));
        reasons.extend(self.is_drifting.then(|| "residuals are creeping up: retrain the model".to_owned()));
        let advisories = open.iter().filter(|event| event.kind == EventKind::Advisory);
        let drifted: Vec<_> = advisories.flat_map(AlarmEvent::suspect_names).collect();
        if !drifted.is_empty() {
            reasons.push(format!("drift of {} has been followed past what training saw", list(&drifted)));
        }
        let retrain = self.is_drifting || is_standing || !drifted.is_empty();
        let (reason, model, open) = (reasons.join("; "), model.to_owned(), open.iter().map(Into::into).collect());
        StateReport {
            state,
            reason,
            blind,
            missing,
            shelved,
            retrain,
            model,
            open,
            accepted: Vec::new(),
            maintenance,
            takes_commands: false,
        }
    }

    fn describe_coverage(&self, state: State, is_explained: bool, period: Option<Duration>) -> Option<String> {
        Some(match self.coverage {
            Coverage::NoDataYet => "no data yet".into(),
            Coverage::Silent { since } => format!("no data since {since:.0}"),
            Coverage::Stalled { since } => {
                format!("no new frame since {since:.0}, though readings arrive: their clock may have stopped")
            }
            Coverage::SubscriptionRefused => "the broker refuses the subscription".into(),
            Coverage::ModelFailed => "the model fails to run".into(),
            Coverage::Stopped => "the agent has been stopped".into(),
            Coverage::NoCheck if is_explained => "no check can run".into(),
            Coverage::NoCheck | Coverage::SomeChecks if !is_explained => {
                format!(
                    "waiting for the earlier frames that checks need, which come every {}",
                    format_duration(period?)
                )
            }
            Coverage::EveryCheck if state == State::Normal => "every check holds".into(),
            _ => return None,
        })
    }
}

fn describe(alarm: &AlarmEvent) -> String {
    if alarm.standing {
        return format!("standing alarm since {}: {}", alarm.onset, alarm.reason);
    }
    let naming = if alarm.suspects.is_empty() { "" } else { ", suspecting " };
    format!("alarm since {}{naming}{}", alarm.onset, list(alarm.suspect_names()))
}
