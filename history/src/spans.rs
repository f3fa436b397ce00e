//! Time ranges that the user gives: the attacks of `--labels` and the ranges of `--exclude`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use levee_shared::Time;

use crate::head::{self, SplitLine};
use crate::notes::{Notes, quoted};
use crate::source::Source;
use crate::time::{AmbiguousDates, DAY, ParsedTime, WallClock};
use crate::{DateOrder, Options};

/// Sorted, disjoint ranges that include both ends.
#[derive(Clone, Debug, Default)]
pub struct Spans(Vec<(Time, Time)>);

/// A line number, and the text of the start and the end on that line.
type SpanText<'a> = (u64, [&'a str; 2]);

impl Spans {
    /// The ranges of `--exclude`. `order` is that of the history's own dates.
    pub fn excluded(options: &Options, order: Option<DateOrder>) -> Result<Self> {
        let ranges = options.exclude.iter().map(|range| (1, [range.from.as_str(), range.to.as_str()]));
        Self::new(&ranges.collect::<Vec<_>>(), options, order).context("--exclude")
    }

    /// The first two times on each line of a file, or the numbers under names such as `start` and `end`.
    pub fn from_file(path: &Path, options: &Options, order: Option<DateOrder>, notes: &Notes) -> Result<Self> {
        let source = Source::open(path, notes)?;
        let records = head::all_lines(&source)?;
        let records: Vec<_> = records.iter().filter(|record| !record.is_comment()).collect();
        let named = records.first().and_then(|header| named_columns(header));
        let mut written = Vec::new();
        for record in &records {
            let line = source.first_line() + record.line;
            match times_in(record, named) {
                Some(times) => written.push((line, times)),
                None if written.is_empty() && !record.cells.iter().any(|cell| is_dated(cell)) => {}
                None => bail!("line {line}: it needs a start and an end, such as 2026-03-04 15:00,2026-03-04 18:00"),
            }
        }
        ensure!(
            !written.is_empty(),
            "it has no line with a start and an end, such as 2026-03-04 15:00,2026-03-04 18:00"
        );
        Self::new(&written, options, order)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contain(&self, time: Time) -> bool {
        self.overlap(time, time)
    }

    /// Whether any time from `start` to `end` is in a span.
    pub fn overlap(&self, start: Time, end: Time) -> bool {
        self.0.get(self.0.partition_point(|&(_, last)| last < start)).is_some_and(|&(first, _)| first <= end)
    }

    fn new(written: &[SpanText<'_>], options: &Options, fallback: Option<DateOrder>) -> Result<Self> {
        let mut dates = AmbiguousDates::default();
        for (line, text) in written.iter().flat_map(|&(line, times)| times.map(|text| (line, text))) {
            // Drop the time of day: a few scattered times on either side of a midnight do not prove the date order.
            ParsedTime::parse(text)
                .into_iter()
                .for_each(|time| dates.add(ParsedTime { clock: None, ..time }, line, text));
        }
        let order = options.date_order.map_or_else(|| dates.order(fallback), Ok)?;
        let mut spans = Vec::new();
        for &(_, [from, to]) in written {
            let (start, end) = (instant(from, 0, order, options)?, instant(to, DAY - 1, order, options)?);
            ensure!(start <= end, "{} comes after {}", quoted(from), quoted(to));
            spans.push((start, end));
        }
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
            overlaps
        });
        Ok(Self(spans))
    }
}

fn is_dated(cell: &str) -> bool {
    cell.parse::<f64>().is_err() && ParsedTime::parse(cell).is_some_and(|time| time.date.is_some())
}

fn named_columns(header: &SplitLine) -> Option<[usize; 2]> {
    let find = |starts: [&str; 3]| {
        // "to" starts too many other words, such as "total".
        let matches = |name: &str, start| {
            name.strip_prefix(start).is_some_and(|rest| start != "to" || !rest.starts_with(char::is_alphabetic))
        };
        header.cells.iter().position(|name| starts.iter().any(|&start| matches(&name.to_ascii_lowercase(), start)))
    };
    Some([find(["start", "begin", "from"])?, find(["end", "stop", "to"])?])
}

fn times_in(record: &SplitLine, named: Option<[usize; 2]>) -> Option<[&str; 2]> {
    let mut dated = record.cells.iter().map(String::as_str).filter(|cell| is_dated(cell));
    let number =
        |column: usize| record.cells.get(column).map(String::as_str).filter(|cell| cell.parse::<f64>().is_ok());
    let has_lone_clock =
        record.cells.iter().any(|cell| ParsedTime::parse(cell).is_some_and(|time| time.date.is_none()));
    match (dated.next(), dated.next()) {
        // Without their times of day, the dates would mark whole days.
        (Some(start), Some(end)) => (!has_lone_clock || start.contains(':')).then_some([start, end]),
        _ => Some([number(named?[0])?, number(named?[1])?]),
    }
}

/// A date alone stands for `default_clock` on that day, and a number for Unix time.
fn instant(text: &str, default_clock: i64, order: DateOrder, options: &Options) -> Result<Time> {
    let parsed = ParsedTime::parse(text).filter(|time| time.date.is_some());
    match parsed.and_then(|time| ParsedTime { clock: time.clock.or(Some(default_clock)), ..time }.stamp(order)) {
        Some(stamp) => WallClock::new(options.time_zone.clone()).next(stamp, ""),
        None => text
            .parse()
            .ok()
            .and_then(Time::from_unix)
            .with_context(|| format!("{} is not a time such as 2026-03-04 15:00", quoted(text))),
    }
}
