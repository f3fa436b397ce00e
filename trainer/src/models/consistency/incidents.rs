//! Finds unlabelled incidents in the history, so that they are not learnt as normal. Its numbers are tuned.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use levee_shared::Tap;
use rayon::prelude::*;

use super::columns::Columns;
use super::fitted::{Fitted, Residuals};
use super::statistics::{present, quantiles};

/// An incident begins where a CUSUM reaches this. It adds 1 for a frame outside a wide band, and -0.5 for one inside.
const CUSUM_THRESHOLD: f32 = 10.0;
/// The weight of the newest residual in an EWMA, which shows a moderate incident that lasts.
const SMOOTHING: f32 = 1.0 / 16.0;
/// How far that EWMA has to move, in usual ranges of the residual. A few outliers do not take it so far.
const MIN_SHIFT: f32 = 0.3;
/// In frames: incidents this close are merged, and each is extended by half as much on either side.
const MERGE_GAP: usize = 24;
/// What trips the same check more often than this, or for over a tenth of the time, is routine: a backwash, a season.
const MAX_REPEATS: usize = 3;
/// A shorter break of a relation, with every measurement in its range, is taken for a rare state of the pumps.
const MIN_RELATION_FRAMES: usize = 32;
/// A rare state explains a stretch if it fills at least the first share of it, and at most the second of the history.
const RARE_STATE_SHARES: [f32; 2] = [0.3, 0.25];
const DAY: Duration = Duration::from_hours(24);
/// A lasting change may show only now and then, but pauses for no more than a day or this share of the history.
const MAX_PAUSE_SHARE: f32 = 0.03;

/// Where one check's residual left its usual range.
pub struct Departure {
    pub rows: Range<usize>,
    /// The check's target, and then its other_signals.
    pub signals: Vec<usize>,
}

/// The departures that look like incidents, and those that last to the end of the history.
pub fn find(checks: &[Fitted], columns: &Columns, period: Duration) -> (Vec<Departure>, Vec<Departure>) {
    // The band's padding, in usual ranges: 1, plus a fifth for each tenfold of residuals beyond a million.
    let padding = ((checks.len() * columns.rows()) as f32 / 1e6).max(1.0).log10() / 5.0 + 1.0;
    let day = DAY.div_duration_f32(period);
    let pad = MERGE_GAP / 2;
    let widen = |rows: Range<usize>| rows.start.saturating_sub(pad)..(rows.end + pad).min(columns.rows());
    let found = |check: &Fitted| {
        let signals = [vec![check.spec.target.signal], check.spec.other_signals()].concat();
        let mut stretches = merge(stretches(check, columns, padding));
        let change =
            lasting_change(&stretches, columns.rows(), day).map(|rows| Departure { rows, signals: signals.clone() });
        let is_rare = stretches.len() <= MAX_REPEATS && length(&stretches) * 10 <= columns.rows();
        let is_plain_range = check.spec.taps().len() == 1 && columns.columns[check.spec.target.signal].is_gradual();
        let weekly: Vec<_> = stretches.iter().filter(|rows| is_weekly(rows, &stretches, 7.0 * day)).cloned().collect();
        stretches.retain(|rows| is_rare && (is_plain_range || rows.len() >= MIN_RELATION_FRAMES));
        stretches.retain(|rows| !weekly.contains(rows) && !is_a_rare_state(rows, columns));
        let incidents = stretches.into_iter().map(|rows| Departure { rows: widen(rows), signals: signals.clone() });
        (incidents.collect::<Vec<_>>(), change)
    };
    let (incidents, changes): (Vec<_>, Vec<_>) = checks.par_iter().map(found).unzip();
    (incidents.into_iter().flatten().collect(), changes.into_iter().flatten().collect())
}

/// The rows from where a check that was mostly quiet starts to depart, steadily or repeatedly, to the history's end.
fn lasting_change(stretches: &[Range<usize>], rows: usize, day: f32) -> Option<Range<usize>> {
    let max_pause = MERGE_GAP.max(day.min(MAX_PAUSE_SHARE * rows as f32) as usize);
    let latest = stretches.chunk_by(|before, after| after.start - before.end <= max_pause).next_back()?;
    let longest_pause =
        latest.array_windows().map(|[before, after]| after.start - before.end).fold(MERGE_GAP, usize::max);
    let (start, end) = (latest[0].start, latest[latest.len() - 1].end);
    let is_new = 4 * (length(stretches) - length(latest)) <= length(latest);
    (rows - end <= longest_pause && length(latest) >= MIN_RELATION_FRAMES && is_new).then_some(start..rows)
}

