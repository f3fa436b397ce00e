//! Converts local times to UTC, using the order of rows to resolve the hour that repeats when summer time ends.

use anyhow::{Result, bail, ensure};
use foldhash::HashSet;
use jiff::civil::{DateTime, Weekday};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use levee_shared::Time;

use super::{DAY, HOUR, SECOND, Stamp};

pub struct WallClock {
    zone: Option<TimeZone>,
    previous: Option<i64>,
    /// From the time before `previous` to it; negative in a file with the newest row first.
    step: i64,
    /// The local time at `previous`.
    last_local: Option<i64>,
    /// The tags that have had a row at `previous`, within the repeated hour.
    seen: HashSet<String>,
}

impl WallClock {
    pub fn new(zone: Option<TimeZone>) -> Self {
        Self { zone, previous: None, step: 0, last_local: None, seen: HashSet::default() }
    }

    /// The time of the next row, which is about `tag` if the file has a row for each.
    pub fn next(&mut self, stamp: Stamp, tag: &str) -> Result<Time> {
        let stamp = if tag.is_empty() { self.fix_end_of_day(stamp) } else { stamp };
        let micros = match (stamp, &self.zone) {
            (Stamp::Abbreviated(_), None) => {
                bail!("its zone's abbreviation has several meanings; pass --time-zone, such as America/Chicago")
            }
            (Stamp::Utc(micros), _) => micros,
            (Stamp::Daily(clock), _) => {
                clock + (self.previous.unwrap_or(clock) - clock + DAY / 2).div_euclid(DAY) * DAY
            }
            (Stamp::Local(micros), None) => {
                ensure!(
                    !self.is_set_back(micros),
                    "the clock goes back as it does when summer time ends; pass --time-zone with the plant's zone, \
                     such as Europe/Berlin, or UTC if its clocks never change"
                );
                micros
            }
            (Stamp::Local(micros) | Stamp::Abbreviated(micros), Some(zone)) => {
                let utc = |offset: Offset| micros - i64::from(offset.seconds()) * SECOND;
                match zone.to_ambiguous_timestamp(civil(micros)).offset() {
                    AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
                        utc(offset)
                    }
                    AmbiguousOffset::Fold { before, after } => self.resolve_fold(utc(before), utc(after), tag),
                }
            }
        };
        if let Some(previous) = self.previous.replace(micros).filter(|&previous| previous != micros) {
            self.step = micros - previous;
        }
        Ok(Time::from_micros(micros))
    }

    /// Some loggers end a day with 0:00 under its own date, where others write 24:00.
    fn fix_end_of_day(&mut self, stamp: Stamp) -> Stamp {
        let Stamp::Local(micros) = stamp else { return stamp };
        let is_next = |last_local: i64| self.step > 0 && last_local > micros && micros + DAY - last_local == self.step;
        let is_end_of_day = micros.rem_euclid(DAY) == 0 && self.last_local.is_some_and(is_next);
        Stamp::Local(*self.last_local.insert(if is_end_of_day { micros + DAY } else { micros }))
    }

    /// Chooses between the two instants of a repeated local time: the first that the rows have not yet passed.
    fn resolve_fold(&mut self, earlier: i64, later: i64, tag: &str) -> i64 {
        let Some(previous) = self.previous else { return earlier };
        // A step of days backwards is the next tag starting over, not a file in reverse.
        let is_reversed = (-DAY / 2..0).contains(&self.step);
        let (first, second) = if is_reversed { (later, earlier) } else { (earlier, later) };
        let is_past = if is_reversed { previous < first } else { previous > first && previous < later + HOUR };
        let is_hourly_repeat = previous == first && self.step.abs() >= later - earlier && self.seen.contains(tag);
        let chosen = if is_past || is_hourly_repeat { second } else { first };
        if chosen != previous {
            self.seen.clear();
        }
        self.seen.insert(tag.to_owned());
        chosen
    }

    /// Whether rising times have just fallen by most of an hour, early on a Sunday when clocks change.
    fn is_set_back(&self, micros: i64) -> bool {
        let fall = self.previous.map_or(0, |previous| previous - micros);
        (HOUR / 2..HOUR).contains(&fall) && (1..=HOUR / 2).contains(&self.step) && {
            let time = civil(micros);
            time.weekday() == Weekday::Sunday && (1..=3).contains(&time.hour()) && matches!(time.month(), 4 | 10 | 11)
        }
    }
}

fn civil(micros: i64) -> DateTime {
    Offset::UTC.to_datetime(Time::from_micros(micros).timestamp())
}
