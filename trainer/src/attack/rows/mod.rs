//! Evasion attacks on models that judge each row by itself: autoencoders, classifiers and imported models.
//!
//! A [`Target`] is the model, and [`Limits`] give each row its [`FeasibleSet`]. A [`Campaign`] applies a [`Method`] to
//! a recording, and counts a row as hidden only if the exported model no longer detects it.

mod attacker;
mod campaign;
mod fixed_set;
mod flow;
mod limits;
mod methods;
mod optimise;
mod search;
mod target;
#[cfg(test)]
mod tests;
mod transfer;
mod victim;

pub use attacker::Plan;
pub use campaign::{Campaign, budget_curve};
pub use fixed_set::FixedSetOutcome;
pub use flow::{Budget, Columns};
pub use limits::Limits;
pub use methods::Method;
pub use methods::paper::SignSteps;
pub use methods::pgd::pgd;
pub use target::{Attempt, Target};
pub use victim::VictimModel;

use super::{AttackResult, DerivedSignal, Domain, FeasibleSet, FeatureBounds, ScoredRecording};
