//! Tracks which name and source feeds each signal, and whether the signal's last value is still valid.
//!
//! A source that reports by exception sends only changes, so its values hold for as long as it is known to be alive.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use levee_shared::{Reading, Time};

use super::names::Id;
use super::sink::{Candidate, Sink};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Validity {
    /// No value is held: a reading counts only until it is too old.
    #[default]
    Transient,
    /// The value was reported by exception, and its source is alive.
    Held,
    /// The value was retained, or its source fell silent. It is held again once the source proves to be alive.
    Suspended,
}

#[derive(Clone, Copy, Debug, Default)]
struct Feed {
    /// The latest candidate that was accepted, with its own timestamp, and the uptime at which it came.
    last: Option<(Candidate, Duration)>,
    conflict: Option<NameConflict>,
    validity: Validity,
    /// The number of the latest message that had the signal.
    message: u64,
}

impl Feed {
    /// Returns the value to use, which is NaN during a conflict, or `None` if a closer name feeds the signal.
    #[inline]
    fn admit(&mut self, candidate: &Candidate, uptime: Duration, silence: Duration, by_exception: bool) -> Option<f64> {
        if let Some((last, heard)) = &self.last
            && last.found.name != candidate.found.name
            && (self.validity == Validity::Held || uptime.saturating_sub(*heard) <= silence)
        {
            if last.found.distance < candidate.found.distance {
                return None;
            }
            let until = if by_exception { Duration::MAX } else { uptime.saturating_add(silence) };
            let is_tie = last.found.distance == candidate.found.distance;
            let until_stamp = candidate.time.filter(|_| !by_exception).map(|time| time + silence);
            self.conflict =
                is_tie.then_some(NameConflict { sources: [last.source, candidate.source], until, until_stamp });
        }
        self.conflict.take_if(|conflict| conflict.until_stamp.is_some_and(|until| candidate.time > Some(until)));
        let value = if self.has_conflict(uptime) { f64::NAN } else { candidate.value };
        self.last = Some((Candidate { value, ..*candidate }, uptime));
        self.validity = if by_exception { Validity::Held } else { Validity::Transient };
        Some(value)
    }

    #[inline]
    fn has_conflict(&self, uptime: Duration) -> bool {
        self.conflict.is_some_and(|conflict| uptime < conflict.until)
    }

    /// By exception, a timestamp is that of the last change and may be old. It is moved up so as not to rewind time.
    fn restamp(&self, candidate: &Candidate, stamps: MessageTimes) -> Option<Time> {
        let time = candidate.time?;
        match self.last {
            None => stamps.all_known.max(Some(time)),
            Some((last, _)) if last.time == Some(time) => stamps.present.max(Some(time)),
            Some(_) => Some(time),
        }
    }
}

/// Two names match one signal equally well, so neither is used.
#[derive(Clone, Copy, Debug)]
struct NameConflict {
    sources: [Id; 2],
    /// The uptime at which the conflict expires, unless both are heard again. By exception, it never times out.
    until: Duration,
    /// The same in the stream's own time, which runs faster than uptime in a replay or a backlog.
    until_stamp: Option<Time>,
}

pub(super) struct Feeds {
    feeds: Vec<Feed>,
    by_exception: bool,
    /// Whether the format announces deaths, so that silence does not imply one.
    announces_deaths: bool,
    silence: Duration,
    /// When each source was last heard, for those presumed alive.
    alive: HashMap<Id, Duration>,
    pub readings: Vec<Reading>,
    pub lost: Vec<usize>,
    uptime: Duration,
    messages: u64,
}

impl Feeds {
    pub fn new(signals: usize, by_exception: bool, announces_deaths: bool, silence: Duration) -> Self {
        let (alive, readings, lost, uptime) = Default::default();
        let feeds = vec![Feed::default(); signals];
        Self { feeds, by_exception, announces_deaths, silence, alive, readings, lost, uptime, messages: 0 }
    }

    pub fn start(&mut self, uptime: Duration) {
        self.uptime = uptime;
        self.readings.clear();
        self.lost.clear();
    }

    /// Turns the candidates of a live message into readings, in order of time.
    pub fn accept(&mut self, sink: &Sink) {
        let stamps = self.by_exception.then(|| self.stamps(&sink.candidates));
        let (feeds, uptime, silence, by_exception) =
            (&mut self.feeds[..], self.uptime, self.silence, self.by_exception);
        for candidate in &sink.candidates {
            let (signal, feed) = (candidate.found.signal, &mut feeds[candidate.found.signal]);
            let time = stamps.map_or(candidate.time, |stamps| feed.restamp(candidate, stamps));
            if let Some(value) = feed.admit(candidate, uptime, silence, by_exception) {
                self.readings.push(Reading { signal, value, time, by_exception });
            }
        }
        if let Some(stamps) = stamps {
            self.revive_sources(sink, stamps);
        }
        // Readings without a time happen now, which is after all others.
        let order = |reading: &Reading| reading.time.unwrap_or(Time::MAX);
        if !self.readings.is_sorted_by_key(order) {
            self.readings.sort_by_key(order);
        }
    }

