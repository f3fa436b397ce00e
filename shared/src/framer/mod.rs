//! Sample and hold: turns readings into frames, for files and live data alike.
//!
//! A frame is the plant at one tick of the period. It closes when every signal has reported for
//! that tick, when a reading for a later tick arrives, or a short grace after it was due.

mod held;
mod jump;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::{Frame, Kind, Now, Reading, Signal, Time};
use held::Held;
use jump::Quarantine;

/// A reading further than this many periods from the stream's time is not believed on its own.
const NEAR_PERIODS: u32 = 3;
const NEAR_AT_LEAST: Duration = Duration::from_secs(2);
/// A longer silence is a gap even where sources report by exception.
const MOST_HELD_FRAMES: u32 = 100_000;

/// What the framer could not use, since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops {
    /// Readings older than one already held for their signal.
    pub late: u64,
    /// Readings that repeat the one held.
    pub duplicate: u64,
    /// Lone readings far from the stream's time.
    pub far: u64,
    /// Sustained jumps of the stream's time.
    pub jumps: u64,
}

/// The latest time that the stream has shown, and the uptime at which it did.
#[derive(Clone, Copy, Debug)]
struct Clock {
    time: Time,
    uptime: Duration,
}

impl Clock {
    fn at(self, uptime: Duration) -> Time {
        self.time + uptime.saturating_sub(self.uptime)
    }
}

#[derive(Clone, Debug)]
pub struct Framer {
    period: Duration,
    /// How far from a tick a reading may be stamped and still count as on it.
    jitter: Duration,
    near: Duration,
    grace: Duration,
    held: Vec<Held>,
    measured: usize,
    values: Vec<f32>,
    clock: Option<Clock>,
    /// The tick of the open frame, and the earliest and latest stamps that count as on it.
    tick: Time,
    on_tick: (Time, Time),
    /// The latest stamp that counts as on the tick before.
    previous_end: Time,
    /// How many signals have reported on the tick, and whether any has since the last frame.
    reported: usize,
    has_news: bool,
    skipped: u32,
    quarantine: Quarantine,
    drops: Drops,
}

impl Framer {
    pub fn new(signals: &[Signal], period: Duration) -> Self {
        let period = period.max(Duration::from_micros(1));
        let jitter = (period / 20).max(Duration::from_secs(2)).min(period / 2);
        Self {
            period,
            jitter,
            near: (period * NEAR_PERIODS).max(NEAR_AT_LEAST),
            grace: (period / 2).clamp(Duration::from_millis(250), Duration::from_secs(2)),
            held: signals.iter().map(|signal| Held::new(signal, period, jitter)).collect(),
            measured: signals.iter().filter(|signal| signal.is_measured()).count(),
            values: vec![f32::NAN; signals.len()],
            clock: None,
            tick: Time::MIN,
            on_tick: (Time::MIN, Time::MIN),
            previous_end: Time::MIN,
            reported: 0,
            has_news: false,
            skipped: Frame::RESTART,
            quarantine: Quarantine::default(),
            drops: Drops::default(),
        }
    }

    /// Sets how long an incomplete frame waits for stragglers.
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    pub fn drops(&self) -> Drops {
        self.drops
    }

