//! Which columns mark attacks.

mod legend;

use std::collections::BTreeSet;

use legend::is_normal_word;
pub use legend::{Legend, Normal};
use levee_shared::Signal;

use crate::Options;
use crate::names::{is_among, means};
use crate::text::Block;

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
    "malicious",
    "ismalicious",
    "groundtruth",
];
/// These mark something about attacks too, so they are never signals.
const RELATED: &[&str] =
    &["changepoint", "attacktype", "attackcat", "attackid", "attackname", "attackp1", "attackp2", "attackp3"];

const DOUBTFUL_WORDS: &[&str] =
    &["target", "class", "marker", "truth", "anomaly", "outlier", "angriff", "attaque", "ataque"];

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

/// Whether its first rows have only a few codes or words, and those or a word of its name speak of attacks.
pub fn looks_like_one(name: &str, sample: &Block, column: usize) -> bool {
    let values = || (0..sample.rows()).map(|row| sample.text(row, column));
    (has_word(name, &["attack", "label", "lable"]) || (values().any(is_normal_word) && values().any(is_attack_word)))
        && {
            let values: BTreeSet<_> = (0..sample.rows()).map(|row| sample.spelling(row, column)).collect();
            values.len() <= 4 && values.iter().all(|value| !value.contains('.'))
        }
}

/// Whether a signal of a few states may be a label, though a plant could have such a signal too.
pub fn may_be_one(signal: &Signal) -> bool {
    let has_states = |is_wanted: fn(&str) -> bool| signal.states.iter().any(|state| is_wanted(state));
    signal.is_discrete()
        && (has_word(&signal.name, DOUBTFUL_WORDS) || has_states(is_normal_word) || has_states(is_attack_word))
}

fn is_attack_word(text: &str) -> bool {
    is_among(&["attack", "malicious", "anomaly", "anomalous", "intrusion"], text)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(|letter: char| !letter.is_alphabetic()).any(|word| is_among(words, word))
}
