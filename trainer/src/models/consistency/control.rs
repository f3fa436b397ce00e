//! Finds the plant's control rules: a pump is never on when its tank is full, and starts only when it is low.

use levee_shared::{Gate, Tap, When};

use super::columns::Columns;
use super::spec::{CheckSpec, Feature};
use super::statistics::{present, quantiles};
use super::tuning::SET_POINT_MOVES;

/// A gate is tried only if it applies in this many rows.
const MIN_GATED_ROWS: usize = 30;
const MAX_RULES_OF_A_KIND: usize = 4;
/// The share of a signal's range that a gate's two states have to rule out between them.
const MIN_NARROWING_BY_STATE: f32 = 0.1;
/// The same at the moment of a switch. It is higher because a few rows look narrow by chance.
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
            if gate.is_switching_rule() {
                inside = complete(&columns.known_rows.iter().copied().filter(applies).collect::<Vec<_>>());
            }
            let thinned =
                |rows: Vec<usize>| rows.iter().copied().step_by(rows.len().div_ceil(MAX_ROWS).max(1)).collect();
            (inside.len() >= MIN_GATED_ROWS).then(|| (gate, [outside, inside].map(thinned)))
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
        let narrowing = |rows: &[usize]| 1.0 - span(rows) / whole;
        let (mut by_state, mut by_switch) = (Vec::new(), Vec::new());
        for (gate, [outside, inside]) in self.gates.iter().filter(|(gate, _)| gate.signal != signal) {
            if !gate.is_switching_rule() {
                let share = narrowing(outside) + narrowing(inside);
                by_state.extend((share > MIN_NARROWING_BY_STATE).then_some((*gate, share)));
            } else if column.is_gradual() {
                // Only a gradual signal has set-points. In a cyclic plant unrelated switches come at a usual level
                // too, but scatter more widely.
                let share = narrowing(inside);
                let is_set_point = (1.0 - share) * whole <= SET_POINT_MOVES * movement;
                by_switch.extend((is_set_point && share > MIN_NARROWING_BY_SWITCH).then_some((*gate, share)));
            }
        }
        let best = |mut ranked: Vec<(Gate, f32)>| {
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            ranked.into_iter().take(depth.min(MAX_RULES_OF_A_KIND))
        };
        best(by_state).chain(best(by_switch)).map(|(gate, _)| CheckSpec::gated_range(signal, gate)).collect()
    }
}
