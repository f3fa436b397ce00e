//! Matches each arriving name to one of the model's signals.
//!
//! A full name is its source (the topic, or the Sparkplug node and device) and its name in the payload. It matches the
//! signal whose name is its longest suffix, so `plant/Ch1.PLC1.L_T1` is `PLC1.L_T1` if there is one, and else `L_T1`.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hasher};

use anyhow::{Result, bail};
use foldhash::HashMap;
use foldhash::quality::RandomState;
use levee_shared::manifest::MAX_SIGNALS;
use levee_shared::{Signal, SignalIndex, nearest_names, words};

use super::MAX_NAME_BYTES;

/// The cache of matches is cleared when it reaches this size.
const MAX_CACHED_NAMES: usize = 50_000;
const MAX_MATCHED_NAMES: usize = 4;
/// The separators of MQTT topics, OPC item names and Windows historians.
const SEPARATORS: [char; 3] = ['/', '.', '\\'];

/// The hash of a source's name, or of a full name.
pub(super) type Id = u64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Match {
    pub name: Id,
    pub signal: usize,
    /// Two for each unused leading part of the name in the payload, plus one if the case differs. The lowest wins.
    pub distance: usize,
}

/// What is known of a full name that matches no signal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnmatchedName {
    /// Where the name in the payload begins.
    pub own_start: usize,
    pub sends_words: bool,
}

pub(super) struct Names {
    index: SignalIndex,
    hasher: RandomState,
    cache: HashMap<Id, Option<Match>>,
    /// For each signal, the name that it is expected under.
    pub wanted: Vec<String>,
    /// For each signal, the first few full names that matched it.
    pub matched: Vec<BTreeSet<String>>,
    pub unmatched_names: BTreeMap<String, UnmatchedName>,
}

impl Names {
    pub fn new(signals: &[Signal], mapping: &[(String, String)]) -> Result<Self> {
        let mut wanted: Vec<_> = signals.iter().map(|signal| signal.name.clone()).collect();
        let own_names = SignalIndex::new(signals);
        for (signal, name) in mapping {
            let Some(position) = own_names.find(signal) else {
                let nearest = nearest_names(signal, signals.iter().map(|signal| signal.name.as_str()));
                let hint = if nearest.is_empty() { String::new() } else { format!(" (nearest: {nearest:?})") };
                bail!("cannot map {signal:?} to {name:?}: the model has no signal {signal:?}{hint}");
            };
            name.clone_into(&mut wanted[position]);
        }
        let mut index = SignalIndex::default();
        let measured = || wanted.iter().enumerate().filter(|&(position, _)| signals[position].is_measured());
        measured().for_each(|(position, name)| index.insert(&normalise(name), position));
        measured().for_each(|(position, name)| index.insert(name, position));
        if let Some((_, name)) = measured().find(|&(position, name)| index.find(name) != Some(position)) {
            bail!("two signals are mapped to {name:?}; give each its own name");
        }
        let (hasher, cache, unmatched_names) = Default::default();
        Ok(Self { index, hasher, cache, wanted, matched: vec![BTreeSet::new(); signals.len()], unmatched_names })
    }

    pub fn identify(&self, source: &str) -> Id {
        self.hasher.hash_one(source)
    }

    #[inline(always)]
    pub fn find(&mut self, source: (Id, &str), name: &str, text: Option<&str>) -> Option<Match> {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name.as_bytes());
        hasher.write_u64(source.0);
        let id = hasher.finish();
        match self.cache.get(&id) {
            Some(&found) => found,
            None => self.learn(id, source.1, name, text),
        }
    }

    #[cold]
    fn learn(&mut self, id: Id, source: &str, name: &str, text: Option<&str>) -> Option<Match> {
        if source.len() + name.len() > MAX_NAME_BYTES {
            return None;
        }
        let (full, own_start) = (format!("{source}/{name}"), source.len() + 1);
        let found = suffixes(&full).find_map(|suffix| {
            let signal = self.index.find(suffix).or_else(|| self.index.find(&normalise(suffix)))?;
            let unused = suffixes(name).filter(|own| own.len() > suffix.len()).count();
            let distance = 2 * unused + usize::from(normalise(suffix) != normalise(&self.wanted[signal]));
            Some(Match { name: id, signal, distance })
        });
        match found {
            Some(Match { signal, .. }) if self.matched[signal].len() < MAX_MATCHED_NAMES => {
                self.matched[signal].insert(full);
            }
            None if self.unmatched_names.len() < MAX_SIGNALS => {
                let is_word = |text: &str| text.trim().parse::<f64>().is_err() && !words::is_status(text);
                let sends_words = text.is_some_and(is_word);
                self.unmatched_names.insert(full, UnmatchedName { own_start, sends_words });
            }
            _ => {}
        }
        if self.cache.len() == MAX_CACHED_NAMES {
            self.cache.clear();
        }
        self.cache.insert(id, found);
        found
    }
}

/// Unifies the separators and the two names of a flow field, and removes the quote that is added for spreadsheets.
fn normalise(name: &str) -> String {
    words::flow_field(name.trim_start_matches('\'')).replace(SEPARATORS, "/")
}

/// The name itself, and what follows each separator in it, longest first.
pub(crate) fn suffixes(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(name.match_indices(SEPARATORS).map(|(at, _)| &name[at + 1..]))
}
