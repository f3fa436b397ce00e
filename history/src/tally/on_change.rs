//! Tells an export on change, where an empty cell means "as before", from a dense one where it means "missing".
//!
//! Holding the last value of a dead sensor would hide the fault, so a file counts as exported on change only if it
//! shows a pattern that polling, with its repeated values and regular times, would not produce.

use super::Tally;
use super::series::Series;

/// For each series, whether its values hold until the next.
pub fn detect(tally: &Tally) -> Vec<bool> {
    let (all, times) = (&tally.series, tally.times());
    let none_is_polled = !all.iter().any(is_polled);
    let erratic = all
        .iter()
        .filter(|series| series.readings * 10 < times * 7 && !series.intervals.is_regular() && series.readings > 1);
    let is_on_change = all.iter().any(|series| only_toggles(series, times))
        || none_is_polled
            && (erratic.count() * 2 > all.len()
                || all.iter().any(|series| never_repeats(series, times) || is_nearly_constant(series, tally)));
    all.iter().map(|series| is_on_change && !is_polled(series)).collect()
}

/// Whether the series repeats its value often. An export on change repeats a few too, at its end or after an outage.
fn is_polled(series: &Series) -> bool {
    let repeats = series.changes.repeats;
    repeats > 2 && repeats * if series.intervals.is_regular() { 1000 } else { 4 } > series.readings
}

/// Whether the series is a switch that is written only when it changes state.
fn only_toggles(series: &Series, times: u64) -> bool {
    let returns = series.changes.returns;
    !is_polled(series) && series.readings * 2 <= times && returns >= 2 && returns * 2 >= series.readings
}

/// Whether the series often returns to an earlier value and often skips times, yet never repeats a value at once.
fn never_repeats(series: &Series, times: u64) -> bool {
    let intervals = &series.intervals;
    let skips =
        || intervals.quantile(0.5).map_or(0, |usual| intervals.count_where(|interval| interval > usual * 3 / 2));
    series.readings < times && series.changes.repeats == 0 && series.changes.returns >= 10 && skips() >= 10
}

/// Whether the series has a value at the start, and then at most two more, long after.
fn is_nearly_constant(series: &Series, tally: &Tally) -> bool {
    let step = tally.steps.quantile(0.5).unwrap_or_default();
    let is_from_start = series.first_time == tally.span.map(|(start, _)| start);
    let is_rare = series.readings <= 3 && series.readings * 3 <= tally.times();
    let has_long_pause = series.intervals.quantile(1.0).is_none_or(|longest| longest > step * 2);
    is_from_start && is_rare && series.bad == 0 && has_long_pause
}
