//! Decides which departures in the history are incidents, to be set aside, and which are how the plant now runs.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use levee_shared::{Tap, Time};

use super::Setup;
use super::columns::Columns;
use super::context::FitContext;
use super::generate::SpecGenerator;
use super::incidents::{self, Departure};
use crate::models::TrainingSet;

/// Setting one incident aside can uncover another that it had masked.
const ROUNDS: usize = 3;
/// The most of the history that is set aside. Anything larger is a way of running the plant, not an incident.
const MAX_SET_ASIDE: f32 = 0.2;

#[derive(Default)]
pub struct Screening {
    pub incidents: Vec<Range<usize>>,
    /// The departures of single checks that make up those incidents.
    pub departures: Vec<Departure>,
    /// The departures that last to the end of the history, and so are the new normal.
    pub changes: Vec<Departure>,
}

impl Screening {
    pub fn run(data: &TrainingSet, columns: &mut Columns, period: Duration, setup: Setup<'_>) -> Result<Self> {
        log::info!("Looking for incidents in the history");
        let mut screening = Self::default();
        for _ in 0..ROUNDS {
            let context = FitContext::new(data, columns, period, setup);
            let checks = context.fit(SpecGenerator::new(columns, &context.sample.fitted).ranges_and_relations(1))?;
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

/// Whether the rows overlap a time that the settings call normal, or the plant was stopped for most of them.
fn is_known_normal(rows: &Range<usize>, context: &FitContext<'_>) -> bool {
    let FitContext { data, columns, setup, .. } = context;
    let [first, last] = [rows.start, rows.end - 1].map(|row| data.frames.times[columns.frames[row]]);
    let is_accepted = |&[from, to]: &[Time; 2]| from <= last && first <= to;
    let is_stopped = |flag: usize| {
        let (values, threshold) = (&columns.series(Tap::now(flag))[rows.clone()], columns.columns[flag].on_threshold());
        2 * values.iter().filter(|&&value| value < threshold).count() > rows.len()
    };
    setup.settings.normal.iter().any(is_accepted) || context.running_flags().any(is_stopped)
}
