//! Which columns mark attacks.

mod legend;

use std::collections::BTreeSet;

use crate::Options;
use crate::names::{is_among, means};
use crate::text::Block;
pub use legend::{Legend, Normal};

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

/// Whether a word of its name speaks of labels, and its first rows have only a few codes or words.
pub fn looks_like_one(name: &str, sample: &Block, column: usize) -> bool {
    let mut words = name.split(|letter: char| !letter.is_alphabetic());
    words.any(|word| is_among(&["attack", "label", "lable"], word)) && {
        let values: BTreeSet<_> = (0..sample.rows()).map(|row| sample.spelling(row, column)).collect();
        values.len() <= 4 && values.iter().all(|value| !value.contains('.'))
    }
}
