//! Evasion attacks on models that judge each row by itself: autoencoders, classifiers and imported models.
//!
//! A [`Target`] is the model, and [`Limits`] give each row the [`FeasibleSet`] that an attacker has in it. A [`Campaign`]
//! sets a [`Method`] on a recording, and counts as hidden only what the exported model lets pass.

mod attacker;
mod campaign;
mod flow;
mod limits;
mod methods;
mod search;
mod steady;
mod subject;
mod target;
#[cfg(test)]
mod tests;
mod transfer;
mod walk;

pub use attacker::Plan;
pub use campaign::{Campaign, budget_curve};
pub use flow::{Budget, Columns};
pub use limits::Limits;
pub use methods::Method;
pub use methods::paper::SignSteps;
pub use methods::pgd::pgd;
pub use steady::Steady;
pub use subject::Subject;
pub use target::{Attempt, Target};

use super::{FeasibleSet, FeatureBounds, Grain, Judged, Outcome, Tie};
