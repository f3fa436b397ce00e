//! Summarises a history: its signals and their kinds, its period and its gaps.

mod concerns;
mod kind;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
pub use concerns::Concern;
use concerns::Concerns;
use foldhash::HashMap;
use kind::Usage;
use levee_shared::manifest::{MAX_PERIOD, MAX_SIGNALS};
use levee_shared::words::list;
use levee_shared::{Kind, Signal, Time};

use crate::layout::Role;
use crate::stream::Stream;
use crate::tally::{Intervals, LISTED_GAPS, NumberStats, Series, Tally};
use crate::{History, counted, labels};

const IGNORED: &str = "--ignore names it";

#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub signals: Vec<Signal>,
    pub period: Duration,
    /// For each signal, the share of its readings that are absent or bad.
    pub missing: Vec<f64>,
    /// The columns that are not signals, and why.
    pub dropped: Vec<(String, &'static str)>,
    /// What an engineer should look at before training.
    pub concerns: Vec<Concern>,
    pub parts: Vec<Part>,
    /// The number of gaps, in which no signal of a file has a reading. `longest_gaps` has the start and end of a few.
    pub gaps: u64,
    pub longest_gaps: Vec<(Time, Time)>,
    /// How many different times have a row, and how many of those are labelled as attacks.
    pub times: u64,
    pub attacks: Option<u64>,
    /// Rows whose label is not known.
    pub unknown: u64,
}

/// A file, or several that were joined by time.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub name: String,
    /// How it is written, in words.
    pub form: String,
    pub rows: u64,
    /// `None` if it has no times of its own.
    pub span: Option<(Time, Time)>,
}

/// One signal across all streams.
struct PooledSeries {
    series: Series,
    /// The intervals between its readings, in the streams where it is polled.
    polled: Intervals,
    /// How many readings there would be if none were absent.
    expected: f64,
}

impl History {
    /// Reads the files and infers their signals and period, in constant memory.
    pub fn survey(&self) -> Result<Survey> {
        let streams = self.streams()?;
        let native = native_period(streams);
        let period = self.files.options.period.unwrap_or(native);
        let mut survey = Survey {
            signals: Vec::new(),
            period,
            missing: Vec::new(),
            dropped: self.non_signal_columns(),
            concerns: Vec::new(),
            parts: streams.iter().map(|stream| self.part(stream)).collect(),
            gaps: 0,
            longest_gaps: Vec::new(),
            times: streams.iter().map(|stream| stream.tally.times()).sum(),
            attacks: self.has_labels().then(|| streams.iter().map(|stream| stream.tally.attacks).sum()),
            unknown: streams.iter().map(|stream| stream.tally.unknown).sum(),
        };
        let ignored: BTreeSet<_> = streams.iter().flat_map(|stream| &stream.tally.ignored_names).collect();
        survey.dropped.extend(ignored.into_iter().map(|tag| (tag.clone(), IGNORED)));
        survey.find_gaps(streams, native);
        let mut concerns = Concerns::default();
        for PooledSeries { series, polled, expected } in pool(streams, native) {
            let has_one_word = series.states.len() == 1 && series.unknown_words >= series.readings;
            let is_event = has_one_word && 20 * series.readings < survey.times;
            let usage = if is_event { Usage::Dropped("it only marks a few events") } else { kind::classify(&series)? };
            match usage {
                Usage::Signal(mut signal) => {
                    if survey.attacks.is_none() && labels::may_be_label(&signal) {
                        self.files
                            .notes
                            .warn(format!("{0} is a signal; if it marks attacks, pass --label {0}", signal.name));
                    }
                    if signal.is_discrete() && series.numbers.odd > 0 {
                        let odd = counted(series.numbers.odd, "value");
                        self.files.notes.warn(format!("{} has {odd} outside its states (see --missing)", signal.name));
                    }
                    signal.about.unit = self.unit_of(&signal.name).unwrap_or_default();
                    let has_readings_between_ticks = native < period * 3 / 4 && signal.kind == Kind::Analog;
                    let raw_range = has_readings_between_ticks.then_some([signal.min, signal.max]);
                    let good_readings = series.readings.saturating_sub(series.absences());
                    let missing = (1.0 - good_readings as f64 / expected).clamp(0.0, 1.0);
                    concerns.examine(&signal, &series, missing, polled.count() == 0, survey.times);
                    survey.missing.push(missing);
                    survey.signals.push(Signal { hold: hold(&polled, period), raw_range, ..signal });
                }
                Usage::Dropped(reason) => {
                    self.files.notes.warn(format!("{} is not a signal: {reason}", series.name));
                    survey.dropped.push((series.name, reason));
                }
            }
        }
        survey.concerns = concerns.found;
        ensure!(
            !survey.signals.is_empty(),
            "{}: no column holds measurements: {}",
            streams[0].name,
            list(survey.dropped.iter().map(|(name, reason)| format!("{name} ({reason})")))
        );
        ensure!(
            survey.signals.len() <= MAX_SIGNALS,
            "there are more than {MAX_SIGNALS} signals; leave some out with --ignore"
        );
        for stream in streams {
            stream.note_faults(&self.files, &survey.signals);
        }
        self.measure_counters(&mut survey.signals, period)?;
        Ok(survey)
    }

    /// The unit that follows the numbers in the signal's cells.
    fn unit_of(&self, name: &str) -> Option<String> {
        let mut columns =
            self.files.inputs.iter().flat_map(|input| input.dialect.units.iter().zip(&input.layout.names));
        columns.find_map(|(unit, own)| unit.clone().filter(|_| own == name))
    }

