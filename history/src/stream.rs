//! A stream is a sequence of rows in time order: one file, or several that are joined by time.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::words::{self, list};
use levee_shared::{Kind, Signal, SignalIndex, Time};

use crate::counted;
use crate::files::Files;
use crate::input::Depth;
use crate::layout::Role;
use crate::names;
use crate::notes::quoted;
use crate::rows::{Row, Timing};
use crate::sorting::SortedRows;
use crate::tally::{Series, Tally, TallyBuilder};

pub struct Stream {
    pub inputs: Vec<usize>,
    /// The name for messages.
    pub name: String,
    pub tally: Tally,
    /// Whether the tally has seen the values, or only the times.
    pub depth: Depth,
    /// The number of rows in earlier files, from which a file without times counts on.
    rows_before: u64,
    /// `None` if the stream is a single file that is already in time order.
    sorted: Option<SortedRows>,
}

impl Stream {
    /// Reads every file once, and puts the streams in order of time.
    pub fn read_all(files: &Files, depth: Depth) -> Result<Vec<Self>> {
        let mut groups: Vec<Vec<Self>> = Vec::new();
        let mut rows_before = 0;
        for input in 0..files.inputs.len() {
            let stream = Self::read(files, vec![input], rows_before, depth)?;
            rows_before += stream.tally.rows;
            let joins = |group: &&mut Vec<Self>| group.iter().all(|other| stream.complements(other, files));
            match groups.iter_mut().find(joins) {
                Some(group) => group.push(stream),
                None => groups.push(vec![stream]),
            }
        }
        let join = |group: Vec<Self>| match <[Self; 1]>::try_from(group) {
            Ok([stream]) => Ok(stream),
            Err(group) => Self::read(files, group.into_iter().flat_map(|stream| stream.inputs).collect(), 0, depth),
        };
        let mut streams = groups.into_iter().map(join).collect::<Result<Vec<_>>>()?;
        let wholly_excluded = streams.extract_if(.., |stream| stream.tally.span.is_none());
        let excluded: u64 = wholly_excluded.map(|stream| stream.tally.excluded).sum();
        streams.first_mut().context("no rows are left to read; check --exclude")?.tally.excluded += excluded;
        streams.sort_by_key(|stream| stream.tally.span);
        Self::merge_overlaps(streams, files)
    }

    /// Merges overlapping streams whose values agree, as exports of one plant do. The others remain separate runs.
    fn merge_overlaps(streams: Vec<Self>, files: &Files) -> Result<Vec<Self>> {
        let (mut groups, mut end): (Vec<Vec<Self>>, _) = (Vec::new(), Time::MIN);
        for stream in streams {
            let Some((first, last)) = stream.tally.span else { continue };
            match groups.last_mut().filter(|group| first < end && stream.is_timed(files) && group[0].is_timed(files)) {
                Some(group) => group.push(stream),
                None => groups.push(vec![stream]),
            }
            end = end.max(last);
        }
        let mut merged = Vec::new();
        for group in groups {
            let inputs: Vec<_> = group.iter().flat_map(|stream| stream.inputs.clone()).collect();
            match (group.len() > 1).then(|| Self::sorted(files, inputs, 0)).transpose()? {
                Some(whole) if whole.tally.repeats_agree() => merged.push(whole.validated(files)?),
                _ => merged.extend(group),
            }
        }
        Ok(merged)
    }

    /// Rows without times come a `period` apart.
    pub fn for_each_row(
        &self,
        files: &Files,
        period: Duration,
        mut visit: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        match &self.sorted {
            Some(sorted) => sorted.for_each_row(files, visit),
            None => files.for_each_row(self.inputs[0], timing(self.rows_before, period), &mut visit),
        }
    }

    pub fn is_timed(&self, files: &Files) -> bool {
        files.inputs[self.inputs[0]].layout.time.is_some()
    }

    /// Warns of missing, infinite and conflicting values in these signals, and says how they were treated.
    pub fn note_faults(&self, files: &Files, signals: &[Signal]) {
        let (name, tally) = (&self.name, &self.tally);
        let index = SignalIndex::new(signals);
        let warn = |count: &dyn Fn(&Series) -> u64, fault: &str| {
            let used = tally.series.iter().filter(|series| count(series) > 0 && index.find(&series.name).is_some());
            let counts = list(used.map(|series| format!("{} {}", series.name, count(series))));
            if !counts.is_empty() {
                files.notes.warn(format!("{name}: {fault}: {counts}"));
            }
        };
        warn(&Series::absences, "values that are status text, NaN or of bad quality count as missing");
        let is_counter = |series: &Series| index.find(&series.name).is_some_and(|it| signals[it].kind == Kind::Counter);
        for series in tally.series.iter().filter(|series| is_counter(series)) {
            if let Some(place) = &series.first_fall {
                files.notes.info(format!("{place}: the total falls, so its increase there counts as missing"));
            }
        }
        warn(&|series| series.numbers.infinite, "values that are infinite or beyond 1e15");
        warn(
            &|series| series.overwritten,
            "times that come again with another value keep the last (local time may need --time-zone)",
        );
        for series in tally.series.iter().filter(|series| series.annotations > 0 && series.has_only_annotations()) {
            let words = series.states.iter().filter(|state| words::digital_state(state).is_none());
            files.notes.warn(format!("{}: {} stand for no value", series.name, list(words.map(|word| quoted(word)))));
        }
        if tally.is_on_change() {
            files.notes.info(format!("{name}: exported on change, so a value holds until its next (see --on-change)"));
        } else if self.inputs.iter().all(|&input| files.inputs[input].layout.long.is_none()) {
            if let empty @ 1.. = tally.times() - tally.times_with_values {
                let rows = counted(empty, "row");
                files.notes.warn(format!("{name}: {rows} with a time and no value cannot be learnt from or judged"));
            }
            warn(
                &|series| tally.times_with_values - series.readings,
                "empty cells are no readings (if they mean unchanged, pass --on-change)",
            );
        }
    }

