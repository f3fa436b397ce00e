//! Beam search for the set of signals to control, which grows by one signal at a time.
//!
//! Each size starts from the rows found at the size before, and does not depend on the largest size requested. So more
//! signals never hide fewer rows, in one run or across runs.

use anyhow::Result;

use super::descent::descend;
use super::normal::{Normals, most_unusual};
use super::queries::{Sweep, sweep, sweep_all};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// Signals are added from this many of the most unusual. Larger sets double in size at each step.
const SHORTLIST: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The beam's width among single signals, and among larger sets.
    pub first_width: usize,
    pub width: usize,
    /// How many new candidates of each size have their values optimised jointly.
    pub trials: usize,
    /// Gradient steps in that optimisation; 0 to use queries instead.
    pub steps: usize,
}

/// A set of signals, and its best attempt for each row.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub signals: Vec<usize>,
    pub attempts: Vec<Attempt>,
}

impl Candidate {
    fn hides_all(&self) -> bool {
        self.attempts.iter().all(Attempt::is_hidden)
    }

    /// The sum of `1 + ln(1 + margin)` over the rows that are still detected.
    fn cost(&self) -> f32 {
        self.attempts.iter().filter(|attempt| !attempt.is_hidden()).map(|attempt| 1.0 + attempt.margin.ln_1p()).sum()
    }
}

/// Finds one choice of signals for several feasible `sets`: that of a single row, or those of a whole episode.
pub struct BeamSearch<'a> {
    sets: &'a [FeasibleSet<'a>],
    effort: Effort,
    neighbours: Vec<Vec<f32>>,
    unusual: Vec<usize>,
    size: usize,
    /// The candidates of the current size, best first.
    candidates: Vec<Candidate>,
}

impl<'a> BeamSearch<'a> {
    pub fn new(
        target: &mut dyn Target,
        sets: &'a [FeasibleSet<'a>],
        normals: &Normals,
        effort: Effort,
    ) -> Result<Self> {
        let neighbours: Vec<_> = sets.iter().map(|set| normals.neighbour(set)).collect();
        let attempts = Attempt::all(target, sets.iter().map(|set| set.origin.to_vec()))?;
        let candidates = vec![Candidate { signals: Vec::new(), attempts }];
        Ok(Self { sets, effort, unusual: most_unusual(sets, &neighbours), neighbours, size: 0, candidates })
    }

    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// Moves to the next size. Returns false if every row is hidden already, or that size is above `most`.
    pub fn grow(&mut self, target: &mut dyn Target, most: usize) -> Result<bool> {
        let size = if self.size < SHORTLIST { self.size + 1 } else { 2 * self.size };
        if size > most.min(self.unusual.len()) || self.candidates.iter().any(Candidate::hides_all) {
            return Ok(false);
        }
        self.candidates.truncate(if self.size == 1 { self.effort.first_width } else { self.effort.width });
        let Effort { first_width, trials, .. } = self.effort;
        let mut next = Vec::new();
        for candidate in &self.candidates {
            next.extend(self.extend(target, candidate)?);
            keep_best(&mut next, if size == 1 { trials.max(first_width) } else { trials });
        }
        let untuned = next.split_off(trials.min(next.len()));
        next.push(self.copy_neighbours(target, size)?);
        self.tune(target, &mut next)?;
        next.extend(untuned);
        // Past the shortlist no candidate can be extended, so the best so far is carried over.
        next.extend(self.candidates.drain(..).take(usize::from(size > SHORTLIST)));
        keep_best(&mut next, usize::MAX);
        (self.size, self.candidates) = (size, next);
        Ok(true)
    }

    /// Each extension of `candidate` by one signal, with that signal at its best value.
    fn extend(&self, target: &mut dyn Target, candidate: &Candidate) -> Result<Vec<Candidate>> {
        let shortlist = &self.unusual[..self.unusual.len().min(SHORTLIST)];
        let is_new = |signal| shortlist.contains(&signal) && !candidate.signals.contains(&signal);
        let places = self.sets.iter().take(1).flat_map(|set| set.features.iter().enumerate());
        let places: Vec<_> = places.filter(|(_, feature)| is_new(feature.signal)).collect();
        let mut wider = vec![candidate.clone(); places.len()];
        let mut sweeps = Vec::new();
        for (Candidate { signals, attempts }, (place, feature)) in wider.iter_mut().zip(places) {
            signals.insert(signals.partition_point(|&signal| signal < feature.signal), feature.signal);
            let rows = self.sets.iter().zip(attempts);
            sweeps.extend(rows.map(|(set, attempt)| Sweep { set, feature: &set.features[place], attempt }));
        }
        sweep(target, &mut sweeps)?;
        Ok(wider)
    }

    /// The `count` most unusual signals, set as in the nearest normal rows.
    fn copy_neighbours(&self, target: &mut dyn Target, count: usize) -> Result<Candidate> {
        let mut signals = self.unusual[..count].to_vec();
        signals.sort_unstable();
        let rows = self.sets.iter().zip(&self.neighbours).map(|(set, neighbour)| set.only(&signals).project(neighbour));
        Ok(Candidate { attempts: Attempt::all(target, rows)?, signals })
    }

    fn tune(&self, target: &mut dyn Target, candidates: &mut [Candidate]) -> Result<()> {
        let (mut sets, mut open) = (Vec::new(), Vec::new());
        for Candidate { signals, attempts } in candidates {
            for (set, attempt) in self.sets.iter().zip(attempts).filter(|(_, attempt)| !attempt.is_hidden()) {
                sets.push(set.only(signals));
                open.push(attempt);
            }
        }
        if self.effort.steps == 0 {
            return sweep_all(target, &mut sets.iter().zip(open).collect::<Vec<_>>());
        }
        let starts = sets.iter().zip(open.iter().map(|attempt| attempt.row.as_slice()));
        let tuned = descend(target, starts, self.effort.steps)?;
        open.into_iter().zip(tuned).for_each(|(attempt, tuned)| *attempt = tuned);
        Ok(())
    }
}

/// Leaves the best `count` distinct candidates, best first.
fn keep_best(candidates: &mut Vec<Candidate>, count: usize) {
    let mut rated: Vec<_> = candidates.drain(..).map(|candidate| (candidate.cost(), candidate)).collect();
    rated.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, candidate) in rated {
        if candidates.len() < count && candidates.iter().all(|kept| kept.signals != candidate.signals) {
            candidates.push(candidate);
        }
    }
}
