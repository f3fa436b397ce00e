//! Decides whether a residual drifts, and sets up the baseline, a slow EWMA, that its band then follows.

use levee_shared::Drift;

use crate::models::consistency::fitted::Residuals;
use crate::models::consistency::statistics::{between_block_share, moments, present, quantiles};
use crate::models::consistency::tuning::{DRIFT_BLOCKS, DRIFT_SHARES, RANDOM_WALK_QUANTILE, START_SLACK, TimeScales};

/// A residual split into a slow baseline and what is left.
pub struct Detrended {
    pub drift: Drift,
    pub remainder: Residuals,
    /// The furthest that the baseline went from 0.
    pub max_offset: f32,
}

/// `None` for a residual whose mean is constant through the history: its band must stay fixed. A relation that
/// `may_be_spurious` reads drifting signals and may hold only while they drift alike, so it always gets a baseline.
pub fn detrend(residuals: &Residuals, floor: f32, may_be_spurious: bool, scales: &TimeScales) -> Option<Detrended> {
    let centred = centred(residuals);
    let values: Vec<_> = present(&centred).collect();
    let (share, (_, deviation)) = (between_block_share(&values, DRIFT_BLOCKS), moments(values.iter().copied()));
    let is_above_noise = share.sqrt() * deviation > floor / 2.0;
    let [strong, weak] = scales.baseline_frames;
    let frames = match share {
        _ if may_be_spurious => strong,
        _ if !is_above_noise => return None,
        share if share > DRIFT_SHARES[0] => strong,
        share if share > DRIFT_SHARES[1] => weak,
        _ => return None,
    };
    let baselines = baselines(&centred, frames);
    let max_offset = present(&baselines).fold(0.0, |max: f32, baseline| max.max(baseline.abs()));
    let drift = Drift {
        rate: frames.recip(),
        anchor_rate: scales.anchor_frames.max(frames).recip(),
        wander: random_walk_step(&baselines, [frames, 4.0 * frames].map(|frames| frames as usize)),
        start_slack: START_SLACK * max_offset,
        advisory_limit: 0.0,
    };
    let values = residuals.values.iter().zip(&baselines).map(|(value, baseline)| value - baseline).collect();
    Some(Detrended { drift, remainder: Residuals { values, gated: residuals.gated.clone() }, max_offset })
}

/// Each residual, winsorised at 0.5% on either side, minus the mean of its gate's state.
fn centred(residuals: &Residuals) -> Vec<f32> {
    let sampled = residuals.sampled();
    let usual = [false, true].map(|state| {
        let mut values = sampled.in_state(state);
        let [low, high] = quantiles(&mut values, [0.005, 0.995]);
        (low, high, moments(values.iter().map(|value| value.clamp(low, high))).0)
    });
    let centre = |(value, &gated): (&f32, &bool)| {
        let (low, high, mean) = usual[usize::from(gated)];
        value.clamp(low, high) - mean
    };
    residuals.values.iter().zip(&residuals.gated).map(centre).collect()
}

/// For each row, the EWMA over `frames` of the values before it; NaN where the value is.
pub fn baselines(values: &[f32], frames: f32) -> Vec<f32> {
    let mut baseline = moments(present(values).take(frames as usize)).0;
    let mut baselines = values.to_vec();
    for slot in baselines.iter_mut().filter(|value| !value.is_nan()) {
        let value = std::mem::replace(slot, baseline);
        baseline += (value - baseline) / frames;
    }
    baselines
}

/// The step per frame of a random walk that covers the baseline's large moves over each of `lags`.
pub fn random_walk_step<const N: usize>(baselines: &[f32], lags: [usize; N]) -> f32 {
    let over = |lag: usize| {
        let lag = lag.clamp(1, (baselines.len() / 2).max(1));
        let pairs = baselines.iter().zip(&baselines[lag..]).step_by(baselines.len().div_ceil(4_096));
        let mut moves: Vec<_> = pairs.map(|(from, to)| (to - from).abs()).filter(|size| !size.is_nan()).collect();
        quantiles(&mut moves, [RANDOM_WALK_QUANTILE])[0] / (lag as f32).sqrt()
    };
    lags.map(over).into_iter().fold(0.0, f32::max)
}
