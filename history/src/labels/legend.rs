//! Interprets the text or number in a label cell as normal, attack or unknown.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use levee_shared::{Value, words};

use crate::names::is_among;
use crate::notes::{Notes, quoted};
use crate::{Label, Options};

/// In a file that has one of these words, any other word is taken as the name of an attack.
const NORMAL: &[&str] = &["normal", "benign", "natural", "noattack"];
/// These mean normal too, but say nothing about a file's other words, which could mean `maybe`.
const NO: &[&str] = &["ok", "false", "f", "no", "n"];
#[rustfmt::skip]
const ATTACK: &[&str] = &[
    "attack", "anomaly", "anomalous", "abnormal", "malicious", "fault", "faulty", "intrusion", "true", "t", "yes", "y",
];
const UNKNOWN: &[&str] = &["unknown", "unlabelled", "unlabeled"];

/// A higher number is more likely a count or a placeholder than a kind of attack.
const MAX_KINDS: usize = 64;

/// Whether a file's sample marks normal rows with a word of [`NORMAL`], and whether with 0.
#[derive(Clone, Copy)]
pub struct NormalSpelling {
    is_word: bool,
    is_zero: bool,
}

impl NormalSpelling {
    pub fn among<'a>(mut labels: impl Iterator<Item = Value<'a>> + Clone) -> Self {
        Self {
            is_word: labels.clone().any(|value| matches!(value, Value::Text(text) if is_normal_word(text))),
            is_zero: labels.any(|value| value == Value::Number(0.0)),
        }
    }
}

pub struct Legend {
    /// The values of `--normal-labels`. If there are any, every other label is an attack or unknown.
    explicit: Vec<String>,
    spelling: NormalSpelling,
    /// The labels that were taken for kinds of attack.
    kinds: Mutex<BTreeSet<String>>,
}

impl Legend {
    pub fn new(options: &Options, spelling: &[NormalSpelling]) -> Self {
        let is_word = spelling.iter().any(|normal| normal.is_word);
        let is_zero = spelling.iter().any(|normal| normal.is_zero);
        Self {
            explicit: options.normal_labels.clone(),
            spelling: NormalSpelling { is_word, is_zero },
            kinds: Mutex::default(),
        }
    }

    pub fn note_attack_kinds(&self, notes: &Notes) {
        let kinds = self.kinds();
        if !kinds.is_empty() {
            let kinds = Vec::from_iter(kinds.iter().map(|kind| quoted(kind))).join(", ");
            notes.info(format!("labels that count as attacks (see --normal-labels): {kinds}"));
        }
    }

    pub fn meaning(&self, value: Value<'_>) -> Result<Label> {
        let is_explicit = !self.explicit.is_empty();
        Ok(match value {
            _ if self.explicit.iter().any(|typed| matches_label(typed, value)) => Label::Normal,
            Value::Number(0.0) if !is_explicit => Label::Normal,
            Value::Number(1.0) if !is_explicit => Label::Attack,
            Value::Number(-999.0) | Value::Bad => Label::Unknown,
            Value::Number(number) if is_explicit || self.is_kind_number(number) => self.add_kind(&number.to_string()),
            Value::Text(text) if is_normal_word(text) || (!is_explicit && is_among(NO, text)) => Label::Normal,
            Value::Text(text) if is_among(ATTACK, text) => Label::Attack,
            Value::Text(text) if is_among(UNKNOWN, text) || is_blank(text) => Label::Unknown,
            Value::Text(text) if is_explicit || self.is_kind_name(text) => self.add_kind(text),
            Value::Text(text) => return refuse(&quoted(text)),
            Value::Number(number) => return refuse(&number.to_string()),
        })
    }

    fn is_kind_number(&self, number: f64) -> bool {
        self.spelling.is_zero && number.fract() == 0.0 && (2.0..=MAX_KINDS as f64).contains(&number)
    }

    /// `Nromal`, `Normal (night)` and `None` name no attack, and another script may spell `normal` in any way.
    fn is_kind_name(&self, text: &str) -> bool {
        let could_be_normal = || {
            let text = text.to_ascii_lowercase();
            let resembles = |word: &&str| text.contains(word) || strsim::damerau_levenshtein(&text, word) <= 1;
            NORMAL.iter().any(resembles) || words::is_status(&text) || !text.contains(|c: char| c.is_ascii_lowercase())
        };
        self.kinds().contains(text) || (self.spelling.is_word && !could_be_normal())
    }

    fn add_kind(&self, name: &str) -> Label {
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

fn matches_label(typed: &str, value: Value<'_>) -> bool {
    match value {
        Value::Number(number) => typed.trim().parse() == Ok(number),
        Value::Text(text) => typed.trim().eq_ignore_ascii_case(text),
        Value::Bad => false,
    }
}

fn refuse(label: &str) -> Result<Label> {
    bail!(
        "{label} is not a known label; pass --normal-labels with those that mean normal, so that all others are \
         attacks, or name the right column with --label and leave this one out with --ignore"
    )
}

/// Whether the label is absent. `Bad` and `None` are status text elsewhere, but as labels they may have a meaning.
fn is_blank(text: &str) -> bool {
    words::is_unset(text) || (words::is_status(text) && !is_among(&["bad", "none"], text))
}
