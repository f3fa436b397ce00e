//! Finds the column that holds the time, and reads it.

use anyhow::{Result, ensure};
use levee_shared::{Time, Value};

use super::order::only;
use super::parse::zone_offset;
use super::parts::{ClockParts, DateParts};
use super::{DAY, HOUR, MINUTE, ParsedTime, SECOND, Stamp};
use crate::DateOrder;
use crate::names::is_among;
use crate::notes::quoted;
use crate::text::Block;

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "time", "timestamp", "datetime", "date", "ts", "t", "tstamp", "epoch", "unixtime", "utc", "timeutc", "localtime",
    "timestring", "elapsed", "elapsedtime", "zeit", "zeitstempel", "datum",
];
/// The units that may follow one of [`NAMES`], each in microseconds.
#[rustfmt::skip]
const UNITS: &[(&str, i64)] = &[
    ("", SECOND), ("s", SECOND), ("sec", SECOND), ("seconds", SECOND), ("ms", 1000), ("us", 1), ("min", MINUTE),
    ("h", HOUR),
];
/// The spreadsheet day number of 1 January 1970. Spreadsheets count from the end of 1899.
const SERIAL_1970: f64 = 25_569.0;

#[derive(Clone, Copy, Debug)]
pub struct TimeColumn {
    pub column: usize,
    /// The column with the time of day, if `column` holds only the date.
    pub clock_column: Option<usize>,
    format: Option<NumberFormat>,
    parts: Option<DateParts>,
    /// Columns of numbers that add the time of day to a date, or milliseconds to a time.
    clock_parts: ClockParts,
    /// The column with each row's zone or offset.
    zone_column: Option<usize>,
}

/// The meaning of a bare number in a time column.
#[derive(Clone, Copy, Debug, PartialEq)]
enum NumberFormat {
    Unix,
    /// As 20260304150000.
    Digits,
    SpreadsheetDays,
    /// Units of this many microseconds since the recording began.
    Elapsed(i64),
}

impl TimeColumn {
    /// Prefers a column of dates, then a date in several columns, then numbers under a name such as `ts`, then clocks.
    pub fn find(sample: &Block, names: &[String], candidates: &[usize]) -> Option<Self> {
        let among = |matches: &dyn Fn(usize) -> bool| {
            let matching = candidates.iter().copied().filter(|&column| matches(column));
            matching.min_by_key(|&column| (sample.has_empty_cell_in(column), !is_time_name(&names[column])))
        };
        let dated = among(&|column| mostly(sample, column, |time| time.date.is_some() && time.clock.is_some()))
            .or_else(|| among(&|column| mostly(sample, column, |time| time.date.is_some())));
        if let Some(parts) = DateParts::find(sample, names, candidates).filter(|_| dated.is_none()) {
            let (column, parts, clock_parts) = (parts.year, Some(parts), ClockParts::default());
            let zone_column = zone_column(sample, names.len());
            return Some(Self { column, clock_column: None, format: None, parts, clock_parts, zone_column });
        }
        let column = dated
            .or_else(|| among(&|column| is_numeric_time(sample, column, &names[column])))
            .or_else(|| among(&|column| mostly(sample, column, |_| true)))
            // Take a column named like a time even if it is unreadable: an error is better than ignoring times.
            .or_else(|| {
                among(&|column| {
                    is_time_name(&names[column]) && names[column].len() > 2 && numbers(sample, column).is_empty()
                })
            })?;
        Some(Self::at(column, sample, names))
    }

    pub fn at(column: usize, sample: &Block, names: &[String]) -> Self {
        let format = number_format(&numbers(sample, column), &names[column]);
        let is_date = mostly(sample, column, |time| time.clock.is_none()) || format == Some(NumberFormat::Digits);
        let clock_column = (0..names.len()).find(|&other| is_date && mostly(sample, other, |time| time.date.is_none()));
        let others: Vec<_> = (0..names.len()).filter(|&other| other != column).collect();
        let clock_parts = ClockParts::named(sample, names, &others, is_date && clock_column.is_none());
        Self { column, clock_column, format, parts: None, clock_parts, zone_column: zone_column(sample, names.len()) }
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        let parts = self.parts.iter().flat_map(DateParts::columns).chain(self.clock_parts.columns());
        [self.column].into_iter().chain(self.clock_column).chain(parts).chain(self.zone_column)
    }

