//! Evidence on a residual: a CUSUM of how far it leaves its band, and an EWMA of where it lies inside.
//! `docs/detector.md` has the equations.

use serde::{Deserialize, Serialize};

use super::{Band, choose, fails, is_positive};
use crate::tuning::{CUSUM_HEADROOM, EWMA_HEADROOM, MAX_CUSUM_STEP};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cusum {
    /// One for each state of the check's gate.
    pub bands: [Band; 2],
    /// The sum above which the check fails.
    pub threshold: f32,
    /// An excess this large adds `outlier_step` to the sum, and so fails the check at once or in the next frame.
    #[serde(alias = "gross")]
    pub outlier_limit: f32,
    #[serde(alias = "leap")]
    pub outlier_step: f32,
    /// The excess that normal running rarely passes.
    pub usual: f32,
    /// The weight of the newest residual in the EWMA; 0 for a check without one.
    pub smoothing: f32,
    /// The EWMA beyond which the check fails.
    #[serde(alias = "allowance")]
    pub ewma_limit: f32,
    #[serde(default, skip_serializing_if = "Drift::is_fixed")]
    pub drift: Drift,
}

/// How the bands follow a residual that drifts, in the residual's units. All zero for fixed bands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drift {
    /// The weight of each in-band residual in the baseline.
    pub rate: f32,
    /// The weight of the baseline in its anchor, each frame.
    pub anchor_rate: f32,
    /// The step per frame of the random walk that models the baseline while it cannot be updated.
    pub wander: f32,
    /// How far from 0 the baseline may be in the first frame.
    pub start_slack: f32,
    /// The baseline beyond which an advisory is due; 0 for none.
    pub advisory_limit: f32,
}

impl Drift {
    pub fn is_fixed(&self) -> bool {
        self.rate == 0.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CusumState {
    pub sum: f32,
    /// The EWMA, in half-widths of the band.
    pub mean: f32,
    /// How far the bands have followed the residual.
    pub baseline: f32,
    /// A slower baseline. A residual may go back towards it at any speed, so that the end of a ramp is no new failure.
    pub anchor: f32,
    /// The baseline's variance, which grows in frames that cannot update it.
    pub variance: f32,
}

/// Keeps a decaying variance clear of slow subnormal numbers.
const MIN_VARIANCE: f32 = 1e-20;

impl CusumState {
    /// The residual minus its drift: anything from the anchor to the baseline, give or take a standard deviation.
    #[inline(always)]
    pub fn without_drift(&self, residual: f32, band: &Band) -> f32 {
        let slack = self.variance.sqrt();
        let is_rising = self.baseline > self.anchor;
        let low = choose(is_rising, self.anchor, self.baseline);
        let high = choose(is_rising, self.baseline, self.anchor);
        residual - clip(residual - band.centre, low - slack, high + slack)
    }
}

impl Cusum {
    pub fn start(&self) -> CusumState {
        CusumState { variance: self.drift.start_slack.powi(2), ..CusumState::default() }
    }

    #[inline(always)]
    pub fn band(&self, is_gated: bool) -> &Band {
        &self.bands[usize::from(is_gated)]
    }

    /// Takes one residual and returns its excess. NaN counts as an outlier.
    #[inline(always)]
    pub fn observe(&self, state: &mut CusumState, residual: f32, is_gated: bool) -> f32 {
        let band = self.band(is_gated);
        let excess = self.accumulate(state, state.without_drift(residual, band), band);
        self.follow_drift(state, residual, band, excess <= 0.0);
        excess
    }

    /// Updates the CUSUM and the EWMA with a residual that is free of drift, and returns its excess.
    #[inline(always)]
    pub fn accumulate(&self, state: &mut CusumState, residual: f32, band: &Band) -> f32 {
        let excess = band.excess(residual);
        let step = clip(excess, -MAX_CUSUM_STEP, MAX_CUSUM_STEP);
        let step = choose(excess <= self.outlier_limit, step, self.outlier_step);
        state.sum = clip(state.sum + step, 0.0, self.max_sum());

        // Only in-band residuals update the EWMA and the baseline: an outlier would stay in them long after its cause.
        let bound = EWMA_HEADROOM * self.ewma_limit;
        let mean = clip(state.mean + self.smoothing * (band.offset(residual) - state.mean), -bound, bound);
        state.mean = choose(state.sum > self.threshold, 0.0, choose(excess <= 0.0, mean, state.mean));
        excess
    }

    #[inline(always)]
    fn follow_drift(&self, state: &mut CusumState, residual: f32, band: &Band, is_inside: bool) {
        let Drift { rate, anchor_rate, wander, .. } = self.drift;
        let follows = is_inside & (state.mean.abs() <= self.ewma_limit);
        let followed = state.baseline + rate * (residual - band.centre - state.baseline);
        state.baseline = choose(follows, followed, state.baseline);
        // While the baseline's standard deviation exceeds the band's width, the anchor is reset to the baseline.
        let anchor = state.anchor + anchor_rate * (state.baseline - state.anchor);
        let is_uncertain = state.variance > band.width() * band.width();
        state.anchor = choose(follows, choose(is_uncertain, state.baseline, anchor), state.anchor);
        let decayed = choose(state.variance > MIN_VARIANCE, state.variance * (1.0 - rate), 0.0);
        state.variance = choose(follows, decayed, state.variance + wander * wander);
    }

    #[inline(always)]
    pub fn idle(&self, state: &mut CusumState, frames: f32) {
        let unseen = choose(fails(self.level(state)), 0.0, frames);
        state.variance += unseen * self.drift.wander * self.drift.wander;
    }

    #[inline(always)]
    pub fn level(&self, state: &CusumState) -> f32 {
        clip(state.sum / self.threshold, state.mean.abs() / self.ewma_limit, f32::MAX)
    }

    #[inline(always)]
    pub(super) fn max_sum(&self) -> f32 {
        self.threshold + CUSUM_HEADROOM
    }

    pub(super) fn is_valid(&self) -> bool {
        let Drift { rate, anchor_rate, wander, start_slack, advisory_limit } = self.drift;
        self.bands.iter().all(Band::is_valid)
            && [self.threshold, self.outlier_limit, self.outlier_step, self.ewma_limit].into_iter().all(is_positive)
            && [self.smoothing, rate, anchor_rate].iter().all(|weight| (0.0..=1.0).contains(weight))
            && [wander, start_slack, advisory_limit].iter().all(|&size| size >= 0.0 && (size * size).is_finite())
    }
}

/// `clamp` without its assertion, whose branch would keep a loop from being vectorised.
#[inline(always)]
fn clip(value: f32, low: f32, high: f32) -> f32 {
    let raised = if value > low { value } else { low };
    if raised < high { raised } else { high }
}
