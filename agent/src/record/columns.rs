//! Names a recording's columns, so that a model trained on it finds its signals live with no mapping.

use std::collections::BTreeMap;

use foldhash::HashMap;
use levee_shared::{Kind, Signal};

use crate::payload::{UnmatchedName, suffixes};

/// Names each signal by the shortest suffix of its full name that is unique and includes its name in the payload.
pub(super) fn signals(arrived: &BTreeMap<String, UnmatchedName>) -> Vec<Signal> {
    let mut suffix_counts: HashMap<&str, usize> = HashMap::default();
    for suffix in arrived.keys().flat_map(|full| suffixes(full)) {
        *suffix_counts.entry(suffix).or_default() += 1;
    }
    let signal = |(full, unmatched): (&String, &UnmatchedName)| {
        let is_usable = |suffix: &&str| suffix.len() >= full.len() - unmatched.own_start && suffix_counts[suffix] == 1;
        let name = suffixes(full).filter(is_usable).last().unwrap_or(full);
        Signal::new(name, if unmatched.sends_words { Kind::Category } else { Kind::Analog }, 0.0, 0.0)
    };
    arrived.iter().map(signal).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_collide_keep_part_of_their_source() {
        let unmatched = UnmatchedName { own_start: "plant/tank1/".len(), sends_words: false };
        let arrived = ["plant/tank1/level", "plant/tank2/level", "plant/tank2/pump.amps"];
        let signals = signals(&arrived.map(|full| (full.to_owned(), unmatched)).into());
        let names: Vec<_> = signals.iter().map(|signal| &signal.name).collect();
        assert_eq!(names, ["tank1/level", "tank2/level", "pump.amps"]);
    }
}