    fn non_signal_columns(&self) -> Vec<(String, &'static str)> {
        let mut columns = Vec::new();
        for (role, reason) in [
            (Role::Time, "it holds times"),
            (Role::Quality, "it gives a quality"),
            (Role::Label, "it is a label"),
            (Role::Ignored, IGNORED),
            (Role::Unused, "only one column of a long file holds values"),
        ] {
            for (_, name) in self.files.inputs.iter().flat_map(|input| input.layout.columns(role)) {
                if columns.iter().all(|(other, _)| other != name) {
                    columns.push((name.to_owned(), reason));
                }
            }
        }
        columns
    }

    fn part(&self, stream: &Stream) -> Part {
        let span = stream.tally.span.filter(|_| stream.is_timed(&self.files));
        let form = self.files.inputs[stream.inputs[0]].form();
        Part { name: stream.name.clone(), form, rows: stream.tally.rows, span }
    }

    /// Sets each counter's range to that of its increase per frame, which takes another pass over the files.
    fn measure_counters(&self, signals: &mut [Signal], period: Duration) -> Result<()> {
        let counters: Vec<_> = signals.iter().filter(|signal| signal.kind == Kind::Counter).cloned().collect();
        if counters.is_empty() {
            return Ok(());
        }
        let (mut increases, mut pending) =
            (vec![NumberStats::default(); counters.len()], vec![f32::NAN; counters.len()]);
        // An increase just before a fall may be a misreading, so it counts only if the next frame has a value.
        let mut confirm = |next: &[f32]| {
            for ((increases, pending), &next) in increases.iter_mut().zip(&mut pending).zip(next) {
                if !(*pending + next).is_nan() {
                    increases.add((*pending).into());
                }
                *pending = next;
            }
        };
        self.for_each_frame(&counters, Some(period), |frame, _| {
            confirm(frame.values);
            Ok(())
        })?;
        confirm(&vec![0.0; counters.len()]);
        for (signal, increases) in signals.iter_mut().filter(|signal| signal.kind == Kind::Counter).zip(increases) {
            (signal.min, signal.max) =
                if increases.count > 0 { (increases.min as f32, increases.max as f32) } else { (0.0, 0.0) };
        }
        Ok(())
    }
}

impl Survey {
    fn find_gaps(&mut self, streams: &[Stream], native: Duration) {
        for Stream { tally, .. } in streams {
            let longest = longest_step(tally, native).max(self.period * 3 / 2);
            self.gaps += tally.steps.count_where(|step| step > longest);
            self.longest_gaps.extend(tally.longest_steps.iter().filter(|(from, to)| to.since(*from) > longest));
        }
        self.longest_gaps.sort_by_key(|(from, to)| Reverse(to.since(*from)));
        self.longest_gaps.truncate(LISTED_GAPS);
    }
}

/// The median interval between a signal's readings. An export on change skips ticks, so it uses the 10th percentile.
fn native_period(streams: &[Stream]) -> Duration {
    let mut intervals = Intervals::default();
    streams.iter().flat_map(|stream| &stream.tally.series).for_each(|series| intervals.merge(&series.intervals));
    let share = if streams.iter().any(|stream| stream.tally.is_on_change()) { 0.1 } else { 0.5 };
    intervals.period(share).unwrap_or(Duration::from_secs(1)).min(MAX_PERIOD)
}

/// The longest step between rows that is not a gap.
fn longest_step(tally: &Tally, native: Duration) -> Duration {
    if tally.is_on_change() { tally.outage_threshold(native) } else { native * 3 / 2 }
}

fn pool(streams: &[Stream], native: Duration) -> Vec<PooledSeries> {
    let mut pooled: Vec<PooledSeries> = Vec::new();
    let mut positions = HashMap::default();
    for Stream { tally, .. } in streams {
        let longest = longest_step(tally, native);
        let covered =
            |(step, count): (Duration, u64)| count as f64 * if step > longest { native } else { step }.as_secs_f64();
        let seconds = native.as_secs_f64() + tally.steps.iter().map(covered).sum::<f64>();
        for (series, &by_exception) in tally.series.iter().zip(&tally.by_exception) {
            let position = *positions.entry(&series.name).or_insert(pooled.len());
            if position == pooled.len() {
                let series = Series::new(&series.name);
                pooled.push(PooledSeries { series, polled: Intervals::default(), expected: 0.0 });
            }
            let pooled = &mut pooled[position];
            pooled.series.merge(series);
            if by_exception {
                pooled.expected += series.readings as f64;
            } else {
                pooled.polled.merge(&series.intervals);
                pooled.expected +=
                    (seconds / series.intervals.period(0.5).unwrap_or(native).as_secs_f64()).round().max(1.0);
            }
        }
    }
    pooled
}

/// How long a reading stays valid: a little over the longest routine interval. `None` unless the signal is routinely
/// polled more slowly than the period.
fn hold(intervals: &Intervals, period: Duration) -> Option<Duration> {
    let usual = intervals.quantile(0.5).filter(|&usual| usual > period * 6 / 5)?;
    let longest =
        if intervals.is_regular() { intervals.period(0.5)? } else { intervals.quantile(0.98)?.min(usual * 20) };
    Some((longest * 5 / 4 + period / 4).min(MAX_PERIOD))
}
