//! Holds and updates the evidence of all of a model's checks: CUSUMs in vectorised blocks, the others one by one.

mod block;

use std::sync::Arc;

use self::block::{BlockInputs, BlockRules, BlockStates, LANES, Lanes};
use crate::evidence::choose;
use crate::tuning::{UNUSUAL_LEVEL, UNUSUAL_SHARE_FRAMES};
use crate::{Check, Evidence, EvidenceState, Gate};

/// The checks' fixed parameters. Detectors of one model share them, until an acceptance changes a limit.
#[derive(Clone, Debug, Default)]
struct Limits {
    blocks: Vec<BlockRules>,
    has_cusums: bool,
    /// The distinct gates, and for each gated check its index and the index of its gate.
    gates: Vec<Gate>,
    gated_checks: Vec<(u32, u32)>,
    /// The checks whose evidence is not a CUSUM, in order. Their lanes in the blocks are not in use.
    others: Vec<(usize, Evidence)>,
}

#[derive(Clone, Debug)]
pub(crate) struct EvidenceBank {
    limits: Arc<Limits>,
    blocks: Vec<BlockStates>,
    /// For each of [`Limits::others`].
    others: Vec<EvidenceState>,
    /// In the latest frame: whether each gate applied, and whether each check's did.
    applies: Vec<bool>,
    gated: Vec<Lanes<bool>>,
    levels: Vec<Lanes>,
    checks: usize,
}

impl EvidenceBank {
    pub fn new(checks: &[Check]) -> Self {
        let count = checks.len().div_ceil(LANES);
        let mut limits = Limits { blocks: vec![BlockRules::unused(); count], ..Limits::default() };
        let (mut blocks, mut positions) = (vec![BlockStates::default(); count], foldhash::HashMap::default());
        for (index, check) in checks.iter().enumerate() {
            if let Some(gate) = check.gate {
                let position = *positions.entry((gate.signal, gate.above.to_bits(), gate.when)).or_insert_with(|| {
                    limits.gates.push(gate);
                    limits.gates.len() as u32 - 1
                });
                limits.gated_checks.push((index as u32, position));
            }
            if let Evidence::Cumulative(rule) = &check.evidence {
                limits.blocks[index / LANES].set(index % LANES, rule);
                blocks[index / LANES].set(index % LANES, rule.start());
                limits.has_cusums = true;
            } else {
                limits.others.push((index, check.evidence.clone()));
            }
        }
        Self {
            blocks,
            others: limits.others.iter().map(|(_, evidence)| evidence.start()).collect(),
            applies: vec![false; limits.gates.len()],
            gated: vec![[false; LANES]; count],
            levels: vec![[0.0; LANES]; count],
            checks: checks.len(),
            limits: limits.into(),
        }
    }

    /// Takes one frame's outputs. Unusual ones are counted only `outside_alarm`.
    pub fn update(&mut self, input: &[f32], signals: usize, outputs: &[f32], masked: &[bool], outside_alarm: bool) {
        let weight = f32::from(outside_alarm) / UNUSUAL_SHARE_FRAMES;
        if self.limits.has_cusums {
            self.read_gates(input, signals);
            self.update_cusums(outputs, masked, weight);
        }
        for ((check, evidence), state) in self.limits.others.iter().zip(&mut self.others) {
            let (block, lane) = (check / LANES, check % LANES);
            if masked[*check] {
                evidence.idle(state, 1.0);
            } else {
                let level = evidence.observe(state, outputs[*check], false);
                let is_unusual = matches!(evidence, Evidence::Instant { .. }) && level > UNUSUAL_LEVEL;
                self.blocks[block].note_unusual(lane, is_unusual, weight);
            }
            self.levels[block][lane] = state.level;
        }
    }

    fn read_gates(&mut self, input: &[f32], signals: usize) {
        for (applies, gate) in self.applies.iter_mut().zip(&self.limits.gates) {
            *applies = gate.applies_to(input, signals);
        }
        let (gated, applies) = (self.gated.as_flattened_mut(), &self.applies[..]);
        for &(check, gate) in &self.limits.gated_checks {
            gated[check as usize] = applies[gate as usize];
        }
    }

    fn update_cusums(&mut self, outputs: &[f32], masked: &[bool], weight: f32) {
        let ((outputs, other_outputs), (masked, other_masked)) = (outputs.as_chunks(), masked.as_chunks());
        let (mut last_outputs, mut last_masked) = ([0.0; LANES], [false; LANES]);
        last_outputs[..other_outputs.len()].copy_from_slice(other_outputs);
        last_masked[..other_masked.len()].copy_from_slice(other_masked);
        for (block, states) in self.blocks.iter_mut().enumerate() {
            let outputs = outputs.get(block).unwrap_or(&last_outputs);
            let masked = masked.get(block).unwrap_or(&last_masked);
            let inputs = BlockInputs { outputs, gated: &self.gated[block], masked, weight };
            states.update(&self.limits.blocks[block], &inputs, &mut self.levels[block]);
        }
    }

    /// Accounts for a gap of `frames` missing frames.
    pub fn idle(&mut self, frames: f32) {
        for (states, rules) in self.blocks.iter_mut().zip(&self.limits.blocks) {
            for lane in 0..LANES {
                let mut state = states.get(lane);
                rules.get(lane, false).idle(&mut state, frames);
                states.set(lane, state);
            }
        }
        self.limits.others.iter().zip(&mut self.others).for_each(|((_, evidence), state)| evidence.idle(state, frames));
    }

