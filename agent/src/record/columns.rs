//! Names a recording's columns, so that a model trained on it finds its signals live with no mapping.

use std::collections::BTreeMap;

use foldhash::HashMap;
use levee_shared::{Kind, Signal};

use crate::payload::{UnmatchedName, endings};

/// Each signal gets its name in the payload, with as much of its source before it as tells it from the others.
pub(super) fn signals(arrived: &BTreeMap<String, UnmatchedName>) -> Vec<Signal> {
    let mut bearers: HashMap<&str, usize> = HashMap::default();
    for ending in arrived.keys().flat_map(|full| endings(full)) {
        *bearers.entry(ending).or_default() += 1;
    }
    let signal = |(full, stranger): (&String, &UnmatchedName)| {
        let is_apt = |ending: &&str| ending.len() >= full.len() - stranger.own_start && bearers[ending] == 1;
        let name = endings(full).filter(is_apt).last().unwrap_or(full);
        Signal::new(name, if stranger.sends_words { Kind::Category } else { Kind::Analog }, 0.0, 0.0)
    };
    arrived.iter().map(signal).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_collide_keep_part_of_their_source() {
        let stranger = UnmatchedName { own_start: "plant/tank1/".len(), sends_words: false };
        let arrived = ["plant/tank1/level", "plant/tank2/level", "plant/tank2/pump.amps"];
        let signals = signals(&arrived.map(|full| (full.to_owned(), stranger)).into());
        let names: Vec<_> = signals.iter().map(|signal| &signal.name).collect();
        assert_eq!(names, ["tank1/level", "tank2/level", "pump.amps"]);
    }
}
