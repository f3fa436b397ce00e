//! One thing that a model verifies about the plant.

use serde::{Deserialize, Serialize};

use crate::Evidence;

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

    /// Where this value stands in a model's input.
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
    /// The values that the gate reads.
    pub fn taps(self) -> impl Iterator<Item = Tap> {
        (0..=usize::from(self.when != When::On)).map(move |lag| Tap { signal: self.signal, lag })
    }

    #[inline]
    pub(crate) fn applies_to(self, input: &[f32], signals: usize) -> bool {
        self.applies(|tap| input[input.len() - (tap.lag + 1) * signals + tap.signal])
    }

    /// Whether the second band applies, given what each tap reads.
    #[inline]
    pub fn applies(self, read: impl Fn(Tap) -> f32) -> bool {
        let is_on = |lag| read(Tap { signal: self.signal, lag }) > self.above;
        match self.when {
            When::On => is_on(0),
            When::Starts => is_on(0) & !is_on(1),
            When::Stops => !is_on(0) & is_on(1),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The signal that the check predicts. Its output then rises by 1 for each `scale` that the signal is too high.
    pub target: Option<usize>,
    pub scale: f32,
    /// Every value that the output depends on, the target and the gate included.
    pub support: Vec<Tap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    pub evidence: Evidence,
}

impl Check {
    /// The single check of an autoencoder or classifier: it reads every signal and fails above `threshold`.
    pub fn over_all(signals: usize, threshold: f32) -> Self {
        let support = (0..signals).map(Tap::now).collect();
        Self { target: None, scale: 1.0, support, gate: None, evidence: Evidence::Instant { threshold } }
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
