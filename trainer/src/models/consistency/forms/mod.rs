//! The kinds of check. Each is one module, which says what to fit for a signal and how to set its limits.

mod balance;
mod drift;
mod dwell;
mod residual;
mod step;
mod tails;

use levee_shared::Form;

pub use self::balance::drop_coincidences;
pub use self::dwell::leave_ends_to_set_points;
use super::calibrate::{Ladder, Rung};
use super::context::FitContext;
use super::fitted::Fitted;
use super::spec::CheckSpec;

/// The checks to fit, apart from ranges and relations: the `Grower` chooses those as a set.
pub fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    [step::specs, dwell::specs, balance::specs].into_iter().flat_map(|specs| specs(context)).collect()
}

/// `None` for a check that the history shows to be of no use.
pub fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<Ladder> {
    match check.spec.form {
        Form::Relation | Form::Range | Form::Idle | Form::Balance => residual::calibrate(check, context),
        // Its limits are the engineer's.
        Form::Rule => None,
        Form::Step => step::calibrate(check, context),
        Form::Dwell => dwell::calibrate(check, context),
    }
}
