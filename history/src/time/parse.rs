//! Parses dates, times of day and zone offsets in their many formats.

use jiff::civil::Date;

use super::{HOUR, MINUTE, SECOND};
use crate::DateOrder;

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Zone abbreviations that have only one meaning, in hours east of UTC.
#[rustfmt::skip]
const ZONES: &[(&str, i64)] = &[
    ("", 0), ("z", 0), ("utc", 0), ("gmt", 0), ("wet", 0), ("west", 1), ("cet", 1), ("cest", 2), ("mez", 1),
    ("mesz", 2), ("eet", 2), ("eest", 3), ("jst", 9), ("aest", 10), ("aedt", 11), ("nzst", 12), ("nzdt", 13),
    ("edt", -4), ("est", -5), ("mdt", -6), ("mst", -7), ("pdt", -7), ("pst", -8), ("akdt", -8), ("akst", -9),
    ("hst", -10),
];

/// Microseconds since 1970, in UTC or in local time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    Utc(i64),
    Local(i64),
    /// Local time with an ambiguous zone abbreviation, such as CST.
    Abbreviated(i64),
    /// A time of day with no date.
    Daily(i64),
}

/// A date's three numbers, in the order written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WrittenDate {
    fields: [i16; 3],
    /// The order, if the format alone determines it.
    pub order: Option<DateOrder>,
    pub is_dotted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParsedTime {
    pub date: Option<WrittenDate>,
    /// Microseconds into the day.
    pub clock: Option<i64>,
    pub offset: Option<i64>,
    pub has_unknown_zone: bool,
}

impl WrittenDate {
    /// The date's midnight, if there is such a date.
    pub fn micros(self, order: DateOrder) -> Option<i64> {
        let [first, second, third] = self.fields;
        let (year, month, day) = match self.order.unwrap_or(order) {
            DateOrder::Dmy => (third, second, first),
            DateOrder::Mdy => (third, first, second),
            DateOrder::Ymd => (first, second, third),
        };
        let century = match year {
            ..69 => 2000,
            69..100 => 1900,
            _ => 0,
        };
        let date = Date::new(century + year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(date.duration_since(Date::constant(1970, 1, 1)).as_secs() * SECOND)
    }
}

impl ParsedTime {
    pub fn parse(text: &str) -> Option<Self> {
        Self::iso(text.as_bytes()).or_else(|| Self::scan(text)).or_else(|| Self::year_last(text))
    }

    /// As C and Java write it: `Tue Mar 17 22:00:00 CET 2026`.
    fn year_last(text: &str) -> Option<Self> {
        position_among(&WEEKDAYS, text.as_bytes().get(..3)?)?;
        let [_, month, day, clock @ .., year] = &text.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        Self::scan(&format!("{month} {day} {year} {}", clock.join(" ")))
    }

    /// The fast path for `2026-03-04 15:00:00`, with an optional `T` and `Z`.
    #[inline]
    fn iso(text: &[u8]) -> Option<Self> {
        let (text, zone @ ([] | b"Z")) = text.split_first_chunk::<19>()? else { return None };
        let [_, _, _, _, b'-', _, _, b'-', _, _, b' ' | b'T', _, _, b':', _, _, b':', _, _] = text else { return None };
        let pair = |at: usize| text[at..at + 2].iter().all(u8::is_ascii_digit).then(|| value(&text[at..at + 2]));
        let fields = [(pair(0)? * 100 + pair(2)?) as i16, pair(5)? as i16, pair(8)? as i16];
        Some(Self {
            date: Some(WrittenDate { fields, order: Some(DateOrder::Ymd), is_dotted: false }),
            clock: Some(time_of_day(pair(11)?, pair(14)?, pair(17)?)?),
            offset: (!zone.is_empty()).then_some(0),
            has_unknown_zone: false,
        })
    }

