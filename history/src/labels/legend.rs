//! What each label means.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use levee_shared::{Value, words};

use crate::names::is_among;
use crate::notes::{Notes, quoted};
use crate::{Label, Options};

/// Beside one of these, any other word can only be the name of an attack.
const NORMAL: &[&str] = &["normal", "benign", "natural", "noattack"];
/// Beside one of these, another word could as well be `maybe`.
const NO: &[&str] = &["ok", "false", "f", "no", "n"];
const ATTACK: &[&str] = &[
    "attack",
    "anomaly",
    "anomalous",
    "abnormal",
    "malicious",
    "fault",
    "faulty",
    "intrusion",
    "true",
    "t",
    "yes",
    "y",
];
const UNKNOWN: &[&str] = &["unknown", "unlabelled", "unlabeled"];

/// A higher number is likelier a count, or a code for no value, than a kind of attack.
const MAX_KINDS: usize = 64;

/// How a file's first rows spell normal running.
#[derive(Clone, Copy)]
pub struct Normal {
    is_word: bool,
    is_zero: bool,
}

impl Normal {
    pub fn among<'a>(mut labels: impl Iterator<Item = Value<'a>> + Clone) -> Self {
        Self {
            is_word: labels.clone().any(|value| matches!(value, Value::Text(text) if is_normal_word(text))),
            is_zero: labels.any(|value| value == Value::Number(0.0)),
        }
    }
}

pub struct Legend {
    /// What the user says is normal. If there is any, everything else that is known is an attack.
    told: Vec<String>,
    shown: Normal,
    /// The labels that were taken for kinds of attack.
    kinds: Mutex<BTreeSet<String>>,
}

impl Legend {
    pub fn new(options: &Options, shown: &[Normal]) -> Self {
        let is_word = shown.iter().any(|normal| normal.is_word);
        let is_zero = shown.iter().any(|normal| normal.is_zero);
        Self { told: options.normal_labels.clone(), shown: Normal { is_word, is_zero }, kinds: Mutex::default() }
    }

    /// Says which labels were taken for kinds of attack.
    pub fn note_kinds(&self, notes: &Notes) {
        let kinds = self.kinds();
        if !kinds.is_empty() {
            let kinds = Vec::from_iter(kinds.iter().map(|kind| quoted(kind))).join(", ");
            notes.tell(format!("labels that count as attacks (see --normal-labels): {kinds}"));
        }
    }

    pub fn meaning(&self, value: Value<'_>) -> Result<Label> {
        let is_told = !self.told.is_empty();
        Ok(match value {
            _ if self.told.iter().any(|typed| spells(typed, value)) => Label::Normal,
            Value::Number(0.0) if !is_told => Label::Normal,
            Value::Number(1.0) if !is_told => Label::Attack,
            Value::Number(-999.0) | Value::Bad => Label::Unknown,
            Value::Number(number) if is_told || self.numbers_a_kind(number) => self.kind(&number.to_string()),
            Value::Text(text) if is_normal_word(text) || (!is_told && is_among(NO, text)) => Label::Normal,
            Value::Text(text) if is_among(ATTACK, text) => Label::Attack,
            Value::Text(text) if is_among(UNKNOWN, text) || is_blank(text) => Label::Unknown,
            Value::Text(text) if is_told || self.names_a_kind(text) => self.kind(text),
            Value::Text(text) => return refuse(&quoted(text)),
            Value::Number(number) => return refuse(&number.to_string()),
        })
    }

    fn numbers_a_kind(&self, number: f64) -> bool {
        self.shown.is_zero && number.fract() == 0.0 && (2.0..=MAX_KINDS as f64).contains(&number)
    }

    /// `Nromal`, `Normal (night)` and `None` name no attack, and another script may spell `normal` in any way.
    fn names_a_kind(&self, text: &str) -> bool {
        let could_be_normal = || {
            let text = text.to_ascii_lowercase();
            let resembles = |word: &&str| text.contains(word) || strsim::damerau_levenshtein(&text, word) <= 1;
            NORMAL.iter().any(resembles) || words::is_status(&text) || !text.contains(|c: char| c.is_ascii_lowercase())
        };
        self.kinds().contains(text) || (self.shown.is_word && !could_be_normal())
    }

    fn kind(&self, name: &str) -> Label {
        let mut kinds = self.kinds();
        if kinds.len() < MAX_KINDS && !kinds.contains(name) {
            kinds.insert(name.to_owned());
        }
        Label::Attack
    }

    fn kinds(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.kinds.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn is_normal_word(text: &str) -> bool {
    is_among(NORMAL, text)
}

fn spells(typed: &str, value: Value<'_>) -> bool {
    match value {
        Value::Number(number) => typed.trim().parse() == Ok(number),
        Value::Text(text) => typed.trim().eq_ignore_ascii_case(text),
        Value::Bad => false,
    }
}

fn refuse(spelling: &str) -> Result<Label> {
    bail!(
        "{spelling} is not a known label; pass --normal-labels with those that mean normal, so that all others are \
         attacks, or name the right column with --label and leave this one out with --ignore"
    )
}

/// A historian's `Bad` is no value, but as a label it could mean an attack.
fn is_blank(text: &str) -> bool {
    words::is_unset(text) || (words::is_status(text) && !is_among(&["bad", "none"], text))
}