    /// Takes the readings of one message or row, in order of time, and emits the frames that they close.
    pub fn push(&mut self, readings: &[Reading], now: Now, emit: &mut impl FnMut(&Frame<'_>)) {
        for reading in readings {
            let time = reading.time.unwrap_or(now.wall);
            // Nearly every reading shares its stamp with the one before.
            if self.clock.is_some_and(|clock| clock.time == time)
                && time <= self.on_tick.1
                && self.quarantine.is_empty()
            {
                self.hold(time, *reading);
            } else {
                self.screen(time, *reading, now, emit);
            }
        }
        if self.reported == self.measured && self.has_news {
            self.close(emit);
        }
    }

    /// The uptime at which [`Self::advance`] has a frame to close, if no reading closes it first.
    pub fn deadline(&self) -> Option<Duration> {
        let clock = self.clock?;
        (self.has_news || self.held.iter().any(Held::stands_by_exception))
            .then(|| clock.uptime + self.tick.since(clock.time) + self.grace)
    }

    /// Closes the frames that are overdue.
    pub fn advance(&mut self, now: Now, emit: &mut impl FnMut(&Frame<'_>)) {
        while self.deadline().is_some_and(|deadline| deadline <= now.uptime) && self.tick < Time::MAX {
            self.close(emit);
        }
    }

    /// The signal's source has died: it is missing until its next reading.
    pub fn lose(&mut self, signal: usize) {
        self.held[signal].value = f64::NAN;
    }

    /// Stops vouching for values reported by exception: their source may no longer be alive.
    pub fn lose_sources(&mut self) {
        self.held.iter_mut().for_each(|held| held.by_exception = false);
    }

    /// Ends the stream, as at the end of a file. The next reading starts a new one.
    pub fn finish(&mut self, emit: &mut impl FnMut(&Frame<'_>)) {
        self.drops.far += self.quarantine.discard();
        self.restart(emit);
        self.lose_sources();
    }

    /// Values reported by exception outlive it: their sources are still there, and will not say them again.
    fn restart(&mut self, emit: &mut impl FnMut(&Frame<'_>)) {
        if self.has_news {
            self.close(emit);
        }
        self.held.iter_mut().for_each(|held| held.time = Time::MIN);
        self.clock = None;
        self.skipped = Frame::RESTART;
    }

    fn screen(&mut self, time: Time, reading: Reading, now: Now, emit: &mut impl FnMut(&Frame<'_>)) {
        if self.is_near(time, now) {
            self.drops.far += self.quarantine.discard();
            return self.accept(time, reading, now, emit);
        }
        if reading.by_exception && time < self.tick && self.held[reading.signal].time < time {
            // Stamped with its last change, which may be long ago, and still true.
            return self.hold(time, reading);
        }
        self.drops.far += self.quarantine.keep(time, reading);
        if let Some(readings) = self.quarantine.release() {
            self.drops.jumps += 1;
            if readings[0].0 < self.tick {
                self.restart(emit);
            }
            for (time, reading) in readings {
                self.accept(time, reading, now, emit);
            }
        }
    }

    fn is_near(&self, time: Time, now: Now) -> bool {
        self.clock
            .is_none_or(|clock| self.tick - self.period - self.near <= time && time <= clock.at(now.uptime) + self.near)
    }

    fn accept(&mut self, time: Time, reading: Reading, now: Now, emit: &mut impl FnMut(&Frame<'_>)) {
        match self.clock {
            None => self.open_near(time),
            Some(_) => self.close_before(time, emit),
        }
        if self.clock.is_none_or(|clock| clock.time < time) {
            self.clock = Some(Clock { time, uptime: now.uptime });
        }
        self.hold(time, reading);
    }

    #[inline(always)]
    fn hold(&mut self, time: Time, reading: Reading) {
        let held = &mut self.held[reading.signal];
        if time < held.time {
            self.drops.late += 1;
        } else if time == held.time && reading.value.to_bits() == held.value.to_bits() {
            self.drops.duplicate += 1;
            held.by_exception = reading.by_exception;
        } else if !matches!(held.kind, Kind::Calendar(_)) {
            self.reported += usize::from(held.time < self.on_tick.0 && self.on_tick.0 <= time);
            self.has_news |= self.previous_end < time;
            (held.value, held.time, held.by_exception) = (reading.value, time, reading.by_exception);
        }
    }

    /// Emits the frames that a reading at `time` comes too late for, and skips those with nothing in them.
    fn close_before(&mut self, time: Time, emit: &mut impl FnMut(&Frame<'_>)) {
        let periods_until =
            |framer: &Self| time.since(framer.tick - framer.jitter).as_micros() / framer.period.as_micros();
        if self.on_tick.1 < time && periods_until(self) > MOST_HELD_FRAMES.into() {
            self.lose_sources();
        }
        while self.on_tick.1 < time {
            if self.has_news || self.held.iter().any(|held| held.is_current(self.tick)) {
                self.close(emit);
            } else {
                let skipped = u32::try_from(periods_until(self)).unwrap_or(Frame::RESTART);
                self.skipped = self.skipped.saturating_add(skipped.max(1));
                self.open_near(time);
            }
        }
    }

    /// Ticks follow the source's own phase, or the round clock times where it is close to those.
    fn open_near(&mut self, time: Time) {
        let period = self.period.as_micros() as i64;
        let round = Time::from_micros((time.micros() + period / 2).div_euclid(period) * period);
        let is_round = round.since(time).max(time.since(round)) <= self.jitter / 2;
        self.open(if is_round { round } else { time });
    }

    fn open(&mut self, tick: Time) {
        self.tick = tick;
        self.previous_end = tick + self.jitter - self.period;
        self.on_tick = ((tick - self.jitter).max(self.previous_end + Duration::from_micros(1)), tick + self.jitter);
        (self.reported, self.has_news) = (0, false);
    }

    fn close(&mut self, emit: &mut impl FnMut(&Frame<'_>)) {
        for (value, held) in self.values.iter_mut().zip(&mut self.held) {
            *value = held.sample(self.tick, self.skipped == 0);
        }
        emit(&Frame { time: self.tick, values: &self.values, skipped: self.skipped });
        self.skipped = 0;
        self.open(self.tick + self.period);
    }
}
