//! Collects what a decoder finds in one message, and matches the names in it to signals.

use std::time::Duration;

use foldhash::HashSet;
use levee_shared::{Kind, Signal, Time, Value, words};

use super::Publication;
use super::names::{Id, Match, Names};

/// The most states that a recording learns for one signal.
const MAX_LEARNED_STATES: usize = 256;
const MAX_CACHED_MATCHES: usize = 1 << 15;
const MAX_SHOWN_BYTES: usize = 40;

/// A decoded value for one of the model's signals, which `Feeds` has yet to accept.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub found: Match,
    pub source: Id,
    pub value: f64,
    pub time: Option<Time>,
}

pub(super) struct Sink {
    pub signals: Vec<Signal>,
    pub names: Names,
    /// Whether a word that a category does not know becomes a new state of it.
    pub learns_states: bool,
    source: (Id, String),
    /// The source and match for each node of a JSON template. Categories are not cached: their numbers need encoding.
    match_cache: Vec<Option<(Id, Match)>>,
    pub uptime: Duration,
    pub candidates: Vec<Candidate>,
    pub has_unmatched: bool,
    /// Sources that the message came from, even if they had no value to report.
    pub heard: Vec<Id>,
    /// Sources whose earlier values no longer hold.
    pub ended: HashSet<Id>,
    /// Sources that may have died.
    pub suspended: Vec<Id>,
    pub requests: Vec<Publication>,
    pub warnings: Vec<String>,
    pub rejection: Rejection,
}

/// The latest text that came for a signal and is not a valid value of it.
#[derive(Default)]
pub(super) struct Rejection {
    pub signal: usize,
    pub text: String,
    pub uptime: Option<Duration>,
}

impl Sink {
    pub fn new(signals: Vec<Signal>, names: Names) -> Self {
        Self {
            signals,
            names,
            learns_states: false,
            source: Default::default(),
            match_cache: Vec::new(),
            uptime: Duration::ZERO,
            candidates: Vec::new(),
            has_unmatched: false,
            heard: Vec::new(),
            ended: HashSet::default(),
            suspended: Vec::new(),
            requests: Vec::new(),
            warnings: Vec::new(),
            rejection: Rejection::default(),
        }
    }

    pub fn start_message(&mut self, uptime: Duration) {
        (self.uptime, self.has_unmatched) = (uptime, false);
        self.candidates.clear();
        self.heard.clear();
        self.ended.clear();
        self.suspended.clear();
        self.requests.clear();
        self.warnings.clear();
    }

    /// Sets the source of the values that follow.
    pub fn enter(&mut self, source: &str) {
        self.source.0 = self.names.identify(source);
        source.clone_into(&mut self.source.1);
        self.heard.push(self.source.0);
    }

    pub fn end(&mut self, source: &str) {
        let source = self.names.identify(source);
        self.candidates.retain(|candidate| candidate.source != source);
        self.ended.insert(source);
    }

    pub fn suspend(&mut self, source: &str) {
        self.suspended.push(self.names.identify(source));
    }

    #[inline(always)]
    pub fn put(&mut self, name: &str, value: Value<'_>, time: Option<Time>) {
        self.push_value(name, value, time);
    }

    /// Like [`Self::put`], but also caches the match for the node at `index`, until [`Self::clear_match_cache`].
    pub fn put_and_cache(&mut self, index: usize, name: &str, value: Value<'_>, time: Option<Time>) {
        if let Some(found) = self.push_value(name, value, time)
            && index < MAX_CACHED_MATCHES
            && self.signals[found.signal].kind != Kind::Category
        {
            self.match_cache.resize(self.match_cache.len().max(index + 1), None);
            self.match_cache[index] = Some((self.source.0, found));
        }
    }

    /// Puts a number by the cached match for `index`, which saves a lookup. Returns false if there is none.
    #[inline(always)]
    pub fn put_cached(&mut self, index: usize, value: f64, time: Option<Time>) -> bool {
        match self.match_cache.get(index) {
            Some(&Some((source, found))) if source == self.source.0 => {
                self.candidates.push(Candidate { found, source, value, time });
                true
            }
            _ => false,
        }
    }

    pub fn clear_match_cache(&mut self) {
        self.match_cache.clear();
    }

    #[inline(always)]
    fn push_value(&mut self, name: &str, value: Value<'_>, time: Option<Time>) -> Option<Match> {
        let text = if let Value::Text(text) = value { Some(text) } else { None };
        let found = self.names.find((self.source.0, &self.source.1), name, text);
        self.has_unmatched |= found.is_none();
        let found = found?;
        let signal = &mut self.signals[found.signal];
        let value = match value {
            Value::Number(number) if signal.kind != Kind::Category => number,
            _ if self.learns_states => encode_or_learn(signal, value),
            _ => signal.encode(value),
        };
        if let Some(text) = text.filter(|text| value.is_nan() && !text.is_empty() && words::number(text).is_none()) {
            text[..text.floor_char_boundary(MAX_SHOWN_BYTES)].clone_into(&mut self.rejection.text);
            (self.rejection.signal, self.rejection.uptime) = (found.signal, Some(self.uptime));
        }
        self.candidates.push(Candidate { found, source: self.source.0, value, time });
        Some(found)
    }

    /// Puts a value that is named by its topic. Topics with the same parent count as one source.
    pub fn put_topic(&mut self, topic: &str, value: Value<'_>, time: Option<Time>) {
        let (source, name) = topic.rsplit_once('/').unwrap_or(("", topic));
        self.enter(source);
        self.put(name, value, time);
    }

    pub fn count(&self) -> usize {
        self.candidates.len()
    }

    /// Marks as bad the values put since [`Self::count`] was `first`.
    pub fn mark_bad_from(&mut self, first: usize) {
        self.candidates[first..].iter_mut().for_each(|candidate| candidate.value = f64::NAN);
    }

    /// Gives a time to the values put since [`Self::count`] was `first`.
    pub fn stamp_from(&mut self, first: usize, time: Time) {
        self.candidates[first..].iter_mut().for_each(|candidate| candidate.time = Some(time));
    }
}

fn encode_or_learn(signal: &mut Signal, value: Value<'_>) -> f64 {
    if signal.kind == Kind::Category
        && signal.states.len() < MAX_LEARNED_STATES
        && signal.encode(value) == Signal::UNSEEN
    {
        match value {
            Value::Text(text) if text.len() <= super::MAX_NAME_BYTES && !words::is_status(text) => {
                signal.states.push(text.trim().to_owned());
            }
            Value::Number(number) => signal.states.push(number.to_string()),
            _ => {}
        }
    }
    signal.encode(value)
}
