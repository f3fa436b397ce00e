//! The kinds of check. To add one, write a module with a [`CheckKind`] and list it in [`KINDS`].

mod balance;
mod drift;
mod dwell;
mod residual;
mod step;
mod tails;

pub use self::balance::drop_coincidences;
pub use self::dwell::leave_ends_to_set_points;
use super::calibrate::{Ladder, Rung};
use super::context::FitContext;
use super::fitted::Fitted;
use super::spec::CheckSpec;

/// Ranges and relations are not here, since the `Grower` chooses those as a set.
const KINDS: &[CheckKind] = &[step::KIND, dwell::KIND, balance::KIND];

struct CheckKind {
    /// What each of its checks reads. A spec's `Form` tells the judge and the explanations what the output means.
    specs: fn(&FitContext<'_>) -> Vec<CheckSpec>,
    /// Sets a fitted check's limits, as [`residual::calibrate`] does for most. `None` drops the check.
    calibrate: fn(&Fitted, &FitContext<'_>) -> Option<Ladder>,
}

pub fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let mut specs = Vec::new();
    for (position, kind) in KINDS.iter().enumerate() {
        specs.extend((kind.specs)(context).into_iter().map(|spec| CheckSpec { kind: Some(position), ..spec }));
    }
    specs
}

pub fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<Ladder> {
    match check.spec.kind {
        Some(position) => (KINDS[position].calibrate)(check, context),
        None => residual::calibrate(check, context),
    }
}
