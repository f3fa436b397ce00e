//! Running statistics of one column or tag.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use levee_shared::decimal::POWERS_OF_TEN;
use levee_shared::{Time, Value, words};

use super::intervals::Intervals;
use super::runs::{Position, Runs};
use crate::limits::MAX_VALUE;
use crate::rows::{is_absence, is_annotation};

/// A column with more different words than this is free text.
pub const MAX_STATES: usize = 32;
/// Controllers code a pump as 1 and 2, and add 0 for a valve that is travelling or 3 for one in fault.
const MAX_CODE: f64 = 3.0;
/// A status may have this many values that are not codes, but only one for every `CODES_PER_ODD_VALUE` readings.
const MAX_ODD_VALUES: u64 = 2;
const CODES_PER_ODD_VALUE: u64 = 20;
/// Values with more decimals than this are taken as not rounded.
const MAX_DECIMALS: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub name: String,
    /// Readings at different times, good or not.
    pub readings: u64,
    pub intervals: Intervals,
    pub numbers: NumberStats,
    pub changes: ChangeCounts,
    pub runs: Runs,
    /// The sum of a hash of each reading, which two series share only if they are duplicates.
    pub digest: u64,
    /// Status text, and values of bad quality.
    pub bad: u64,
    /// The words seen, up to one more than [`MAX_STATES`].
    pub states: Vec<String>,
    /// Readings whose text is neither a digital state nor a known way to say "no value".
    pub unknown_words: u64,
    /// The place and text of the first of those, preferring one that is not an annotation.
    pub first_unknown_word: Option<(String, String)>,
    /// The unknown words that are [annotations](is_annotation).
    pub annotations: u64,
    /// Readings at a time that already had one. `overwritten` counts those with a different value.
    pub repeated: u64,
    pub overwritten: u64,
    pub first_time: Option<Time>,
    /// The place of the first decrease, for messages.
    pub first_fall: Option<String>,
    time: Time,
    /// The latest two values, the latest first.
    latest: [f64; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct NumberStats {
    pub count: u64,
    pub infinite: u64,
    pub min: f64,
    pub max: f64,
    /// A bit for each of the codes 0 to [`MAX_CODE`] that has occurred. `odd` counts other values, up to one more than
    /// [`MAX_ODD_VALUES`].
    codes: u8,
    pub odd: u64,
    decimals: usize,
}

/// How each good value compared with the one before.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChangeCounts {
    pub rises: u64,
    pub rises_by_one: u64,
    pub repeats: u64,
    pub falls: u64,
    /// Falls to less than half, as when a totaliser starts again.
    pub resets: u64,
    /// Falls to half or more, from which the next value recovered.
    pub dips: u64,
    /// Changes back to the value before the last.
    pub returns: u64,
}

impl Series {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), latest: [f64::NAN; 2], ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, position: Position, value: Value<'_>, place: impl Fn() -> String) {
        let time = position.time;
        let value = match value {
            Value::Number(number) => self.numbers.add(number),
            Value::Text(text) if !is_absence(text) => self.add_word(text, &place),
            _ => {
                self.bad += 1;
                f64::NAN
            }
        };
        let [last, before] = self.latest;
        if self.readings == 0 {
            self.first_time = Some(time);
        } else if time == self.time {
            self.repeated += 1;
            self.overwritten += u64::from(value.to_bits() != last.to_bits());
            self.latest[0] = value;
            return;
        } else {
            self.intervals.add(time.micros() - self.time.micros());
        }
        self.changes.add(before, last, value);
        if self.changes.falls == 1 {
            self.first_fall.get_or_insert_with(place);
        }
        self.runs.add(value, position);
        self.digest = self.digest.wrapping_add(FixedState::default().hash_one((time.micros(), value.to_bits())));
        (self.readings, self.time, self.latest) = (self.readings + 1, time, [value, last]);
    }

    /// Adds the statistics of the same signal from another stream.
    pub fn merge(&mut self, other: &Self) {
        self.readings += other.readings;
        self.bad += other.bad;
        self.unknown_words += other.unknown_words;
        self.annotations += other.annotations;
        self.intervals.merge(&other.intervals);
        self.numbers.merge(other.numbers);
        self.changes.merge(other.changes);
        self.runs.merge(&other.runs);
        self.digest = self.digest.wrapping_add(other.digest);
        self.first_unknown_word = self.first_unknown_word.take().or_else(|| other.first_unknown_word.clone());
        for state in &other.states {
            self.position_of(state);
        }
    }

    /// Whether the series is a measurement whose unknown words are all annotations, which then count as missing values.
    pub fn has_only_annotations(&self) -> bool {
        self.unknown_words == self.annotations && self.numbers.count >= self.unknown_words && !self.numbers.are_binary()
    }

    /// Readings without a value.
    pub fn absences(&self) -> u64 {
        self.bad + if self.has_only_annotations() { self.annotations } else { 0 }
    }

    /// Whether it holds words or whole numbers, and has had two of them for one time.
    pub fn may_be_key(&self) -> bool {
        self.overwritten > 0 && (self.numbers.count == 0 || self.numbers.resolution() == 1.0)
    }

    /// Whether most rows that repeat a time give it another value.
    pub fn alternates(&self) -> bool {
        2 * self.overwritten > self.repeated
    }

    /// Returns a number for the word, so that changes can be counted. Other words start at 2, after the digital states.
    fn add_word(&mut self, text: &str, place: impl FnOnce() -> String) -> f64 {
        let position = self.position_of(text);
        words::digital_state(text).map(f64::from).unwrap_or_else(|| {
            self.unknown_words += 1;
            self.annotations += u64::from(is_annotation(text));
            if self.first_unknown_word.as_ref().is_none_or(|(_, first)| is_annotation(first) && !is_annotation(text)) {
                self.first_unknown_word = Some((place(), text.to_owned()));
            }
            position.filter(|_| self.numbers.count == 0).map_or(f64::NAN, |position| position as f64 + 2.0)
        })
    }

    fn position_of(&mut self, text: &str) -> Option<usize> {
        (self.states.len() <= MAX_STATES).then(|| {
            self.states.iter().position(|state| state.eq_ignore_ascii_case(text)).unwrap_or_else(|| {
                self.states.push(text.to_owned());
                self.states.len() - 1
            })
        })
    }
}