    /// Stores the values of a retained message as suspended, until their source proves to be alive.
    pub fn keep_retained(&mut self, candidates: &[Candidate]) {
        for candidate in candidates {
            let feed = &mut self.feeds[candidate.found.signal];
            if self.by_exception && feed.validity == Validity::Transient {
                (feed.last, feed.validity) = (Some((*candidate, self.uptime)), Validity::Suspended);
                self.alive.remove(&candidate.source);
            }
        }
    }

    /// Marks the signals of dead sources as lost.
    pub fn end(&mut self, sources: &HashSet<Id>) {
        if sources.is_empty() {
            return;
        }
        for (signal, feed) in self.feeds.iter_mut().enumerate() {
            feed.conflict.take_if(|conflict| conflict.sources.iter().any(|source| sources.contains(source)));
            if feed.last.take_if(|(candidate, _)| sources.contains(&candidate.source)).is_some() {
                feed.validity = Validity::Transient;
                self.lost.push(signal);
            }
        }
    }

    /// Suspends the values of sources that may have died, until those sources are heard again.
    pub fn suspend(&mut self, sources: &[Id]) {
        if !sources.is_empty() {
            sources.iter().for_each(|source| _ = self.alive.remove(source));
            self.suspend_silent_sources();
        }
    }

    /// Suspends the values of sources that have been silent for too long, allowing for their usual `lateness`.
    pub fn expire(&mut self, lateness: Duration) {
        if self.by_exception && !self.announces_deaths {
            self.alive.retain(|_, heard| self.uptime.saturating_sub(*heard) <= self.silence + lateness);
            self.suspend_silent_sources();
        }
    }

    fn suspend_silent_sources(&mut self) {
        for (signal, feed) in self.feeds.iter_mut().enumerate() {
            let is_alive = |source| self.alive.contains_key(&source);
            feed.conflict.take_if(|conflict| is_alive(conflict.sources[0]) != is_alive(conflict.sources[1]));
            let is_silent = feed.last.is_some_and(|(candidate, _)| !is_alive(candidate.source));
            if feed.validity == Validity::Held && is_silent {
                feed.validity = Validity::Suspended;
                self.lost.push(signal);
            }
        }
    }

    /// Drops every value, for when changes may have been missed.
    pub fn forget(&mut self) {
        self.feeds.iter_mut().for_each(|feed| (feed.last, feed.validity) = (None, Validity::Transient));
        self.alive.clear();
    }

    pub fn has_conflict(&self, signal: usize) -> bool {
        self.feeds[signal].has_conflict(self.uptime)
    }

    /// Marks the message's sources as alive, and emits their suspended values again.
    fn revive_sources(&mut self, sink: &Sink, stamps: MessageTimes) {
        for &source in &sink.heard {
            if let Some(heard) = self.alive.get_mut(&source) {
                *heard = self.uptime;
                continue;
            }
            for (signal, feed) in self.feeds.iter_mut().enumerate() {
                let Some((last, _)) = feed.last.filter(|(last, _)| last.source == source) else { continue };
                // A keep-alive has no timestamp to give to a value that needs one.
                if feed.validity == Validity::Suspended && last.time.is_some() && stamps.present.is_none() {
                    self.alive.remove(&source);
                    break;
                }
                self.alive.insert(source, self.uptime);
                if feed.validity == Validity::Suspended {
                    feed.validity = Validity::Held;
                    self.readings.push(Reading { signal, value: last.value, time: stamps.present, by_exception: true });
                }
            }
        }
    }

    fn stamps(&mut self, candidates: &[Candidate]) -> MessageTimes {
        self.messages += 1;
        let mut second_samples = Time::MAX;
        for candidate in candidates {
            if std::mem::replace(&mut self.feeds[candidate.found.signal].message, self.messages) == self.messages {
                second_samples = second_samples.min(candidate.time.unwrap_or(Time::MAX));
            }
        }
        let mut stamps = MessageTimes { present: None, all_known: None };
        for candidate in candidates.iter().filter(|candidate| candidate.time < Some(second_samples)) {
            stamps.present = stamps.present.max(candidate.time);
            if self.feeds[candidate.found.signal].last.is_none() {
                stamps.all_known = stamps.all_known.max(candidate.time);
            }
        }
        MessageTimes { present: stamps.present.or(candidates.first().and_then(|candidate| candidate.time)), ..stamps }
    }
}

/// Times of a message. In a batch, only the samples before the earliest second sample of any signal count.
#[derive(Clone, Copy)]
struct MessageTimes {
    /// The latest timestamp.
    present: Option<Time>,
    /// The earliest time at which every signal that is new in the message has a value.
    all_known: Option<Time>,
}
