//! Recognises the column or tag that marks attacks.

mod legend;

use std::collections::BTreeSet;

use legend::is_normal_word;
pub use legend::{Legend, NormalSpelling};
use levee_shared::Signal;

use crate::Options;
use crate::names::{is_among, means};
use crate::text::Block;

/// Names of label columns, in order of preference.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "attflag", "label", "labels", "attacklabel", "normalattack", "attack", "isattack", "anomaly", "isanomaly",
    "anomalous", "malicious", "ismalicious", "groundtruth",
];
/// These mark something about attacks too, so they are never signals.
const RELATED: &[&str] =
    &["changepoint", "attacktype", "attackcat", "attackid", "attackname", "attackp1", "attackp2", "attackp3"];

/// Words that suggest a label, but could be part of a real signal's name.
const AMBIGUOUS_WORDS: &[&str] =
    &["target", "class", "marker", "truth", "anomaly", "outlier", "angriff", "attaque", "ataque"];

/// The rank of a column or tag as the source of labels, or `None` if it cannot be one. The lowest rank wins.
pub fn priority(name: &str, options: &Options) -> Option<usize> {
    match &options.label {
        Some(label) => means(label, name).then_some(usize::from(label != name)),
        None if options.labels.is_some() || options.ignores(name) => None,
        None => NAMES.iter().position(|&known| is_among(&[known], name)),
    }
}

/// Whether the name is that of a label, in use or not.
pub fn is_label(name: &str, options: &Options) -> bool {
    priority(name, options).is_some() || is_among(NAMES, name) || is_among(RELATED, name)
}

/// Whether the column has at most four codes or words in the sample, and they or its name refer to attacks.
pub fn looks_like_label(name: &str, sample: &Block, column: usize) -> bool {
    let values = || (0..sample.rows()).map(|row| sample.text(row, column));
    let refers_to_attacks =
        has_word(name, &["attack", "label", "lable"]) || (values().any(is_normal_word) && values().any(is_attack_word));
    refers_to_attacks && {
        let distinct: BTreeSet<_> = (0..sample.rows()).map(|row| sample.display(row, column)).collect();
        distinct.len() <= 4 && distinct.iter().all(|value| !value.contains('.'))
    }
}

/// Whether a signal of a few states may be a label, though a plant could have such a signal too.
pub fn may_be_label(signal: &Signal) -> bool {
    let has_states = |is_wanted: fn(&str) -> bool| signal.states.iter().any(|state| is_wanted(state));
    signal.is_discrete()
        && (has_word(&signal.name, AMBIGUOUS_WORDS) || has_states(is_normal_word) || has_states(is_attack_word))
}

fn is_attack_word(text: &str) -> bool {
    is_among(&["attack", "malicious", "anomaly", "anomalous", "intrusion"], text)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(|letter: char| !letter.is_alphabetic()).any(|word| is_among(words, word))
}
