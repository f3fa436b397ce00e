//! Infers whether 03/04/26 is in March or in April from the other dates in the file.

use anyhow::{Result, bail};
use foldhash::HashMap;

use super::parse::WrittenDate;
use super::{DAY, ParsedTime};
use crate::DateOrder::{self, Dmy, Mdy, Ymd};
use crate::notes::quoted;

/// The dates seen so far that could be read in more than one way.
#[derive(Debug, Default)]
pub struct AmbiguousDates {
    /// Each date, with its earliest and latest time of day.
    days: HashMap<WrittenDate, (i64, i64)>,
    /// The line and text of the first date whose meaning depends on the order.
    example: Option<(u64, String)>,
    /// The order that another column of the file confirms.
    stated: Option<DateOrder>,
}

impl AmbiguousDates {
    pub fn stated(order: Option<DateOrder>) -> Self {
        Self { stated: order, ..Self::default() }
    }

    pub fn add(&mut self, parsed: ParsedTime, line: u64, text: &str) {
        let Some(date) = parsed.date.filter(|date| date.order.is_none()) else { return };
        let clock = parsed.clock.unwrap_or(0);
        if !self.days.contains_key(&date) {
            // A date that exists in no order is reported when its row is read.
            if [Dmy, Mdy, Ymd].iter().all(|&order| date.micros(order).is_none()) {
                return;
            }
            if self.example.is_none() && date.micros(Dmy) != date.micros(Mdy) {
                self.example = Some((line, text.to_owned()));
            }
        }
        let (earliest, latest) = self.days.entry(date).or_insert((clock, clock));
        (*earliest, *latest) = (clock.min(*earliest), clock.max(*latest));
    }

    pub fn is_empty(&self) -> bool {
        self.days.is_empty()
    }

    /// The order, if there is exactly one, in which the rows continue across a midnight into the next day.
    pub fn proven(&self) -> Option<DateOrder> {
        only([Dmy, Mdy, Ymd].into_iter().filter(|&order| self.are_valid_in(order) && self.cross_midnight(order)))
    }

    /// The only order that fits all the dates. Year-first with a two-digit year is accepted only if
    /// [proven](Self::proven).
    pub fn settled(&self) -> Option<DateOrder> {
        let possible = [Dmy, Mdy].into_iter().filter(|&order| self.are_valid_in(order));
        self.stated.or(self.proven().or_else(|| only(possible)).filter(|_| !self.is_empty()))
    }

    /// The settled order, or else `fallback`, which comes from `--date-order` or the other files.
    pub fn order(&self, fallback: Option<DateOrder>) -> Result<DateOrder> {
        if let Some(order) = self.settled().or(fallback) {
            return Ok(order);
        }
        // Nobody who writes dates with dots puts the month first.
        let Some((line, text)) = self.example.as_ref().filter(|_| !self.days.keys().all(|date| date.is_dotted)) else {
            return Ok(Dmy);
        };
        bail!(
            "line {line}: cannot tell whether the day or the month comes first in {}; pass --date-order dmy or mdy",
            quoted(text)
        )
    }

    fn are_valid_in(&self, order: DateOrder) -> bool {
        self.days.keys().all(|date| date.micros(order).is_some())
    }

    fn cross_midnight(&self, order: DateOrder) -> bool {
        let days: HashMap<_, _> =
            self.days.iter().filter_map(|(date, &clocks)| Some((date.micros(order)?, clocks))).collect();
        days.iter()
            .any(|(day, (_, latest))| days.get(&(day + DAY)).is_some_and(|(next, _)| next + DAY - latest <= DAY / 2))
    }
}

pub fn only(mut orders: impl Iterator<Item = DateOrder>) -> Option<DateOrder> {
    orders.next().filter(|_| orders.next().is_none())
}