    /// Refuses times such as `59:50.0`, whose hours a spreadsheet has cut off.
    pub fn check_clock(&self, sample: &Block, names: &[String], candidates: &[usize]) -> Result<()> {
        let has_hours =
            self.clock_column.is_none() && mostly(sample, self.column, |time| time.date.and(time.clock).is_some());
        let is_clock = |&column: &usize| self.columns().any(|own| own == column) || is_time_name(&names[column]);
        for column in candidates.iter().copied().filter(is_clock).filter(|_| !has_hours && sample.rows() > 0) {
            let text = sample.text(0, column);
            ensure!(
                !matches!(text.as_bytes(), [_, _, b':', _, _, b'.', _]),
                "column {}: {} has lost its hours; export it again with them, or --ignore the columns of date and time",
                names[column],
                quoted(text)
            );
        }
        Ok(())
    }

    /// The order of day and month, if exactly one order agrees with another column in every row of the sample.
    pub fn stated_order(&self, sample: &Block) -> Option<DateOrder> {
        let confirms = |column: usize, row: usize, order: DateOrder| {
            let own = self.read(sample, row, order)?.micros() as f64;
            let number = sample.cells(row)[column].number_or_nan();
            let written = ParsedTime::parse(sample.text(row, column))
                .filter(|it| it.date.is_some_and(|date| date.order.is_some()));
            let others = [
                written.and_then(|it| it.stamp(order)).map(|stamp| stamp.micros() as f64),
                Time::from_unix(number).map(|time| time.micros() as f64),
                Some((number - SERIAL_1970) * DAY as f64),
                // WinCC counts millionths of a spreadsheet's day.
                Some((number / 1e6 - SERIAL_1970) * DAY as f64),
            ];
            others.into_iter().flatten().find(|other| (other - own).abs() < DAY as f64)
        };
        let is_confirmed = |&order: &DateOrder| {
            let agrees = |column| (0..sample.rows()).all(|row| confirms(column, row, order).is_some());
            sample.rows() > 0 && (0..sample.cells(0).len()).any(agrees)
        };
        only([DateOrder::Dmy, DateOrder::Mdy].into_iter().filter(is_confirmed))
    }

    /// The row's time under either date order, which is enough to compare rows before the order is known.
    pub fn approximate(&self, block: &Block, row: usize) -> Option<i64> {
        [DateOrder::Dmy, DateOrder::Mdy].into_iter().find_map(|order| self.read(block, row, order)).map(Stamp::micros)
    }

    pub fn read(&self, block: &Block, row: usize, order: DateOrder) -> Option<Stamp> {
        let stamp = self.read_as_written(block, row, order)?.later_by(self.clock_parts.read(block, row)?);
        let (Stamp::Local(micros), Some(column)) = (stamp, self.zone_column) else { return Some(stamp) };
        let offset = zone_offset(block.text(row, column));
        Some(offset.map_or(Stamp::Abbreviated(micros), |offset| Stamp::Utc(micros - offset)))
    }

    fn read_as_written(&self, block: &Block, row: usize, order: DateOrder) -> Option<Stamp> {
        if let Some(parts) = &self.parts {
            return parts.read(block, row);
        }
        let (Some(Value::Number(number)), Some(format)) = (block.value(row, self.column), self.format) else {
            return self.parsed(block, row)?.stamp(order);
        };
        let micros = |micros: f64| micros.is_finite().then(|| Time::from_micros(micros.round() as i64).micros());
        match format {
            NumberFormat::Unix => Time::from_unix(number).map(|time| Stamp::Utc(time.micros())),
            NumberFormat::Digits => self.with_clock(ParsedTime::parse(&number.to_string())?, block, row)?.stamp(order),
            // A day number has too few digits for more than tenths of a second.
            NumberFormat::SpreadsheetDays => {
                micros(((number - SERIAL_1970) * DAY as f64 / 1e5).round() * 1e5).map(Stamp::Local)
            }
            NumberFormat::Elapsed(unit) => micros(number * unit as f64).map(Stamp::Utc),
        }
    }

    pub fn parsed(&self, block: &Block, row: usize) -> Option<ParsedTime> {
        self.with_clock(ParsedTime::parse(block.text(row, self.column))?, block, row)
    }

    fn with_clock(&self, date: ParsedTime, block: &Block, row: usize) -> Option<ParsedTime> {
        let Some(column) = self.clock_column else { return Some(date) };
        Some(ParsedTime { date: date.date, ..ParsedTime::parse(block.text(row, column))? })
    }
}

pub fn is_time_name(name: &str) -> bool {
    unit_in(name).is_some()
}

