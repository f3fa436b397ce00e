//! Levee's own attack on one row: multi-start local search and beam search to hide it, then minimising the change.

pub mod beam;
mod descent;
pub mod normal;
pub mod queries;
mod shrink;

use std::slice;

use anyhow::Result;
use rand::rngs::StdRng;

use self::beam::{BeamSearch, Effort};
use self::normal::Normals;
use self::queries::{corners, query, sweep_all};
use super::{Attempt, Domain, FeasibleSet, Target};

const NEAREST_NORMALS: usize = 8;
/// Random rows come in batches of growing size, since most rows that can be hidden are hidden early.
const RANDOM_BATCHES: [usize; 2] = [32, 224];
/// Local searches start from this many of the best rows so far.
const RESTARTS: usize = 4;
const DESCENT_STEPS: usize = 100;
const SWEEPS: usize = 2;

/// How the attacker can use the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Gradients,
    /// Scores from the attacker's own copy, so that a wide search is affordable.
    ManyQueries,
    FewQueries,
}

impl Access {
    /// The most that `target` allows.
    pub fn full(target: &dyn Target) -> Self {
        if target.has_gradients() { Self::Gradients } else { Self::ManyQueries }
    }

    pub fn effort(self) -> Effort {
        match self {
            Self::Gradients => Effort { first_width: 4, width: 3, trials: 8, steps: 30 },
            Self::ManyQueries => Effort { first_width: 4, width: 3, trials: 6, steps: 0 },
            Self::FewQueries => Effort { first_width: 1, width: 1, trials: 1, steps: 0 },
        }
    }
}

pub struct RowSearch<'a> {
    pub target: &'a mut dyn Target,
    pub set: &'a FeasibleSet<'a>,
    pub normals: &'a Normals,
    pub access: Access,
    /// A further starting row from another search, which may change any number of signals.
    pub warm_start: Option<Vec<f32>>,
    pub rng: StdRng,
}

impl RowSearch<'_> {
    /// The best attempt with at most each of `counts` signals. The counts ascend.
    pub fn run(mut self, counts: &[usize]) -> Result<Vec<Attempt>> {
        let (sets, effort) = (slice::from_ref(self.set), self.access.effort());
        let mut beam: Option<BeamSearch<'_>> = None;
        let mut results: Vec<Attempt> = Vec::new();
        for &count in counts {
            let mut found = if count >= self.set.features.len() { self.with_every_signal()? } else { Vec::new() };
            if !(self.set.is_flow() && found.iter().any(Attempt::is_hidden)) {
                let beam = match &mut beam {
                    Some(beam) => beam,
                    None => beam.insert(BeamSearch::new(self.target, sets, self.normals, effort)?),
                };
                while beam.grow(self.target, count)? {}
                found.extend(beam.candidates().iter().take(RESTARTS).flat_map(|candidate| candidate.attempts.clone()));
            }
            found.extend(results.last().cloned());
            results.push(self.smallest(found, count)?);
        }
        Ok(results)
    }

    /// Local searches from the origin, and from the best of the corners, normal rows and random rows.
    fn with_every_signal(&mut self) -> Result<Vec<Attempt>> {
        let set = self.set;
        let mut starts = query(self.target, corners(set).chain(self.warm_start.clone()))?;
        if !(set.is_flow() && starts.iter().any(Attempt::is_hidden)) {
            starts.extend(query(self.target, self.normals.nearest(set, NEAREST_NORMALS))?);
        }
        for count in RANDOM_BATCHES {
            if !starts.iter().any(Attempt::is_hidden) {
                starts.extend(query(self.target, (0..count).map(|_| set.random(&mut self.rng)))?);
            }
        }
        starts.sort_by(|a, b| a.margin.total_cmp(&b.margin));
        starts.truncate(RESTARTS);
        if self.set.is_flow() && starts.iter().any(Attempt::is_hidden) {
            return Ok(starts);
        }
        starts.extend(query(self.target, [set.origin.to_vec()])?);
        if self.access == Access::Gradients {
            starts = descent::descend(self.target, starts.iter().map(|start| (set, &start.row[..])), DESCENT_STEPS)?;
        }
        for _ in 0..SWEEPS {
            if !starts.iter().any(Attempt::is_hidden) {
                sweep_all(self.target, &mut starts.iter_mut().map(|start| (set, start)).collect::<Vec<_>>())?;
            }
        }
        Ok(starts)
    }

    /// Shrinks the hidden attempts of `found` and returns the nearest to the origin, or else the lowest margin.
    fn smallest(&mut self, found: Vec<Attempt>, count: usize) -> Result<Attempt> {
        let set = self.set;
        let best = |attempts| Attempt::best(attempts, set);
        if !found.iter().any(Attempt::is_hidden) {
            return Ok(best(found));
        }
        // A flow's budget already bounds the change, and there are too many flows to polish each.
        if set.is_flow() {
            let mut hidden = best(found);
            shrink::backtrack(self.target, set, &mut hidden, |_| true)?;
            return Ok(hidden);
        }
        let mut hidden: Vec<_> = found.into_iter().filter(Attempt::is_hidden).collect();
        for attempt in &mut hidden {
            shrink::backtrack(self.target, set, attempt, |feature| feature.domain != Domain::Categorical)?;
        }
        if self.access == Access::Gradients {
            let starts = hidden.into_iter().map(|attempt| Ok((set.only(&self.widen(&attempt, count)?), attempt)));
            let starts = starts.collect::<Result<Vec<_>>>()?;
            return Ok(best(shrink::slide(self.target, &starts)?));
        }
        let mut hidden = best(hidden);
        shrink::restore_unneeded(self.target, set, &mut hidden)?;
        for signal in set.changed(&hidden.row) {
            shrink::backtrack(self.target, set, &mut hidden, |feature| feature.signal == signal)?;
        }
        Ok(hidden)
    }

    /// The signals that `attempt` changes, then the steepest others up to `count`: a change spread wider is smaller.
    fn widen(&mut self, attempt: &Attempt, count: usize) -> Result<Vec<usize>> {
        let (set, mut gradient) = (self.set, vec![0.0; attempt.row.len()]);
        self.target.gradients(&attempt.row, &mut gradient)?;
        let mut signals = set.ranked(|feature| match feature.domain {
            _ if set.shift(feature, &attempt.row) != 0.0 => f32::INFINITY,
            Domain::Categorical => -1.0,
            _ => set.slope(feature, &gradient).abs(),
        });
        signals.truncate(count);
        Ok(signals)
    }
}