impl Default for NumberStats {
    fn default() -> Self {
        Self { count: 0, infinite: 0, min: f64::INFINITY, max: f64::NEG_INFINITY, codes: 0, odd: 0, decimals: 0 }
    }
}

impl NumberStats {
    pub fn are_binary(&self) -> bool {
        self.odd == 0 && self.codes <= 0b11
    }

    /// The lowest code and the highest, if it switches between codes and has hardly any other value.
    pub fn code_range(&self) -> Option<(f64, f64)> {
        let is_coded = self.codes.count_ones() > 1 && self.odd <= MAX_ODD_VALUES.min(self.count / CODES_PER_ODD_VALUE);
        is_coded.then(|| (self.codes.trailing_zeros().into(), self.codes.ilog2().into()))
    }

    /// The decimal step that the values were rounded to; 0 if they show none.
    pub fn resolution(&self) -> f32 {
        if self.decimals <= MAX_DECIMALS && self.min < self.max {
            (1.0 / POWERS_OF_TEN[self.decimals]) as f32
        } else {
            0.0
        }
    }

    #[inline]
    pub fn add(&mut self, number: f64) -> f64 {
        if number.abs() >= MAX_VALUE {
            self.infinite += 1;
            return number;
        }
        self.count += 1;
        self.min = if number < self.min { number } else { self.min };
        self.max = if number > self.max { number } else { self.max };
        if self.odd <= MAX_ODD_VALUES {
            let is_code = (0.0..=MAX_CODE).contains(&number) && is_whole(number);
            if is_code { self.codes |= 1 << number as u8 } else { self.odd += 1 }
        }
        while self.decimals <= MAX_DECIMALS && !is_whole(number * POWERS_OF_TEN[self.decimals]) {
            self.decimals += 1;
        }
        number
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.infinite += other.infinite;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.codes |= other.codes;
        self.odd += other.odd;
        self.decimals = self.decimals.max(other.decimals);
    }
}

/// Allows for the rounding error of a multiplication. Adding and subtracting 1.5 · 2⁵² rounds to an integer;
/// `f64::round` would be a library call on baseline x86-64.
#[inline]
fn is_whole(number: f64) -> bool {
    const NO_FRACTION: f64 = (3_u64 << 51) as f64;
    ((number + NO_FRACTION - NO_FRACTION) - number).abs() <= number.abs() * 1e-14
}

impl ChangeCounts {
    /// Branchless, since noise makes these comparisons unpredictable.
    #[inline]
    fn add(&mut self, before: f64, last: f64, value: f64) {
        self.rises += u64::from(value > last);
        self.rises_by_one += u64::from(value == last + 1.0);
        self.repeats += u64::from(value == last);
        self.falls += u64::from(value < last);
        self.resets += u64::from((value < last / 2.0) & (value >= 0.0));
        self.dips += u64::from((last < before) & (last >= before / 2.0) & (value >= before));
        self.returns += u64::from((value == before) & (value != last));
    }

    fn merge(&mut self, other: Self) {
        self.rises += other.rises;
        self.rises_by_one += other.rises_by_one;
        self.repeats += other.repeats;
        self.falls += other.falls;
        self.resets += other.resets;
        self.dips += other.dips;
        self.returns += other.returns;
    }
}
