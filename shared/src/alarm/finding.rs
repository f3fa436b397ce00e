//! What one failing check found, and that in words.

use serde::{Deserialize, Serialize};

use crate::{DwellFault, Form, Gate, Manifest, Signal, Spell, When, words};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub check: usize,
    /// The value of the check's target, and what the check expected of it, where it has either.
    pub observed: Option<f32>,
    pub expected: Option<f32>,
    pub is_gated: bool,
    pub spell: Spell,
}

impl Finding {
    /// One sentence for an operator.
    pub fn reason(&self, manifest: &Manifest) -> String {
        let check = &manifest.checks[self.check];
        let Some(target) = check.target else {
            return "the signals do not fit together as they did in training".into();
        };
        let signal = &manifest.signals[target];
        let (name, observed) = (&signal.name, spell(signal, self.observed));
        let expected = spell(signal, self.expected);
        let condition = check.gate.map(|gate| self.condition(gate, manifest)).unwrap_or_default();
        let witnesses = || {
            let others = check.signals().into_iter().filter(|&other| other != target);
            words::list(others.map(|other| &manifest.signals[other].name))
        };
        match check.form {
            Form::Dwell => self.dwell_reason(signal),
            Form::Range => format!("{name} is {observed}{condition}, outside the range that training saw"),
            Form::Idle => format!("{name} is {observed}, where in training it was nearly always {expected}"),
            Form::Step => format!("{name} has stepped from {expected} to {observed}"),
            Form::Balance => format!("the changes of {name} do not add up with {}", witnesses()),
            Form::Relation if check.is_on_one_signal() => {
                format!("{name} is {observed}, where its last values lead to {expected}")
            }
            Form::Relation => format!("{name} is {observed}{condition}, where {} point to {expected}", witnesses()),
        }
    }

    fn condition(&self, gate: Gate, manifest: &Manifest) -> String {
        let name = &manifest.signals[gate.signal].name;
        match (gate.when, self.is_gated) {
            (When::On, true) => format!(" while {name} is on"),
            (When::On, false) => format!(" while {name} is off"),
            (When::Starts, true) => format!(" as {name} starts"),
            (When::Stops, true) => format!(" as {name} stops"),
            (When::Starts | When::Stops, false) => String::new(),
        }
    }

    fn dwell_reason(&self, signal: &Signal) -> String {
        let (name, value, frames) = (&signal.name, spell(signal, self.observed), self.spell.frames);
        match self.spell.fault {
            Some(DwellFault::CutShort(frames)) => {
                format!("{name} went to {value} after only {frames} frames, sooner than in training")
            }
            Some(DwellFault::OutOfOrder) => format!("{name} went to {value} by a step that training never saw"),
            None if signal.is_discrete() => {
                format!("{name} has been {value} for {frames} frames, longer than in training")
            }
            None => format!("{name} has been frozen at {value} for {frames} frames"),
        }
    }
}

fn spell(signal: &Signal, value: Option<f32>) -> String {
    value.map_or_else(|| "unknown".into(), |value| signal.spell(value))
}
