//! What one failing check observed and expected, and the sentence that tells an operator.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{DwellFault, Form, Gate, Manifest, Signal, Spell, When, words};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub check: usize,
    /// The value of the check's target, and what the check expected of it, where it has either.
    pub observed: Option<f32>,
    pub expected: Option<f32>,
    /// The end of the normal range that the target has passed, if it has.
    pub limit: Option<f32>,
    /// The departure: in multiples of what the check tolerates, and in multiples of the target's training range.
    pub size: f32,
    pub spans: f32,
    pub is_gated: bool,
    pub gate_value: Option<f32>,
    pub spell: Spell,
}

impl Finding {
    /// One sentence for an operator.
    pub fn describe(&self, manifest: &Manifest) -> String {
        let check = &manifest.checks[self.check];
        let Some(target) = check.target else {
            return "the signals do not fit together as they did in training".into();
        };
        let signal = &manifest.signals[target];
        let (name, observed) = (signal.title(), spell(signal, self.observed));
        let expected = spell(signal, self.expected);
        let condition = check.gate.map(|gate| self.condition(gate, manifest)).unwrap_or_default();
        let inputs = || {
            let others = check.signals().into_iter().filter(|&other| other != target);
            words::list(others.map(|other| &manifest.signals[other].name))
        };
        match check.form {
            Form::Rule => {
                let rule = check.rule.as_ref().map_or("", |rule| &rule.text);
                let gate = check.gate.map(|gate| gate.signal).filter(|&gate| gate != target);
                let other = gate.map(|gate| &manifest.signals[gate]).zip(self.gate_value);
                let other = other.map(|(gate, value)| format!(" and {} is {}", gate.title(), gate.spell(value)));
                format!("{name} is {observed}{}, which breaks the rule \"{rule}\"", other.unwrap_or_default())
            }
            Form::Dwell => self.dwell_reason(signal, manifest.period.unwrap_or_default()),
            Form::Range => {
                format!("{name} is {observed}{condition}; {}", self.normal_range(signal, !condition.is_empty()))
            }
            Form::Idle => format!("{name} is {observed}, where in training it was nearly always {expected}"),
            Form::Step => format!("{name} has stepped from {expected} to {observed}"),
            Form::Balance => format!("{name} is {observed}, and its changes do not add up with {}", inputs()),
            Form::Relation if observed == expected || self.expected.is_none() => {
                let others = if inputs().is_empty() { "its own last values".into() } else { inputs() };
                format!("{name} is {observed}{condition}, and has lately been out of step with {others}")
            }
            Form::Relation if check.is_on_one_signal() => {
                format!("{name} is {observed}, where its last values lead to {expected}")
            }
            Form::Relation => format!("{name} is {observed}{condition}, where {expected} would fit {}", inputs()),
        }
    }

    fn normal_range(&self, signal: &Signal, is_conditional: bool) -> String {
        let usual = self.expected.map_or_else(|| "values".into(), |value| signal.spell(value));
        let then = if is_conditional { " then" } else { "" };
        match self.limit.zip(self.observed) {
            Some((limit, _)) if signal.is_discrete() && is_conditional => {
                format!("in training it was {}{then}", signal.spell(limit))
            }
            Some((limit, observed)) if is_conditional => {
                let side = if observed > limit { "below" } else { "above" };
                format!("in training it was always {side} {}{then}", signal.spell(limit))
            }
            Some((_, observed)) if (signal.min..=signal.max).contains(&observed) => {
                format!("training seldom saw it so far from its usual {usual}")
            }
            Some(_) => format!("training saw {} to {}", signal.spell(signal.min), signal.spell(signal.max)),
            None => format!("it has lately been far from its usual {usual}"),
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

    fn dwell_reason(&self, signal: &Signal, period: Duration) -> String {
        let (name, value) = (signal.title(), spell(signal, self.observed));
        let lasting = |frames: u32| words::format_duration(period.saturating_mul(frames));
        let time = lasting(self.spell.frames);
        match self.spell.fault {
            Some(DwellFault::CutShort(frames)) => {
                format!("{name} went to {value} after only {}, sooner than in training", lasting(frames))
            }
            Some(DwellFault::OutOfOrder) => format!("{name} went to {value} by a step that training never saw"),
            None if signal.is_discrete() => format!("{name} has been {value} for {time}, longer than in training"),
            None => format!("{name} has been frozen at {value} for {time}"),
        }
    }
}

fn spell(signal: &Signal, value: Option<f32>) -> String {
    value.map_or_else(|| "unknown".into(), |value| signal.spell(value))
}
