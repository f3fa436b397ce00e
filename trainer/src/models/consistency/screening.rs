//! Decides which departures in the history are incidents, to be set aside, and which are how the plant now runs.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use levee_shared::{Role, Tap, Time, When};

use super::Setup;
use super::columns::Columns;
use super::context::FitContext;
use super::grow::Grower;
use super::incidents::{self, Departure};
use crate::models::TrainingSet;

/// Setting one incident aside can uncover another that it had masked.
const ROUNDS: usize = 3;
/// What fills more than this share of the history is a way of running the plant, and no incident.
const MAX_SET_ASIDE: f32 = 0.2;

#[derive(Default)]
pub struct Screening {
    pub incidents: Vec<Range<usize>>,
    /// What each check found in them.
    pub departures: Vec<Departure>,
    /// What each check found of a change that lasts to the end of the history, and so is the new normal.
    pub changes: Vec<Departure>,
}

impl Screening {
    pub fn run(data: &TrainingSet, columns: &mut Columns, period: Duration, setup: Setup<'_>) -> Result<Self> {
        log::info!("Looking for incidents in the history");
        let mut screening = Self::default();
        for _ in 0..ROUNDS {
            let context = FitContext::new(data, columns, period, setup);
            let checks = context.fit(Grower::new(columns, &context.sample.fitted).cover(1))?;
            let (mut found, changes) = incidents::find(&checks, columns, period);
            screening.changes.extend(changes);
            found.retain(|departure| {
                !screening.is_part_of_change(departure) && !is_known_normal(&departure.rows, &context)
            });
            let rows = found.iter().map(|departure| departure.rows.clone());
            let all = incidents::merge(screening.incidents.iter().cloned().chain(rows).collect());
            if found.is_empty() || incidents::length(&all) as f32 > MAX_SET_ASIDE * columns.rows() as f32 {
                break;
            }
            all.iter().for_each(|rows| columns.set_aside(rows));
            screening.incidents = all;
            screening.departures.extend(found);
        }
        Ok(screening)
    }

    /// The row from which the plant has run in its present way, if it has changed.
    pub fn change_start(&self) -> Option<usize> {
        self.changes.iter().map(|change| change.rows.start).min()
    }

    fn is_part_of_change(&self, departure: &Departure) -> bool {
        let is_related = |change: &Departure| change.signals.iter().any(|signal| departure.signals.contains(signal));
        self.changes.iter().any(|change| change.rows.start < departure.rows.end && is_related(change))
    }
}

/// Operators have accepted some of it, or the plant was stopped for most of it.
fn is_known_normal(rows: &Range<usize>, context: &FitContext<'_>) -> bool {
    let FitContext { data, columns, setup, .. } = context;
    let [first, last] = [rows.start, rows.end - 1].map(|row| data.frames.times[columns.frames[row]]);
    let is_accepted = |&[from, to]: &[Time; 2]| from <= last && first <= to;
    let is_stopped = |flag: usize| {
        let column = &columns.columns[flag];
        let midway = (column.range[0].midpoint(column.range[1]) - column.shift) * column.gain;
        let divide = columns.gate(flag, When::On).map_or(midway, |gate| gate.above);
        2 * columns.series(Tap::now(flag))[rows.clone()].iter().filter(|&&value| value < divide).count() > rows.len()
    };
    let mut flags =
        (0..data.signals.len()).filter(|&signal| data.signals[signal].about.role == Some(Role::RunningFlag));
    setup.settings.normal.iter().any(is_accepted) || flags.any(is_stopped)
}
