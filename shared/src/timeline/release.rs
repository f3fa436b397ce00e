//! Gives queued readings to the framer, in order of time, as far as every source has come.

use super::source::Source;
use super::tuning::{ASSUMED_LATENESS, MAX_GATHERING, MAX_WAITING_READINGS, Micros};
use super::{Stamped, Timeline};
use crate::{Emit, Reading, Time};

impl Timeline {
    /// With a source for each signal, asking all of them at each message would take quadratic time.
    pub(super) fn release_if_passed(&mut self, emit: &mut impl Emit) {
        let (count, needed) = (self.sources.all.len(), self.oldest);
        let is_behind = |&index: &usize| {
            let source = &self.sources[index];
            self.watermark(source).is_some_and(|watermark| watermark + self.reach(source) < needed)
        };
        match (self.laggard..count).chain(0..self.laggard).find(is_behind) {
            Some(laggard) if self.queued <= MAX_WAITING_READINGS => self.laggard = laggard,
            _ => self.release(emit),
        }
    }

    pub(super) fn release(&mut self, emit: &mut impl Emit) {
        if self.queued > MAX_WAITING_READINGS {
            self.make_room(emit);
        }
        if self.is_gathering() {
            return;
        }
        let (mut closing, mut feeding) = (Micros::MAX, Micros::MAX);
        for source in &self.sources.all {
            if let Some(watermark) = self.watermark(source) {
                (closing, feeding) = (closing.min(watermark), feeding.min(watermark + self.reach(source)));
            }
        }
        if closing == Micros::MAX {
            return self.feed_through(self.framer.closed_until().micros(), emit);
        }
        self.feed_through(feeding, emit);
        self.framer.close_due(Time::from_micros(closing), emit);
    }

    /// A source that is further behind than this is catching up, and does not hold the stream back.
    pub(super) fn horizon(&self) -> Micros {
        self.framer.closed_until().micros() - self.pace.period - ASSUMED_LATENESS
    }

    fn watermark(&self, source: &Source) -> Option<Micros> {
        source.watermark(self.pace, self.outlook).filter(|&watermark| watermark >= self.horizon())
    }

    /// How far past its watermark a source will stamp nothing new. Sources that sample together stamp a little apart.
    fn reach(&self, source: &Source) -> Micros {
        (source.habit.step.unwrap_or(self.pace.period) / 2).min(self.pace.jitter)
    }

    /// Whether the stream still waits for signals to be heard, or for clocks to be measured.
    fn is_gathering(&mut self) -> bool {
        let Some(since) = self.gathering else { return false };
        let (sources, waited) = (&self.sources, self.outlook.uptime - since);
        let is_heard = |signal: usize| {
            let silence = sources.source_of(signal).and_then(|source| sources[source].habit.silence(since));
            !self.is_measured[signal] || silence.is_some_and(|silence| silence <= 0)
        };
        let lateness = sources.all.iter().map(|source| source.habit.lateness).max().unwrap_or(0);
        let is_expecting = waited < lateness * 5 / 4 + self.pace.grace && !(0..sources.signals()).all(is_heard);
        let is_adrift = |source: &Source| source.is_live(self.outlook.uptime) && sources.is_adrift(source);
        if is_expecting || (waited < MAX_GATHERING && sources.all.iter().any(is_adrift)) {
            return true;
        }
        self.gathering = None;
        self.outlook = self.sources.outlook(self.outlook.uptime);
        self.skip_stale_stamps();
        false
    }

    /// By exception, a source's first stamps may be those of changes long ago. The stream does not begin there.
    fn skip_stale_stamps(&mut self) {
        let Some(reference) = self.sources.reference.map(|reference| &self.sources[reference]) else { return };
        if let Some(first) = reference.queue.front().filter(|first| first.by_exception) {
            let start = first.time - reference.offset.correction - self.pace.period - MAX_GATHERING;
            self.framer.resume_after(Time::from_micros(start));
        }
    }

    /// Releases the older half of the longest queue, and all that is as old.
    fn make_room(&mut self, emit: &mut impl Emit) {
        let middle = |source: &Source| Some(source.queue.get(source.queue.len() / 2)?.time - source.offset.correction);
        if let Some(bound) = self.sources.all.iter().max_by_key(|source| source.queue.len()).and_then(middle) {
            self.gathering = None;
            self.feed_through(bound, emit);
        }
    }

    /// Releases what a source has queued, before its clock is measured afresh.
    pub(super) fn flush(&mut self, index: usize, emit: &mut impl Emit) {
        let source = &self.sources[index];
        if let Some(last) = source.queue.back().filter(|_| !self.sources.is_adrift(source)) {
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
            due.extend(
                source.queue.drain(..count).map(|reading| Stamped { time: reading.time - correction, ..reading }),
            );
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
