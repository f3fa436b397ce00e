//! Decides what kind of signal a column is, or why it is none.

use anyhow::Result;
use levee_shared::{Kind, Signal, words};

use crate::names::is_among;
use crate::rows::not_a_number;
use crate::tally::{MAX_STATES, Series};
use crate::text::number;

const ID_NAMES: &[&str] = &[
    "",
    "id",
    "index",
    "idx",
    "row",
    "rowid",
    "rownumber",
    "no",
    "nr",
    "seq",
    "sequence",
    "sample",
    "record",
    "recordid",
    "unnamed0",
    "indexlevel0",
];
/// A totaliser may be misread once in this many rises. A noisy ramp dips far more often.
const RISES_A_DIP: u64 = 50;
const TOTAL_WORDS: &[&str] = &["tot", "count", "cnt", "cum", "sum", "kwh", "energy", "hours", "runtime", "fqi"];

pub enum Verdict {
    Signal(Signal),
    Dropped(&'static str),
}

/// A counter's range is still that of its totals.
pub fn judge(series: &Series) -> Result<Verdict> {
    let numbers = series.numbers;
    if let Some((place, text)) = series.first_strange.as_ref().filter(|_| !series.has_only_remarks()) {
        let is_measurement = series.states.len() > MAX_STATES && number::has_unit(text);
        if numbers.count >= series.strange || is_measurement || (text.contains(',') && number::could_be(text)) {
            return Err(not_a_number(text, place));
        }
        return Ok(judge_words(series));
    }
    let states = series.states.iter().filter_map(|state| words::digital_state(state)).map(f64::from);
    let codes = numbers.code_range().filter(|_| series.remarks == 0);
    let (min, max) =
        states.fold(codes.unwrap_or((numbers.min, numbers.max)), |(min, max), state| (min.min(state), max.max(state)));
    let kind = match () {
        () if min > max => return Ok(Verdict::Dropped("it has no values")),
        () if numbers.are_binary() || codes == Some((0.0, 1.0)) => Kind::Switch,
        () if codes.is_some() => Kind::Status,
        () if numbers_rows(series) => return Ok(Verdict::Dropped("it only numbers the rows")),
        () if is_totaliser(series) => Kind::Counter,
        () => Kind::Analog,
    };
    let resolution = if matches!(kind, Kind::Switch | Kind::Status) { 0.0 } else { numbers.resolution() };
    Ok(Verdict::Signal(Signal { resolution, ..Signal::new(&series.name, kind, min as f32, max as f32) }))
}

fn judge_words(series: &Series) -> Verdict {
    let mut states = series.states.clone();
    states.sort_unstable();
    match states.len() {
        _ if series.numbers.count > 0 => Verdict::Dropped("it mixes words and numbers"),
        count if count > MAX_STATES || count as u64 * 2 > series.readings.max(3) && series.waits.are_regular() => {
            Verdict::Dropped("it is free text")
        }
        1 if is_among(&["good"], &states[0]) => Verdict::Dropped("it only gives a quality"),
        count => {
            Verdict::Signal(Signal { states, ..Signal::new(&series.name, Kind::Category, 0.0, (count - 1) as f32) })
        }
    }
}

/// Rows may have been left out, or have come in reverse.
fn numbers_rows(series: &Series) -> bool {
    let moves = series.moves;
    let count = moves.rises + moves.falls + moves.repeats;
    let is_id = is_among(ID_NAMES, &series.name) && series.numbers.resolution() == 1.0 && moves.repeats == 0;
    is_id || (count >= 10 && moves.falls + moves.repeats == 0 && moves.rises_by_one * 100 >= count * 95)
}

/// It never falls but to start again, and has risen for longer than a tank or a temperature would.
fn is_totaliser(series: &Series) -> bool {
    let (moves, name) = (series.moves, series.name.to_ascii_lowercase());
    let enough = if TOTAL_WORDS.iter().any(|word| name.contains(word)) { 10 } else { 100 };
    let falls_only_by_mistake = moves.falls == moves.resets + moves.dips && moves.rises >= RISES_A_DIP * moves.dips;
    series.numbers.min >= 0.0 && falls_only_by_mistake && moves.rises >= enough * (moves.resets + 1)
}
