//! A check: one thing that a model verifies about the plant, the values that it reads, and its kind of evidence.

use serde::{Deserialize, Serialize};

use crate::{Evidence, Priority};

/// A signal, `lag` frames ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(usize, usize)", into = "(usize, usize)")]
pub struct Tap {
    pub signal: usize,
    pub lag: usize,
}

impl Tap {
    pub const fn now(signal: usize) -> Self {
        Self { signal, lag: 0 }
    }

    /// The index of this value in a model's input.
    pub const fn position(self, window: usize, signals: usize) -> usize {
        (window - 1 - self.lag) * signals + self.signal
    }
}

impl From<(usize, usize)> for Tap {
    fn from((signal, lag): (usize, usize)) -> Self {
        Self { signal, lag }
    }
}

impl From<Tap> for (usize, usize) {
    fn from(tap: Tap) -> Self {
        (tap.signal, tap.lag)
    }
}

/// A two-state signal, such as a pump's, that decides which of two bands a check's residual must stay in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub signal: usize,
    /// The signal is on above this value.
    pub above: f32,
    pub when: When,
}

/// When the second band applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    On,
    Starts,
    Stops,
}

impl Gate {
    /// Whether it applies only in the frame in which its signal switches.
    pub fn is_switching_rule(self) -> bool {
        self.when != When::On
    }

    /// The values that the gate reads.
    pub fn taps(self) -> impl Iterator<Item = Tap> {
        (0..=usize::from(self.is_switching_rule())).map(move |lag| Tap { signal: self.signal, lag })
    }

    #[inline]
    pub(crate) fn applies_to(self, input: &[f32], signals: usize) -> bool {
        self.applies(|tap| input[input.len() - (tap.lag + 1) * signals + tap.signal])
    }

    /// Whether the second band applies, given what each tap reads.
    #[inline(always)]
    pub fn applies(self, read: impl Fn(Tap) -> f32) -> bool {
        let is_on = |lag| read(Tap { signal: self.signal, lag }) > self.above;
        match self.when {
            When::On => is_on(0),
            When::Starts => is_on(0) & !is_on(1),
            When::Stops => !is_on(0) & is_on(1),
        }
    }
}

/// What a check's residual means, which decides how a failure is judged and worded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// Matches a prediction from other signals, or from its own past.
    #[default]
    Relation,
    /// Stays within its training range, in each state of the gate.
    Range,
    /// Stays at the value that it nearly always has, as a standby pump does.
    Idle,
    /// Stays near its own recent level.
    Step,
    /// Changes, over a long window, by what other signals say flows in and out.
    Balance,
    /// Keeps each value for a usual time.
    Dwell,
    /// Obeys a limit or a rule that the engineer has written.
    Rule,
}

/// A limit or a rule from the plant file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub text: String,
    pub priority: Priority,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    #[serde(default)]
    pub form: Form,
    /// The signal that the check predicts. The output rises by 1 for each `scale` by which that signal is too high.
    pub target: Option<usize>,
    pub scale: f32,
    /// Every value that the output depends on, the target and the gate included.
    pub support: Vec<Tap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    pub evidence: Evidence,
    /// The number of failing frames after which the check goes standing; `None` for never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patience: Option<u32>,
    /// For a switching rule, which is tested only at a switch: the frames for which its alarm waits for the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
}

impl Check {
    /// The single check of an autoencoder or classifier: it reads every signal and fails above `threshold`.
    pub fn over_all(signals: usize, threshold: f32) -> Self {
        let support = (0..signals).map(Tap::now).collect();
        let evidence = Evidence::Instant { threshold };
        Self {
            form: Form::Relation,
            target: None,
            scale: 1.0,
            support,
            gate: None,
            evidence,
            patience: None,
            hold: None,
            rule: None,
        }
    }

    pub fn is_on_one_signal(&self) -> bool {
        self.support.iter().all(|tap| Some(tap.signal) == self.target)
    }

    /// Whether the second band applies, given a model's input of frames that are `signals` wide.
    #[inline]
    pub fn is_gated(&self, input: &[f32], signals: usize) -> bool {
        self.gate.is_some_and(|gate| gate.applies_to(input, signals))
    }

    /// The signals of the support, in order, each once.
    pub fn signals(&self) -> Vec<usize> {
        let mut signals: Vec<_> = self.support.iter().map(|tap| tap.signal).collect();
        signals.sort_unstable();
        signals.dedup();
        signals
    }
}
