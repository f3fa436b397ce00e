//! Which columns mark attacks, and how they spell it.

use anyhow::{Result, bail};
use levee_shared::{Value, words};

use crate::names::{is_among, means};
use crate::notes::quoted;
use crate::{Label, Options};

/// The first of these that a file has gives its labels.
const NAMES: &[&str] = &[
    "attflag",
    "label",
    "labels",
    "attacklabel",
    "normalattack",
    "attack",
    "isattack",
    "anomaly",
    "isanomaly",
    "anomalous",
];
/// These mark something about attacks too, so they are never signals.
const RELATED: &[&str] =
    &["changepoint", "attacktype", "attackcat", "attackid", "attackname", "attackp1", "attackp2", "attackp3"];

const NORMAL: &[&str] = &["normal", "benign", "natural", "noattack", "ok", "false", "f", "no", "n"];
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

/// How strong a claim a column or tag has to give the labels; the lowest wins.
pub fn claim(name: &str, options: &Options) -> Option<usize> {
    match &options.label {
        Some(label) => means(label, name).then_some(usize::from(label != name)),
        None if options.labels.is_some() || options.ignores(name) => None,
        None => NAMES.iter().position(|&known| is_among(&[known], name)),
    }
}

/// Whether the name is that of a label, in use or not.
pub fn is_label(name: &str, options: &Options) -> bool {
    claim(name, options).is_some() || is_among(NAMES, name) || is_among(RELATED, name)
}

pub fn read(value: Value<'_>) -> Result<Label> {
    let spelling = match value {
        Value::Number(0.0) => return Ok(Label::Normal),
        Value::Number(1.0) => return Ok(Label::Attack),
        Value::Number(-999.0) | Value::Bad => return Ok(Label::Unknown),
        Value::Text(text) if is_among(NORMAL, text) => return Ok(Label::Normal),
        Value::Text(text) if is_among(ATTACK, text) => return Ok(Label::Attack),
        Value::Text(text) if is_among(UNKNOWN, text) || is_blank(text) => return Ok(Label::Unknown),
        Value::Text(text) => quoted(text),
        Value::Number(number) => number.to_string(),
    };
    bail!(
        "{spelling} is not a known label; write 0 or normal, 1 or attack, and -999 where it is unknown, \
         or name the right column with --label and leave this one out with --ignore"
    )
}

/// A historian's `Bad` is no value, but as a label it could mean an attack.
fn is_blank(text: &str) -> bool {
    words::is_unset(text) || (words::is_status(text) && !is_among(&["bad", "none"], text))
}
