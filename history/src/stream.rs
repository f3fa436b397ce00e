//! Rows in order of time: one file, or several that cover the same time with different signals.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::Time;
use levee_shared::words::list;

use crate::layout::Role;
use crate::rows::{Row, Timing};
use crate::sheet::Depth;
use crate::sorting::SortedRows;
use crate::survey::{Counting, Series, Tally};
use crate::{History, names};

pub struct Stream {
    pub sheets: Vec<usize>,
    /// As messages name it.
    pub name: String,
    pub tally: Tally,
    /// Whether the tally has seen the values, or only the times.
    pub depth: Depth,
    /// The rows of the files before, if this one has no times of its own.
    rows_before: u64,
    /// `None` if its one file is in order of time.
    sorted: Option<SortedRows>,
}

impl Stream {
    /// Reads every file once, and puts the streams in order of time.
    pub fn read_all(history: &History, depth: Depth) -> Result<Vec<Self>> {
        let mut groups: Vec<Vec<Self>> = Vec::new();
        let mut rows_before = 0;
        for sheet in 0..history.sheets.len() {
            let stream = Self::read(history, vec![sheet], rows_before, depth)?;
            rows_before += stream.tally.rows;
            let joins = |group: &&mut Vec<Self>| group.iter().all(|other| stream.complements(other, history));
            match groups.iter_mut().find(joins) {
                Some(group) => group.push(stream),
                None => groups.push(vec![stream]),
            }
        }
        let join = |group: Vec<Self>| match <[Self; 1]>::try_from(group) {
            Ok([stream]) => Ok(stream),
            Err(group) => Self::read(history, group.into_iter().flat_map(|stream| stream.sheets).collect(), 0, depth),
        };
        let mut streams = groups.into_iter().map(join).collect::<Result<Vec<_>>>()?;
        let wholly_excluded = streams.extract_if(.., |stream| stream.tally.span.is_none());
        let excluded: u64 = wholly_excluded.map(|stream| stream.tally.excluded).sum();
        streams.first_mut().context("no rows are left to read; check --exclude")?.tally.excluded += excluded;
        streams.sort_by_key(|stream| stream.tally.span);
        Self::merge_overlaps(streams, history)
    }

    /// Exports of one plant agree where they overlap. Those that do not are separate runs, and stay so.
    fn merge_overlaps(streams: Vec<Self>, history: &History) -> Result<Vec<Self>> {
        let (mut groups, mut end): (Vec<Vec<Self>>, _) = (Vec::new(), Time::MIN);
        for stream in streams {
            let Some((first, last)) = stream.tally.span else { continue };
            match groups
                .last_mut()
                .filter(|group| first < end && stream.is_timed(history) && group[0].is_timed(history))
            {
                Some(group) => group.push(stream),
                None => groups.push(vec![stream]),
            }
            end = end.max(last);
        }
        let mut merged = Vec::new();
        for group in groups {
            let sheets: Vec<_> = group.iter().flat_map(|stream| stream.sheets.clone()).collect();
            match (group.len() > 1).then(|| Self::sorted(history, sheets, 0)).transpose()? {
                Some(whole) if whole.tally.repeats_agree() => merged.push(whole.noted(history)?),
                _ => merged.extend(group),
            }
        }
        Ok(merged)
    }

    /// Rows without times come a `period` apart.
    pub fn for_each_row(
        &self,
        history: &History,
        period: Duration,
        mut visit: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        match &self.sorted {
            Some(sorted) => sorted.for_each_row(history, visit),
            None => history.for_each_row(self.sheets[0], timing(self.rows_before, period), &mut visit),
        }
    }

    pub fn is_timed(&self, history: &History) -> bool {
        history.sheets[self.sheets[0]].layout.time.is_some()
    }

    /// The same stream with its values tallied.
    pub fn deepened(&self, history: &History) -> Result<Self> {
        Self::read(history, self.sheets.clone(), self.rows_before, Depth::Values)
    }

    fn read(history: &History, sheets: Vec<usize>, rows_before: u64, depth: Depth) -> Result<Self> {
        let timing = timing(rows_before, history.row_period());
        let in_order = if let [sheet] = sheets[..] { tally_in_order(history, sheet, timing, depth)? } else { None };
        match in_order {
            Some(tally) => Self { name: name_of(&sheets, history), sheets, tally, depth, rows_before, sorted: None },
            None => Self::sorted(history, sheets, rows_before)?,
        }
        .noted(history)
    }

