//! Statistics of a stream's rows and of each series in it, gathered in one pass and in constant memory.

mod intervals;
mod on_change;
mod runs;
mod series;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::HashMap;
use levee_shared::Time;

pub use self::intervals::Intervals;
use self::runs::Position;
pub use self::series::{MAX_STATES, NumberStats, Series};
use crate::files::Files;
use crate::input::Depth;
use crate::routes::Router;
use crate::rows::Row;
use crate::{Label, limits};

pub const LISTED_GAPS: usize = 5;

#[derive(Debug, Default)]
pub struct Tally {
    pub rows: u64,
    pub excluded: u64,
    /// The first time and the last, of the rows that are not excluded.
    pub span: Option<(Time, Time)>,
    /// The intervals between consecutive distinct times.
    pub steps: Intervals,
    /// The start and end of the longest steps.
    pub longest_steps: Vec<(Time, Time)>,
    pub series: Vec<Series>,
    /// For each series, whether its values hold until the next.
    pub by_exception: Vec<bool>,
    /// The tags and signals of long files that `--ignore` names.
    pub ignored_names: BTreeSet<String>,
    /// How many different times have a value, good or not.
    pub times_with_values: u64,
    pub has_labels: bool,
    /// Times labelled as attacks.
    pub attacks: u64,
    /// Rows whose label is not known.
    pub unknown: u64,
}

impl Tally {
    /// How many different times the rows have.
    pub fn times(&self) -> u64 {
        self.steps.count() + 1
    }

    /// Whether nearly all readings that repeat a time repeat its value too.
    pub fn repeats_agree(&self) -> bool {
        let sum = |count: fn(&Series) -> u64| self.series.iter().map(count).sum::<u64>();
        10 * sum(|series| series.overwritten) <= sum(|series| series.repeated)
    }

    /// Whether the rows may be independent records, such as network flows, which share times by chance.
    pub fn may_hold_records(&self) -> bool {
        self.has_labels || self.series.iter().any(|series| series.states.len() > MAX_STATES)
    }

    /// Whether some series has conflicting values at most of its times.
    pub fn has_conflicting_values(&self) -> bool {
        self.series.iter().any(|series| series.overwritten >= 10 && 2 * series.overwritten > series.readings)
    }

    pub fn is_on_change(&self) -> bool {
        self.by_exception.contains(&true)
    }

    /// In an export on change, a silence longer than this is an outage and not a quiet plant.
    pub fn outage_threshold(&self, period: Duration) -> Duration {
        self.steps.quantile(0.98).unwrap_or(period).max(period) * 4
    }
}

pub struct TallyBuilder<'a> {
    files: &'a Files,
    depth: Depth,
    /// Whether every row so far is from a file that starts dense.
    is_dense: bool,
    router: Router,
    slots: HashMap<String, usize>,
    tally: Tally,
    position: Position,
    last_value: Option<Time>,
    last_attack: Option<Time>,
    /// Rows with an empty cell for a label, which in an export on change means "as before".
    unlabelled: u64,
}

impl<'a> TallyBuilder<'a> {
    pub fn new(files: &'a Files, depth: Depth) -> Self {
        Self {
            files,
            depth,
            is_dense: true,
            router: Router::default(),
            slots: HashMap::default(),
            tally: Tally::default(),
            position: Position::default(),
            last_value: None,
            last_attack: None,
            unlabelled: 0,
        }
    }

    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        self.tally.rows += 1;
        self.is_dense &= row.input.starts_dense;
        let is_kept = !self.files.excluded.contain(row.time);
        if is_kept {
            self.step_to(row.time);
        }
        let Self { files, depth, router, slots, tally, position, last_value, last_attack, unlabelled, .. } = self;
        let routes = router.routes(row, files, |name| {
            Some(*slots.entry(name.to_owned()).or_insert_with(|| {
                tally.series.push(Series::new(name));
                tally.series.len() - 1
            }))
        });
        limits::check_columns(tally.series.len()).with_context(|| row.input.source.name.clone())?;
        tally.excluded += u64::from(!is_kept);
        if !is_kept || *depth == Depth::Times {
            return Ok(());
        }
        let mut is_attack = files.attacks.as_ref().is_some_and(|attacks| attacks.contain(row.time));
        let mut has_value = false;
        for &(column, slot) in &routes.slots {
            if let Some(value) = row.value(column) {
                tally.series[slot].add(*position, value, || row.place(column));
                has_value = true;
            }
        }
        tally.times_with_values += u64::from(has_value && last_value.replace(row.time) != Some(row.time));
        if let Some(column) = routes.label {
            tally.has_labels = true;
            let label = row.label(column, &files.legend)?;
            is_attack |= label == Some(Label::Attack);
            tally.unknown += u64::from(label == Some(Label::Unknown));
            *unlabelled += u64::from(label.is_none());
        }
        tally.attacks += u64::from(is_attack && last_attack.replace(row.time) != Some(row.time));
        Ok(())
    }

    pub fn finish(self) -> Tally {
        let mut tally = self.tally;
        tally.ignored_names = self.router.ignored;
        tally.steps.flush();
        for series in &mut tally.series {
            series.intervals.flush();
            series.runs.end_at(self.position);
        }
        tally.by_exception = match self.files.options.on_change {
            Some(is_on_change) => vec![is_on_change; tally.series.len()],
            None if self.is_dense => vec![false; tally.series.len()],
            None => on_change::detect(&tally),
        };
        tally.unknown += if tally.is_on_change() { 0 } else { self.unlabelled };
        tally
    }

    fn step_to(&mut self, time: Time) {
        let Tally { span, steps, longest_steps, .. } = &mut self.tally;
        let last = std::mem::replace(&mut span.get_or_insert((time, time)).1, time);
        self.position = Position { time, step: self.position.step + u64::from(last != time) };
        if last == time {
            return;
        }
        let length = |&(from, to): &(Time, Time)| to.micros() - from.micros();
        steps.add(length(&(last, time)));
        if longest_steps.get(LISTED_GAPS - 1).is_none_or(|shortest| length(shortest) < length(&(last, time))) {
            longest_steps.push((last, time));
            longest_steps.sort_by_key(|step| Reverse(length(step)));
            longest_steps.truncate(LISTED_GAPS);
        }
    }
}
