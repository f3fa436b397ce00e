//! The kinds of check. To add one, write a module with a [`CheckKind`] and list it in [`KINDS`].
//!
//! `balance` is a kind with inputs and the usual limits, and `step` is one that sets its own. `residual`, `drift` and
//! `tails` are not kinds: they work out the usual limits.
//!
//! A kind lists its checks as specs. Training fits the weight of every input by least squares, and may add a small
//! network. The check's output is then the residual: the target minus its prediction, in standard deviations of the
//! target's signal. With no inputs the prediction is the mean. The kind sets limits on that residual at every candidate
//! margin, and training picks one margin for all.

mod balance;
mod drift;
mod dwell;
mod residual;
mod step;
mod tails;

pub use self::balance::drop_relations_between_tanks;
pub use self::dwell::unlimit_states_ended_by_set_points;
use super::calibrate::{CheckLimits, LimitsByMargin};
use super::context::FitContext;
use super::fitted::Fitted;
use super::spec::CheckSpec;

/// `SpecGenerator`'s ranges and relations are not listed: it chooses them together, and `residual` calibrates them.
const KINDS: &[CheckKind] = &[step::KIND, dwell::KIND, balance::KIND];

struct CheckKind {
    /// Lists the checks to fit. A spec's `Form` tells the judge and the explanations what the residual means.
    specs: fn(&FitContext<'_>) -> Vec<CheckSpec>,
    /// Sets a fitted check's limits, as [`residual::calibrate`] does for most. `None` drops the check.
    calibrate: fn(&Fitted, &FitContext<'_>) -> Option<LimitsByMargin>,
}

pub fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let mut specs = Vec::new();
    for (position, kind) in KINDS.iter().enumerate() {
        specs.extend((kind.specs)(context).into_iter().map(|spec| CheckSpec { kind: Some(position), ..spec }));
    }
    specs
}

pub fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<LimitsByMargin> {
    match check.spec.kind {
        Some(position) => (KINDS[position].calibrate)(check, context),
        None => residual::calibrate(check, context),
    }
}
