//! Balance checks: a level's changes add up to what flows in and out, which a spoofed ramp inside its range does not.
//!
//! In one frame the change is mostly sensor noise, which a long sum cancels. So inputs are selected and fitted on
//! means over windows, and the check's EWMA spans a window too.

use levee_shared::Form;

use super::{CheckKind, residual};
use crate::models::consistency::context::FitContext;
use crate::models::consistency::regression::{Covariance, Regression};
use crate::models::consistency::spec::{CheckSpec, Feature};
use crate::models::consistency::tuning::{
    BALANCE_FRAMES, BALANCE_INPUT_PENALTY, MAX_BALANCE_UNEXPLAINED, MAX_EWMA_SPAN,
};

const MAX_INPUTS: usize = 4;
/// Fewer windows would fit by chance, and more only cost time.
const MIN_WINDOWS: usize = 64;
const MAX_WINDOWS: usize = 1_024;

pub(super) const KIND: CheckKind = CheckKind { specs, calibrate: residual::calibrate };

fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let columns = context.columns;
    let windows = columns.known_rows.len() / BALANCE_FRAMES;
    if windows < MIN_WINDOWS || context.period * BALANCE_FRAMES as u32 > MAX_EWMA_SPAN {
        return Vec::new();
    }
    let step = BALANCE_FRAMES * windows.div_ceil(MAX_WINDOWS);
    let ends: Vec<_> = columns.known_rows.iter().copied().skip(BALANCE_FRAMES).step_by(step).collect();
    let signals = || 0..columns.columns.len();
    let flows =
        signals().filter(|&signal| !columns.columns[signal].is_constant).map(|signal| Feature::level(signal, 0));
    let levels = signals().filter(|&signal| columns.columns[signal].is_gradual());
    let features: Vec<_> = flows.chain(levels.map(|signal| Feature::change(signal, 0, 1))).collect();
    let means: Vec<_> = features.iter().map(|feature| feature.means(columns, &ends, BALANCE_FRAMES)).collect();
    // A mean change is so small beside a level that the regression's ridge would swamp it, so scale it to a total.
    let scaled = |(feature, means): (&Feature, Vec<f32>)| {
        let scale = if feature.minus_lag.is_some() { BALANCE_FRAMES as f32 } else { 1.0 };
        means.into_iter().map(|mean| mean * scale).collect()
    };
    let covariance = Covariance::new(&features.iter().zip(means).map(scaled).collect::<Vec<_>>(), |_| true);
    let changes = (0..features.len()).filter(|&index| features[index].minus_lag.is_some());
    changes.filter_map(|target| forward_select(target, &features, &covariance)).collect()
}

/// Drops relations between two levels that each have a balance: they can have moved together only by coincidence.
pub fn drop_relations_between_tanks(specs: &mut Vec<CheckSpec>) {
    let balances = specs.iter().filter(|spec| spec.form == Form::Balance);
    let tanks: Vec<_> = balances.map(|spec| spec.target.signal).collect();
    specs.retain(|spec| {
        let ties_tanks =
            tanks.contains(&spec.target.signal) && spec.other_signals().iter().any(|other| tanks.contains(other));
        spec.form != Form::Relation || !ties_tanks
    });
}

fn forward_select(target: usize, features: &[Feature], covariance: &Covariance) -> Option<CheckSpec> {
    let signal = features[target].signal;
    let mut regression = Regression::new(covariance, target);
    let (total_variance, mut inputs) = (regression.variance(), Vec::new());
    while inputs.len() < MAX_INPUTS {
        let flows = (0..features.len()).filter(|&at| features[at].minus_lag.is_none() && features[at].signal != signal);
        let best = flows.min_by(|&a, &b| regression.variance_with(a).total_cmp(&regression.variance_with(b)))?;
        if regression.variance_with(best) >= regression.variance() * (-BALANCE_INPUT_PENALTY).exp() {
            break;
        }
        regression.add(best);
        inputs.push(features[best]);
    }
    let spec = CheckSpec { target: features[target], inputs, ..CheckSpec::new(Form::Balance, signal) };
    (regression.variance().sqrt() < MAX_BALANCE_UNEXPLAINED * total_variance.sqrt()).then_some(spec)
}
