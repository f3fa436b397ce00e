//! The time zone that a file's headings state.

use jiff::tz::{Offset, TimeZone};

use super::SECOND;
use super::parse::zone_offset;

/// The zone for times without an offset. An offset in the headings takes precedence, then `flag`, then a zone's name in
/// the headings, which ranks last because `CET` is often written for summer time too.
pub fn zone_in(headings: &[&str], flag: Option<&TimeZone>) -> Option<TimeZone> {
    let offset = headings.iter().copied().find_map(offset_in).and_then(fixed);
    offset.or_else(|| flag.cloned()).or_else(|| headings.iter().copied().find_map(name_in))
}

fn fixed(micros: i64) -> Option<TimeZone> {
    Offset::from_seconds((micros / SECOND).try_into().ok()?).ok().map(TimeZone::fixed)
}

/// As in `Date Time, GMT-04:00` and `Time (+01:00)`.
fn offset_in(heading: &str) -> Option<i64> {
    let heading = heading.to_ascii_lowercase().replace(' ', "");
    let after_name = heading.find("gmt").or_else(|| heading.find("utc")).map(|start| start + 3);
    let offset = heading[after_name.or_else(|| Some(heading.find(['(', '['])? + 1))?..].split([')', ']']).next()?;
    offset.starts_with(['+', '-']).then(|| zone_offset(offset)).flatten()
}

/// As in `Time (Europe/Berlin)` and `Timestamp_EST`.
fn name_in(heading: &str) -> Option<TimeZone> {
    let places = heading.split([' ', '(', ')', '[', ']', ',', ':']).filter(|word| word.contains('/'));
    let is_abbreviation = |word: &&str| word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let abbreviations = heading.split(|letter: char| !letter.is_alphabetic()).filter(is_abbreviation);
    let known = abbreviations.filter(|word| zone_offset(word).is_some_and(|offset| offset != 0));
    places.chain(known).find_map(|word| TimeZone::get(word).ok().or_else(|| fixed(zone_offset(word)?)))
}
