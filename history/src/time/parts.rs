//! Times whose year, day, hour and so on each have a column, as data loggers write them.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use levee_shared::Value;

use super::{DAY, HOUR, MINUTE, SECOND, Stamp};
use crate::names::is_among;
use crate::text::Block;

/// Fewer rows could count up like a calendar by chance.
const MIN_UNNAMED_ROWS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct DateParts {
    pub year: usize,
    /// Without a month, `day` is the day of the year.
    month: Option<usize>,
    day: usize,
    clock: ClockParts,
}

/// The columns that add up to a time of day.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClockParts {
    /// One number, such as 221000 or 2210.
    hhmmss: Option<usize>,
    hhmm: Option<usize>,
    hour: Option<usize>,
    minute: Option<usize>,
    second: Option<usize>,
    millisecond: Option<usize>,
}

impl DateParts {
    /// Takes the first choice that gives evenly spaced times: the columns with the usual names, or a run of columns
    /// that starts with a plausible year. Falls back on the named columns.
    pub fn find(sample: &Block, names: &[String], candidates: &[usize]) -> Option<Self> {
        let named = Self::named(sample, names, candidates);
        let is_year = |&&column: &&usize| {
            sample.rows() >= MIN_UNNAMED_ROWS && part(sample, 0, Some(column), 1990.0..=2100.0).is_some()
        };
        let fits =
            |parts: &Self| parts.columns().all(|column| candidates.contains(&column)) && parts.is_evenly_spaced(sample);
        let by_position = candidates.iter().filter(is_year).flat_map(|&year| Self::arrangements(year));
        named.into_iter().chain(by_position).find(fits).or(named)
    }

    fn named(sample: &Block, names: &[String], candidates: &[usize]) -> Option<Self> {
        let named = |words| number_named(words, sample, names, candidates);
        let of_year = named(&["doy", "dayofyear", "jday", "julianday", "yday"]);
        let parts = Self {
            year: named(&["year", "yr", "yyyy"])?,
            month: named(&["month", "mon", "mo", "mm"]).filter(|_| of_year.is_none()),
            day: of_year.or_else(|| named(&["day", "dd", "dy"]))?,
            clock: ClockParts::named(sample, names, candidates, true),
        };
        parts.read(sample, 0).map(|_| parts)
    }

    /// The possible meanings of the columns that follow a year, shortest first.
    fn arrangements(year: usize) -> impl Iterator<Item = Self> {
        [(Some(year + 1), year + 2), (None, year + 1)].into_iter().flat_map(move |(month, day)| {
            let (none, [first, second, third]) = (ClockParts::default(), [1, 2, 3].map(|ahead| Some(day + ahead)));
            let clocks = [
                ClockParts { hour: first, ..none },
                ClockParts { hour: first, minute: second, ..none },
                ClockParts { hour: first, minute: second, second: third, ..none },
                ClockParts { hhmm: first, ..none },
                ClockParts { hhmm: first, second, ..none },
            ];
            month.map(|_| none).into_iter().chain(clocks).map(move |clock| Self { year, month, day, clock })
        })
    }

    fn is_evenly_spaced(&self, sample: &Block) -> bool {
        let is_whole =
            |row: usize| self.columns().all(|column| sample.cells(row)[column].number_or_nan().fract() == 0.0);
        let times = (0..sample.rows()).map(|row| self.read(sample, row).filter(|_| is_whole(row)).map(Stamp::micros));
        let times: Vec<_> = times.map_while(|time| time).collect();
        let even = times.array_windows().filter(|[a, b, c]| a != b && b - a == c - b).count();
        // Rows may be lost, and totals may follow.
        4 * even >= 3 * sample.rows()
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        [self.year, self.day].into_iter().chain(self.month).chain(self.clock.columns())
    }