    fn scan(text: &str) -> Option<Self> {
        let mut scanner = Scanner(text.as_bytes());
        let is_clock = matches!(scanner.0, [_, b':', ..] | [_, _, b':', ..]);
        let date = if is_clock { None } else { Some(scanner.date()?) };
        if scanner.0.is_empty() {
            return Some(Self { date, clock: None, offset: None, has_unknown_zone: false });
        }
        scanner.take(|byte| b"T _,-:".contains(&byte));
        let clock = Some(scanner.clock()?);
        let rest = scanner.0;
        let offset = if rest.is_empty() { None } else { scanner.offset() };
        let has_unknown_zone = offset.is_none()
            && matches!(rest, [_, _, b'T'] | [_, _, _, b'T'])
            && rest.iter().all(u8::is_ascii_uppercase);
        let is_valid = rest.is_empty() || offset.is_some() || has_unknown_zone;
        is_valid.then_some(Self { date, clock, offset, has_unknown_zone })
    }

    pub fn stamp(self, order: DateOrder) -> Option<Stamp> {
        let Some(date) = self.date else { return self.clock.map(Stamp::Daily) };
        let micros = date.micros(order)? + self.clock.unwrap_or(0);
        let local = if self.has_unknown_zone { Stamp::Abbreviated(micros) } else { Stamp::Local(micros) };
        Some(self.offset.map_or(local, |offset| Stamp::Utc(micros - offset)))
    }
}

/// The offset from UTC of text such as `EDT` or `-04:00`.
pub fn zone_offset(text: &str) -> Option<i64> {
    Scanner(text.as_bytes()).offset().filter(|_| !text.is_empty())
}

impl Stamp {
    pub fn later_by(mut self, span: i64) -> Self {
        let (Self::Utc(micros) | Self::Local(micros) | Self::Abbreviated(micros) | Self::Daily(micros)) = &mut self;
        *micros += span;
        self
    }

    /// Ignores the zone.
    pub fn micros(self) -> i64 {
        let (Self::Utc(micros) | Self::Local(micros) | Self::Abbreviated(micros) | Self::Daily(micros)) = self;
        micros
    }
}

struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn date(&mut self) -> Option<WrittenDate> {
        let mut ahead = Scanner(self.0);
        if position_among(&WEEKDAYS, ahead.letters()).is_some() {
            ahead.take(|byte| b", ".contains(&byte));
            self.0 = ahead.0;
        }
        if let 8 | 12 | 14 = Scanner(self.0).digits(15).len() {
            let fields = [4, 2, 2].map(|length| value(self.digits(length)) as i16);
            return Some(WrittenDate { fields, order: Some(DateOrder::Ymd), is_dotted: false });
        }
        let (mut fields, mut lengths, mut marks) = ([0; 3], [0; 3], [&b""[..]; 3]);
        for field in 0..3 {
            if field > 0 {
                marks[field] = self.take(|byte| b"-/., ".contains(&byte));
            }
            let digits = self.digits(4);
            lengths[field] = digits.len();
            fields[field] = match digits {
                [] => position_among(&MONTHS, self.letters())? as i16 + 1,
                digits => value(digits) as i16,
            };
        }
        let is_marked = marks[1] == marks[2] && matches!(marks[1], b"-" | b"/" | b"." | b". ");
        let order = match lengths {
            [0, 1 | 2, 2 | 4] => Some(DateOrder::Mdy),
            [1 | 2, 0, 2 | 4] => Some(DateOrder::Dmy),
            [4, 0, 1 | 2] => Some(DateOrder::Ymd),
            [4, 1 | 2, 1 | 2] if is_marked => Some(DateOrder::Ymd),
            [1 | 2, 1 | 2, 2 | 4] if is_marked => None,
            _ => return None,
        };
        Some(WrittenDate { fields, order, is_dotted: marks[1].starts_with(b".") })
    }

    fn clock(&mut self) -> Option<i64> {
        let mut hour = Some(self.digits(2)).filter(|digits| !digits.is_empty()).map(value)?;
        let [minute, second] = [(); 2].map(|()| {
            self.skip(b":.");
            value(self.digits(2))
        });
        let mut micros = 0;
        if self.skip(b".,:") {
            let fraction = self.digits(6);
            micros = value(fraction) * 10_i64.pow(6 - fraction.len() as u32);
            self.digits(usize::MAX);
        }
        self.take(|byte| byte == b' ');
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0 {
            (hour <= 12).then_some(())?;
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest.trim_ascii_start();
        }
        Some(time_of_day(hour, minute, second)? + micros)
    }

