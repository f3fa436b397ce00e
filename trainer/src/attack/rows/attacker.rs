//! Runs the chosen attack method on a batch of rows.

use std::slice;

use anyhow::{Result, bail, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::methods::paper::{self, SignSteps};
use super::search::normal::{Normals, most_unusual};
use super::search::queries::query;
use super::search::{Access, RowSearch};
use super::{Attempt, FeasibleSet, Method, Target, VictimModel};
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
    pub(super) fn verify(&self, victim: &VictimModel<'_>) -> Result<()> {
        let needs_gradients = self.method == Method::Paper || self.method.textbook().is_some();
        ensure!(
            !needs_gradients || victim.has_gradients(),
            "--method {} needs gradients, and this model has none; use default, black-box, gan or, on a forest, tree",
            self.method.name()
        );
        ensure!(self.method != Method::Tree || victim.forest().is_some(), "--method tree needs a forest");
        Ok(())
    }
}

pub(super) struct Attacker<'a> {
    pub victim: &'a VictimModel<'a>,
    pub target: &'a mut dyn Target,
    /// Recorded rows, or for [`Method::Gan`] generated ones.
    pub normals: &'a Normals,
    pub plan: &'a Plan,
}

impl Attacker<'_> {
    /// For each feasible set, the best attempt with at most each of `counts` signals. `ids` seed the random rows.
    pub fn conceal(&mut self, sets: &[FeasibleSet<'_>], ids: &[usize], counts: &[usize]) -> Result<Vec<Vec<Attempt>>> {
        if self.plan.method.is_search() {
            let found = sets.iter().zip(ids).map(|(set, &id)| self.search(set, id as u64, counts));
            let mut found = found.collect::<Result<Vec<_>>>()?;
            if self.plan.method != Method::BlackBox && self.target.has_gradients() {
                self.try_textbook(sets, counts, &mut found)?;
            }
            return Ok(found);
        }
        let rankings = sets.iter().map(|set| self.ranking(set)).collect::<Result<Vec<_>>>()?;
        let mut found = vec![Vec::new(); sets.len()];
        for &count in counts {
            let ranked = sets.iter().zip(&rankings);
            let narrowed: Vec<_> =
                ranked.map(|(set, ranking)| set.only(&ranking[..count.min(ranking.len())])).collect();
            found.iter_mut().zip(self.published(&narrowed)?).for_each(|(found, attempt)| found.push(attempt));
        }
        Ok(found)
    }

    /// The order in which a published method is given signals: by initial gradient, or else the most unusual first.
    fn ranking(&mut self, set: &FeasibleSet<'_>) -> Result<Vec<usize>> {
        if !self.target.has_gradients() {
            return Ok(most_unusual(slice::from_ref(set), &[self.normals.neighbour(set)]));
        }
        let mut gradient = vec![0.0; set.origin.len()];
        self.target.gradients(set.origin, &mut gradient)?;
        let slope = |feature: &_| set.slope(feature, &gradient);
        Ok(set.ranked(|feature| if feature.add_only { -slope(feature) } else { slope(feature).abs() }))
    }

    fn published(&mut self, sets: &[FeasibleSet<'_>]) -> Result<Vec<Attempt>> {
        match (self.plan.method, self.plan.method.textbook(), self.victim.forest()) {
            (_, Some(run), _) => run(self.target, sets),
            (Method::Paper, ..) => paper::run(self.target, sets, self.plan.sign_steps),
            (Method::Gan, ..) => {
                let tried =
                    |set| Ok(Attempt::best(query(self.target, self.normals.nearest(set, GENERATED_TRIES))?, set));
                sets.iter().map(tried).collect()
            }
            (Method::Tree, _, Some((forest, threshold))) => {
                Attempt::all(self.target, sets.iter().map(|set| evade(forest, set, threshold).row))
            }
            (method, ..) => bail!("--method {} does not fit this model", method.name()),
        }
    }

    fn search(&mut self, set: &FeasibleSet<'_>, id: u64, counts: &[usize]) -> Result<Vec<Attempt>> {
        let method = self.plan.method;
        let forest = self.victim.forest().filter(|_| method != Method::BlackBox);
        let mut warm_start = None;
        if let Some((forest, threshold)) = forest {
            let evasion = evade(forest, set, threshold);
            if evasion.is_exact && evasion.probability > threshold {
                return Ok(vec![Attempt::untried(set.origin); counts.len()]);
            }
            warm_start = Some(evasion.row);
        }
        let access = if method == Method::BlackBox { Access::FewQueries } else { Access::full(self.target) };
        let mut run = |access, warm_start, counts: &[usize]| {
            let rng = StdRng::seed_from_u64(self.plan.seed.rotate_left(32) ^ id);
            RowSearch { target: self.target, set, normals: self.normals, access, warm_start, rng }.run(counts)
        };
        let mut found = run(access, warm_start, counts)?;
        // On a flow, the white-box search has already made every query that the black-box one would.
        if method == Method::Default && !set.is_flow() {
            let open = found.iter().take_while(|attempt| !attempt.is_hidden()).count();
            let black_box = run(Access::FewQueries, None, &counts[..open])?;
            found.iter_mut().zip(black_box).for_each(|(found, other)| found.adopt(other, set));
        }
        Ok(found)
    }

    /// Tries each textbook method in turn on the rows that are still detected with every signal controlled.
    fn try_textbook(&mut self, sets: &[FeasibleSet<'_>], counts: &[usize], found: &mut [Vec<Attempt>]) -> Result<()> {
        let is_whole = |set: &FeasibleSet<'_>| counts.last().is_some_and(|&count| count >= set.features.len());
        for (_, run) in Method::TEXTBOOK {
            let lasts = sets.iter().zip(found.iter_mut()).filter_map(|(set, found)| Some((set, found.last_mut()?)));
            let open = lasts.filter(|(set, last)| is_whole(set) && !last.is_hidden());
            let (sets, lasts): (Vec<_>, Vec<_>) = open.map(|(set, last)| (set.clone(), last)).unzip();
            for ((last, attempt), set) in lasts.into_iter().zip(run(self.target, &sets)?).zip(&sets) {
                last.adopt(attempt, set);
            }
        }
        Ok(())
    }
}
