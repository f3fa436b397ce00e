//! The evidence of every check, laid out so that the compiler weighs many checks at once.

use crate::{Accumulator, Band, Check, Evidence, EvidenceState, Gate};

const LANES: usize = 32;
/// The frames over which each check's share of unusual outputs is averaged.
const DRIFT_FRAMES: f32 = 500.0;

type Lanes<T = f32> = [T; LANES];

/// The fields of an [`Accumulator`] and of its state, each for several checks.
#[derive(Clone, Debug, Default)]
struct Block {
    centre: [Lanes; 2],
    edges: [[Lanes; 2]; 2],
    gains: [[Lanes; 2]; 2],
    threshold: Lanes,
    gross: Lanes,
    leap: Lanes,
    usual: Lanes,
    smoothing: Lanes,
    allowance: Lanes,
    /// A position in [`Ledger::gates`]; beyond them for a check without one.
    gate: Lanes<u32>,
    sum: Lanes,
    mean: Lanes,
    unusual_share: Lanes,
}

impl Block {
    fn set_rule(&mut self, lane: usize, rule: &Accumulator) {
        for (state, band) in rule.bands.iter().enumerate() {
            self.centre[state][lane] = band.centre;
            for side in 0..2 {
                (self.edges[state][side][lane], self.gains[state][side][lane]) = (band.edges[side], band.gains[side]);
            }
        }
        (self.threshold[lane], self.gross[lane], self.usual[lane]) = (rule.threshold, rule.gross, rule.usual);
        (self.leap[lane], self.smoothing[lane], self.allowance[lane]) = (rule.leap, rule.smoothing, rule.allowance);
    }

    /// The lane's rule, with the band that applies in both places.
    #[inline(always)]
    fn rule(&self, lane: usize, is_gated: bool) -> Accumulator {
        let pick = |first: &Lanes, second: &Lanes| choose(is_gated, second[lane], first[lane]);
        let sides = |[first, second]: &[[Lanes; 2]; 2]| [pick(&first[0], &second[0]), pick(&first[1], &second[1])];
        let band = Band {
            centre: pick(&self.centre[0], &self.centre[1]),
            edges: sides(&self.edges),
            gains: sides(&self.gains),
        };
        Accumulator {
            bands: [band; 2],
            threshold: self.threshold[lane],
            gross: self.gross[lane],
            leap: self.leap[lane],
            usual: self.usual[lane],
            smoothing: self.smoothing[lane],
            allowance: self.allowance[lane],
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize) -> EvidenceState {
        EvidenceState { sum: self.sum[lane], mean: self.mean[lane] }
    }

    #[inline(always)]
    fn note_unusual(&mut self, lane: usize, is_unusual: bool, weight: f32) {
        // The floor keeps a decaying share clear of slow subnormal numbers.
        self.unusual_share[lane] += weight * (choose(is_unusual, 1.0, 1e-6) - self.unusual_share[lane]);
    }

    /// Not inlined, so that the compiler knows that the arrays do not overlap.
    #[inline(never)]
    fn weigh(
        &mut self,
        outputs: &Lanes,
        gated: &Lanes<bool>,
        masked: &Lanes<bool>,
        drift_weight: f32,
        levels: &mut Lanes,
    ) {
        for lane in 0..LANES {
            let (rule, mut state) = (self.rule(lane, gated[lane]), self.state(lane));
            let excess = rule.observe(&mut state, outputs[lane], false);
            self.sum[lane] = choose(masked[lane], self.sum[lane], state.sum);
            self.mean[lane] = choose(masked[lane], self.mean[lane], state.mean);
            self.note_unusual(lane, excess > rule.usual, choose(masked[lane], 0.0, drift_weight));
            levels[lane] = rule.level(&self.state(lane));
        }
    }
}

/// Both values are at hand before the choice, so that it needs no branch.
#[inline(always)]
fn choose(condition: bool, yes: f32, no: f32) -> f32 {
    std::hint::select_unpredictable(condition, yes, no)
}

#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    blocks: Vec<Block>,
    /// Each gate once, and whether it applies, with a last entry that never does.
    gates: Vec<Gate>,
    applies: Vec<bool>,
    /// The checks that do not accumulate. The blocks pass over them.
    instant: Vec<(usize, Evidence)>,
    passed_over: Vec<Lanes<bool>>,
    levels: Vec<Lanes>,
    checks: usize,
}

