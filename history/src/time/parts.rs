//! A time whose year, day and so on each have a column, as data loggers write it.

use jiff::civil::Date;
use levee_shared::Value;

use super::{DAY, HOUR, MINUTE, SECOND, Stamp};
use crate::names::is_among;
use crate::text::Block;

#[derive(Clone, Copy, Debug)]
pub struct Parts {
    pub year: usize,
    /// Without one, days count from the start of the year.
    month: Option<usize>,
    day: usize,
    /// Hours and minutes as one number, such as 2210.
    clock: Option<usize>,
    hour: Option<usize>,
    minute: Option<usize>,
    second: Option<usize>,
}

impl Parts {
    pub fn find(sample: &Block, names: &[String], candidates: &[usize]) -> Option<Self> {
        let is_number = |column| sample.rows() > 0 && matches!(sample.value(0, column), Some(Value::Number(_)));
        let named =
            |words: &[&str]| candidates.iter().copied().find(|&it| is_among(words, &names[it]) && is_number(it));
        let of_year = named(&["doy", "dayofyear", "jday", "julianday", "yday"]);
        let (month, hour) = (named(&["month", "mon", "mo", "mm"]), named(&["hour", "hr", "hh"]));
        let parts = Self {
            year: named(&["year", "yr", "yyyy"])?,
            month: month.filter(|_| of_year.is_none()),
            day: of_year.or_else(|| named(&["day", "dd", "dy"]))?,
            clock: named(&["hhmm", "hrmn", "hourminute", "time"]).filter(|_| hour.is_none()),
            hour,
            minute: named(&["minute", "min", "mn"]).filter(|_| hour.is_some()),
            second: named(&["second", "seconds", "sec", "ss"]),
        };
        parts.read(sample, 0).map(|_| parts)
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        [Some(self.year), self.month, Some(self.day), self.clock, self.hour, self.minute, self.second]
            .into_iter()
            .flatten()
    }

    pub fn read(&self, block: &Block, row: usize) -> Option<Stamp> {
        let within = |column: Option<usize>, least: f64, most: f64| match column {
            None => Some(least),
            Some(column) => Some(block.cells(row)[column].number_or_nan()).filter(|it| (least..=most).contains(it)),
        };
        let (year, month) = (within(Some(self.year), 1900.0, 2200.0)?, within(self.month, 1.0, 12.0)?);
        let first = Date::new(year as i16, month as i8, 1).ok()?;
        let days = if self.month.is_some() { first.days_in_month().into() } else { first.days_in_year() };
        let day = within(Some(self.day), 1.0, f64::from(days + 1).next_down())?;
        let clock = within(self.clock, 0.0, 2400.0).filter(|clock| clock % 100.0 < 60.0)?;
        let hours = (clock / 100.0).floor() + within(self.hour, 0.0, 24.0)?;
        let (minutes, seconds) = (clock % 100.0 + within(self.minute, 0.0, 60.0)?, within(self.second, 0.0, 61.0)?);
        // A day with a fraction says the time of day too.
        let has_clock = self.clock.or(self.hour).is_some();
        let days = if has_clock { day.floor() } else { day } - 1.0;
        let micros = days * DAY as f64 + hours * HOUR as f64 + minutes * MINUTE as f64 + seconds * SECOND as f64;
        Some(Stamp::Local(first.duration_since(Date::constant(1970, 1, 1)).as_secs() * SECOND + micros.round() as i64))
    }
}
