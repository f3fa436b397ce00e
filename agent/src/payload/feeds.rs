//! Which name and source feeds each signal, and whether its last value can still be trusted.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use levee_shared::{Reading, Time};

use super::names::Id;
use super::sink::{Offer, Sink};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Standing {
    /// There is no value that outlasts its own age.
    #[default]
    Lapsed,
    /// Reported by exception, by a source that is alive.
    Vouched,
    /// Retained, or from a source that fell silent. It holds again once the source shows that it is alive.
    Parked,
}

#[derive(Clone, Copy, Debug, Default)]
struct Feed {
    /// The latest offer that was taken, with its own stamp, and the uptime at which it came.
    last: Option<(Offer, Duration)>,
    contest: Option<NameConflict>,
    standing: Standing,
    /// The number of the latest message that had the signal.
    message: u64,
}

impl Feed {
    /// The value to believe, or nothing if a closer name feeds the signal.
    #[inline]
    fn claim(&mut self, offer: &Offer, uptime: Duration, silence: Duration, by_exception: bool) -> Option<f64> {
        if let Some((last, heard)) = &self.last
            && last.found.name != offer.found.name
            && (self.standing == Standing::Vouched || uptime.saturating_sub(*heard) <= silence)
        {
            if last.found.distance < offer.found.distance {
                return None;
            }
            let until = if by_exception { Duration::MAX } else { uptime.saturating_add(silence) };
            let is_tie = last.found.distance == offer.found.distance;
            let until_stamp = offer.time.filter(|_| !by_exception).map(|time| time + silence);
            self.contest = is_tie.then_some(NameConflict { sources: [last.source, offer.source], until, until_stamp });
        }
        self.contest.take_if(|contest| contest.until_stamp.is_some_and(|until| offer.time > Some(until)));
        let value = if self.is_contested(uptime) { f64::NAN } else { offer.value };
        self.last = Some((Offer { value, ..*offer }, uptime));
        self.standing = if by_exception { Standing::Vouched } else { Standing::Lapsed };
        Some(value)
    }

    #[inline]
    fn is_contested(&self, uptime: Duration) -> bool {
        self.contest.is_some_and(|contest| uptime < contest.until)
    }

    /// By exception, a stamp is that of the last change, which may be long ago. It must not drag the stream back.
    fn restamp(&self, offer: &Offer, stamps: Stamps) -> Option<Time> {
        let time = offer.time?;
        match self.last {
            None => stamps.all_known.max(Some(time)),
            Some((last, _)) if last.time == Some(time) => stamps.present.max(Some(time)),
            Some(_) => Some(time),
        }
    }
}

/// Two names claim one signal, so neither is believed.
#[derive(Clone, Copy, Debug)]
struct NameConflict {
    sources: [Id; 2],
    /// The uptime at which it lapses, unless both are heard again. By exception, silence settles nothing.
    until: Duration,
    /// The same by the stream's own time, which runs ahead in a replay or a backlog.
    until_stamp: Option<Time>,
}

pub(super) struct Feeds {
    feeds: Vec<Feed>,
    by_exception: bool,
    /// Whether the format announces deaths, so that silence means nothing.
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

    /// Turns the offers of a live message into readings, in order of time.
    pub fn accept(&mut self, sink: &Sink) {
        let stamps = self.by_exception.then(|| self.stamps(&sink.offers));
        let (feeds, uptime, silence, by_exception) =
            (&mut self.feeds[..], self.uptime, self.silence, self.by_exception);
        for offer in &sink.offers {
            let (signal, feed) = (offer.found.signal, &mut feeds[offer.found.signal]);
            let time = stamps.map_or(offer.time, |stamps| feed.restamp(offer, stamps));
            if let Some(value) = feed.claim(offer, uptime, silence, by_exception) {
                self.readings.push(Reading { signal, value, time, by_exception });
            }
        }
        if let Some(stamps) = stamps {
            self.hear(sink, stamps);
        }
        // Readings without a time happen now, which is after all others.
        let order = |reading: &Reading| reading.time.unwrap_or(Time::MAX);
        if !self.readings.is_sorted_by_key(order) {
            self.readings.sort_by_key(order);
        }
    }

