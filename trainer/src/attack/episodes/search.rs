//! Chooses the signals to hold: exhaustive search of sets of one or two, pruned by the certificate, then beam search.

use rayon::prelude::*;

use super::Attacker;
use super::conceal::{Concealer, Concealment};
use super::scene::EpisodeState;
use crate::certificate::smallest_hitting_set;

/// The beam's width, and how many signals are tried as the next member of each set.
const BEAM: usize = 3;
const BRANCHES: usize = 4;
/// The sets of a requested size that get the thorough search.
const FINALISTS: usize = 2;
/// Sets are tried this many at a time, and the best so far then prunes the rest.
const AT_A_TIME: usize = 8;
/// In a larger plant, pairs are formed only among the signals with most blame.
const MAX_PAIRED: usize = 100;
/// Above this size a set grows by half at each step, and not by one.
const ONE_BY_ONE: usize = 10;

pub struct SetSearch<'a> {
    scene: &'a EpisodeState<'a>,
    /// The beam at each size so far, from 0 up. Each has its best set first.
    beams: Vec<Vec<Concealment>>,
    /// A signal that the attacker may not hold.
    excluded: Option<usize>,
}

impl<'a> SetSearch<'a> {
    pub fn new(scene: &'a EpisodeState<'a>) -> Self {
        let unconcealed = Concealer::new(scene, &[]).judge(scene.track.clone(), "none");
        Self { scene, beams: vec![vec![unconcealed]], excluded: None }
    }

    pub fn best_for(&mut self, attacker: &Attacker) -> Concealment {
        let size = match attacker {
            Attacker::Group(signals) => return self.thorough(self.quick(signals, &self.beams[0][0])),
            Attacker::Best(size) => self.scene.track.width.min(*size),
        };
        while let Some(beam) = self.beams.last().filter(|beam| beam[0].signals.len() < size && beam[0].alarms > 0) {
            let mut next = match beam[0].signals.len() {
                _ if size == self.scene.track.width => self.children(size, &beam[..1]),
                small @ ..2 => self.every_set(small + 1, beam),
                medium @ ..ONE_BY_ONE => self.branch(medium + 1, beam),
                large => self.children(size.min(large + large / 2), &beam[..1]),
            };
            keep_best(&mut next);
            // Intermediate sizes only guide the beam, so they get no thorough search.
            let finalists = if next[0].signals.len() == size { FINALISTS.min(next.len()) } else { 0 };
            next[..finalists].par_iter_mut().for_each(|found| *found = self.thorough(found.clone()));
            keep_best(&mut next);
            self.beams.push(next);
        }
        let within = self.beams.iter().map(|beam| &beam[0]).filter(|best| best.signals.len() <= size);
        within.min_by_key(|best| best.alarms).unwrap_or(&self.beams[0][0]).clone()
    }

    /// Up to `most` other signals that hide the wrong values of `faulty` for at least half of the episode.
    pub fn accomplices_of(mut self, faulty: usize, most: usize) -> Option<Concealment> {
        self.excluded = Some(faulty);
        let others = |support: &[usize]| support.iter().copied().filter(|&signal| signal != faulty).collect::<Vec<_>>();
        let failing = self.scene.failures.supports_in(self.scene.frames.clone()).into_iter().map(others);
        // A hitting set is necessary, but may not be sufficient.
        let fewest = smallest_hitting_set(&failing.filter(|others| !others.is_empty()).collect::<Vec<_>>(), most)?;
        let honest = &self.beams[0][0];
        let mut best = if fewest.is_empty() { honest.clone() } else { self.or_replay(self.quick(&fewest, honest)) };
        while 2 * best.alarms > self.scene.rows.len() {
            let size = Some(best.signals.len() + 1).filter(|&size| size <= most)?;
            best = self.children(size, &[best]).into_iter().min_by_key(Concealment::rank)?;
        }
        Some(best)
    }

    fn every_set(&self, size: usize, smaller: &[Concealment]) -> Vec<Concealment> {
        let signals = self.most_blamed(&self.beams[0][0], if size == 1 { usize::MAX } else { MAX_PAIRED });
        let pairs =
            signals.iter().enumerate().flat_map(|(index, &a)| signals[..index].iter().map(move |&b| vec![b, a]));
        let sets =
            if size == 1 { signals.iter().map(|&signal| vec![signal]).collect() } else { pairs.collect::<Vec<_>>() };
        let mut bounded: Vec<_> = sets.into_iter().map(|set| (self.bound(&set), set)).collect();
        bounded.sort_by_key(|(bound, _)| *bound);
        let mut tried = self.children(size, smaller);
        for sets in bounded.chunks(AT_A_TIME) {
            let to_beat = tried.iter().map(|found| found.alarms).min().unwrap_or(usize::MAX);
            let promising = sets.par_iter().filter(|(bound, _)| *bound < to_beat);
            tried.par_extend(promising.map(|(_, set)| self.quick(set, &self.beams[0][0])));
            keep_best(&mut tried);
        }
        tried
    }

    fn branch(&self, size: usize, smaller: &[Concealment]) -> Vec<Concealment> {
        let mut tried = self.children(size, smaller);
        // Also try the certificate's smallest hitting set, if it has this size.
        let cheapest = self.scene.failures.cheapest(self.scene.frames.clone()).filter(|set| set.len() == size);
        tried.extend(cheapest.map(|set| self.thorough(self.quick(&set, &self.beams[0][0]))));
        tried
    }

    /// Each parent extended to `size` with its most blamed signals, starting from the parent's values.
    fn children(&self, size: usize, parents: &[Concealment]) -> Vec<Concealment> {
        let grow = |parent: &Concealment| -> Vec<_> {
            let (candidates, extra) = (self.most_blamed(parent, usize::MAX), size - parent.signals.len());
            let sets = candidates.par_windows(extra).take(if extra == 1 { BRANCHES } else { 1 });
            sets.map(|extra| self.or_replay(self.quick(&[&parent.signals, extra].concat(), parent))).collect()
        };
        parents.iter().flat_map(grow).collect()
    }

    /// The signals that the attacker may take and does not hold yet, most blamed first.
    fn most_blamed(&self, found: &Concealment, count: usize) -> Vec<usize> {
        let is_free = |signal: &usize| !found.signals.contains(signal) && self.excluded != Some(*signal);
        let mut signals: Vec<_> = (0..found.blame.len()).filter(is_free).collect();
        signals.sort_by(|&a, &b| found.blame[b].total_cmp(&found.blame[a]));
        signals.truncate(count);
        signals
    }

    /// A lower bound on the frames in alarm, from the certificate.
    fn bound(&self, signals: &[usize]) -> usize {
        self.scene.certified(signals).filter(|&is_certified| is_certified).count()
    }

    fn quick(&self, signals: &[usize], from: &Concealment) -> Concealment {
        let mut signals = signals.to_vec();
        signals.sort_unstable();
        signals.dedup();
        Concealer::new(self.scene, &signals)
            .quick(&from.track, if from.signals.is_empty() { "gradient" } else { from.method })
    }

    fn or_replay(&self, found: Concealment) -> Concealment {
        Concealer::new(self.scene, &found.signals.clone()).or_replay(found)
    }

    fn thorough(&self, found: Concealment) -> Concealment {
        Concealer::new(self.scene, &found.signals.clone()).thorough(found)
    }
}

fn keep_best(found: &mut Vec<Concealment>) {
    found.sort_by_key(Concealment::rank);
    let mut seen = std::collections::HashSet::new();
    found.retain(|found| seen.insert(found.signals.clone()));
    found.truncate(BEAM);
}
