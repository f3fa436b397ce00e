//! Reorders live readings by event time, so that they make the same frames as they would in a file.
//!
//! ```text
//! message --screening--> its source's queue --release--> Framer --> frames
//!              \--> strays: held until a jump of time is confirmed, or else dropped and counted
//! ```
//!
//! Each source has a watermark: the time before which no more of its readings are expected. Readings go to the framer
//! up to the lowest watermark. Older readings are a backlog, which never moves the stream back while a source is live,
//! and so never clears an alarm.
//!
//! A *stamp* is a time by a source's clock, and *uptime* is the gateway's monotonic clock. A clock's *lead* is its time
//! minus the uptime. *Stream time* is a stamp minus the correction for its source's clock offset.

mod delivery;
mod notes;
mod offset;
mod release;
mod screening;
mod source;
mod sources;
mod strays;
#[cfg(test)]
mod tests;
mod tuning;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::notes::Note;
use self::notes::Remark;
use self::source::StreamClock;
use self::sources::Sources;
use self::tuning::{JUMP_PERIODS, MAX_GRACE, MIN_GRACE, MIN_JUMP, Micros};
use crate::{Emit, Framer, Now, Reading, Signal, Time};

/// Counts of the readings that were dropped since the start, and of jumps of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops {
    /// Readings older than one already held for their signal.
    pub late: u64,
    /// Readings that repeat the one held.
    pub duplicate: u64,
    /// Readings far ahead of the stream's time.
    pub far: u64,
    /// Readings far behind the stream's time.
    pub backlog: u64,
    /// Sustained jumps of a source's time.
    pub jumps: u64,
}

/// A reading with its stamp, by its source's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Stamped {
    time: Micros,
    signal: usize,
    value: f64,
    by_exception: bool,
    /// This entry is not a reading: it marks the death of the signal's source.
    is_loss: bool,
}

/// The first and last stamps of `readings`, which must be sorted and not empty.
fn span_of(readings: &[Stamped]) -> [Micros; 2] {
    [readings[0].time, readings[readings.len() - 1].time]
}

#[derive(Clone, Copy, Debug, Default)]
struct FrameTiming {
    period: Micros,
    jitter: Micros,
    /// How long an incomplete frame waits, on top of its sources' lateness.
    grace: Micros,
    /// A stamp further than this from the stream's time is a stray.
    max_jump: Micros,
}

/// A snapshot of a timeline, from which another with the same signals can resume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimelineSnapshot {
    framer: Framer,
    sources: Sources,
}

#[derive(Clone, Debug)]
pub struct Timeline {
    /// Whether a replay may restart the stream at an earlier time. A restart would end any active alarm.
    pub may_rewind: bool,
    timing: FrameTiming,
    framer: Framer,
    sources: Sources,
    is_measured: Vec<bool>,
    /// Recomputed by [`Self::advance`]. Each message also updates it in between.
    clock: StreamClock,
    /// The uptime since which release has waited for sources to report: at the start, or after all fell silent.
    waiting_since: Option<Micros>,
    /// The uptime at which any source last sent a new stamp.
    last_heard: Option<Micros>,
    /// How many readings are queued, and the earliest of their times.
    queued: usize,
    oldest: Micros,
    queued_strays: usize,
    /// The source whose watermark last blocked a release. It is tested first next time.
    slowest: usize,
    drops: Drops,
    remarks: Vec<(Remark, usize)>,
    /// Reused buffers: the current message, and the readings on their way to the framer.
    message: Vec<Stamped>,
    due: Vec<Stamped>,
}

impl Timeline {
    pub fn new(signals: &[Signal], period: Duration, grace: Option<Duration>) -> Self {
        let (framer, sources) = (Framer::new(signals, period), Sources::new(signals.len()));
        let period = micros(framer.period());
        let grace = grace.map_or((period / 2).clamp(MIN_GRACE, MAX_GRACE), micros);
        let max_jump = (JUMP_PERIODS * period).max(MIN_JUMP);
        Self {
            may_rewind: true,
            timing: FrameTiming { period, jitter: micros(framer.jitter()), grace, max_jump },
            framer,
            is_measured: signals.iter().map(Signal::is_measured).collect(),
            clock: sources.clock(0),
            sources,
            waiting_since: None,
            last_heard: None,
            queued: 0,
            oldest: Micros::MAX,
            queued_strays: 0,
            slowest: 0,
            drops: Drops::default(),
            remarks: Vec::new(),
            message: Vec::new(),
            due: Vec::new(),
        }
    }

