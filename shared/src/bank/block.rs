//! A block of CUSUMs as a structure of arrays, so that the compiler vectorises their update.

use pulp::{Simd, WithSimd};

use crate::evidence::choose;
use crate::vectors::up_to_256_bits;
use crate::{Band, Cusum, CusumState, Drift};

pub const LANES: usize = 32;

pub type Lanes<T = f32> = [T; LANES];

/// The fields of [`Cusum`].
#[derive(Clone, Debug, Default)]
pub struct BlockRules {
    centre: [Lanes; 2],
    edges: [[Lanes; 2]; 2],
    gains: [[Lanes; 2]; 2],
    threshold: Lanes,
    outlier_limit: Lanes,
    outlier_step: Lanes,
    usual: Lanes,
    smoothing: Lanes,
    pub ewma_limit: Lanes,
    rate: Lanes,
    anchor_rate: Lanes,
    wander: Lanes,
    /// 1 in the lanes that hold a check, and 0 in the others.
    in_use: Lanes,
    has_drift: bool,
}

/// The fields of [`CusumState`].
#[derive(Clone, Debug, Default)]
pub struct BlockStates {
    sum: Lanes,
    mean: Lanes,
    pub baseline: Lanes,
    anchor: Lanes,
    variance: Lanes,
    pub unusual_share: Lanes,
}

/// One frame's values for the checks of a block.
pub struct BlockInputs<'a> {
    pub outputs: &'a Lanes,
    pub gated: &'a Lanes<bool>,
    pub masked: &'a Lanes<bool>,
    /// The frame's weight in the share of unusual outputs.
    pub weight: f32,
}

impl BlockRules {
    /// Rules under which every lane stays at level 0, whatever its output.
    pub fn unused() -> Self {
        let (ones, edges) = ([1.0; LANES], [[[-1.0; LANES], [1.0; LANES]]; 2]);
        Self { threshold: ones, ewma_limit: ones, edges, ..Self::default() }
    }

    pub fn is_in_use(&self, lane: usize) -> bool {
        self.in_use[lane] > 0.0
    }

    pub fn set(&mut self, lane: usize, rule: &Cusum) {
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
        self.in_use[lane] = 1.0;
        self.has_drift |= rule.drift != Drift::default();
    }

    /// The lane's rule, with both of its bands set to the one that applies.
    #[inline(always)]
    pub fn get(&self, lane: usize, is_gated: bool) -> Cusum {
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
}

impl BlockStates {
    #[inline(always)]
    pub fn get(&self, lane: usize) -> CusumState {
        CusumState {
            sum: self.sum[lane],
            mean: self.mean[lane],
            baseline: self.baseline[lane],
            anchor: self.anchor[lane],
            variance: self.variance[lane],
        }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, state: CusumState) {
        self.sum[lane] = state.sum;
        self.mean[lane] = state.mean;
        self.baseline[lane] = state.baseline;
        self.anchor[lane] = state.anchor;
        self.variance[lane] = state.variance;
    }

    #[inline(always)]
    pub fn note_unusual(&mut self, lane: usize, is_unusual: bool, weight: f32) {
        // The floor keeps a decaying share clear of slow subnormal numbers.
        self.unusual_share[lane] += weight * (choose(is_unusual, 1.0, 1e-6) - self.unusual_share[lane]);
    }

    /// Takes a frame, and sets each lane's level. Most blocks have no drift or masked check, and skip that work.
    pub fn update(&mut self, rules: &BlockRules, inputs: &BlockInputs<'_>, levels: &mut Lanes) {
        up_to_256_bits().dispatch(Update { states: self, rules, inputs, levels });
    }

    #[inline(always)]
    fn update_lanes<const MAY_MASK: bool, const MAY_DRIFT: bool>(
        &mut self,
        rules: &BlockRules,
        inputs: &BlockInputs<'_>,
        levels: &mut Lanes,
    ) {
        for (lane, level) in levels.iter_mut().enumerate() {
            let (rule, output) = (rules.get(lane, inputs.gated[lane]), inputs.outputs[lane]);
            let (mut observed, mut idle) = (self.get(lane), self.get(lane));
            let excess = match MAY_DRIFT {
                true => rule.observe(&mut observed, output, false),
                false => rule.accumulate(&mut observed, output, rule.band(false)),
            };
            rule.idle(&mut idle, 1.0);
            let is_masked = MAY_MASK && inputs.masked[lane];
            let state = CusumState {
                sum: choose(is_masked, idle.sum, observed.sum),
                mean: choose(is_masked, idle.mean, observed.mean),
                baseline: choose(is_masked, idle.baseline, observed.baseline),
                anchor: choose(is_masked, idle.anchor, observed.anchor),
                variance: choose(is_masked, idle.variance, observed.variance),
            };
            self.set(lane, state);
            self.note_unusual(lane, excess > rule.usual, choose(is_masked, 0.0, inputs.weight * rules.in_use[lane]));
            *level = rule.level(&state);
        }
    }
}

struct Update<'a> {
    states: &'a mut BlockStates,
    rules: &'a BlockRules,
    inputs: &'a BlockInputs<'a>,
    levels: &'a mut Lanes,
}

impl WithSimd for Update<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { states, rules, inputs, levels } = self;
        // The compiler knows that a local copy overlaps nothing, and vectorises only then.
        let (mut copy, mut new_levels) = (states.clone(), [0.0; LANES]);
        match (inputs.masked != &[false; LANES], rules.has_drift) {
            (false, false) => copy.update_lanes::<false, false>(rules, inputs, &mut new_levels),
            (false, true) => copy.update_lanes::<false, true>(rules, inputs, &mut new_levels),
            (true, _) => copy.update_lanes::<true, true>(rules, inputs, &mut new_levels),
        }
        (*states, *levels) = (copy, new_levels);
    }
}