    fn offset(&mut self) -> Option<i64> {
        let name = self.letters();
        let (_, hours) = ZONES.iter().find(|(zone, _)| zone.as_bytes().eq_ignore_ascii_case(name))?;
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        if !self.skip(b"+-") {
            return self.0.is_empty().then_some(hours * HOUR);
        }
        let hours = value(self.digits(2));
        let minutes = match self.0 {
            [b'.', b'5'] => {
                self.0 = &[];
                30
            }
            _ => {
                self.skip(b":");
                value(self.digits(2))
            }
        };
        let offset = sign * (hours * HOUR + minutes * MINUTE);
        // The zone's name may follow, and adds nothing.
        matches!(self.0, [] | [b' ' | b'[', ..]).then_some(offset)
    }

    fn take(&mut self, mut wanted: impl FnMut(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|&&byte| wanted(byte)).count());
        taken
    }

    fn digits(&mut self, max_digits: usize) -> &'a [u8] {
        let mut allowed = 0..max_digits;
        self.take(|byte| byte.is_ascii_digit() && allowed.next().is_some())
    }

    fn letters(&mut self) -> &'a [u8] {
        self.take(|byte| byte.is_ascii_alphabetic())
    }

    fn skip(&mut self, any_of: &[u8]) -> bool {
        self.0.first().is_some_and(|byte| any_of.contains(byte)) && self.0.split_off_first().is_some()
    }
}

fn time_of_day(hour: i64, minute: i64, second: i64) -> Option<i64> {
    (hour <= 24 && minute < 60 && second <= 60).then_some(hour * HOUR + minute * MINUTE + second * SECOND)
}

fn value(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}

/// Three letters or more name a month or a weekday.
fn position_among(names: &[&str], word: &[u8]) -> Option<usize> {
    (word.len() >= 3).then_some(())?;
    names
        .iter()
        .position(|name| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use levee_shared::Time;

    use super::*;

    #[test]
    fn the_fast_path_agrees_with_the_scanner_whichever_character_is_changed() {
        let original = "2026-03-04T15:09:30Z";
        for (at, letter) in (0..original.len()).flat_map(|at| "0369 -:./TZx".chars().map(move |letter| (at, letter))) {
            let text = format!("{}{letter}{}", &original[..at], &original[at + 1..]);
            for text in [&text, &text[..19]] {
                assert_eq!(ParsedTime::parse(text), ParsedTime::scan(text), "{text}");
            }
        }
    }

    #[test]
    fn every_spelling_gives_the_same_instant() {
        let micros = "2026-03-04T15:00:00Z".parse::<Time>().unwrap().micros();
        let stamp = |text| ParsedTime::parse(text).and_then(|parsed| parsed.stamp(DateOrder::Dmy));
        for text in [
            "2026-03-04 15:00:00.0000000",
            "2026/3/4 15:00",
            "04/03/26 15",
            "04.03.2026 15:00:00,000",
            "4-3-2026 3:00:00 PM",
            "04-Mar-26 15:00:00",
            "Wednesday, March 4, 2026 3:00 pm",
            "20260304T150000",
            "20260304150000",
        ] {
            assert_eq!(stamp(text), Some(Stamp::Local(micros)), "{text}");
        }
        for text in
            ["2026-03-04T15:00:00Z", "2026-03-04 09:30:00 -0530", "2026-03-04 16:00 CET", "4 Mar 2026 16:00 GMT+1"]
        {
            assert_eq!(stamp(text), Some(Stamp::Utc(micros)), "{text}");
        }
        for text in
            ["", "10.0.0.57", "10.10.10.10", "31/02/2026", "2026-03-04 25:00", "2026-03-04 15:00 x", "1.5", "Total"]
        {
            assert_eq!(stamp(text), None, "{text}");
        }
    }
}
