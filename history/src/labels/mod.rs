//! Which columns mark attacks.

mod legend;

use crate::Options;
use crate::names::{is_among, means};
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