    /// Takes the readings of one message, in order of time with the unstamped last, and emits the frames that they
    /// close. Returns whether the message repeats an earlier one.
    pub fn receive(&mut self, topic: &str, readings: &[Reading], now: Now, emit: &mut impl Emit) -> bool {
        let (mut message, mut is_repeat) = (std::mem::take(&mut self.message), false);
        self.clock.uptime = micros(now.uptime);
        for readings in readings.chunk_by(|a, b| a.time.is_some() == b.time.is_some()) {
            message.clear();
            message.extend(readings.iter().map(|&Reading { signal, value, time, by_exception }| Stamped {
                time: time.unwrap_or(now.wall).micros(),
                signal,
                value,
                by_exception,
                is_loss: false,
            }));
            let source = self.sources.identify(topic, &message, readings[0].time.is_none());
            is_repeat |= self.screen(source, &message, now.wall.micros());
            self.follow_strays(source, now.wall.micros(), emit);
        }
        self.message = message;
        self.release_if_passed(emit);
        is_repeat
    }

    /// Closes the frames that are overdue. Call it several times a second.
    pub fn advance(&mut self, now: Now, emit: &mut impl Emit) {
        self.clock.uptime = micros(now.uptime);
        for source in 0..self.sources.all.len() {
            self.follow_strays(source, now.wall.micros(), emit);
        }
        self.clock = self.sources.clock(micros(now.uptime));
        self.release(emit);
    }

    /// Marks a signal as missing from its latest reading until its next, because its source has died.
    pub fn lose(&mut self, signal: usize) {
        let Some(source) = self.sources.source_of(signal).map(|source| &mut self.sources.all[source]) else { return };
        source.has_died = true;
        match source.queue.back() {
            Some(&Stamped { time, .. }) => {
                source.queue.push_back(Stamped { time, signal, value: f64::NAN, by_exception: false, is_loss: true });
                self.queued += 1;
            }
            None => self.framer.lose(signal),
        }
    }

    /// Stops holding values that were reported by exception, because changes may have been missed.
    pub fn lose_sources(&mut self, emit: &mut impl Emit) {
        if self.sources.all.iter().flat_map(|source| &source.queue).any(|reading| reading.by_exception) {
            self.feed_through(Micros::MAX, emit);
        }
        self.framer.lose_sources();
    }

    /// Ends the stream, and emits frames for all queued readings.
    pub fn finish(&mut self, emit: &mut impl Emit) {
        (0..self.sources.all.len()).for_each(|source| self.drop_strays(source));
        self.feed_through(Micros::MAX, emit);
        self.framer.finish(emit);
    }

    /// Takes the ranges of another model of the same signals.
    pub fn retrain(&mut self, signals: &[Signal]) {
        self.framer.retrain(signals);
    }

    pub fn memory(&self) -> TimelineSnapshot {
        TimelineSnapshot { framer: self.framer.clone(), sources: self.sources.clone() }
    }

    /// Resumes from a snapshot after a restart, during which changes may have been missed.
    pub fn recall(&mut self, memory: TimelineSnapshot) {
        (self.framer, self.sources) = (memory.framer, memory.sources);
        self.framer.lose_sources();
        for source in &mut self.sources.all {
            source.queue.iter_mut().for_each(|reading| reading.by_exception = false);
        }
        self.count_queued();
    }

    /// Skips the frames up to `time`, which have been judged already.
    pub fn resume_after(&mut self, time: Time) {
        self.framer.resume_after(time);
    }

    pub fn drops(&self) -> Drops {
        Drops { late: self.framer.late(), duplicate: self.framer.duplicates(), ..self.drops }
    }

    /// The longest that a frame may wait for its sources, beyond the grace.
    pub fn patience(&self) -> Duration {
        let fed = self.sources.all.iter().filter(|source| source.signals > 0);
        Duration::from_micros(fed.map(|source| source.max_delay(self.clock)).max().unwrap_or(0).unsigned_abs())
    }

    /// The notes on the sources for the detector's state, if they have changed since the last call.
    pub fn news(&mut self, signals: &[Signal]) -> Option<Vec<Note>> {
        let remarks = || notes::remarks(&self.sources, self.clock.uptime);
        if remarks().eq(self.remarks.iter().copied()) {
            return None;
        }
        self.remarks = remarks().collect();
        Some(notes::notes(&self.remarks, &self.sources, signals))
    }
}

/// Saturates at some 140,000 years, so that sums of times and spans cannot overflow.
fn micros(span: Duration) -> Micros {
    span.as_micros().min(1 << 62) as Micros
}
