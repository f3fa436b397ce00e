//! Settles whether 03/04/26 is in March or in April from the other dates beside it.

use anyhow::{Result, bail};
use foldhash::HashMap;

use super::spelling::WrittenDate;
use super::{DAY, Spelled};
use crate::DateOrder::{self, Dmy, Mdy, Ymd};
use crate::notes::quoted;

/// The dates seen so far that could be read in more than one way.
#[derive(Debug, Default)]
pub struct Dates {
    /// With the earliest and the latest time of day on each.
    days: HashMap<WrittenDate, (i64, i64)>,
    /// The line and the text of the first that the order makes a difference to.
    example: Option<(u64, String)>,
    /// What another column of the file bears out.
    stated: Option<DateOrder>,
}

impl Dates {
    pub fn stated(order: Option<DateOrder>) -> Self {
        Self { stated: order, ..Self::default() }
    }

    pub fn add(&mut self, spelled: Spelled, line: u64, text: &str) {
        let Some(date) = spelled.date.filter(|date| date.order.is_none()) else { return };
        let clock = spelled.clock.unwrap_or(0);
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

    /// The only order in which the rows run on through a midnight.
    pub fn proven(&self) -> Option<DateOrder> {
        only([Dmy, Mdy, Ymd].into_iter().filter(|&order| self.allow(order) && self.cross_midnight(order)))
    }

    /// The order that the dates leave once all have been seen. A two-digit year comes first only on proof.
    pub fn settled(&self) -> Option<DateOrder> {
        let possible = [Dmy, Mdy].into_iter().filter(|&order| self.allow(order));
        self.stated.or(self.proven().or_else(|| only(possible)).filter(|_| !self.is_empty()))
    }

    /// Falls back on the order of the files that came with this one.
    pub fn order(&self, elsewhere: Option<DateOrder>) -> Result<DateOrder> {
        if let Some(order) = self.settled().or(elsewhere) {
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

    fn allow(&self, order: DateOrder) -> bool {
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
