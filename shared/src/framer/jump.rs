//! Tells one badly stamped reading from a stream whose time has really moved.

use crate::{Reading, Time};

/// A jump is real once this many rising times in a row agree on it.
const WITNESSES: usize = 3;
const MOST_READINGS: usize = 100_000;

/// Readings far from the stream's time, kept until the next ones show whom to believe.
#[derive(Clone, Debug, Default)]
pub(super) struct Quarantine {
    readings: Vec<(Time, Reading)>,
    times: usize,
}

impl Quarantine {
    /// Keeps a reading, and returns how many earlier ones it discredits.
    pub fn keep(&mut self, time: Time, reading: Reading) -> u64 {
        let latest = self.readings.last().map(|&(latest, _)| latest);
        let contradicts = latest.is_some_and(|latest| time < latest) || self.readings.len() == MOST_READINGS;
        let dropped = if contradicts { self.discard() } else { 0 };
        self.times += usize::from(contradicts || latest != Some(time));
        self.readings.push((time, reading));
        dropped
    }

    pub fn discard(&mut self) -> u64 {
        self.times = 0;
        self.readings.drain(..).len() as u64
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.readings.is_empty()
    }

    /// The kept readings, once they amount to a sustained jump.
    pub fn release(&mut self) -> Option<Vec<(Time, Reading)>> {
        (self.times >= WITNESSES).then(|| std::mem::take(self).readings)
    }
}
