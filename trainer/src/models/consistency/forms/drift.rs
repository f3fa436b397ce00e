//! Whether a residual drifts, and how a baseline is to follow it.

use levee_shared::Drift;

use crate::models::consistency::fitted::Residuals;
use crate::models::consistency::statistics::{between_blocks, moments, present, quantiles};
use crate::models::consistency::tuning::{DRIFT_SHARES, START_SLACK, Scales, WANDER_QUANTILE};

/// A residual split into a slow baseline and what is left.
pub struct Followed {
    pub drift: Drift,
    pub departures: Residuals,
    /// The furthest that the baseline went from 0.
    pub peak: f32,
}

/// `None` for a residual that holds still through the whole history: that is physics, and must not adapt.
/// One that `is_suspect` ties drifting signals together, and may have held only while they drifted alike.
pub fn follow(residuals: &Residuals, floor: f32, is_suspect: bool, scales: &Scales) -> Option<Followed> {
    let centred = centred(residuals);
    let values: Vec<_> = present(&centred).collect();
    let (share, (_, deviation)) = (between_blocks(&values, 8), moments(values.iter().copied()));
    let is_visible = share.sqrt() * deviation > floor / 2.0;
    let [strong, weak] = scales.follow_frames;
    let frames = match share {
        _ if is_suspect => strong,
        _ if !is_visible => return None,
        share if share > DRIFT_SHARES[0] => strong,
        share if share > DRIFT_SHARES[1] => weak,
        _ => return None,
    };
    let baselines = baselines(&centred, frames);
    let peak = present(&baselines).fold(0.0, |peak: f32, baseline| peak.max(baseline.abs()));
    let drift = Drift {
        rate: frames.recip(),
        anchor_rate: scales.anchor_frames.max(frames).recip(),
        wander: wander(&baselines, [frames, 4.0 * frames].map(|frames| frames as usize)),
        start_slack: START_SLACK * peak,
        advisory_limit: 0.0,
    };
    let values = residuals.values.iter().zip(&baselines).map(|(value, baseline)| value - baseline).collect();
    Some(Followed { drift, departures: Residuals { values, gated: residuals.gated.clone() }, peak })
}

/// Each residual less the mean of its gate's state, with the wildest pulled in.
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
    let follow = |&value: &f32| {
        if value.is_nan() {
            return value;
        }
        let before = baseline;
        baseline += (value - baseline) / frames;
        before
    };
    values.iter().map(follow).collect()
}

/// How far a baseline moves in one frame, as the random walk that would match its large moves over any of `lags`.
pub fn wander<const N: usize>(baselines: &[f32], lags: [usize; N]) -> f32 {
    let over = |lag: usize| {
        let lag = lag.clamp(1, (baselines.len() / 2).max(1));
        let pairs = baselines.iter().zip(&baselines[lag..]).step_by(baselines.len().div_ceil(4_096));
        let mut moves: Vec<_> = pairs.map(|(from, to)| (to - from).abs()).filter(|size| !size.is_nan()).collect();
        quantiles(&mut moves, [WANDER_QUANTILE])[0] / (lag as f32).sqrt()
    };
    lags.map(over).into_iter().fold(0.0, f32::max)
}
