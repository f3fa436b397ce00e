//! Where a decoder puts what it finds in one message.

use std::time::Duration;

use foldhash::HashSet;
use levee_shared::{Kind, Signal, Time, Value, words};

use super::Publication;
use super::names::{Id, Match, Names};

/// The most states that a recording learns for one signal.
const MAX_LEARNED_STATES: usize = 256;
const MAX_PLACES: usize = 1 << 15;
/// In bytes.
const MAX_SHOWN_VALUE: usize = 40;

/// A value of one of the model's signals, not yet screened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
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
    /// The source and the match of each place in a message. Categories are left out, since their numbers need encoding.
    places: Vec<Option<(Id, Match)>>,
    pub uptime: Duration,
    pub offers: Vec<Offer>,
    pub has_strangers: bool,
    /// Sources that spoke, even if they had no value to report.
    pub heard: Vec<Id>,
    /// Sources whose earlier values no longer hold.
    pub ended: HashSet<Id>,
    /// Sources that may have died.
    pub doubted: Vec<Id>,
    pub requests: Vec<Publication>,
    pub warnings: Vec<String>,
    pub rejection: Rejection,
}

/// The latest text that came for a signal and is no value of it.
#[derive(Default)]
pub(super) struct Rejection {
    pub signal: usize,
    pub text: String,
    pub uptime: Option<Duration>,
}

impl Sink {
    pub fn new(signals: Vec<Signal>, names: Names) -> Self {
        let (source, places, uptime, offers, heard, ended, requests) = Default::default();
        Self {
            signals,
            names,
            learns_states: false,
            source,
            places,
            uptime,
            offers,
            has_strangers: false,
            heard,
            ended,
            doubted: Vec::new(),
            requests,
            warnings: Vec::new(),
            rejection: Rejection::default(),
        }
    }

    pub fn start_message(&mut self, uptime: Duration) {
        (self.uptime, self.has_strangers) = (uptime, false);
        self.offers.clear();
        self.heard.clear();
        self.ended.clear();
        self.doubted.clear();
        self.requests.clear();
        self.warnings.clear();
    }

    /// Says where the values that follow come from.
    pub fn enter(&mut self, source: &str) {
        self.source.0 = self.names.identify(source);
        source.clone_into(&mut self.source.1);
        self.heard.push(self.source.0);
    }

    pub fn end(&mut self, source: &str) {
        let source = self.names.identify(source);
        self.offers.retain(|offer| offer.source != source);
        self.ended.insert(source);
    }

    pub fn doubt(&mut self, source: &str) {
        self.doubted.push(self.names.identify(source));
    }

    #[inline(always)]
    pub fn put(&mut self, name: &str, value: Value<'_>, time: Option<Time>) {
        self.offer(name, value, time);
    }

    /// Also remembers the name as that of `place` in the message, until [`Self::forget_places`].
    pub fn put_at(&mut self, place: usize, name: &str, value: Value<'_>, time: Option<Time>) {
        let found = self.offer(name, value, time);
        if let Some(found) =
            found.filter(|found| place < MAX_PLACES && self.signals[found.signal].kind != Kind::Category)
        {
            self.places.resize(self.places.len().max(place + 1), None);
            self.places[place] = Some((self.source.0, found));
        }
    }

    /// Puts a number under the name that is remembered for `place`, if there is one. That spares the search.
    #[inline(always)]
    pub fn put_again(&mut self, place: usize, value: f64, time: Option<Time>) -> bool {
        match self.places.get(place) {
            Some(&Some((source, found))) if source == self.source.0 => {
                self.offers.push(Offer { found, source, value, time });
                true
            }
            _ => false,
        }
    }

    pub fn forget_places(&mut self) {
        self.places.clear();
    }

    #[inline(always)]
    fn offer(&mut self, name: &str, value: Value<'_>, time: Option<Time>) -> Option<Match> {
        let text = if let Value::Text(text) = value { Some(text) } else { None };
        let found = self.names.find((self.source.0, &self.source.1), name, text);
        self.has_strangers |= found.is_none();
        let found = found?;
        let signal = &mut self.signals[found.signal];
        let value = match value {
            Value::Number(number) if signal.kind != Kind::Category => number,
            _ if self.learns_states => encode_or_learn(signal, value),
            _ => signal.encode(value),
        };
        if let Some(text) = text.filter(|text| value.is_nan() && !text.is_empty() && words::number(text).is_none()) {
            text[..text.floor_char_boundary(MAX_SHOWN_VALUE)].clone_into(&mut self.rejection.text);
            (self.rejection.signal, self.rejection.uptime) = (found.signal, Some(self.uptime));
        }
        self.offers.push(Offer { found, source: self.source.0, value, time });
        Some(found)
    }

    /// Puts a value that is named by its topic. Topics with the same parent count as one source.
    pub fn put_topic(&mut self, topic: &str, value: Value<'_>, time: Option<Time>) {
        let (source, name) = topic.rsplit_once('/').unwrap_or(("", topic));
        self.enter(source);
        self.put(name, value, time);
    }

    pub fn count(&self) -> usize {
        self.offers.len()
    }

    /// Marks as bad the values put since [`Self::count`] was `first`.
    pub fn spoil_from(&mut self, first: usize) {
        self.offers[first..].iter_mut().for_each(|offer| offer.value = f64::NAN);
    }

    /// Gives a time to the values put since [`Self::count`] was `first`.
    pub fn stamp_from(&mut self, first: usize, time: Time) {
        self.offers[first..].iter_mut().for_each(|offer| offer.time = Some(time));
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
