//! Finds columns and tags by what they are called.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use levee_shared::words::flow_field;
use levee_shared::words::list;
use levee_shared::{Signal, SignalIndex, nearest_names};

/// Whether `name` is one of the lower-case `words`, whatever its case and punctuation.
pub fn is_among(words: &[&str], name: &str) -> bool {
    let letters = || name.chars().filter(|letter| letter.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase());
    words.iter().any(|word| word.chars().eq(letters()))
}

/// Whether a name that the user typed means this column.
pub fn means(typed: &str, name: &str) -> bool {
    flow_field(typed.trim()).eq_ignore_ascii_case(name)
}

/// The position of the column that the user means; an exact spelling comes first.
pub fn position(typed: &str, names: &[String]) -> Option<usize> {
    names.iter().position(|name| name == typed).or_else(|| names.iter().position(|name| means(typed, name)))
}

/// A name that was not found, with those that it may have meant.
pub fn with_nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    match nearest_names(wanted, names).as_slice() {
        [] => wanted.to_owned(),
        nearest => format!("{wanted} (nearest: {})", nearest.join(", ")),
    }
}

/// Which of a model's signals each of a file's names stands for. Every measured signal must have one.
pub fn match_signals<'a>(names: &[&'a str], signals: &[Signal]) -> Result<HashMap<&'a str, usize>> {
    let index = SignalIndex::new(signals);
    let mut sources: Vec<Option<&str>> = vec![None; signals.len()];
    for &name in names {
        if let Some(signal) = index.find(name)
            && (sources[signal].is_none() || signals[signal].name == name)
        {
            sources[signal] = Some(name);
        }
    }
    let matched: HashMap<_, _> = (0..signals.len()).filter_map(|signal| Some((sources[signal]?, signal))).collect();
    let unused = || names.iter().copied().filter(|name| !matched.contains_key(name));
    let lacking = signals.iter().zip(&sources).filter(|(signal, source)| signal.is_measured() && source.is_none());
    let lacking: Vec<_> = lacking.map(|(signal, _)| signal.name.as_str()).collect();
    // Only the first few are shown, and looking for near names is slow.
    let describe = |(rank, name): (usize, &&str)| if rank < 6 { with_nearest(name, unused()) } else { String::new() };
    ensure!(
        lacking.is_empty(),
        "it lacks {} of the model's signals: {}",
        lacking.len(),
        list(lacking.iter().enumerate().map(describe))
    );
    Ok(matched)
}