    /// Keeps the values of a retained message until their source shows that it is alive.
    pub fn park(&mut self, offers: &[Offer]) {
        for offer in offers {
            let feed = &mut self.feeds[offer.found.signal];
            if self.by_exception && feed.standing == Standing::Lapsed {
                (feed.last, feed.standing) = (Some((*offer, self.uptime)), Standing::Parked);
                self.alive.remove(&offer.source);
            }
        }
    }

    /// Gives up the signals of sources that have died.
    pub fn end(&mut self, sources: &HashSet<Id>) {
        if sources.is_empty() {
            return;
        }
        for (signal, feed) in self.feeds.iter_mut().enumerate() {
            feed.contest.take_if(|contest| contest.sources.iter().any(|source| sources.contains(source)));
            if feed.last.take_if(|(offer, _)| sources.contains(&offer.source)).is_some() {
                feed.standing = Standing::Lapsed;
                self.lost.push(signal);
            }
        }
    }

    /// Sets aside the values of sources that may have died, until they speak again.
    pub fn doubt(&mut self, sources: &[Id]) {
        if !sources.is_empty() {
            sources.iter().for_each(|source| _ = self.alive.remove(source));
            self.park_the_silent();
        }
    }

    /// Does so for sources that have been silent for too long, given how late their readings usually are.
    pub fn expire(&mut self, lateness: Duration) {
        if self.by_exception && !self.announces_deaths {
            self.alive.retain(|_, heard| self.uptime.saturating_sub(*heard) <= self.silence + lateness);
            self.park_the_silent();
        }
    }

    fn park_the_silent(&mut self) {
        for (signal, feed) in self.feeds.iter_mut().enumerate() {
            let is_alive = |source| self.alive.contains_key(&source);
            feed.contest.take_if(|contest| is_alive(contest.sources[0]) != is_alive(contest.sources[1]));
            let is_silent = feed.last.is_some_and(|(offer, _)| !is_alive(offer.source));
            if feed.standing == Standing::Vouched && is_silent {
                feed.standing = Standing::Parked;
                self.lost.push(signal);
            }
        }
    }

    /// Changes may have been missed.
    pub fn forget(&mut self) {
        self.feeds.iter_mut().for_each(|feed| (feed.last, feed.standing) = (None, Standing::Lapsed));
        self.alive.clear();
    }

    pub fn is_contested(&self, signal: usize) -> bool {
        self.feeds[signal].is_contested(self.uptime)
    }

    /// Notes who spoke, and brings back the values that waited for them.
    fn hear(&mut self, sink: &Sink, stamps: Stamps) {
        for &source in &sink.heard {
            if let Some(heard) = self.alive.get_mut(&source) {
                *heard = self.uptime;
                continue;
            }
            for (signal, feed) in self.feeds.iter_mut().enumerate() {
                let Some((offer, _)) = feed.last.filter(|(offer, _)| offer.source == source) else { continue };
                // A keep-alive has no stamp to give to a value that needs one.
                if feed.standing == Standing::Parked && offer.time.is_some() && stamps.present.is_none() {
                    self.alive.remove(&source);
                    break;
                }
                self.alive.insert(source, self.uptime);
                if feed.standing == Standing::Parked {
                    feed.standing = Standing::Vouched;
                    self.readings.push(Reading {
                        signal,
                        value: offer.value,
                        time: stamps.present,
                        by_exception: true,
                    });
                }
            }
        }
    }

    fn stamps(&mut self, offers: &[Offer]) -> Stamps {
        self.messages += 1;
        let mut second_samples = Time::MAX;
        for offer in offers {
            if std::mem::replace(&mut self.feeds[offer.found.signal].message, self.messages) == self.messages {
                second_samples = second_samples.min(offer.time.unwrap_or(Time::MAX));
            }
        }
        let opening = || offers.iter().filter(|offer| offer.time < Some(second_samples));
        let is_new = |offer: &&Offer| self.feeds[offer.found.signal].last.is_none();
        Stamps {
            present: opening().filter_map(|offer| offer.time).max().or(offers.first().and_then(|offer| offer.time)),
            all_known: opening().filter(is_new).filter_map(|offer| offer.time).max(),
        }
    }
}

/// Of a message; or, of one that is a batch, up to the first signal's second sample.
#[derive(Clone, Copy)]
struct Stamps {
    /// The latest.
    present: Option<Time>,
    /// The earliest time at which every signal that is new in the message has a value.
    all_known: Option<Time>,
}
