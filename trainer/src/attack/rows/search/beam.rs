//! Which signals to take over: a beam search that adds one at a time.
//!
//! Each rung starts from the rows that the rung below found, and no rung depends on how high the
//! ladder will be climbed. So more signals never hide fewer rows, in one run or across runs.

use anyhow::Result;

use super::descent::descend;
use super::normal::{Normals, most_unusual};
use super::queries::{Sweep, sweep, sweep_all};
use crate::attack::rows::{Attempt, FeasibleSet, Target};

/// The beam chooses among this many of the most unusual signals. Above it, each rung doubles.
const SHORTLIST: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// The sets that the second rung grows from, and that each later one does.
    pub first_beam: usize,
    pub beam: usize,
    /// The new sets on each rung whose signals are then tuned together.
    pub trials: usize,
    /// Gradient steps for each of those; 0 to tune them by queries.
    pub steps: usize,
}

/// A set of signals, and the best that it does for each row.
#[derive(Clone, Debug)]
pub struct Foothold {
    pub signals: Vec<usize>,
    pub attempts: Vec<Attempt>,
}

impl Foothold {
    fn hides_all(&self) -> bool {
        self.attempts.iter().all(Attempt::is_hidden)
    }

    /// Counts the rows that still show, and then how plainly.
    fn exposure(&self) -> f32 {
        self.attempts.iter().filter(|attempt| !attempt.is_hidden()).map(|attempt| 1.0 + attempt.margin.ln_1p()).sum()
    }
}

/// The search for one set of signals that serves all of `rooms`: a single row, or a whole episode.
pub struct BeamSearch<'a> {
    rooms: &'a [FeasibleSet<'a>],
    effort: Effort,
    donors: Vec<Vec<f32>>,
    unusual: Vec<usize>,
    rung: usize,
    /// The sets of the current rung, best first.
    footholds: Vec<Foothold>,
}

impl<'a> BeamSearch<'a> {
    pub fn new(
        target: &mut dyn Target,
        rooms: &'a [FeasibleSet<'a>],
        normals: &Normals,
        effort: Effort,
    ) -> Result<Self> {
        let donors: Vec<_> = rooms.iter().map(|room| normals.donor(room)).collect();
        let attempts = Attempt::all(target, rooms.iter().map(|room| room.origin.to_vec()))?;
        let footholds = vec![Foothold { signals: Vec::new(), attempts }];
        Ok(Self { rooms, effort, unusual: most_unusual(rooms, &donors), donors, rung: 0, footholds })
    }

    pub fn footholds(&self) -> &[Foothold] {
        &self.footholds
    }

    /// Climbs one rung, unless all is hidden or the rung takes more than `most` signals.
    pub fn climb(&mut self, target: &mut dyn Target, most: usize) -> Result<bool> {
        let rung = if self.rung < SHORTLIST { self.rung + 1 } else { 2 * self.rung };
        if rung > most.min(self.unusual.len()) || self.footholds.iter().any(Foothold::hides_all) {
            return Ok(false);
        }
        self.footholds.truncate(if self.rung == 1 { self.effort.first_beam } else { self.effort.beam });
        let Effort { first_beam, trials, .. } = self.effort;
        let mut next = Vec::new();
        for foothold in &self.footholds {
            next.extend(self.extend(target, foothold)?);
            keep_best(&mut next, if rung == 1 { trials.max(first_beam) } else { trials });
        }
        let untuned = next.split_off(trials.min(next.len()));
        next.push(self.copy_donors(target, rung)?);
        self.tune(target, &mut next)?;
        next.extend(untuned);
        // Past the shortlist nothing is left to add, and the best so far must not be lost.
        next.extend(self.footholds.drain(..).take(usize::from(rung > SHORTLIST)));
        keep_best(&mut next, usize::MAX);
        (self.rung, self.footholds) = (rung, next);
        Ok(true)
    }

    /// `foothold` with each further signal, set to its best value.
    fn extend(&self, target: &mut dyn Target, foothold: &Foothold) -> Result<Vec<Foothold>> {
        let shortlist = &self.unusual[..self.unusual.len().min(SHORTLIST)];
        let is_new = |signal| shortlist.contains(&signal) && !foothold.signals.contains(&signal);
        let places = self.rooms.iter().take(1).flat_map(|room| room.knobs.iter().enumerate());
        let places: Vec<_> = places.filter(|(_, knob)| is_new(knob.signal)).collect();
        let mut wider = vec![foothold.clone(); places.len()];
        let mut sweeps = Vec::new();
        for (Foothold { signals, attempts }, (place, knob)) in wider.iter_mut().zip(places) {
            signals.insert(signals.partition_point(|&signal| signal < knob.signal), knob.signal);
            let rows = self.rooms.iter().zip(attempts);
            sweeps.extend(rows.map(|(room, attempt)| Sweep { room, knob: &room.knobs[place], attempt }));
        }
        sweep(target, &mut sweeps)?;
        Ok(wider)
    }

    /// The `count` most unusual signals, set as in the nearest normal rows.
    fn copy_donors(&self, target: &mut dyn Target, count: usize) -> Result<Foothold> {
        let mut signals = self.unusual[..count].to_vec();
        signals.sort_unstable();
        let rows = self.rooms.iter().zip(&self.donors).map(|(room, donor)| room.only(&signals).project(donor));
        Ok(Foothold { attempts: Attempt::all(target, rows)?, signals })
    }

    fn tune(&self, target: &mut dyn Target, footholds: &mut [Foothold]) -> Result<()> {
        let (mut rooms, mut open) = (Vec::new(), Vec::new());
        for Foothold { signals, attempts } in footholds {
            for (room, attempt) in self.rooms.iter().zip(attempts).filter(|(_, attempt)| !attempt.is_hidden()) {
                rooms.push(room.only(signals));
                open.push(attempt);
            }
        }
        if self.effort.steps == 0 {
            return sweep_all(target, &mut rooms.iter().zip(open).collect::<Vec<_>>());
        }
        let starts = rooms.iter().zip(open.iter().map(|attempt| attempt.row.as_slice()));
        let tuned = descend(target, starts, self.effort.steps)?;
        open.into_iter().zip(tuned).for_each(|(attempt, tuned)| *attempt = tuned);
        Ok(())
    }
}

/// Leaves the best `count` sets, each once, best first.
fn keep_best(footholds: &mut Vec<Foothold>, count: usize) {
    let mut rated: Vec<_> = footholds.drain(..).map(|foothold| (foothold.exposure(), foothold)).collect();
    rated.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, foothold) in rated {
        if footholds.len() < count && footholds.iter().all(|kept| kept.signals != foothold.signals) {
            footholds.push(foothold);
        }
    }
}
