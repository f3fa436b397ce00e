//! Transfers evasions between rows: values that hid one row are tried on the rows that are still detected.

use anyhow::Result;
use rayon::prelude::*;

use super::search::queries::query;
use super::{Attempt, FeasibleSet, VictimModel};

const MAX_EVASIONS: usize = 256;
const BATCH: usize = 32;

/// The search finds a model's small blind spots for only a few rows, by chance, yet they often hide many.
pub fn reuse_evasions(victim: &VictimModel<'_>, attempts: Vec<(FeasibleSet<'_>, &mut Attempt)>) -> Result<()> {
    let (hidden, mut open): (Vec<_>, Vec<_>) = attempts.into_iter().partition(|(_, attempt)| attempt.is_hidden());
    let spread = hidden.iter().step_by(hidden.len().div_ceil(MAX_EVASIONS).max(1));
    let evasions: Vec<_> = spread.map(|(_, attempt)| attempt.row.as_slice()).collect();
    open.par_chunks_mut(BATCH).try_for_each(|open| {
        let mut target = victim.target()?;
        for (set, attempt) in open {
            let tried = query(&mut *target, evasions.iter().map(|evasion| set.project(evasion)))?;
            attempt.adopt(Attempt::best(tried, set), set);
        }
        Ok(())
    })
}