    pub fn levels(&self) -> &[f32] {
        &self.levels.as_flattened()[..self.checks]
    }

    /// Overrides a check's level until the next frame.
    pub fn set_level(&mut self, check: usize, level: f32) {
        self.levels.as_flattened_mut()[check] = level;
    }

    pub fn highest_level(&self) -> f32 {
        let higher = |highest: f32, level: f32| choose(level > highest, level, highest);
        let (vectors, rest) = self.levels().as_chunks::<16>();
        let highest = vectors.iter().copied().reduce(|a, b| std::array::from_fn(|lane| higher(a[lane], b[lane])));
        highest.iter().flatten().chain(rest).copied().fold(0.0, higher)
    }

    pub fn baseline(&self, check: usize) -> f32 {
        self.blocks[check / LANES].baseline[check % LANES]
    }

    pub fn state(&self, check: usize) -> EvidenceState {
        if let Some(other) = self.position_among_others(check) {
            return self.others[other];
        }
        let (block, lane) = (check / LANES, check % LANES);
        let cusum = self.blocks[block].get(lane);
        let level = self.limits.blocks[block].get(lane, false).level(&cusum);
        EvidenceState { level, cusum, ..EvidenceState::default() }
    }

    /// The new state shows in [`Self::levels`] from the next frame on.
    pub fn set_state(&mut self, check: usize, state: EvidenceState) {
        match self.position_among_others(check) {
            Some(other) => self.others[other] = state,
            None => self.blocks[check / LANES].set(check % LANES, state.cusum),
        }
    }

    /// Replaces a check's dwell rule, or the limit of its EWMA.
    pub fn set_limits(&mut self, check: usize, evidence: Evidence) {
        let other = self.position_among_others(check);
        let limits = Arc::make_mut(&mut self.limits);
        match (other, evidence) {
            (Some(other), evidence) => limits.others[other].1 = evidence,
            (None, Evidence::Cumulative(rule)) => {
                limits.blocks[check / LANES].ewma_limit[check % LANES] = rule.ewma_limit
            }
            (None, _) => {}
        }
    }

    /// For each check, the recent share of outputs that normal running rarely gives.
    pub fn unusual_shares(&self) -> impl Iterator<Item = f32> {
        self.blocks.iter().flat_map(|block| block.unusual_share).take(self.checks)
    }

    fn position_among_others(&self, check: usize) -> Option<usize> {
        let is_other = !self.limits.blocks[check / LANES].is_in_use(check % LANES);
        is_other.then(|| self.limits.others.partition_point(|&(other, _)| other < check))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Band, Cusum, Drift, Dwell, When};

    fn check(index: usize) -> Check {
        let size = 1.0 + index as f32 / 20.0;
        let band = |centre: f32| Band { centre, edges: [centre - size, centre + 1.0], gains: [size, 2.0] };
        let following = Drift { rate: 0.1, anchor_rate: 0.01, wander: 0.2, start_slack: 1.0, advisory_limit: 1.0 };
        let rule = Cusum {
            bands: [band(0.0), band(1.0)],
            threshold: size,
            outlier_limit: 9.0,
            outlier_step: 3.0,
            usual: -0.5,
            smoothing: 0.2,
            ewma_limit: 0.4,
            drift: if index.is_multiple_of(3) && index < LANES { following } else { Drift::default() },
        };
        let evidence = match index % 7 {
            5 => Evidence::Dwell(Dwell { states: Vec::new(), tolerance: 0.0, max_frames: size }),
            6 => Evidence::Instant { threshold: size },
            _ => Evidence::Cumulative(rule),
        };
        let gate =
            [When::On, When::Starts, When::Stops].get(index % 4).map(|&when| Gate { signal: 0, above: 0.5, when });
        Check { target: Some(0), gate, evidence, ..Check::over_all(1, 1.0) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_updating_each_check_alone(
            frames in prop::collection::vec((
                [0f32..1.0, 0f32..1.0],
                prop::collection::vec(prop_oneof![30 => -4f32..4.0, 1 => Just(f32::NAN), 1 => Just(f32::INFINITY)], 40),
                prop::collection::vec(prop::bool::weighted(0.03), 40),
            ), 1..30)
        ) {
            let checks: Vec<_> = (0..40).map(check).collect();
            let mut bank = EvidenceBank::new(&checks);
            let mut states: Vec<_> = checks.iter().map(|check| check.evidence.start()).collect();
            for (input, outputs, masked) in frames {
                for (index, (check, state)) in checks.iter().zip(&mut states).enumerate() {
                    if masked[index] {
                        check.evidence.idle(state, 1.0);
                    } else {
                        check.evidence.observe(state, outputs[index], check.is_gated(&input, 1));
                    }
                }
                let levels: Vec<_> = states.iter().map(|state| state.level).collect();
                bank.update(&input, 1, &outputs, &masked, true);
                prop_assert_eq!(bank.highest_level(), levels.iter().copied().fold(0.0, f32::max));
                prop_assert_eq!(bank.levels(), levels);
            }
        }
    }
}
