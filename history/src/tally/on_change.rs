//! Tells an export on change, where an empty cell means "as before", from a dense one where it means "missing".
//!
//! Holding the last value of a dead sensor would hide it, so it takes evidence: something that
//! polling, which repeats values and keeps time, would not have written.

use super::Tally;
use super::series::Series;

/// For each series, whether its values hold until the next.
pub fn detect(tally: &Tally) -> Vec<bool> {
    let (all, times) = (&tally.series, tally.times());
    let none_is_polled = !all.iter().any(is_polled);
    let erratic = all
        .iter()
        .filter(|series| series.readings * 10 < times * 7 && !series.waits.are_regular() && series.readings > 1);
    let is_on_change = all.iter().any(|series| only_flips(series, times))
        || none_is_polled
            && (erratic.count() * 2 > all.len()
                || all.iter().any(|series| never_rests(series, times) || is_stated_once(series, tally)));
    all.iter().map(|series| is_on_change && !is_polled(series)).collect()
}

/// An export on change may repeat a value too, at its end or after an outage.
fn is_polled(series: &Series) -> bool {
    let repeats = series.moves.repeats;
    repeats > 2 && repeats * if series.waits.are_regular() { 1000 } else { 4 } > series.readings
}

/// A switch that shows up only to change sides.
fn only_flips(series: &Series, times: u64) -> bool {
    let returns = series.moves.returns;
    !is_polled(series) && series.readings * 2 <= times && returns >= 2 && returns * 2 >= series.readings
}

/// A value that often comes back and often has holes, yet never comes twice running.
fn never_rests(series: &Series, times: u64) -> bool {
    let holes = || series.waits.quantile(0.5).map_or(0, |usual| series.waits.count_where(|wait| wait > usual * 3 / 2));
    series.readings < times && series.moves.repeats == 0 && series.moves.returns >= 10 && holes() >= 10
}

/// A value that is given at the start, and then only for a change or two long after.
fn is_stated_once(series: &Series, tally: &Tally) -> bool {
    let step = tally.steps.quantile(0.5).unwrap_or_default();
    let is_from_start = series.first_time == tally.span.map(|(start, _)| start);
    let is_rare = series.readings <= 3 && series.readings * 3 <= tally.times();
    is_from_start && is_rare && series.bad == 0 && series.waits.quantile(1.0).is_none_or(|longest| longest > step * 2)
}
