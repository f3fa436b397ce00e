//! Evasion attacks by an attacker who has the model file, but knows nothing of how it was trained.
//!
//! [`rows`] attacks models that judge each row alone, with [`trees`] for a forest. [`episodes`] attacks the default
//! detector a whole attack at a time, and [`ramp`] moves a signal slowly enough to pass for drift.

pub mod episodes;
mod feasible;
mod outcome;
pub mod ramp;
pub mod rows;
pub mod trees;

pub use feasible::{DerivedSignal, Domain, FeasibleSet, FeatureBounds};
pub use outcome::{AttackResult, ScoredRecording};
