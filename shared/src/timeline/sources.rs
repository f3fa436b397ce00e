//! Maps signals to their sources, and chooses the reference source, whose clock defines stream time.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::Stamped;
use super::source::{Source, StreamClock};
use super::tuning::{MIN_OFFSET, Micros};

/// The source that last sent a signal, and the signal's latest stamp from that source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Feed {
    source: usize,
    stamp: Micros,
}

/// There are never more sources than signals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sources {
    pub all: Vec<Source>,
    feeds: Vec<Option<Feed>>,
    /// The source that the others' clocks are measured against.
    #[serde(skip)]
    pub reference: Option<usize>,
}

impl Sources {
    pub fn new(signals: usize) -> Self {
        Self { all: Vec::new(), feeds: vec![None; signals], reference: None }
    }

    /// The source of a message: whichever last sent one of its signals, so that two PLCs may share a topic. All
    /// unstamped readings use the gateway's clock, and so are one source.
    pub fn identify(&mut self, topic: &str, readings: &[Stamped], is_unstamped: bool) -> usize {
        let mut owners = readings.iter().filter_map(|reading| self.source_of(reading.signal));
        let is_shared = |source: &Source| is_unstamped && source.is_unstamped && source.signals > 0;
        let known = owners.find(|&owner| self[owner].is_unstamped == is_unstamped);
        let index =
            known.or_else(|| self.all.iter().position(is_shared)).unwrap_or_else(|| self.add(topic, is_unstamped));
        for reading in readings {
            let before = self.source_of(reading.signal);
            if before != Some(index) {
                before.into_iter().for_each(|before| self.all[before].signals -= 1);
                self.all[index].signals += 1;
                self.feeds[reading.signal] = Some(Feed { source: index, stamp: Micros::MIN });
            }
        }
        index
    }

    fn add(&mut self, topic: &str, is_unstamped: bool) -> usize {
        let index = self.all.iter().position(|source| source.signals == 0).unwrap_or(self.all.len());
        self.all.resize_with(self.all.len().max(index + 1), Source::default);
        let queue = std::mem::take(&mut self.all[index].queue);
        self.all[index] = Source::default();
        self.all[index].topic = topic.to_owned();
        self.all[index].is_unstamped = is_unstamped;
        self.all[index].queue = queue;
        index
    }

    pub fn source_of(&self, signal: usize) -> Option<usize> {
        self.feeds[signal].map(|feed| feed.source)
    }

    pub fn signals(&self) -> usize {
        self.feeds.len()
    }

    /// Whether no later reading of its signal has come.
    pub fn is_latest(&self, reading: &Stamped) -> bool {
        self.feeds[reading.signal].is_none_or(|feed| feed.stamp <= reading.time)
    }

    pub fn note_stamps(&mut self, readings: &[Stamped]) {
        for reading in readings {
            if let Some(feed) = &mut self.feeds[reading.signal] {
                feed.stamp = feed.stamp.max(reading.time);
            }
        }
    }

    pub fn start_over(&mut self, index: usize) {
        self[index].start_over();
        self.feeds.iter_mut().flatten().filter(|feed| feed.source == index).for_each(|feed| feed.stamp = Micros::MIN);
    }

    /// A live source other than `index`, preferring the reference.
    pub fn live_peer(&self, index: usize, uptime: Micros) -> Option<usize> {
        let mut candidates = self.reference.into_iter().chain(0..self.all.len());
        candidates.find(|&other| other != index && self[other].is_live(uptime))
    }

    /// Stream time minus uptime.
    pub fn stream_lead(&self) -> Option<Micros> {
        let reference = &self[self.reference?];
        reference.lead().map(|_| reference.habit.lead - reference.offset.measured)
    }

    /// Whether the source sends in real time, with a clock offset that has not been measured yet.
    pub fn is_unsynced(&self, source: &Source) -> bool {
        let is_outdated = |lead| source.offset.is_outdated(&source.habit, lead);
        source.lead().is_some() && !source.habit.is_racing && self.stream_lead().is_some_and(is_outdated)
    }

    /// Replaces a silent reference, normally with `index`, which has just sent. Until the first frame a better clock
    /// also takes over: a stamped source beats an unstamped one, and then one that agrees with the gateway wins.
    pub fn choose_reference(&mut self, index: usize, wall_lead: Micros, uptime: Micros, has_started: bool) {
        let rank = |source: &Source| {
            let is_accurate = (source.habit.lead - wall_lead).abs() <= MIN_OFFSET;
            (!source.is_unstamped, is_accurate)
        };
        let may_stay = |reference: usize| {
            reference == index
                || (self[reference].is_live(uptime) && (has_started || rank(&self[reference]) >= rank(&self[index])))
        };
        if !self.reference.is_some_and(may_stay) {
            let is_settled = has_started && self.is_unsynced(&self[index]);
            self.reference = self.live_peer(index, uptime).filter(|_| is_settled).or(Some(index));
        }
    }

    pub fn clock(&self, uptime: Micros) -> StreamClock {
        let trusted = self.all.iter().filter(|source| !self.is_unsynced(source));
        StreamClock { uptime, max_lead: trusted.filter_map(Source::lead).max().unwrap_or(Micros::MIN / 2) }
    }
}

impl Index<usize> for Sources {
    type Output = Source;
    fn index(&self, index: usize) -> &Source {
        &self.all[index]
    }
}

impl IndexMut<usize> for Sources {
    fn index_mut(&mut self, index: usize) -> &mut Source {
        &mut self.all[index]
    }
}