    /// The same stream with its values tallied.
    pub fn reread_with_values(&self, files: &Files) -> Result<Self> {
        Self::read(files, self.inputs.clone(), self.rows_before, Depth::Values)
    }

    fn read(files: &Files, inputs: Vec<usize>, rows_before: u64, depth: Depth) -> Result<Self> {
        let timing = timing(rows_before, files.row_period());
        let in_order = if let [input] = inputs[..] { tally_in_order(files, input, timing, depth)? } else { None };
        match in_order {
            Some(tally) => Self { name: name_of(&inputs, files), inputs, tally, depth, rows_before, sorted: None },
            None => Self::sorted(files, inputs, rows_before)?,
        }
        .validated(files)
    }

    fn sorted(files: &Files, inputs: Vec<usize>, rows_before: u64) -> Result<Self> {
        let sorted = SortedRows::of(files, &inputs, timing(rows_before, files.row_period()))?;
        let (name, depth) = (name_of(&inputs, files), Depth::Values);
        let mut builder = TallyBuilder::new(files, depth);
        sorted.for_each_row(files, |row| builder.add(&row))?;
        Ok(Self { inputs, name, tally: builder.finish(), depth, rows_before, sorted: Some(sorted) })
    }

    /// Notes any sorting or joining. Fails if series are mixed, or if `--label` matches nothing.
    fn validated(self, files: &Files) -> Result<Self> {
        let Self { inputs, name, tally, .. } = &self;
        if self.sorted.is_some() {
            let how = if inputs.len() > 1 { "joined by time" } else { "not in order of time, so it is sorted" };
            files.notes.info(format!("{name}: {how}"));
        }
        if inputs.len() == 1 && files.options.key != ["none"] {
            self.refuse_mixed_series(files)?;
        }
        if let Some(label) = files.options.label.as_ref().filter(|_| !tally.has_labels) {
            let tags = tally.series.iter().map(|series| series.name.as_str());
            let has_column = inputs.iter().any(|&input| files.inputs[input].layout.label.is_some());
            ensure!(has_column, "{name}: --label: it has no column or tag {}", names::with_nearest(label, tags));
        }
        Ok(self)
    }

    /// Fails if most times have several values because a key was missed. Times that merely lack their seconds also
    /// repeat, but then the rows are in order and no column alternates.
    fn refuse_mixed_series(&self, files: &Files) -> Result<()> {
        let (layout, tally) = (&files.inputs[self.inputs[0]].layout, &self.tally);
        if layout.is_zeek || tally.may_hold_records() || !tally.has_conflicting_values() {
            return Ok(());
        }
        let has_series = |column: &str, is_wanted: fn(&Series) -> bool| {
            let is_match =
                |name: &str| name.strip_suffix(column).is_some_and(|key| key.is_empty() || key.ends_with('.'));
            tally.series.iter().any(|series| is_wanted(series) && is_match(&series.name))
        };
        let values = layout.columns(Role::Value).filter(|(_, name)| has_series(name, Series::may_be_key));
        let untried: Vec<_> = layout.columns(Role::Unused).chain(values).map(|(_, name)| name).collect();
        let alternates = |name: &&str| layout.long.is_some() || has_series(name, Series::alternates);
        let candidates = list(layout.columns(Role::Key).map(|(_, name)| name).chain(untried.iter().copied()));
        ensure!(
            self.sorted.is_none() && !untried.iter().any(alternates),
            "{}: it goes over the same times more than once, with other values; pass --key with the columns that \
             name each series (candidates: {}), or --key none to keep the last values",
            self.name,
            if candidates.is_empty() { "none" } else { &candidates }
        );
        Ok(())
    }

    /// Whether the streams overlap in time and share no signal, as when each tag is exported to its own file.
    fn complements(&self, other: &Self, files: &Files) -> bool {
        let overlaps =
            self.tally.span.zip(other.tally.span).is_some_and(|(own, other)| own.0 <= other.1 && other.0 <= own.1);
        let shares = |name: &String| other.tally.series.iter().any(|series| series.name.eq_ignore_ascii_case(name));
        overlaps
            && self.is_timed(files)
            && other.is_timed(files)
            && !self.tally.series.iter().any(|series| shares(&series.name))
    }
}

fn name_of(inputs: &[usize], files: &Files) -> String {
    list(inputs.iter().map(|&input| &files.inputs[input].source.name))
}

fn timing(rows_before: u64, period: Duration) -> Timing {
    Timing {
        start: Time::from_micros((rows_before as i64).saturating_mul(period.as_micros() as i64)),
        period,
        is_strict: true,
    }
}

/// `None` as soon as a row is out of order.
fn tally_in_order(files: &Files, input: usize, timing: Timing, depth: Depth) -> Result<Option<Tally>> {
    let mut builder = TallyBuilder::new(files, depth);
    let (mut latest, mut is_in_order) = (Time::MIN, true);
    files.for_each_timed_block(input, timing, depth, |block| {
        is_in_order = std::iter::once(&latest).chain(&block.times).is_sorted();
        if !is_in_order {
            return Ok(ControlFlow::Break(()));
        }
        latest = block.times.last().copied().unwrap_or(latest);
        (0..block.times.len()).try_for_each(|index| builder.add(&files.row(&block, index))).map(ControlFlow::Continue)
    })?;
    Ok(is_in_order.then(|| builder.finish()))
}
