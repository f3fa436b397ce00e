//! Matches the names of columns and tags to signals and to what the user typed.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use levee_shared::words::{flow_field, list};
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

/// A signal's name as a file has it. In a Zeek log that undoes [`flow_field`].
pub fn as_written(name: &str, is_zeek: bool) -> String {
    let sided = name.replace("src_", "orig_").replace("dst_", "resp_");
    let field = if sided.ends_with("_ip") || sided.ends_with("_port") {
        format!("id.{}", sided.replace("_ip", "_h").replace("_port", "_p"))
    } else {
        sided
    };
    if is_zeek && flow_field(&field) == name { field } else { name.to_owned() }
}

/// For messages: a name that was not found, followed by the most similar names.
pub fn with_nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    match nearest_names(wanted, names).as_slice() {
        [] => wanted.to_owned(),
        nearest => format!("{wanted} (nearest: {})", nearest.join(", ")),
    }
}

/// The positions of the signals that a user has named, in order, each once.
pub fn find_signals(names: &[String], signals: &[Signal]) -> Result<Vec<usize>> {
    let index = SignalIndex::new(signals);
    let find = |name: &String| {
        let measured = signals.iter().filter(|signal| signal.is_measured()).map(|signal| signal.name.as_str());
        let found = index.find(name.trim()).or_else(|| index.find(flow_field(name.trim())));
        found.with_context(|| format!("the model has no measured signal {}", with_nearest(name, measured)))
    };
    let mut found = names.iter().map(find).collect::<Result<Vec<_>>>()?;
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

/// Maps a file's column or tag names to the model's signals. Fails if a measured signal has no match.
pub fn match_signals<'a>(
    names: &[&'a str],
    signals: &[Signal],
    is_zeek: bool,
    map: &[(String, String)],
) -> Result<HashMap<&'a str, usize>> {
    let index = SignalIndex::new(signals);
    let mut sources: Vec<Option<&str>> = vec![None; signals.len()];
    for &name in names {
        if let Some(signal) = index.find(name)
            && (sources[signal].is_none() || signals[signal].name == name)
        {
            sources[signal] = Some(name);
        }
    }
    for (signal, typed) in map {
        let (signal, name) =
            (find_signals(std::slice::from_ref(signal), signals)?[0], names.iter().find(|name| means(typed, name)));
        // A file from before the renaming still has the old name.
        ensure!(
            name.is_some() || sources[signal].is_some(),
            "it has no {}",
            with_nearest(typed, names.iter().copied())
        );
        sources.iter_mut().filter(|source| name.is_some() && source.as_ref() == name).for_each(|source| *source = None);
        sources[signal] = name.copied().or(sources[signal]);
    }
    let matched: HashMap<_, _> = (0..signals.len()).filter_map(|signal| Some((sources[signal]?, signal))).collect();
    let unused = names.iter().filter(|&name| !matched.contains_key(name));
    let unused: Vec<_> = unused.map(|name| as_written(name, is_zeek)).collect();
    let lacking = signals.iter().zip(&sources).filter(|(signal, source)| signal.is_measured() && source.is_none());
    let lacking: Vec<_> = lacking.map(|(signal, _)| as_written(&signal.name, is_zeek)).collect();
    // `list` shows only the first 6 names, and the search for similar names is slow.
    let describe = |(rank, name): (usize, &String)| {
        if rank < 6 { with_nearest(name, unused.iter().map(String::as_str)) } else { String::new() }
    };
    ensure!(
        lacking.is_empty(),
        "it lacks {} of the model's signals: {}; --map pairs a signal with a new name",
        lacking.len(),
        list(lacking.iter().enumerate().map(describe))
    );
    Ok(matched)
}
