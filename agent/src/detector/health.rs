//! How much of the plant a detector can see, which with its alarm makes its state.

use std::time::Duration;

use levee_shared::words::{list, spell_duration};
use levee_shared::{Manifest, Note, Time};

use crate::decisions::{Outage, Subject};
use crate::event::{AlarmEvent, EventKind, State, StateReport};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    NoDataYet,
    Silent {
        since: Time,
    },
    /// Readings arrive, but make no frame.
    Stalled {
        since: Time,
    },
    SubscriptionRefused,
    ModelFailed,
    Stopped,
    /// What ran on the latest frame.
    NoCheck,
    SomeChecks,
    EveryCheck,
}

pub(super) struct Health {
    view: View,
    missing: Vec<bool>,
    outages: Vec<Outage>,
    is_drifting: bool,
    /// What is wrong with the input, to explain a lack of data.
    problem: Option<String>,
    notes: Vec<Note>,
    /// Something has changed since the last report.
    pub is_news: bool,
}

impl Health {
    pub fn new() -> Self {
        let (missing, outages, notes) = Default::default();
        Self { view: View::NoDataYet, missing, outages, notes, is_drifting: false, problem: None, is_news: true }
    }

    pub fn view(&self) -> View {
        self.view
    }

    pub fn has_data(&self) -> bool {
        matches!(self.view, View::NoCheck | View::SomeChecks | View::EveryCheck)
    }

    pub fn outages(&self) -> &[Outage] {
        &self.outages
    }

    pub fn set_view(&mut self, view: View) {
        self.is_news |= std::mem::replace(&mut self.view, view) != view;
    }

    pub fn set_missing(&mut self, missing: impl ExactSizeIterator<Item = bool>) {
        self.missing.resize(missing.len(), false);
        for (was, is) in self.missing.iter_mut().zip(missing) {
            self.is_news |= std::mem::replace(was, is) != is;
        }
    }

    pub fn set_outages(&mut self, outages: Vec<Outage>) {
        self.is_news |= self.outages != outages;
        self.outages = outages;
    }

    /// Whether drift has just begun.
    pub fn set_drifting(&mut self, is_drifting: bool) -> bool {
        let has_changed = std::mem::replace(&mut self.is_drifting, is_drifting) != is_drifting;
        self.is_news |= has_changed;
        has_changed && is_drifting
    }

    /// Whether it differs from the one before.
    pub fn set_problem(&mut self, problem: Option<String>) -> bool {
        let has_changed = self.problem != problem;
        (self.problem, self.is_news) = (problem, self.is_news || has_changed);
        has_changed
    }

    /// Returns the texts that are new.
    pub fn set_notes(&mut self, notes: Vec<Note>) -> Vec<String> {
        let news = notes.iter().filter(|note| !self.notes.contains(note)).map(|note| note.text.clone()).collect();
        (self.notes, self.is_news) = (notes, true);
        news
    }

    pub fn sees_all(&self) -> bool {
        self.view == View::EveryCheck && !self.missing.contains(&true)
    }

    fn state(&self, open: &[AlarmEvent]) -> State {
        match self.view {
            _ if open.iter().any(AlarmEvent::is_active) => State::Alarm,
            _ if self.is_blind() => State::Blind,
            _ if open.iter().any(|event| event.standing) => State::Degraded,
            _ if self.notes.iter().any(|note| note.is_fault) => State::Degraded,
            _ if self.sees_all() && self.outages.is_empty() => State::Normal,
            _ => State::Degraded,
        }
    }

    fn is_blind(&self) -> bool {
        !matches!(self.view, View::SomeChecks | View::EveryCheck)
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
        reasons.extend(self.describe_view(state, is_explained, manifest.period));
        reasons.extend(self.notes.iter().map(|note| note.text.clone()));
        reasons.extend(self.problem.clone().filter(|_| !self.sees_all()));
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

    fn describe_view(&self, state: State, is_explained: bool, period: Option<Duration>) -> Option<String> {
        Some(match self.view {
            View::NoDataYet => "no data yet".into(),
            View::Silent { since } => format!("no data since {since:.0}"),
            View::Stalled { since } => {
                format!("no new frame since {since:.0}, though readings arrive: their clock may have stopped")
            }
            View::SubscriptionRefused => "the broker refuses the subscription".into(),
            View::ModelFailed => "the model fails to run".into(),
            View::Stopped => "the agent has been stopped".into(),
            View::NoCheck if is_explained => "no check can run".into(),
            View::NoCheck | View::SomeChecks if !is_explained => {
                format!("waiting for the earlier frames that checks need, which come every {}", spell_duration(period?))
            }
            View::EveryCheck if state == State::Normal => "every check holds".into(),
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
