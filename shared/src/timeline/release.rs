//! Passes queued readings to the framer in time order, up to the lowest watermark of the sources.

use super::source::Source;
use super::tuning::{ASSUMED_LATENESS, MAX_START_WAIT, MAX_WAITING_READINGS, Micros};
use super::{Stamped, Timeline};
use crate::{Emit, Reading, Time};

impl Timeline {
    /// Releases unless some source still blocks the oldest queued reading. The search starts at the last such source,
    /// because with one source per signal a full scan at every message would take quadratic time.
    pub(super) fn release_if_passed(&mut self, emit: &mut impl Emit) {
        let (count, needed) = (self.sources.all.len(), self.oldest);
        let is_behind = |&index: &usize| {
            let source = &self.sources[index];
            self.watermark(source).is_some_and(|watermark| watermark + self.stamp_slack(source) < needed)
        };
        match (self.slowest..count).chain(0..self.slowest).find(is_behind) {
            Some(slowest) if self.queued <= MAX_WAITING_READINGS => self.slowest = slowest,
            _ => self.release(emit),
        }
    }

    pub(super) fn release(&mut self, emit: &mut impl Emit) {
        if self.queued > MAX_WAITING_READINGS {
            self.release_overflow(emit);
        }
        if self.is_waiting_to_start() {
            return;
        }
        let (mut closing, mut feeding) = (Micros::MAX, Micros::MAX);
        for source in &self.sources.all {
            if let Some(watermark) = self.watermark(source) {
                closing = closing.min(watermark);
                feeding = feeding.min(watermark + self.stamp_slack(source));
            }
        }
        if closing == Micros::MAX {
            return self.feed_through(self.framer.closed_until().micros(), emit);
        }
        self.feed_through(feeding, emit);
        self.framer.close_due(Time::from_micros(closing), emit);
    }

    /// A source whose watermark is before this time is catching up, and does not hold the stream back.
    pub(super) fn horizon(&self) -> Micros {
        self.framer.closed_until().micros() - self.timing.period - ASSUMED_LATENESS
    }

    fn watermark(&self, source: &Source) -> Option<Micros> {
        source.watermark(self.timing, self.clock).filter(|&watermark| watermark >= self.horizon())
    }

    /// How far past its watermark a source is sure to have no new stamp. Sources that sample together differ a little.
    fn stamp_slack(&self, source: &Source) -> Micros {
        (source.habit.step.unwrap_or(self.timing.period) / 2).min(self.timing.jitter)
    }

    /// Whether the stream still waits for signals to report, or for clock offsets to be measured.
    fn is_waiting_to_start(&mut self) -> bool {
        let Some(since) = self.waiting_since else { return false };
        let (sources, waited) = (&self.sources, self.clock.uptime - since);
        let is_heard = |signal: usize| {
            let silence = sources.source_of(signal).and_then(|source| sources[source].habit.silence(since));
            !self.is_measured[signal] || silence.is_some_and(|silence| silence <= 0)
        };
        let lateness = sources.all.iter().map(|source| source.habit.lateness).max().unwrap_or(0);
        let is_expecting = waited < lateness * 5 / 4 + self.timing.grace && !(0..sources.signals()).all(is_heard);
        let is_unsynced = |source: &Source| source.is_live(self.clock.uptime) && sources.is_unsynced(source);
        if is_expecting || (waited < MAX_START_WAIT && sources.all.iter().any(is_unsynced)) {
            return true;
        }
        self.waiting_since = None;
        self.clock = self.sources.clock(self.clock.uptime);
        self.skip_stale_stamps();
        false
    }

    /// A source's first readings by exception may carry the stamps of changes long ago. The stream starts after those.
    fn skip_stale_stamps(&mut self) {
        let Some(reference) = self.sources.reference.map(|reference| &self.sources[reference]) else { return };
        if let Some(first) = reference.queue.front().filter(|first| first.by_exception) {
            let start = first.time - reference.offset.correction - self.timing.period - MAX_START_WAIT;
            self.framer.resume_after(Time::from_micros(start));
        }
    }

    /// Releases the older half of the longest queue, and every other reading up to the same time.
    fn release_overflow(&mut self, emit: &mut impl Emit) {
        let middle = |source: &Source| Some(source.queue.get(source.queue.len() / 2)?.time - source.offset.correction);
        if let Some(bound) = self.sources.all.iter().max_by_key(|source| source.queue.len()).and_then(middle) {
            self.waiting_since = None;
            self.feed_through(bound, emit);
        }
    }

    /// Releases what a source has queued, before its clock is measured afresh.
    pub(super) fn flush(&mut self, index: usize, emit: &mut impl Emit) {
        let source = &self.sources[index];
        if let Some(last) = source.queue.back().filter(|_| !self.sources.is_unsynced(source)) {
            self.feed_through(last.time - source.offset.correction, emit);
        }
        self.sources[index].queue.clear();
        self.count_queued();
    }

    pub(super) fn feed_through(&mut self, bound: Micros, emit: &mut impl Emit) {
        if self.queued == 0 || self.oldest > bound {
            return;
        }
        let mut due = std::mem::take(&mut self.due);
        for source in &mut self.sources.all {
            let correction = source.offset.correction;
            let count = source.queue.partition_point(|reading| reading.time - correction <= bound);
            let corrected = |reading: Stamped| Stamped { time: reading.time - correction, ..reading };
            due.extend(source.queue.drain(..count).map(corrected));
        }
        if !due.is_sorted_by_key(|reading| reading.time) {
            due.sort_by_key(|reading| reading.time);
        }
        for row in due.chunk_by(|a, b| a.time == b.time && a.is_loss == b.is_loss) {
            if row[0].is_loss {
                row.iter().for_each(|loss| self.framer.lose(loss.signal));
                continue;
            }
            let reading =
                |&Stamped { signal, value, by_exception, .. }| Reading { signal, value, time: None, by_exception };
            self.framer.push(Time::from_micros(row[0].time), row.iter().map(reading), emit);
        }
        due.clear();
        self.due = due;
        self.count_queued();
    }

    pub(super) fn count_queued(&mut self) {
        let oldest = |source: &Source| Some(source.queue.front()?.time - source.offset.correction);
        self.queued = self.sources.all.iter().map(|source| source.queue.len()).sum();
        self.oldest = self.sources.all.iter().filter_map(oldest).min().unwrap_or(Micros::MAX);
    }
}
