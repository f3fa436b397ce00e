//! Another detector's output: a file with the columns `time` and `alarm`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use levee_history::{Frames, History, Options};
use levee_shared::{Kind, Signal, Time};

use crate::scoring::Run;

/// The file may have a row for each frame or only for each change, so a row applies until the next one.
pub struct AlarmFile {
    /// In order of time, with NaN where a cell is empty.
    rows: Vec<(Time, f32)>,
    /// The longest time between two rows, which limits how long the last row applies.
    longest_interval: Duration,
}

impl AlarmFile {
    pub fn read(path: &Path, options: &Options) -> Result<Self> {
        let Options { date_order, time_zone, period, .. } = options.clone();
        let history =
            History::open(&[path.to_owned()], &Options { date_order, time_zone, period, ..Options::default() })?;
        let frames = history.frames(&[Signal::new("alarm", Kind::Switch, 0.0, 1.0)], None);
        let frames = frames.context("a file of alarms needs the columns time and alarm")?;
        let mut rows: Vec<_> = frames.times.into_iter().zip(frames.values).collect();
        rows.sort_by_key(|&(time, _)| time);
        let longest_interval =
            rows.array_windows().map(|[before, after]| after.0.since(before.0)).max().unwrap_or_default();
        Ok(Self { rows, longest_interval })
    }

    /// A frame is in alarm if any row within half a period of it is. Without such a row, the latest earlier row counts.
    pub fn judge(&self, frames: &Frames, period: Duration) -> Run {
        let verdict = |&time: &Time| {
            let rows_before = |limit: Time| self.rows.partition_point(|row| row.0 < limit);
            let (first, end) = (rows_before(time - period / 2), rows_before(time + period / 2));
            let rows = if first < end { &self.rows[first..end] } else { self.rows.get(end.checked_sub(1)?..end)? };
            let max_age = self.longest_interval.max(period);
            let is_known = |(stamp, value): &&(Time, f32)| !value.is_nan() && time.since(*stamp) <= max_age;
            rows.iter().filter(is_known).map(|&(_, value)| value != 0.0).max()
        };
        let verdicts: Vec<_> = frames.times.iter().map(verdict).collect();
        let mut run = Run::from_alarms(verdicts.iter().map(|verdict| *verdict == Some(true)));
        run.scores.iter_mut().zip(verdicts).for_each(|(score, verdict)| *score = verdict.and(*score));
        run.period = Some(period);
        run
    }
}
