//! Derives the outages and acceptances from a log of decisions.

use std::time::Duration;

use levee_shared::Time;

use super::{Acceptance, Action, Decision, MAX_OUTAGE};

/// A period in which checks are set aside, by shelving or for maintenance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub subject: Subject,
    pub since: Time,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Signal(String),
    Group(String),
    Plant,
}

impl Subject {
    pub fn of_maintenance(group: &Option<String>) -> Self {
        group.clone().map_or(Self::Plant, Self::Group)
    }
}

impl Outage {
    /// Setting the clock back to over a minute before the start ends the outage, instead of prolonging it.
    pub fn is_in_force(&self, now: Time) -> bool {
        (self.since - Duration::from_mins(1)..self.until).contains(&now)
    }
}

/// Every outage of non-zero length, including past ones.
pub fn outages<'a>(decisions: impl IntoIterator<Item = &'a Decision>) -> Vec<Outage> {
    let mut outages: Vec<Outage> = Vec::new();
    for Decision { time, action, .. } in decisions {
        let (subject, until) = match action {
            Action::Shelve { signal, until } => (Subject::Signal(signal.clone()), Some(*until)),
            Action::Unshelve { signal } => (Subject::Signal(signal.clone()), None),
            Action::Maintenance { group, until } => (Subject::of_maintenance(group), Some(*until)),
            Action::EndMaintenance { group } => (Subject::of_maintenance(group), None),
            Action::Accept(_) | Action::Unaccept { .. } => continue,
        };
        if let Some(earlier) = outages.iter_mut().rfind(|earlier| earlier.subject == subject) {
            earlier.until = earlier.until.min(*time);
        }
        outages.extend(until.map(|until| Outage { subject, since: *time, until: until.min(*time + MAX_OUTAGE) }));
    }
    outages.retain(|outage| outage.since < outage.until);
    outages
}

/// The acceptances that have not been withdrawn, each with the decision that made it.
pub fn acceptances<'a>(decisions: impl IntoIterator<Item = &'a Decision>) -> Vec<(&'a Decision, &'a Acceptance)> {
    let mut accepted: Vec<(&Decision, &Acceptance)> = Vec::new();
    for decision in decisions {
        match &decision.action {
            Action::Accept(new) if accepted.iter().all(|(_, old)| old.id != new.id) => accepted.push((decision, new)),
            Action::Unaccept { id } => accepted.retain(|(_, acceptance)| acceptance.id != *id),
            _ => {}
        }
    }
    accepted
}
