//! Finds the plant's control rules: a pump is never on when its tank is full, and starts only when it is low.

use levee_shared::{Gate, Tap, When};

use super::columns::Columns;
use super::spec::{CheckSpec, Feature};
use super::statistics::{present, quantiles};
use super::tuning::SET_POINT_MOVES;

/// A gate is tried only if the history shows it this often.
const MIN_SIGHTINGS: usize = 30;
const MAX_OF_A_KIND: usize = 4;
/// The share of a signal's range that a gate's two states have to rule out between them.
const MIN_NARROWING_BY_STATE: f32 = 0.1;
/// A switching moment has few sightings, and so looks somewhat narrow by chance.
const MIN_NARROWING_BY_SWITCH: f32 = 0.6;
/// Enough to rank gates by, and it keeps a plant with hundreds of them quick.
const MAX_ROWS: usize = 1_000;

pub struct ControlRules<'a> {
    columns: &'a Columns,
    rows: &'a [usize],
    /// Each gate, with some rows in which it does not apply and some in which it does.
    gates: Vec<(Gate, [Vec<usize>; 2])>,
}

impl<'a> ControlRules<'a> {
    pub fn new(columns: &'a Columns, rows: &'a [usize]) -> Self {
        let split = |gate: Gate| {
            let applies = |row: &usize| gate.applies(|tap| columns.series(tap)[*row]);
            let complete = |rows: &[usize]| columns.complete(&gate.taps().collect::<Vec<_>>(), rows);
            let (mut inside, outside): (Vec<_>, _) = complete(rows).into_iter().partition(applies);
            // A switch takes one frame, so a sample of a long history holds too few.
            if gate.is_about_switching() {
                inside = complete(&columns.known_rows.iter().copied().filter(applies).collect::<Vec<_>>());
            }
            let thinned =
                |rows: Vec<usize>| rows.iter().copied().step_by(rows.len().div_ceil(MAX_ROWS).max(1)).collect();
            (inside.len() >= MIN_SIGHTINGS).then(|| (gate, [outside, inside].map(thinned)))
        };
        let gates = (0..columns.columns.len())
            .flat_map(|signal| [When::On, When::Starts, When::Stops].map(|when| columns.gate(signal, when)));
        Self { columns, rows, gates: gates.flatten().filter_map(split).collect() }
    }

    /// The ranges of `signal` under the gates that narrow it most: up to `depth` by state, and as many by switching.
    pub fn specs(&self, signal: usize, depth: usize) -> Vec<CheckSpec> {
        let column = &self.columns.columns[signal];
        if column.is_idle {
            return Vec::new();
        }
        let series = self.columns.series(Tap::now(signal));
        let span = |rows: &[usize]| {
            let mut values: Vec<_> = rows.iter().map(|&row| series[row]).filter(|value| !value.is_nan()).collect();
            let [low, high] = quantiles(&mut values, [0.002, 0.998]);
            high - low
        };
        let whole = span(self.rows);
        let changes = Feature::change(signal, 0, 1).values(self.columns, self.rows);
        let [movement] = quantiles(&mut present(&changes).map(f32::abs).collect::<Vec<_>>(), [0.99]);
        let best = |by_state: bool| {
            let of_kind =
                self.gates.iter().filter(|(gate, _)| gate.signal != signal && (gate.when == When::On) == by_state);
            let narrowing = |(gate, states): &(Gate, [Vec<usize>; 2])| {
                (*gate, states[usize::from(!by_state)..].iter().map(|rows| 1.0 - span(rows) / whole).sum::<f32>())
            };
            let least = if by_state { MIN_NARROWING_BY_STATE } else { MIN_NARROWING_BY_SWITCH };
            let mut ranked: Vec<_> = of_kind.map(narrowing).filter(|&(_, share)| share > least).collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            // In a plant that runs in step, other switches come at a usual level too, but only a set-point is sharp.
            ranked.retain(|&(_, share)| by_state || (1.0 - share) * whole <= SET_POINT_MOVES * movement);
            ranked.into_iter().take(depth.min(MAX_OF_A_KIND)).map(|(gate, _)| CheckSpec::range(signal, Some(gate)))
        };
        // Set-points belong to signals that move gradually. For one that jumps with a pump, the state says it all.
        let is_gradual = column.divide.is_none() && !column.is_discrete;
        best(true).chain(is_gradual.then(|| best(false)).into_iter().flatten()).collect()
    }
}
