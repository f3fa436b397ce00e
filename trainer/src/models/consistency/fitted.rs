//! A check with its weights, and its residuals over the history.

use std::ops::Range;

use levee_onnx::checks::Net;
use levee_shared::Tap;

use super::columns::Columns;
use super::spec::CheckSpec;

/// No band is narrower than this share of its signal's deviation on either side.
const MIN_HALF_WIDTH: f32 = 0.01;
/// The same for a relation on a mostly idle signal, as a share of its range: the history says little about it.
const MIN_IDLE_HALF_WIDTH: f32 = 0.1;
const MAX_SAMPLED_ROWS: usize = 1 << 17;
const SAMPLED_CHUNK: usize = 1_024;

/// The network reads the spec's taps, in order, and gives the standardised residual.
#[derive(Clone, Debug)]
pub struct Fitted {
    pub spec: CheckSpec,
    pub net: Net,
}

pub struct Residuals {
    /// For every row; NaN where the check lacks a value.
    pub values: Vec<f32>,
    /// For every row, whether the check's gate applies.
    pub gated: Vec<bool>,
}

impl Fitted {
    pub fn residuals(&self, columns: &Columns) -> Residuals {
        self.residuals_of(&self.spec.taps().into_iter().map(|tap| columns.series(tap)).collect::<Vec<_>>())
    }

    /// The residuals for other data: one series for each of the spec's taps.
    pub fn residuals_of(&self, series: &[impl AsRef<[f32]>]) -> Residuals {
        let values = self.net.along(series);
        let Some(gate) = self.spec.gate else { return Residuals { gated: vec![false; values.len()], values } };
        // A gate reads one signal, now and perhaps a frame ago, and taps are in order.
        let by_lag = &series[self.spec.taps().partition_point(|&tap| tap < Tap::now(gate.signal))..];
        let gated = (0..values.len()).map(|row| gate.applies(|tap| by_lag[tap.lag].as_ref()[row])).collect();
        Residuals { values, gated }
    }

    /// The least half-width of a band: what rounding alone can cause, or what no fit can be trusted to resolve.
    pub fn noise_floor(&self, columns: &Columns) -> f32 {
        let weights = self.spec.taps().into_iter().map(|tap| &columns.columns[tap.signal]).zip(&self.net.linear);
        let analog = weights.filter(|(column, _)| !column.is_discrete);
        let rounding: f32 = analog.map(|(column, weight)| (weight * column.resolution).powi(2)).sum();
        let target = &columns.columns[self.spec.target.signal];
        let is_idle_relation = target.is_idle && !self.spec.inputs.is_empty();
        let idle_floor = MIN_IDLE_HALF_WIDTH * (target.range[1] - target.range[0]) * target.gain;
        let floor = (rounding.sqrt().max(target.resolution) / 2.0).max(MIN_HALF_WIDTH);
        if is_idle_relation { floor.max(idle_floor) } else { floor }
    }
}

impl Residuals {
    /// Row, residual and the gate's state, wherever the check can run.
    pub fn iter(&self) -> impl Iterator<Item = (usize, f32, bool)> + Clone {
        self.within(0..self.values.len())
    }

    pub fn within(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, f32, bool)> + Clone {
        let rows = self.values.iter().zip(&self.gated).enumerate().take(rows.end).skip(rows.start);
        rows.map(|(row, (&value, &gated))| (row, value, gated)).filter(|(_, value, _)| !value.is_nan())
    }

    /// Evenly spaced chunks of a long history: enough to estimate quantiles, but not extremes.
    pub fn sampled(&self) -> Self {
        let every = self.values.len().div_ceil(MAX_SAMPLED_ROWS).max(1);
        Self {
            values: Vec::from_iter(self.values.chunks(SAMPLED_CHUNK).step_by(every)).concat(),
            gated: Vec::from_iter(self.gated.chunks(SAMPLED_CHUNK).step_by(every)).concat(),
        }
    }

    pub fn in_state(&self, state: bool) -> Vec<f32> {
        self.iter().filter(|&(_, _, gated)| gated == state).map(|(_, value, _)| value).collect()
    }
}