    fn sorted(history: &History, sheets: Vec<usize>, rows_before: u64) -> Result<Self> {
        let sorted = SortedRows::of(history, &sheets, timing(rows_before, history.row_period()))?;
        let (name, depth) = (name_of(&sheets, history), Depth::Values);
        let mut counting = Counting::new(history, depth);
        sorted.for_each_row(history, |row| counting.add(&row))?;
        Ok(Self { sheets, name, tally: counting.finish(), depth, rows_before, sorted: Some(sorted) })
    }

    /// Says how it was read, and refuses it if that cannot have been meant.
    fn noted(self, history: &History) -> Result<Self> {
        let Self { sheets, name, tally, .. } = &self;
        if self.sorted.is_some() {
            let how = if sheets.len() > 1 { "joined by time" } else { "not in order of time, so it is sorted" };
            history.notes.tell(format!("{name}: {how}"));
        }
        if sheets.len() == 1 && history.options.key != ["none"] {
            self.refuse_mixed_series(history)?;
        }
        if let Some(label) = history.options.label.as_ref().filter(|_| !tally.has_labels) {
            let tags = tally.series.iter().map(|series| series.name.as_str());
            let has_column = sheets.iter().any(|&sheet| history.sheets[sheet].layout.label.is_some());
            ensure!(has_column, "{name}: --label: it has no column or tag {}", names::with_nearest(label, tags));
        }
        Ok(self)
    }

    /// Most times may have several values because a key was not found, or only because the times lack their seconds.
    /// In the second case the rows are in order, and no column takes turns.
    fn refuse_mixed_series(&self, history: &History) -> Result<()> {
        let (layout, tally) = (&history.sheets[self.sheets[0]].layout, &self.tally);
        if layout.is_zeek || tally.holds_records() || !tally.has_rival_series() {
            return Ok(());
        }
        let has_series = |column: &str, is_wanted: fn(&Series) -> bool| {
            let is_its = |name: &str| name.strip_suffix(column).is_some_and(|key| key.is_empty() || key.ends_with('.'));
            tally.series.iter().any(|series| is_wanted(series) && is_its(&series.name))
        };
        let values = layout.columns(Role::Value).filter(|(_, name)| has_series(name, Series::may_be_key));
        let untried: Vec<_> = layout.columns(Role::Spare).chain(values).map(|(_, name)| name).collect();
        let takes_turns = |name: &&str| layout.long.is_some() || has_series(name, Series::takes_turns);
        let candidates = list(layout.columns(Role::Key).map(|(_, name)| name).chain(untried.iter().copied()));
        ensure!(
            self.sorted.is_none() && !untried.iter().any(takes_turns),
            "{}: it goes over the same times more than once, with other values; pass --key with the columns that \
             name each series (candidates: {}), or --key none to keep the last values",
            self.name,
            if candidates.is_empty() { "none" } else { &candidates }
        );
        Ok(())
    }

    /// Whether the two have different signals for the same time, as exports tag by tag do.
    fn complements(&self, other: &Self, history: &History) -> bool {
        let overlaps =
            self.tally.span.zip(other.tally.span).is_some_and(|(own, other)| own.0 <= other.1 && other.0 <= own.1);
        let shares = |name: &String| other.tally.series.iter().any(|series| series.name.eq_ignore_ascii_case(name));
        overlaps
            && self.is_timed(history)
            && other.is_timed(history)
            && !self.tally.series.iter().any(|series| shares(&series.name))
    }
}

fn name_of(sheets: &[usize], history: &History) -> String {
    list(sheets.iter().map(|&sheet| &history.sheets[sheet].source.name))
}

fn timing(rows_before: u64, period: Duration) -> Timing {
    Timing {
        start: Time::from_micros((rows_before as i64).saturating_mul(period.as_micros() as i64)),
        period,
        is_strict: true,
    }
}

/// `None` as soon as a row is out of order.
fn tally_in_order(history: &History, sheet: usize, timing: Timing, depth: Depth) -> Result<Option<Tally>> {
    let mut counting = Counting::new(history, depth);
    let (mut latest, mut is_in_order) = (Time::MIN, true);
    history.for_each_timed_block(sheet, timing, depth, |block| {
        is_in_order = std::iter::once(&latest).chain(&block.times).is_sorted();
        if !is_in_order {
            return Ok(ControlFlow::Break(()));
        }
        latest = block.times.last().copied().unwrap_or(latest);
        (0..block.times.len())
            .try_for_each(|index| counting.add(&history.row(&block, index)))
            .map(ControlFlow::Continue)
    })?;
    Ok(is_in_order.then(|| counting.finish()))
}
