//! Sets one method on a batch of rows.

use std::slice;

use anyhow::{Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::methods::paper::{self, SignSteps};
use super::search::normal::{Normals, most_unusual};
use super::search::queries::ask;
use super::search::{Access, Search};
use super::{Attempt, FeasibleSet, Method, Subject, Target};
use crate::attack::trees::evade;

/// How many of the generated rows nearest to a row are tried in its place.
const GENERATED_TRIES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    pub method: Method,
    pub seed: u64,
    /// For [`Method::Paper`].
    pub sign_steps: SignSteps,
}

impl Plan {
    pub(super) fn verify(&self, subject: &Subject<'_>) -> Result<()> {
        let needs_gradients = self.method == Method::Paper || self.method.textbook().is_some();
        ensure!(
            !needs_gradients || subject.has_gradients(),
            "--method {} needs gradients, and this model has none; use default, black-box, gan or, on a forest, tree",
            self.method.name()
        );
        ensure!(self.method != Method::Tree || subject.forest().is_some(), "--method tree needs a forest");
        Ok(())
    }
}

pub(super) struct Attacker<'a> {
    pub subject: &'a Subject<'a>,
    pub target: &'a mut dyn Target,
    /// Recorded rows, or for [`Method::Gan`] generated ones.
    pub normals: &'a Normals,
    pub plan: &'a Plan,
}

impl Attacker<'_> {
    /// For each room, the best attempt with at most each of `counts` signals. `ids` seed the rooms' random rows.
    pub fn conceal(&mut self, rooms: &[FeasibleSet<'_>], ids: &[usize], counts: &[usize]) -> Result<Vec<Vec<Attempt>>> {
        if self.plan.method.is_search() {
            let found = rooms.iter().zip(ids).map(|(room, &id)| self.search(room, id as u64, counts));
            let mut found = found.collect::<Result<Vec<_>>>()?;
            if self.plan.method != Method::BlackBox && self.target.has_gradients() {
                self.mop_up(rooms, counts, &mut found)?;
            }
            return Ok(found);
        }
        let rankings = rooms.iter().map(|room| self.ranking(room)).collect::<Result<Vec<_>>>()?;
        let mut found = vec![Vec::new(); rooms.len()];
        for &count in counts {
            let narrow = |(room, ranking): (_, &Vec<_>)| FeasibleSet::only(room, &ranking[..count.min(ranking.len())]);
            let narrowed: Vec<_> = rooms.iter().zip(&rankings).map(narrow).collect();
            found.iter_mut().zip(self.published(&narrowed)?).for_each(|(found, attempt)| found.push(attempt));
        }
        Ok(found)
    }

    /// A published method gets the signals with the steepest first gradient, or without one the most unusual.
    fn ranking(&mut self, room: &FeasibleSet<'_>) -> Result<Vec<usize>> {
        if !self.target.has_gradients() {
            return Ok(most_unusual(slice::from_ref(room), &[self.normals.donor(room)]));
        }
        let mut gradient = vec![0.0; room.origin.len()];
        self.target.gradients(room.origin, &mut gradient)?;
        let slope = |knob: &_| room.slope(knob, &gradient);
        Ok(room.ranked(|knob| if knob.adds { -slope(knob) } else { slope(knob).abs() }))
    }

    fn published(&mut self, rooms: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
        match (self.plan.method, self.plan.method.textbook(), self.subject.forest()) {
            (_, Some(run), _) => run(self.target, rooms),
            (Method::Paper, ..) => paper::run(self.target, rooms, self.plan.sign_steps),
            (Method::Gan, ..) => {
                let tried =
                    |room| Ok(Attempt::best(ask(self.target, self.normals.nearest(room, GENERATED_TRIES))?, room));
                rooms.iter().map(tried).collect()
            }
            (Method::Tree, _, Some((forest, threshold))) => {
                Attempt::all(self.target, rooms.iter().map(|room| evade(forest, room, threshold).row))
            }
            (method, ..) => bail!("--method {} does not fit this model", method.name()),
        }
    }

    fn search(&mut self, room: &FeasibleSet<'_>, id: u64, counts: &[usize]) -> Result<Vec<Attempt>> {
        let method = self.plan.method;
        let forest = self.subject.forest().filter(|_| method != Method::BlackBox);
        let mut lead = None;
        if let Some((forest, threshold)) = forest {
            let evasion = evade(forest, room, threshold);
            if evasion.is_exact && evasion.probability > threshold {
                return Ok(vec![Attempt::untried(room.origin); counts.len()]);
            }
            lead = Some(evasion.row);
        }
        let access = if method == Method::BlackBox { Access::Queries } else { Access::full(self.target) };
        let mut run = |access, lead, counts: &[usize]| {
            let rng = StdRng::seed_from_u64(self.plan.seed.rotate_left(32) ^ id);
            Search { target: self.target, room, normals: self.normals, access, lead, rng }.run(counts)
        };
        let mut found = run(access, lead, counts)?;
        // On a flow, the white-box search has already made every query that the black-box one would.
        if method == Method::Default && !room.is_flow() {
            let open = found.iter().take_while(|attempt| !attempt.is_hidden()).count();
            found
                .iter_mut()
                .zip(run(Access::Queries, None, &counts[..open])?)
                .for_each(|(found, other)| found.adopt(other, room));
        }
        Ok(found)
    }

    /// Gives the rows that still show, with every signal controlled, to each textbook method in turn.
    fn mop_up(&mut self, rooms: &[FeasibleSet<'_>], counts: &[usize], found: &mut [Vec<Attempt>]) -> Result<()> {
        let is_whole = |room: &FeasibleSet<'_>| counts.last().is_some_and(|&count| count >= room.knobs.len());
        for (_, run) in Method::TEXTBOOK {
            let lasts = rooms.iter().zip(found.iter_mut()).filter_map(|(room, found)| Some((room, found.last_mut()?)));
            let open = lasts.filter(|(room, last)| is_whole(room) && !last.is_hidden());
            let (rooms, lasts): (Vec<_>, Vec<_>) = open.map(|(room, last)| (room.clone(), last)).unzip();
            for ((last, attempt), room) in lasts.into_iter().zip(run(self.target, &rooms)?).zip(&rooms) {
                last.adopt(attempt, room);
            }
        }
        Ok(())
    }
}
