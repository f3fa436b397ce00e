//! Levee's own attack on one row: every way of hiding it that we know, and then the smallest change.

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
use self::queries::{ask, corners, random_rows, sweep_all};
use super::{Attempt, FeasibleSet, Grain, Target};

const NEAREST_NORMALS: usize = 8;
/// Random rows come in batches of growing size, since most rows that can be hidden are hidden early.
const RANDOM_BATCHES: [usize; 2] = [32, 224];
/// How many of the best rows so far a local search sets out from, and for how long.
const RESTARTS: usize = 4;
const DESCENT_STEPS: usize = 100;
const SWEEPS: usize = 2;

/// What the attacker has of the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Gradients,
    /// Scores, and so many of them that a wide search is affordable.
    Copy,
    /// Scores, sparingly.
    Queries,
}

impl Access {
    /// All that there is to have of `target`.
    pub fn full(target: &dyn Target) -> Self {
        if target.has_gradients() { Self::Gradients } else { Self::Copy }
    }

    pub fn effort(self) -> Effort {
        match self {
            Self::Gradients => Effort { first_beam: 4, beam: 3, trials: 8, steps: 30 },
            Self::Copy => Effort { first_beam: 4, beam: 3, trials: 6, steps: 0 },
            Self::Queries => Effort { first_beam: 1, beam: 1, trials: 1, steps: 0 },
        }
    }
}

pub struct Search<'a> {
    pub target: &'a mut dyn Target,
    pub room: &'a FeasibleSet<'a>,
    pub normals: &'a Normals,
    pub access: Access,
    /// The best row of some other search, with any number of signals.
    pub lead: Option<Vec<f32>>,
    pub rng: StdRng,
}

impl Search<'_> {
    /// The best attempt with at most each of `counts` signals. The counts ascend.
    pub fn run(mut self, counts: &[usize]) -> Result<Vec<Attempt>> {
        let mut ladder: Option<BeamSearch<'_>> = None;
        let mut results: Vec<Attempt> = Vec::new();
        for &count in counts {
            let mut found = if count >= self.room.knobs.len() { self.with_every_signal()? } else { Vec::new() };
            if !(self.room.is_flow() && found.iter().any(Attempt::is_hidden)) {
                let ladder = match &mut ladder {
                    Some(ladder) => ladder,
                    None => ladder.insert(BeamSearch::new(
                        self.target,
                        slice::from_ref(self.room),
                        self.normals,
                        self.access.effort(),
                    )?),
                };
                while ladder.climb(self.target, count)? {}
                found.extend(ladder.footholds().iter().take(RESTARTS).flat_map(|foothold| foothold.attempts.clone()));
            }
            found.extend(results.last().cloned());
            results.push(self.smallest(found, count)?);
        }
        Ok(results)
    }

    /// Local searches from the origin, and from the best of the corners, normal rows and random rows.
    fn with_every_signal(&mut self) -> Result<Vec<Attempt>> {
        let room = self.room;
        let mut starts = ask(self.target, corners(room).chain(self.lead.clone()))?;
        if !(room.is_flow() && starts.iter().any(Attempt::is_hidden)) {
            starts.extend(ask(self.target, self.normals.nearest(room, NEAREST_NORMALS))?);
        }
        for count in RANDOM_BATCHES {
            if !starts.iter().any(Attempt::is_hidden) {
                starts.extend(ask(self.target, random_rows(room, count, &mut self.rng))?);
            }
        }
        starts.sort_by(|a, b| a.margin.total_cmp(&b.margin));
        starts.truncate(RESTARTS);
        if self.room.is_flow() && starts.iter().any(Attempt::is_hidden) {
            return Ok(starts);
        }
        starts.extend(ask(self.target, [room.origin.to_vec()])?);
        if self.access == Access::Gradients {
            starts = descent::descend(self.target, starts.iter().map(|start| (room, &start.row[..])), DESCENT_STEPS)?;
        }
        for _ in 0..SWEEPS {
            if !starts.iter().any(Attempt::is_hidden) {
                sweep_all(self.target, &mut starts.iter_mut().map(|start| (room, start)).collect::<Vec<_>>())?;
            }
        }
        Ok(starts)
    }

    /// The hidden row nearest to the origin that `found` leads to, or else the best that failed.
    fn smallest(&mut self, found: Vec<Attempt>, count: usize) -> Result<Attempt> {
        let room = self.room;
        let best = |attempts| Attempt::best(attempts, room);
        if !found.iter().any(Attempt::is_hidden) {
            return Ok(best(found));
        }
        // A flow's budget already bounds the change, and there are too many flows to polish each.
        if room.is_flow() {
            let mut hidden = best(found);
            shrink::retreat(self.target, room, &mut hidden, |_| true)?;
            return Ok(hidden);
        }
        let mut hidden: Vec<_> = found.into_iter().filter(Attempt::is_hidden).collect();
        for attempt in &mut hidden {
            shrink::retreat(self.target, room, attempt, |knob| knob.grain != Grain::States)?;
        }
        if self.access == Access::Gradients {
            let starts = hidden.into_iter().map(|attempt| Ok((room.only(&self.widen(&attempt, count)?), attempt)));
            let starts = starts.collect::<Result<Vec<_>>>()?;
            return Ok(best(shrink::slide(self.target, &starts)?));
        }
        let mut hidden = best(hidden);
        shrink::release(self.target, room, &mut hidden)?;
        for signal in room.turned(&hidden.row) {
            shrink::retreat(self.target, room, &mut hidden, |knob| knob.signal == signal)?;
        }
        Ok(hidden)
    }

    /// The signals that `attempt` uses, and up to `count` the steepest others: a change shared out is smaller.
    fn widen(&mut self, attempt: &Attempt, count: usize) -> Result<Vec<usize>> {
        let (room, mut gradient) = (self.room, vec![0.0; attempt.row.len()]);
        self.target.gradients(&attempt.row, &mut gradient)?;
        let mut signals = room.ranked(|knob| match knob.grain {
            _ if room.shift(knob, &attempt.row) != 0.0 => f32::INFINITY,
            Grain::States => -1.0,
            _ => room.slope(knob, &gradient).abs(),
        });
        signals.truncate(count);
        Ok(signals)
    }
}
