//! Keeps messages whose stamps are far from the stream's time, until it shows whether time has really moved.

use super::tuning::{ASSUMED_LATENESS, Micros, WITNESSES};
use super::{Stamped, span_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    /// A backlog, a replay, or a clock that was set back.
    Behind,
    /// A wrong stamp, a gap in a replay, or a clock that was set forward.
    Ahead,
}

/// Messages in a row, with rising stamps.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub side: Side,
    readings: Vec<Stamped>,
    /// The uptime at which each message came, and how many readings it has.
    messages: Vec<(Micros, usize)>,
    stamps: u32,
    /// How many of its latest messages each took about as long to come as their stamps moved on.
    paced_messages: u32,
    /// The first and the last of its stamps, and of its messages' uptimes.
    pub span: [Micros; 2],
    pub arrivals: [Micros; 2],
    /// Its latest stamp is what the gateway's own clock read.
    pub is_punctual: bool,
    /// A message that fits the stream has come since its latest.
    pub is_interrupted: bool,
}

impl Run {
    pub fn new(side: Side, first: Micros, uptime: Micros) -> Self {
        Self {
            side,
            readings: Vec::new(),
            messages: Vec::new(),
            stamps: 1,
            paced_messages: 0,
            span: [first; 2],
            arrivals: [uptime; 2],
            is_punctual: false,
            is_interrupted: false,
        }
    }

    /// Whether a message that begins at `first` continues it. A wrong stamp now and then makes no run.
    pub fn leads_to(&self, side: Side, first: Micros, near: Micros) -> bool {
        let step = first - self.span[1];
        side == self.side && step >= 0 && (step <= near || !self.is_interrupted)
    }

    pub fn push(&mut self, readings: &[Stamped], wall: Micros, uptime: Micros) {
        let advance = span_of(readings)[1] - self.span[1];
        if advance > 0 {
            self.paced_messages = if 2 * (uptime - self.arrivals[1]) >= advance { self.paced_messages + 1 } else { 0 };
        }
        for reading in readings {
            self.stamps += u32::from(reading.time > self.span[1]);
            self.span[1] = reading.time;
        }
        self.readings.extend_from_slice(readings);
        self.messages.push((uptime, readings.len()));
        self.arrivals[1] = uptime;
        self.is_punctual = (span_of(readings)[1] - wall).abs() <= ASSUMED_LATENESS;
        self.is_interrupted = false;
    }

    pub fn len(&self) -> usize {
        self.readings.len()
    }

    pub fn is_sustained(&self) -> bool {
        self.stamps >= WITNESSES
    }

    /// Whether it comes at the pace of its stamps, as live readings do and a backlog does not.
    pub fn is_paced(&self) -> bool {
        self.paced_messages >= WITNESSES || 2 * (self.arrivals[1] - self.arrivals[0]) >= self.span[1] - self.span[0]
    }

    /// Each message, and the uptime at which it came.
    pub fn messages(&self) -> impl Iterator<Item = (&[Stamped], Micros)> {
        let mut rest = self.readings.as_slice();
        self.messages.iter().filter_map(move |&(uptime, count)| Some((rest.split_off(..count)?, uptime)))
    }
}
