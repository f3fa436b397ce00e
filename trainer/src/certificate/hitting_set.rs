//! An exact solver for the minimum hitting set problem: branch and bound with iterative deepening.

/// A smallest set of signals with a member in each of `supports`, or `None` if it takes more than `most`.
pub fn smallest_hitting_set<S: AsRef<[usize]>>(supports: &[S], most: usize) -> Option<Vec<usize>> {
    let supports = minimal(supports);
    let signals = supports.iter().flat_map(|support| support.iter()).max().map_or(0, |last| last + 1);
    let mut search = HittingSetSearch { chosen: Vec::new(), ruled_out: vec![false; signals] };
    (0..=most).any(|size| search.extend(&supports, size)).then(|| {
        search.chosen.sort_unstable();
        search.chosen
    })
}

/// The supports that are not supersets of another, smallest first. Hitting a subset also hits its supersets.
fn minimal<S: AsRef<[usize]>>(supports: &[S]) -> Vec<&[usize]> {
    let mut sorted: Vec<_> = supports.iter().map(S::as_ref).collect();
    sorted.sort_by_key(|support| support.len());
    let mut kept: Vec<&[usize]> = Vec::new();
    for support in sorted {
        if !kept.iter().any(|smaller| smaller.iter().all(|signal| support.contains(signal))) {
            kept.push(support);
        }
    }
    kept
}

struct HittingSetSearch {
    chosen: Vec<usize>,
    /// Signals that an earlier branch has already tried.
    ruled_out: Vec<bool>,
}

impl HittingSetSearch {
    /// Whether at most `spare` more signals can hit all of `unhit`. If so, they are left in `chosen`.
    fn extend(&mut self, unhit: &[&[usize]], spare: usize) -> bool {
        let Some(narrowest) = unhit.iter().min_by_key(|support| self.available(support).count()) else { return true };
        if self.disjoint(unhit) > spare {
            return false;
        }
        let branches: Vec<_> = self.available(narrowest).collect();
        let mut found = false;
        for &signal in &branches {
            let rest: Vec<_> = unhit.iter().copied().filter(|support| !support.contains(&signal)).collect();
            self.chosen.push(signal);
            self.ruled_out[signal] = true;
            found = self.extend(&rest, spare - 1);
            if found {
                break;
            }
            self.chosen.pop();
        }
        branches.iter().for_each(|&signal| self.ruled_out[signal] = false);
        found
    }

    fn available(&self, support: &[usize]) -> impl Iterator<Item = usize> {
        support.iter().copied().filter(|&signal| !self.ruled_out[signal])
    }

    /// A lower bound, by greedy packing: supports that share no available signal need one each.
    fn disjoint(&self, supports: &[&[usize]]) -> usize {
        let mut taken = vec![false; self.ruled_out.len()];
        let mut count = 0;
        for support in supports {
            if self.available(support).all(|signal| !taken[signal]) {
                self.available(support).for_each(|signal| taken[signal] = true);
                count += 1;
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_agrees_with_trying_every_set() {
        const SIGNALS: usize = 10;
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let supports: Vec<Vec<_>> = (0..rng.random_range(0..25))
                .map(|_| (0..rng.random_range(1..5)).map(|_| rng.random_range(0..SIGNALS)).collect())
                .collect();
            let touches_all =
                |set: &usize| supports.iter().all(|support| support.iter().any(|signal| set >> signal & 1 == 1));
            let fewest = (0..1 << SIGNALS).filter(touches_all).map(usize::count_ones).min().unwrap() as usize;
            let found = smallest_hitting_set(&supports, SIGNALS).unwrap();
            assert_eq!(found.len(), fewest);
            assert!(touches_all(&found.iter().map(|signal| 1 << signal).sum()));
            assert!(fewest == 0 || smallest_hitting_set(&supports, fewest - 1).is_none());
        }
    }
}
