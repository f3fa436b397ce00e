//! Lengths of time as people write them: `250ms`, `90s`, `2h 30m`, `3d`.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, de};

const MAX_DURATION: Duration = Duration::from_secs(366 * 86_400);

pub fn parse(text: &str) -> Result<Duration, String> {
    let signed = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
        .ok_or_else(|| format!("`{text}` is not a length of time up to a year; write it like 250ms, 90s, 2h or 3d"))
}

/// For `#[serde(deserialize_with)]` on a `Duration` or an `Option` of one.
pub fn deserialize<'de, D: Deserializer<'de>, T: From<Duration>>(deserializer: D) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?).map(T::from).map_err(de::Error::custom)
}

pub fn micros(duration: Duration) -> f32 {
    duration.as_nanos() as f32 / 1e3
}