    pub fn read(&self, block: &Block, row: usize) -> Option<Stamp> {
        let (year, month) =
            (part(block, row, Some(self.year), 1900.0..=2200.0)?, part(block, row, self.month, 1.0..=12.0)?);
        let first = Date::new(year as i16, month as i8, 1).ok()?;
        let days = if self.month.is_some() { first.days_in_month().into() } else { first.days_in_year() };
        let day = part(block, row, Some(self.day), 1.0..=f64::from(days + 1).next_down())?;
        // Without clock columns, a fractional day gives the time of day.
        let days = if self.clock.columns().next().is_some() { day.floor() } else { day } - 1.0;
        let midnight = first.duration_since(Date::constant(1970, 1, 1)).as_secs() * SECOND;
        Some(Stamp::Local(midnight + (days * DAY as f64).round() as i64 + self.clock.read(block, row)?))
    }
}

impl ClockParts {
    /// Finds clock columns by name: only milliseconds, unless `lacks_hours`. Finds none if under 90% of the sample is
    /// valid.
    pub fn named(sample: &Block, names: &[String], candidates: &[usize], lacks_hours: bool) -> Self {
        let named = |words| number_named(words, sample, names, candidates);
        let mut parts =
            Self { millisecond: named(&["millitm", "millisecond", "milliseconds", "msec"]), ..Self::default() };
        if lacks_hours {
            parts.hour = named(&["hour", "hr", "hh"]);
            parts.minute = named(&["minute", "min", "mn"]).filter(|_| parts.hour.is_some());
            let joined = named(&["hhmmss", "hhmm", "hrmn", "hourminute", "time"]).filter(|_| parts.hour.is_none());
            let has_seconds = |&column: &usize| {
                is_among(&["hhmmss"], &names[column])
                    || (0..sample.rows()).any(|row| sample.cells(row)[column].number_or_nan() > 2400.0)
            };
            parts.hhmmss = joined.filter(has_seconds);
            parts.hhmm = joined.filter(|_| parts.hhmmss.is_none());
            parts.second = named(&["second", "seconds", "sec", "ss"]).filter(|_| parts.minute.or(parts.hhmm).is_some());
        }
        let readable = (0..sample.rows()).filter(|&row| parts.read(sample, row).is_some()).count();
        if 10 * readable >= 9 * sample.rows() { parts } else { Self::default() }
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        [self.hhmmss, self.hhmm, self.hour, self.minute, self.second, self.millisecond].into_iter().flatten()
    }

    /// In microseconds.
    #[inline]
    pub fn read(&self, block: &Block, row: usize) -> Option<i64> {
        if self.columns().next().is_none() {
            return Some(0);
        }
        let within = |column, max: f64| part(block, row, column, 0.0..=max);
        let joined = within(self.hhmmss, 240_000.0)? + 100.0 * within(self.hhmm, 2400.0)?;
        let hours = (joined / 1e4).floor() + within(self.hour, 24.0)?;
        let minutes = (joined / 100.0).floor() % 100.0 + within(self.minute, 60.0)?;
        let seconds = joined % 100.0 + within(self.second, 61.0)? + within(self.millisecond, 999.0)? / 1e3;
        let micros = hours * HOUR as f64 + minutes * MINUTE as f64 + seconds * SECOND as f64;
        (minutes <= 60.0 && seconds < 62.0).then_some(micros.round() as i64)
    }
}

/// A cell's number if it is within `range`, and the start of the range where there is no such column.
fn part(block: &Block, row: usize, column: Option<usize>, range: RangeInclusive<f64>) -> Option<f64> {
    let Some(column) = column else { return Some(*range.start()) };
    Some(block.cells(row)[column].number_or_nan()).filter(|number| range.contains(number))
}

fn number_named(words: &[&str], sample: &Block, names: &[String], candidates: &[usize]) -> Option<usize> {
    let is_number = |column| sample.rows() > 0 && matches!(sample.value(0, column), Some(Value::Number(_)));
    candidates.iter().copied().find(|&column| is_among(words, &names[column]) && is_number(column))
}
