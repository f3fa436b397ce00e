//! The evidence of every check, laid out so that the compiler weighs many checks at once.

use super::{Band, Cusum, CusumState, Drift, Evidence, EvidenceState, choose};
use crate::tuning::{UNUSUAL_LEVEL, UNUSUAL_SHARE_FRAMES};
use crate::{Check, Gate};

const LANES: usize = 32;

type Lanes<T = f32> = [T; LANES];

/// The fields of a [`Cusum`] and of its state, each for several checks.
#[derive(Clone, Debug, Default)]
struct Block {
    centre: [Lanes; 2],
    edges: [[Lanes; 2]; 2],
    gains: [[Lanes; 2]; 2],
    threshold: Lanes,
    outlier_limit: Lanes,
    outlier_step: Lanes,
    usual: Lanes,
    smoothing: Lanes,
    ewma_limit: Lanes,
    rate: Lanes,
    anchor_rate: Lanes,
    wander: Lanes,
    /// A position in [`EvidenceBank::gates`]; beyond them for a check without one.
    gate: Lanes<u32>,
    sum: Lanes,
    mean: Lanes,
    baseline: Lanes,
    anchor: Lanes,
    variance: Lanes,
    unusual_share: Lanes,
}

impl Block {
    fn set_rule(&mut self, lane: usize, rule: &Cusum) {
        for (state, band) in rule.bands.iter().enumerate() {
            self.centre[state][lane] = band.centre;
            for side in 0..2 {
                self.edges[state][side][lane] = band.edges[side];
                self.gains[state][side][lane] = band.gains[side];
            }
        }
        self.threshold[lane] = rule.threshold;
        self.outlier_limit[lane] = rule.outlier_limit;
        self.outlier_step[lane] = rule.outlier_step;
        self.usual[lane] = rule.usual;
        self.smoothing[lane] = rule.smoothing;
        self.ewma_limit[lane] = rule.ewma_limit;
        self.rate[lane] = rule.drift.rate;
        self.anchor_rate[lane] = rule.drift.anchor_rate;
        self.wander[lane] = rule.drift.wander;
        self.set_state(lane, rule.start());
    }

