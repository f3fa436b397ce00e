//! One plant, written in random combinations of the forms that exports have, gives the same frames every time.

use std::collections::BTreeMap;

use jiff::civil::{DateTime, date};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use levee_history::{DateOrder, Options};
use rand::prelude::*;

use crate::{Files, gzip};

const CASES: u64 = 400;
const SIGNALS: usize = 4;
const QUANTITIES: [&str; 2] = ["level", "flow"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Wide,
    /// A tag and its value.
    Tagged,
    /// A device, a quantity and its value.
    TwoKeys,
    /// A device and both its values.
    Devices,
    TimeForEachTag,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Clock {
    Iso,
    Unix,
    OffsetInHeader,
    Abbreviation,
    DayFirst,
    MonthFirst,
    DateAndTime,
    Parts,
    DayOfYear,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    ByTime,
    NewestFirst,
    ByKey,
}

#[derive(Debug)]
struct Form {
    rows: usize,
    start: Timestamp,
    shape: Shape,
    clock: Clock,
    order: Order,
    separator: char,
    has_decimal_comma: bool,
    devices: [&'static str; 2],
    /// The names of the columns that hold the device, the tag and the value.
    titles: [&'static str; 3],
    /// What stands in place of a missing value.
    status: &'static str,
    /// The codes of a good value and a bad one.
    quality: Option<[&'static str; 2]>,
    unit: &'static str,
    has_apostrophes: bool,
    has_events: bool,
    title: &'static str,
    footer: &'static str,
    has_totals: bool,
    line_end: &'static str,
    is_gzipped: bool,
    is_in_overlapping_files: bool,
}

/// `None` where the sensor gave nothing.
fn value(signal: usize, row: usize) -> Option<f64> {
    let wave = (row as f64 / 3.0 + signal as f64).sin();
    (row % 23 != 5 + signal).then(|| ((1000.0 * (signal as f64 + wave)).round() + 0.5) / 100.0)
}

impl Form {
    fn random(rng: &mut StdRng) -> Self {
        use Clock::*;
        use Shape::*;
        fn any<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
            *choices.choose(rng).unwrap()
        }
        let shape = any(rng, &[Wide, Tagged, TwoKeys, Devices, TimeForEachTag]);
        let clocks = [Iso, OffsetInHeader, Abbreviation, DayFirst, MonthFirst, Unix, DateAndTime, Parts, DayOfYear];
        let (separator, has_one_value) = (any(rng, &[',', ';', '\t']), matches!(shape, Tagged | TwoKeys));
        let start: DateTime = date(2026, 6, rng.random_range(1..=28)).at(rng.random_range(0..24), 0, 0, 0);
        Self {
            rows: any(rng, &[24, 60, 200, 400]),
            start: Offset::UTC.to_timestamp(start).unwrap(),
            shape,
            clock: any(rng, if shape == TimeForEachTag { &clocks[..5] } else { &clocks }),
            order: any(rng, &[Order::ByTime, Order::NewestFirst, Order::ByKey]),
            separator,
            has_decimal_comma: separator != ',' && rng.random(),
            devices: any(rng, &[["north", "south"], ["WTG 01", "WTG 02"], ["17", "18"]]),
            titles: any(
                rng,
                &[["device", "tag", "value"], ["Anlage", "Messung", "Ergebnis"], ["unit id", "what", "how much"]],
            ),
            status: any(rng, &["NaN", "I/O Timeout", "Comm Fail", "[-11059] No Good Data", "#N/A"]),
            quality: any(rng, &[None, Some(["192", "0"]), Some(["0", "1"]), Some(["Good", "Bad"])])
                .filter(|_| has_one_value),
            unit: any(rng, &["", "", " m", "%"]),
            has_apostrophes: rng.random_bool(0.2),
            has_events: shape == Wide && rng.random_bool(0.3),
            title: any(rng, &["", "", "Trend report of the pump station\n\n"]),
            footer: any(rng, &["", "", "*** End of Report ***\n"]),
            has_totals: matches!(shape, Wide | Devices) && rng.random_bool(0.2),
            line_end: any(rng, &["\n", "\r\n"]),
            is_gzipped: rng.random_bool(0.2),
            is_in_overlapping_files: rng.random_bool(0.25),
        }
    }

    fn name(&self, signal: usize) -> String {
        format!("{}.{}", self.devices[signal / 2], QUANTITIES[signal % 2])
    }

    fn time(&self, row: usize) -> Timestamp {
        self.start + SignedDuration::from_mins(10 * row as i64)
    }

    /// The titles of the time's columns, and their cells in a row.
    fn time_cells(&self, row: usize) -> (Vec<String>, Vec<String>) {
        let (titles, pattern, hours) = match self.clock {
            Clock::Iso => ("time", "%Y-%m-%dT%H:%M:%SZ", 0),
            Clock::Unix => ("timestamp", "%s", 0),
            Clock::OffsetInHeader => ("Date Time GMT+02:00", "%Y-%m-%d %H:%M:%S", 2),
            Clock::Abbreviation => ("Timestamp", "%d-%b-%y %I:%M:%S %p EDT", -4),
            Clock::DayFirst => ("when", "%d/%m/%Y %H:%M", 0),
            Clock::MonthFirst => ("when", "%-m/%-d/%Y %-I:%M:%S %p", 0),
            Clock::DateAndTime => ("Date|Time", "%d.%m.%Y|%H:%M:%S", 0),
            Clock::Parts => ("year|month|day|hour|minute", "%Y|%-m|%-d|%-H|%-M", 0),
            Clock::DayOfYear => ("Year|DOY|HHMM", "%Y|%-j|%H%M", 0),
        };
        let time =
            self.time(row).to_zoned_datetime(TimeZone::fixed(Offset::constant(hours))).strftime(pattern).to_string();
        (titles.split('|').map(Into::into).collect(), time.split('|').map(Into::into).collect())
    }

    fn value_cell(&self, signal: usize, row: usize) -> String {
        // Beside a bad quality, an export repeats some stale value.
        let Some(value) = value(signal, row).or(self.quality.map(|_| 1.25)) else { return self.status.into() };
        let apostrophe = if self.has_apostrophes && value < 0.0 { "'" } else { "" };
        format!("{apostrophe}{value}{}", self.unit).replace('.', if self.has_decimal_comma { "," } else { "." })
    }

    /// Each cell of one line, with its column's title.
    fn line(&self, key: usize, row: usize) -> Vec<(String, String)> {
        let (titles, cells) = self.time_cells(row);
        let time = Vec::from_iter(titles.into_iter().zip(cells));
        let cell = |title: &str, text: &str| vec![(title.to_owned(), text.to_owned())];
        let named = |signal| cell(&self.name(signal), &self.value_cell(signal, row));
        let [device, tag, result] = self.titles;
        let mut line = match self.shape {
            Shape::Wide => [time, (0..SIGNALS).flat_map(named).collect()].concat(),
            Shape::TimeForEachTag => (0..SIGNALS).flat_map(|signal| [time.clone(), named(signal)].concat()).collect(),
            Shape::Tagged => [cell(tag, &self.name(key)), time, cell(result, &self.value_cell(key, row))].concat(),
            Shape::TwoKeys => {
                let keys = [cell(device, self.devices[key / 2]), cell(tag, QUANTITIES[key % 2])].concat();
                [time, keys, cell(result, &self.value_cell(key, row))].concat()
            }
            Shape::Devices => {
                let values = (0..2).flat_map(|it| cell(QUANTITIES[it], &self.value_cell(2 * key + it, row)));
                [time, cell(device, self.devices[key]), values.collect()].concat()
            }
        };
        if let Some(codes) = self.quality {
            line.extend(cell("Quality", codes[usize::from(value(key, row).is_none())]));
        }
        if self.has_events {
            line.extend(cell("Coupler", if row == 12 { "Logged" } else { "" }));
        }
        line
    }

    fn file(&self, rows: std::ops::Range<usize>) -> Vec<u8> {
        let keys = match self.shape {
            Shape::Wide | Shape::TimeForEachTag => 1,
            Shape::Devices => 2,
            Shape::Tagged | Shape::TwoKeys => SIGNALS,
        };
        let mut places = Vec::from_iter(rows.flat_map(|row| (0..keys).map(move |key| (key, row))));
        match self.order {
            Order::ByTime => {}
            Order::NewestFirst => places.reverse(),
            Order::ByKey => places.sort_unstable(),
        }
        let header = Vec::from_iter(self.line(0, 0).into_iter().map(|(title, _)| title));
        let mut table = vec![header.clone()];
        table.extend(places.iter().map(|&(key, row)| self.line(key, row).into_iter().map(|(_, cell)| cell).collect()));
        if self.has_totals {
            let total = |title: &String| if QUANTITIES.iter().any(|it| title.ends_with(it)) { "9125" } else { "" };
            table.push(["Total"].into_iter().chain(header[1..].iter().map(total)).map(Into::into).collect());
        }
        let table: String = table.iter().map(|cells| cells.join(&self.separator.to_string()) + "\n").collect();
        let text = format!("{}{table}{}", self.title, self.footer).replace('\n', self.line_end);
        if self.is_gzipped { gzip(text.as_bytes()) } else { text.into_bytes() }
    }

    fn files(&self) -> Files {
        match self.is_in_overlapping_files {
            true => Files::of(self.file(0..self.rows * 2 / 3)).and("next.csv", self.file(self.rows / 3..self.rows)),
            false => Files::of(self.file(0..self.rows)),
        }
    }

    /// Gives the flag that a refusal asks for, and says whether it asked for one.
    fn answer(&self, refusal: &str, options: &mut Options) -> bool {
        let [device, tag, _] = self.titles;
        if refusal.contains("--date-order") && options.date_order.is_none() {
            options.date_order = Some(if self.clock == Clock::MonthFirst { DateOrder::Mdy } else { DateOrder::Dmy });
        } else if refusal.contains("--key") && refusal.contains(device) && options.key.is_empty() {
            options.key =
                [device].into_iter().chain((self.shape == Shape::TwoKeys).then_some(tag)).map(Into::into).collect();
        } else {
            return false;
        }
        true
    }

    /// Says whether the files were read with no flag.
    fn read_back(&self) -> Result<bool, String> {
        let (mut files, mut needs_no_flag) = (self.files(), true);
        let (survey, frames) = loop {
            match files.try_read().map_err(|error| format!("{error:#}")) {
                Ok(read) => break read,
                Err(refusal) if self.answer(&refusal, &mut files.options) => needs_no_flag = false,
                Err(refusal) => return Err(refusal),
            }
        };
        let column = |signal| {
            (0..frames.len()).map(|row| Some(frames.row(row)[signal]).filter(|it: &f32| !it.is_nan())).collect()
        };
        let found: BTreeMap<_, Vec<_>> =
            survey.signals.iter().enumerate().map(|(at, it)| (it.name.clone(), column(at))).collect();
        let column = |signal| (0..self.rows).map(|row| value(signal, row).map(|it| it as f32)).collect();
        let wanted: BTreeMap<_, Vec<_>> = (0..SIGNALS).map(|signal| (self.name(signal), column(signal))).collect();
        let times_agree = frames.times.iter().map(|time| time.timestamp()).eq((0..self.rows).map(|row| self.time(row)));
        if found == wanted && times_agree {
            return Ok(needs_no_flag);
        }
        Err(format!("misread as {} frames of {:?} from {}", frames.len(), found.keys(), frames.times[0]))
    }
}

#[test]
fn every_combination_gives_the_same_frames_or_asks_for_the_flag_that_does() {
    let (mut failures, mut unaided) = (Vec::new(), 0);
    for seed in 0..CASES {
        let form = Form::random(&mut StdRng::seed_from_u64(seed));
        match form.read_back() {
            Ok(needs_no_flag) => unaided += u64::from(needs_no_flag),
            Err(failure) => failures.push(format!("seed {seed}: {failure}\n  {form:?}")),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    assert!(10 * unaided >= 8 * CASES, "only {unaided} were read with no flag");
}