impl Ledger {
    pub fn new(checks: &[Check]) -> Self {
        let count = checks.len().div_ceil(LANES);
        // Unused lanes divide by 1, and so stay at level 0.
        let mut blocks = vec![Block { threshold: [1.0; LANES], allowance: [1.0; LANES], ..Block::default() }; count];
        let (mut gates, mut instant, mut passed_over) = (Vec::new(), Vec::new(), vec![[true; LANES]; count]);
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
                &evidence => instant.push((index, evidence)),
            }
        }
        let applies = vec![false; gates.len() + 1];
        Self { blocks, gates, applies, instant, passed_over, levels: vec![[0.0; LANES]; count], checks: checks.len() }
    }

    /// Takes one frame's outputs and returns the highest level. Drift is learnt only `outside_alarm`.
    pub fn weigh(
        &mut self,
        input: &[f32],
        signals: usize,
        outputs: &[f32],
        masked: &[bool],
        outside_alarm: bool,
    ) -> f32 {
        self.applies.iter_mut().zip(&self.gates).for_each(|(applies, gate)| *applies = gate.applies_to(input, signals));
        let drift_weight = f32::from(outside_alarm) / DRIFT_FRAMES;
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
            block.weigh(&padded, &gated, &skipped, drift_weight, levels);
        }
        for &(check, evidence) in &self.instant {
            let (block, lane) = (&mut self.blocks[check / LANES], check % LANES);
            let mut state = block.state(lane);
            if !masked[check] {
                let level = evidence.observe(&mut state, outputs[check], false);
                block.sum[lane] = state.sum;
                block.note_unusual(lane, level > 0.7, drift_weight);
            }
            self.levels[check / LANES][lane] = evidence.level(&state);
        }
        let higher = |highest: Lanes, levels: &Lanes| {
            std::array::from_fn(|lane| choose(levels[lane] > highest[lane], levels[lane], highest[lane]))
        };
        self.levels.iter().fold([0.0; LANES], higher).into_iter().fold(0.0, f32::max)
    }

    pub fn levels(&self) -> &[f32] {
        &self.levels.as_flattened()[..self.checks]
    }

    pub fn state(&self, check: usize) -> EvidenceState {
        self.blocks[check / LANES].state(check % LANES)
    }

    /// It shows in the levels from the next frame on.
    pub fn set_state(&mut self, check: usize, state: EvidenceState) {
        let (block, lane) = (&mut self.blocks[check / LANES], check % LANES);
        (block.sum[lane], block.mean[lane]) = (state.sum, state.mean);
    }

    /// For each check, the recent share of outputs that normal running rarely gives.
    pub fn unusual_shares(&self) -> impl Iterator<Item = f32> {
        self.blocks.iter().flat_map(|block| block.unusual_share).take(self.checks)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Tap, When};

    fn check(index: usize) -> Check {
        let size = 1.0 + index as f32 / 20.0;
        let band = |centre: f32| Band { centre, edges: [centre - size, centre + 1.0], gains: [size, 2.0] };
        let rule = Accumulator {
            bands: [band(0.0), band(1.0)],
            threshold: size,
            gross: 9.0,
            leap: 3.0,
            usual: -0.5,
            smoothing: 0.2,
            allowance: 0.4,
        };
        let evidence = if index % 7 == 6 { Evidence::Instant { threshold: size } } else { Evidence::Cumulative(rule) };
        let gate =
            [When::On, When::Starts, When::Stops].get(index % 4).map(|&when| Gate { signal: 0, above: 0.5, when });
        Check { target: Some(0), scale: 1.0, support: vec![Tap::now(0)], gate, evidence }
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
            let (mut ledger, mut states) = (Ledger::new(&checks), [EvidenceState::default(); 40]);
            for (input, outputs, masked) in frames {
                for index in (0..40).filter(|&index| !masked[index]) {
                    checks[index].evidence.observe(&mut states[index], outputs[index], checks[index].is_gated(&input, 1));
                }
                let levels: Vec<_> = checks.iter().zip(&states).map(|(check, state)| check.evidence.level(state)).collect();
                prop_assert_eq!(ledger.weigh(&input, 1, &outputs, &masked, true), levels.iter().copied().fold(0.0, f32::max));
                prop_assert_eq!(ledger.levels(), levels);
            }
        }
    }
}