    /// The lane's rule, with the band that applies in both places.
    #[inline(always)]
    fn rule(&self, lane: usize, is_gated: bool) -> Cusum {
        let pick = |first: &Lanes, second: &Lanes| choose(is_gated, second[lane], first[lane]);
        let sides = |[first, second]: &[[Lanes; 2]; 2]| [pick(&first[0], &second[0]), pick(&first[1], &second[1])];
        let band = Band {
            centre: pick(&self.centre[0], &self.centre[1]),
            edges: sides(&self.edges),
            gains: sides(&self.gains),
        };
        Cusum {
            bands: [band; 2],
            threshold: self.threshold[lane],
            outlier_limit: self.outlier_limit[lane],
            outlier_step: self.outlier_step[lane],
            usual: self.usual[lane],
            smoothing: self.smoothing[lane],
            ewma_limit: self.ewma_limit[lane],
            drift: Drift {
                rate: self.rate[lane],
                anchor_rate: self.anchor_rate[lane],
                wander: self.wander[lane],
                ..Drift::default()
            },
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize) -> CusumState {
        CusumState {
            sum: self.sum[lane],
            mean: self.mean[lane],
            baseline: self.baseline[lane],
            anchor: self.anchor[lane],
            variance: self.variance[lane],
        }
    }

    #[inline(always)]
    fn set_state(&mut self, lane: usize, state: CusumState) {
        self.sum[lane] = state.sum;
        self.mean[lane] = state.mean;
        self.baseline[lane] = state.baseline;
        self.anchor[lane] = state.anchor;
        self.variance[lane] = state.variance;
    }

    #[inline(always)]
    fn note_unusual(&mut self, lane: usize, is_unusual: bool, weight: f32) {
        // The floor keeps a decaying share clear of slow subnormal numbers.
        self.unusual_share[lane] += weight * (choose(is_unusual, 1.0, 1e-6) - self.unusual_share[lane]);
    }

    /// Not inlined, so that the compiler knows that the arrays do not overlap.
    #[inline(never)]
    fn weigh(&mut self, outputs: &Lanes, gated: &Lanes<bool>, masked: &Lanes<bool>, weight: f32, levels: &mut Lanes) {
        for lane in 0..LANES {
            let (rule, is_masked) = (self.rule(lane, gated[lane]), masked[lane]);
            let (mut observed, mut idle) = (self.state(lane), self.state(lane));
            let excess = rule.observe(&mut observed, outputs[lane], false);
            rule.idle(&mut idle, 1.0);
            let state = CusumState {
                sum: choose(is_masked, idle.sum, observed.sum),
                mean: choose(is_masked, idle.mean, observed.mean),
                baseline: choose(is_masked, idle.baseline, observed.baseline),
                anchor: choose(is_masked, idle.anchor, observed.anchor),
                variance: choose(is_masked, idle.variance, observed.variance),
            };
            self.set_state(lane, state);
            self.note_unusual(lane, excess > rule.usual, choose(is_masked, 0.0, weight));
            levels[lane] = rule.level(&state);
        }
    }
}

/// A check whose evidence is no CUSUM. The blocks pass over it.
#[derive(Clone, Debug)]
struct Single {
    check: usize,
    evidence: Evidence,
    state: EvidenceState,
}

#[derive(Clone, Debug)]
pub(crate) struct EvidenceBank {
    blocks: Vec<Block>,
    /// Each gate once, and whether it applies, with a last entry that never does.
    gates: Vec<Gate>,
    applies: Vec<bool>,
    /// In the order of their checks.
    singles: Vec<Single>,
    passed_over: Vec<Lanes<bool>>,
    levels: Vec<Lanes>,
    checks: usize,
}

impl EvidenceBank {
    pub fn new(checks: &[Check]) -> Self {
        let count = checks.len().div_ceil(LANES);
        // Unused lanes divide by 1, and so stay at level 0.
        let mut blocks = vec![Block { threshold: [1.0; LANES], ewma_limit: [1.0; LANES], ..Block::default() }; count];
        let (mut gates, mut singles, mut passed_over) = (Vec::new(), Vec::new(), vec![[true; LANES]; count]);
        let mut positions = foldhash::HashMap::default();
        for (index, check) in checks.iter().enumerate() {
            let (block, lane) = (&mut blocks[index / LANES], index % LANES);
            block.gate[lane] = check.gate.map_or(u32::MAX, |gate| {
                *positions.entry((gate.signal, gate.above.to_bits(), gate.when)).or_insert_with(|| {
                    gates.push(gate);
                    gates.len() as u32 - 1
                })
            });
            match &check.evidence {
                Evidence::Cumulative(rule) => {
                    block.set_rule(lane, rule);
                    passed_over[index / LANES][lane] = false;
                }
                evidence => singles.push(Single { check: index, evidence: evidence.clone(), state: evidence.start() }),
            }
        }
        let applies = vec![false; gates.len() + 1];
        Self { blocks, gates, applies, singles, passed_over, levels: vec![[0.0; LANES]; count], checks: checks.len() }
    }

