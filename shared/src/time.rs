//! Time stamps in microseconds, with saturating arithmetic, and the pair of clocks that dates an arrival.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Microseconds since 1970, UTC, within the years 1 to 9998.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    pub const EPOCH: Self = Self(0);
    pub const MIN: Self = Self(-62_135_596_800_000_000);
    pub const MAX: Self = Self(253_370_764_799_000_000);

    /// Saturates at [`Self::MIN`] and [`Self::MAX`], so that arithmetic on times cannot overflow.
    #[inline]
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(Self::MIN.0, Self::MAX.0))
    }

    pub const fn from_seconds(seconds: u32) -> Self {
        Self(seconds as i64 * 1_000_000)
    }

    /// Reads Unix seconds, milliseconds, microseconds or nanoseconds.
    /// From 1973 to 5138 the size of the number tells them apart.
    pub fn from_unix(count: f64) -> Option<Self> {
        let micros = match count.abs() {
            ..1e11 => count * 1e6,
            ..1e14 => count * 1e3,
            ..1e17 => count,
            ..1e20 => count / 1e3,
            _ => return None,
        };
        Some(Self::from_micros(micros.round() as i64))
    }

    #[inline]
    pub const fn micros(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not after.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros((self.0 - earlier.0).max(0) as u64)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

#[inline]
fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;
    #[inline]
    fn add(self, span: Duration) -> Self {
        Self::from_micros(self.0.saturating_add(micros(span)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;
    #[inline]
    fn sub(self, span: Duration) -> Self {
        Self::from_micros(self.0.saturating_sub(micros(span)))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_micros(timestamp.as_microsecond())
    }
}

/// RFC 3339.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

/// RFC 3339 or ISO 8601; a time without an offset is UTC.
impl FromStr for Time {
    type Err = jiff::Error;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Timestamp>()
            .or_else(|_| Offset::UTC.to_timestamp(text.parse::<civil::DateTime>()?))
            .map(Self::from)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The moment that something arrives, by two clocks: the wall clock may step, uptime never does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub wall: Time,
    pub uptime: Duration,
}

impl Now {
    /// For recorded history, where every reading arrives at its own time.
    pub fn at(time: Time) -> Self {
        Self { wall: time, uptime: time.since(Time::MIN) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unix_unit_and_spelling_gives_the_same_instant() {
        let time: Time = "2026-01-01T00:00:00Z".parse().unwrap();
        for unit in [1.0, 1e3, 1e6, 1e9] {
            assert_eq!(Time::from_unix(1_767_225_600.0 * unit), Some(time));
        }
        for text in ["2026-01-01 00:00:00", "2026-01-01T01:00:00+01:00"] {
            assert_eq!(text.parse::<Time>().unwrap(), time);
        }
        assert_eq!(Time::from_unix(f64::NAN), None);
    }

    #[test]
    fn the_extremes_saturate_and_still_print() {
        assert_eq!((Time::MAX + Duration::MAX).to_string(), "9998-12-31T23:59:59Z");
        assert_eq!((Time::MIN - Duration::MAX).to_string(), "0001-01-01T00:00:00Z");
    }
}
