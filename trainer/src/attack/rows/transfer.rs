//! An attacker reuses what has worked: one row's evasion is tried on the rows that still show.

use anyhow::Result;
use rayon::prelude::*;

use super::search::queries::ask;
use super::{Attempt, FeasibleSet, Subject};

const MAX_EVASIONS: usize = 256;
const BATCH: usize = 32;

/// A narrow gap in a model is found for few rows by chance, and often lets many through.
pub fn reuse_evasions(subject: &Subject<'_>, attempts: Vec<(FeasibleSet<'_>, &mut Attempt)>) -> Result<()> {
    let (hidden, mut open): (Vec<_>, Vec<_>) = attempts.into_iter().partition(|(_, attempt)| attempt.is_hidden());
    let spread = hidden.iter().step_by(hidden.len().div_ceil(MAX_EVASIONS).max(1));
    let evasions: Vec<_> = spread.map(|(_, attempt)| attempt.row.as_slice()).collect();
    open.par_chunks_mut(BATCH).try_for_each(|open| {
        let mut target = subject.target()?;
        for (room, attempt) in open {
            let tried = ask(&mut *target, evasions.iter().map(|evasion| room.project(evasion)))?;
            attempt.adopt(Attempt::best(tried, room), room);
        }
        Ok(())
    })
}