/// Whether most of the column's non-empty cells are times.
pub fn holds_times(sample: &Block, column: usize, name: &str) -> bool {
    let cells = (0..sample.rows()).filter(|&row| sample.value(row, column).is_some());
    let times = cells.clone().filter(|&row| ParsedTime::parse(sample.text(row, column)).is_some_and(is_valid));
    let is_unix = || {
        is_numeric_time(sample, column, name)
            && number_format(&numbers(sample, column), name) == Some(NumberFormat::Unix)
    };
    2 * times.count() > cells.count() || is_unix()
}

/// Whether a column holds times of day with no date.
pub fn holds_clocks(sample: &Block, column: usize) -> bool {
    let mut times = (0..sample.rows()).filter_map(|row| ParsedTime::parse(sample.text(row, column)));
    times.next().is_some_and(|time| time.date.is_none())
}

/// Finds a column of zones or offsets. `WEST` and `WET` are more likely a site and the weather, so they do not count.
fn zone_column(sample: &Block, width: usize) -> Option<usize> {
    let is_zone = |text: &str| {
        text.len() >= 3 && !text.starts_with("WE") && !text.contains(char::is_lowercase) && zone_offset(text).is_some()
    };
    (0..width).find(|&column| sample.rows() > 0 && (0..sample.rows()).all(|row| is_zone(sample.text(row, column))))
}

fn is_valid(time: ParsedTime) -> bool {
    [DateOrder::Dmy, DateOrder::Mdy].iter().any(|&order| time.stamp(order).is_some())
}

fn unit_in(name: &str) -> Option<i64> {
    let name = name.to_ascii_lowercase();
    let name = name.trim_end_matches([')', ']']);
    let ends_with = |unit: &str| {
        name.strip_suffix(unit).is_some_and(|stem| is_among(NAMES, stem) && (unit.is_empty() || stem.len() > 2))
    };
    UNITS.iter().find(|(unit, _)| ends_with(unit)).map(|&(_, micros)| micros)
}

fn mostly(sample: &Block, column: usize, matches: impl Fn(ParsedTime) -> bool) -> bool {
    let times = (0..sample.rows()).filter_map(|row| ParsedTime::parse(sample.text(row, column)));
    times.filter(|&time| is_valid(time) && matches(time)).count() * 2 > sample.rows()
}

fn numbers(sample: &Block, column: usize) -> Vec<f64> {
    let number = |row| if let Some(Value::Number(number)) = sample.value(row, column) { Some(number) } else { None };
    (0..sample.rows()).filter_map(number).collect()
}

/// Whether a numeric column holds times. Small numbers must rise, since `T` may be a temperature. Under a vague name,
/// they must also be a Unix time in this century.
fn is_numeric_time(sample: &Block, column: usize, name: &str) -> bool {
    let is_vague = !is_time_name(name);
    if is_vague && !(name.to_ascii_lowercase().contains("time") || (column == 0 && name.is_empty())) {
        return false;
    }
    let numbers = numbers(sample, column);
    let falls = numbers.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let rises = numbers.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let is_rising = rises > if name == "T" { numbers.len().saturating_sub(2) } else { 8 * falls };
    let is_this_century = |unit: &f64| (1.0..2.5).contains(&(numbers[0] / unit));
    match number_format(&numbers, name) {
        None => false,
        Some(_) if is_vague => is_rising && [1e9, 1e12, 1e15, 1e18].iter().any(is_this_century),
        Some(NumberFormat::Elapsed(_)) => is_rising,
        Some(_) => true,
    }
}

fn number_format(numbers: &[f64], name: &str) -> Option<NumberFormat> {
    let first = *numbers.first()?;
    let is_digits = |&number: &f64| {
        let text = number.to_string();
        let is_date = ParsedTime::parse(&text).and_then(|time| time.stamp(DateOrder::Ymd)).is_some();
        is_date && number.fract() == 0.0 && (text.starts_with("19") || text.starts_with("20"))
    };
    let is_day_fraction = |number: &f64| (number * 1e3 - (number * 1e3).round()).abs() > 1e-4;
    let is_days = name.to_ascii_lowercase().contains("dat") || numbers.iter().any(is_day_fraction);
    Some(match first {
        _ if numbers.iter().all(is_digits) => NumberFormat::Digits,
        1e8.. => NumberFormat::Unix,
        SERIAL_1970..80_000.0 if is_days => NumberFormat::SpreadsheetDays,
        _ => NumberFormat::Elapsed(unit_in(name).unwrap_or(SECOND)),
    })
}
