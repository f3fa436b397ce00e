//! Holds *strays*, messages stamped far from the stream's time, until a jump of time is confirmed or ruled out.

use super::tuning::{ASSUMED_LATENESS, CONFIRMING_STAMPS, Micros};
use super::{Stamped, span_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    /// A backlog, a replay, or a clock that was set back.
    Behind,
    /// A wrong stamp, a gap in a replay, or a clock that was set forward.
    Ahead,
}

/// Consecutive strays from one source, with rising stamps.
#[derive(Clone, Debug)]
pub(super) struct StrayRun {
    pub side: Side,
    readings: Vec<Stamped>,
    /// The uptime at which each message came, and how many readings it has.
    messages: Vec<(Micros, usize)>,
    stamps: u32,
    /// How many of the latest messages in a row arrived at no more than twice the pace of their stamps.
    timely_count: u32,
    /// The first and last stamp, and the uptimes at the first and last message.
    pub span: [Micros; 2],
    pub arrivals: [Micros; 2],
    /// The latest stamp agrees with the gateway's wall clock.
    pub is_current: bool,
    /// A message that fits the stream has arrived since the latest stray.
    pub is_interrupted: bool,
}

impl StrayRun {
    pub fn new(side: Side, first: Micros, uptime: Micros) -> Self {
        Self {
            side,
            readings: Vec::new(),
            messages: Vec::new(),
            stamps: 1,
            timely_count: 0,
            span: [first; 2],
            arrivals: [uptime; 2],
            is_current: false,
            is_interrupted: false,
        }
    }

    /// Whether a message whose first stamp is `first` continues the run. Isolated wrong stamps do not form a run.
    pub fn is_continued_by(&self, side: Side, first: Micros, max_jump: Micros) -> bool {
        let step = first - self.span[1];
        side == self.side && step >= 0 && (step <= max_jump || !self.is_interrupted)
    }

    pub fn push(&mut self, readings: &[Stamped], wall: Micros, uptime: Micros) {
        let advance = span_of(readings)[1] - self.span[1];
        if advance > 0 {
            self.timely_count = if 2 * (uptime - self.arrivals[1]) >= advance { self.timely_count + 1 } else { 0 };
        }
        for reading in readings {
            self.stamps += u32::from(reading.time > self.span[1]);
            self.span[1] = reading.time;
        }
        self.readings.extend_from_slice(readings);
        self.messages.push((uptime, readings.len()));
        self.arrivals[1] = uptime;
        self.is_current = (span_of(readings)[1] - wall).abs() <= ASSUMED_LATENESS;
        self.is_interrupted = false;
    }

    pub fn len(&self) -> usize {
        self.readings.len()
    }

    pub fn is_sustained(&self) -> bool {
        self.stamps >= CONFIRMING_STAMPS
    }

    /// Whether the run arrives at about the pace of its stamps, as live readings do and a backlog does not.
    pub fn is_real_time(&self) -> bool {
        self.timely_count >= CONFIRMING_STAMPS
            || 2 * (self.arrivals[1] - self.arrivals[0]) >= self.span[1] - self.span[0]
    }

    /// Each message, and the uptime at which it came.
    pub fn messages(&self) -> impl Iterator<Item = (&[Stamped], Micros)> {
        let mut rest = self.readings.as_slice();
        self.messages.iter().filter_map(move |&(uptime, count)| Some((rest.split_off(..count)?, uptime)))
    }
}
