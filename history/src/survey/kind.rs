//! Classifies a column as a switch, status, counter, category or analog signal, or gives the reason to drop it.

use anyhow::Result;
use levee_shared::{Kind, Signal, words};

use crate::names::is_among;
use crate::rows::not_a_number;
use crate::tally::{MAX_STATES, Series};
use crate::text::number;

#[rustfmt::skip]
const ID_NAMES: &[&str] = &[
    "", "id", "index", "idx", "row", "rowid", "rownumber", "no", "nr", "seq", "sequence", "sample", "record",
    "recordid", "unnamed0", "indexlevel0",
];
/// A totaliser may be misread once in this many rises. A noisy ramp dips far more often.
const MIN_RISES_PER_DIP: u64 = 50;
/// The rises that a totaliser needs for each start or reset, and the number if its name has one of [`TOTAL_WORDS`].
const MIN_RISES: u64 = 100;
const MIN_RISES_IF_NAMED: u64 = 10;
const TOTAL_WORDS: &[&str] = &["tot", "count", "cnt", "cum", "sum", "kwh", "energy", "hours", "runtime", "fqi"];

pub enum Usage {
    Signal(Signal),
    Dropped(&'static str),
}

/// A counter gets the range of its totals here; `measure_counters` replaces it with that of its increases.
pub fn classify(series: &Series) -> Result<Usage> {
    let numbers = series.numbers;
    if let Some((place, text)) = series.first_unknown_word.as_ref().filter(|_| !series.has_only_annotations()) {
        let is_measurement = series.states.len() > MAX_STATES && number::has_unit(text);
        if numbers.count >= series.unknown_words || is_measurement || (text.contains(',') && number::is_number(text)) {
            return Err(not_a_number(text, place));
        }
        return Ok(classify_text(series));
    }
    let states = series.states.iter().filter_map(|state| words::digital_state(state)).map(f64::from);
    let codes = numbers.code_range().filter(|_| series.annotations == 0);
    let (min, max) =
        states.fold(codes.unwrap_or((numbers.min, numbers.max)), |(min, max), state| (min.min(state), max.max(state)));
    let kind = match () {
        () if min > max => return Ok(Usage::Dropped("it has no values")),
        () if numbers.are_binary() || codes == Some((0.0, 1.0)) => Kind::Switch,
        () if codes.is_some() => Kind::Status,
        () if is_row_number(series) => return Ok(Usage::Dropped("it only numbers the rows")),
        () if is_totaliser(series) => Kind::Counter,
        () => Kind::Analog,
    };
    let resolution = if matches!(kind, Kind::Switch | Kind::Status) { 0.0 } else { numbers.resolution() };
    Ok(Usage::Signal(Signal { resolution, ..Signal::new(&series.name, kind, min as f32, max as f32) }))
}

fn classify_text(series: &Series) -> Usage {
    let mut states = series.states.clone();
    states.sort_unstable();
    match states.len() {
        _ if series.numbers.count > 0 => Usage::Dropped("it mixes words and numbers"),
        count if count > MAX_STATES || count as u64 * 2 > series.readings.max(3) && series.intervals.is_regular() => {
            Usage::Dropped("it is free text")
        }
        1 if is_among(&["good"], &states[0]) => Usage::Dropped("it only gives a quality"),
        count => Usage::Signal(Signal { states, ..Signal::new(&series.name, Kind::Category, 0.0, (count - 1) as f32) }),
    }
}

/// Whether the column is a row number. Rows may have been left out or reversed.
fn is_row_number(series: &Series) -> bool {
    let changes = series.changes;
    let count = changes.rises + changes.falls + changes.repeats;
    let is_id = is_among(ID_NAMES, &series.name) && series.numbers.resolution() == 1.0 && changes.repeats == 0;
    is_id || (count >= 10 && changes.falls + changes.repeats == 0 && changes.rises_by_one * 100 >= count * 95)
}

/// Whether it only increases, apart from resets and misreadings, and for longer than a level or a temperature would.
fn is_totaliser(series: &Series) -> bool {
    let (changes, name) = (series.changes, series.name.to_ascii_lowercase());
    let min_rises = if TOTAL_WORDS.iter().any(|word| name.contains(word)) { MIN_RISES_IF_NAMED } else { MIN_RISES };
    let are_falls_explained =
        changes.falls == changes.resets + changes.dips && changes.rises >= MIN_RISES_PER_DIP * changes.dips;
    series.numbers.min >= 0.0 && are_falls_explained && changes.rises >= min_rises * (changes.resets + 1)
}