/// Whether another stretch begins a week before or after `rows`, as a weekend's shutdown does.
fn is_weekly(rows: &Range<usize>, all: &[Range<usize>], week: f32) -> bool {
    /// In weeks: about three hours.
    const TOLERANCE: f32 = 0.02;
    all.len() <= MAX_REPEATS
        && all.iter().any(|other| (other.start.abs_diff(rows.start) as f32 / week - 1.0).abs() <= TOLERANCE)
}

/// Whether some pump or valve is in a state during `rows` that is rare, but that it has been in at another time too.
/// That is a standby pump on its test run, or a plant that runs one day a week.
fn is_a_rare_state(rows: &Range<usize>, columns: &Columns) -> bool {
    let [least_inside, most_overall] = RARE_STATE_SHARES;
    let explains = |signal: usize| {
        let (threshold, series) = (columns.columns[signal].on_threshold(), columns.series(Tap::now(signal)));
        // The standardised mean, 0, is on the common state's side of the threshold.
        let count = |values: &[f32]| present(values).filter(|&at| (at > threshold) == (threshold > 0.0)).count() as f32;
        let (inside, overall) = (count(&series[rows.clone()]), count(series));
        let nearby = count(&series[rows.start.saturating_sub(rows.len())..series.len().min(rows.end + rows.len())]);
        inside >= least_inside * rows.len() as f32
            && overall <= most_overall * series.len() as f32
            && overall - nearby >= inside / 2.0
    };
    (0..columns.columns.len()).filter(|&signal| !columns.columns[signal].is_gradual()).any(explains)
}

pub fn merge(mut stretches: Vec<Range<usize>>) -> Vec<Range<usize>> {
    stretches.sort_by_key(|rows| rows.start);
    stretches.dedup_by(|next, kept| {
        let is_near = next.start <= kept.end + MERGE_GAP;
        kept.end = if is_near { kept.end.max(next.end) } else { kept.end };
        is_near
    });
    stretches
}

pub fn length(stretches: &[Range<usize>]) -> usize {
    stretches.iter().map(Range::len).sum()
}

/// The 5th to 95th percentile of 16 blocks of time, ignoring the three outermost blocks: an incident may fill those.
fn usual_range(mut values: Vec<f32>) -> [f32; 2] {
    let block = values.len().div_ceil(16).max(1);
    let (mut lows, mut highs): (Vec<_>, Vec<_>) =
        values.chunks_mut(block).map(|block| <(f32, f32)>::from(quantiles(block, [0.05, 0.95]))).collect();
    [quantiles(&mut lows, [0.2])[0], quantiles(&mut highs, [0.8])[0]]
}

/// Where the residual lies `padding` widths outside its usual range, or its EWMA 1.5 times as many outside its own.
fn stretches(check: &Fitted, columns: &Columns, padding: f32) -> Vec<Range<usize>> {
    let (mut residuals, floor) = (check.residuals(columns), check.noise_floor(columns));
    let sampled = residuals.sampled();
    let usual = [false, true].map(|state| usual_range(sampled.in_state(state)));
    let widen = |[low, high]: [f32; 2], slack: f32| low - slack..=high + slack;
    let plain = outside(&residuals, usual.map(|[low, high]| widen([low, high], padding * (high - low) + 4.0 * floor)));

    let mut mean = 0.0;
    for (value, &gated) in residuals.values.iter_mut().zip(&residuals.gated).filter(|(value, _)| !value.is_nan()) {
        let [low, high] = usual[usize::from(gated)];
        let offset = (*value - low.midpoint(high)) / (high - low + 4.0 * floor);
        mean += SMOOTHING * (offset.clamp(-1.0, 1.0) - mean);
        *value = mean;
    }
    let [low, high] = usual_range(present(&residuals.sampled().values).collect());
    let band = widen([low, high], (1.5 * padding * (high - low)).max(MIN_SHIFT));
    [plain, outside(&residuals, [band.clone(), band])].concat()
}

/// Where the values stay outside the band of their gate's state.
fn outside(residuals: &Residuals, bands: [RangeInclusive<f32>; 2]) -> Vec<Range<usize>> {
    let (mut stretches, mut start, mut sum) = (Vec::new(), 0, 0.0f32);
    for (row, residual, gated) in residuals.iter() {
        start = if sum == 0.0 { row } else { start };
        let is_outside = !bands[usize::from(gated)].contains(&residual);
        sum = (sum + if is_outside { 1.0 } else { -0.5 }).clamp(0.0, CUSUM_THRESHOLD);
        if sum == CUSUM_THRESHOLD {
            stretches.push(start..row + 1);
        }
    }
    stretches
}