    /// Takes one frame's outputs. Unusual ones are counted only `outside_alarm`.
    pub fn weigh(&mut self, input: &[f32], signals: usize, outputs: &[f32], masked: &[bool], outside_alarm: bool) {
        self.applies.iter_mut().zip(&self.gates).for_each(|(applies, gate)| *applies = gate.applies_to(input, signals));
        let weight = f32::from(outside_alarm) / UNUSUAL_SHARE_FRAMES;
        let blocks = self.blocks.iter_mut().zip(&mut self.levels).zip(&self.passed_over);
        for (((block, levels), passed_over), (outputs, masked)) in
            blocks.zip(outputs.chunks(LANES).zip(masked.chunks(LANES)))
        {
            if passed_over == &[true; LANES] {
                continue;
            }
            let gated = block.gate.map(|gate| self.applies[(gate as usize).min(self.gates.len())]);
            let (mut padded, mut skipped) = ([0.0; LANES], *passed_over);
            padded[..outputs.len()].copy_from_slice(outputs);
            skipped.iter_mut().zip(masked).for_each(|(skipped, masked)| *skipped |= masked);
            block.weigh(&padded, &gated, &skipped, weight, levels);
        }
        for Single { check, evidence, state } in &mut self.singles {
            let (block, lane) = (*check / LANES, *check % LANES);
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

    /// Lets frames pass that never came.
    pub fn idle(&mut self, frames: f32) {
        for block in &mut self.blocks {
            for lane in 0..LANES {
                let mut state = block.state(lane);
                block.rule(lane, false).idle(&mut state, frames);
                block.set_state(lane, state);
            }
        }
        self.singles.iter_mut().for_each(|single| single.evidence.idle(&mut single.state, frames));
    }

    pub fn levels(&self) -> &[f32] {
        &self.levels.as_flattened()[..self.checks]
    }

    /// Overrides a check's level until the next frame.
    pub fn set_level(&mut self, check: usize, level: f32) {
        self.levels.as_flattened_mut()[check] = level;
    }

    pub fn highest_level(&self) -> f32 {
        let higher = |highest: Lanes, levels: &Lanes| {
            std::array::from_fn(|lane| choose(levels[lane] > highest[lane], levels[lane], highest[lane]))
        };
        self.levels.iter().fold([0.0; LANES], higher).into_iter().fold(0.0, f32::max)
    }

    pub fn baseline(&self, check: usize) -> f32 {
        self.blocks[check / LANES].baseline[check % LANES]
    }

    pub fn state(&self, check: usize) -> EvidenceState {
        if let Some(single) = self.single(check) {
            return self.singles[single].state;
        }
        let (block, lane) = (&self.blocks[check / LANES], check % LANES);
        let cusum = block.state(lane);
        EvidenceState { level: block.rule(lane, false).level(&cusum), cusum, ..EvidenceState::default() }
    }

    /// It shows in the levels from the next frame on.
    pub fn set_state(&mut self, check: usize, state: EvidenceState) {
        match self.single(check) {
            Some(single) => self.singles[single].state = state,
            None => self.blocks[check / LANES].set_state(check % LANES, state.cusum),
        }
    }

    /// Replaces a check's dwell rule, or the limit of its EWMA.
    pub fn set_limits(&mut self, check: usize, evidence: Evidence) {
        match (self.single(check), evidence) {
            (Some(single), evidence) => self.singles[single].evidence = evidence,
            (None, Evidence::Cumulative(rule)) => {
                self.blocks[check / LANES].ewma_limit[check % LANES] = rule.ewma_limit
            }
            (None, _) => {}
        }
    }

    /// For each check, the recent share of outputs that normal running rarely gives.
    pub fn unusual_shares(&self) -> impl Iterator<Item = f32> {
        self.blocks.iter().flat_map(|block| block.unusual_share).take(self.checks)
    }

    fn single(&self, check: usize) -> Option<usize> {
        let is_single = self.passed_over[check / LANES][check % LANES];
        is_single.then(|| self.singles.partition_point(|single| single.check < check))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Dwell, When};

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
            drift: if index.is_multiple_of(3) { following } else { Drift::default() },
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
        fn it_agrees_with_weighing_each_check_alone(
            frames in prop::collection::vec((
                [0f32..1.0, 0f32..1.0],
                prop::collection::vec(prop_oneof![30 => -4f32..4.0, 1 => Just(f32::NAN), 1 => Just(f32::INFINITY)], 40),
                prop::collection::vec(prop::bool::weighted(0.1), 40),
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
                bank.weigh(&input, 1, &outputs, &masked, true);
                prop_assert_eq!(bank.highest_level(), levels.iter().copied().fold(0.0, f32::max));
                prop_assert_eq!(bank.levels(), levels);
            }
        }
    }
}
