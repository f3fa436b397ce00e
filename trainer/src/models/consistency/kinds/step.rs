//! Step checks: a signal stays near its baseline, an EWMA of its last few values.
//!
//! The baseline is frozen while the signal is out of band, so a step is one failure until the signal returns.

use levee_shared::tuning::MAX_CUSUM_STEP;
use levee_shared::{Band, Cusum, Drift, Evidence, Form};

use super::{CheckKind, CheckLimits, LimitsByMargin, drift};
use crate::models::consistency::context::FitContext;
use crate::models::consistency::fitted::Fitted;
use crate::models::consistency::spec::CheckSpec;
use crate::models::consistency::statistics::quantiles;
use crate::models::consistency::tuning::{self, BLOCKS, MARGINS, STEP_BASELINE_FRAMES, STEP_BLOCK_FRAMES, STEP_FRAMES};

/// Fewer blocks say nothing of how their peaks vary.
const MIN_BLOCKS: usize = 8;
/// In usual ranges. The range check sees any larger step.
const MAX_LIMIT: f32 = 2.0;
/// In usual ranges: the baseline's uncertainty at the start, so large that the first frame may be at any level.
const START_SLACK: f32 = 30.0;
/// A step this share beyond the limit raises the CUSUM at its full rate.
const FULL_EXCESS: f32 = 0.15;
/// A reading is an outlier from this times the largest spike in the history. Tuned.
const SPIKE_FACTOR: f32 = 2.0;
/// A step is routine once it has come with this many switches of one signal: two runs of a standby pump.
const MIN_SWITCHES: usize = 4;
/// The limit is at least this factor times this quantile of the steps at those switches. Tuned.
const SWITCH_STEP_FACTOR: f32 = 1.5;
const SWITCH_STEP_QUANTILE: f32 = 0.6;

pub(super) const KIND: CheckKind = CheckKind { specs, calibrate };

fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let columns = context.columns.columns.iter().enumerate();
    let gradual_or_idle =
        columns.filter(|(_, column)| !column.is_discrete && !column.is_constant && !column.has_two_states());
    gradual_or_idle.map(|(signal, _)| CheckSpec::new(Form::Step, signal)).collect()
}

/// `None` for a signal whose routine steps are as large as any fault.
fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<LimitsByMargin> {
    let values = check.residuals(context.columns).values;
    let column = &context.columns.columns[check.spec.target.signal];
    let baselines = drift::baselines(&values, STEP_BASELINE_FRAMES);
    let departures = departures(&values, &baselines);
    let [mut steps, spikes] = block_peaks(&departures);
    // The limit is extrapolated from two quantiles, since an unlabelled event may have set the largest step.
    let min_step = tuning::MIN_STEP_RESOLUTIONS * column.resolution;
    let [median, routine] = quantiles(&mut steps, [0.5, tuning::STEP_QUANTILE]).map(|step| step.max(min_step));
    let extrapolated = tuning::STEP_FACTOR * routine * (routine / median);
    let limit = extrapolated.max(SWITCH_STEP_FACTOR * step_at_switches(&departures, context));
    if steps.len() < MIN_BLOCKS || limit > MAX_LIMIT * column.usual_range {
        return None;
    }
    let worst_spike = spikes.into_iter().fold(0.0, f32::max);
    let standing_delay = context.scales.standing_delay as usize;
    let drift = Drift {
        rate: STEP_BASELINE_FRAMES.recip(),
        anchor_rate: context.scales.anchor_frames.recip(),
        wander: drift::random_walk_step(&baselines, [standing_delay / 4, standing_delay, 64]),
        start_slack: START_SLACK * column.usual_range,
        advisory_limit: 0.0,
    };
    let is_drift_tolerant = context.steadiness.is_drift_tolerant(&check.spec);
    Some(MARGINS.map(|margin| {
        let edge =
            if is_drift_tolerant { limit.max(tuning::min_departure(margin) * column.usual_range) } else { limit };
        let gain = MAX_CUSUM_STEP / (FULL_EXCESS * edge);
        // The CUSUM passes this in the last of `STEP_FRAMES` frames.
        let threshold = MAX_CUSUM_STEP * (STEP_FRAMES - 1) as f32 + 0.5;
        let rule = Cusum {
            bands: [Band { centre: 0.0, edges: [-edge, edge], gains: [gain; 2] }; 2],
            threshold,
            outlier_limit: gain * (SPIKE_FACTOR * worst_spike - edge).max(edge),
            outlier_step: if is_drift_tolerant { MAX_CUSUM_STEP } else { threshold },
            usual: 0.0,
            smoothing: 0.0,
            ewma_limit: 1.0,
            drift,
        };
        CheckLimits { evidence: Evidence::Cumulative(rule), false_alarm_block: None }
    }))
}

/// For each row, `[step, spike]`: the distance from the baseline that lasts `STEP_FRAMES`, and that in this row alone.
fn departures(values: &[f32], baselines: &[f32]) -> Vec<Option<[f32; 2]>> {
    let departures = |(window, &baseline): (&[f32], &f32)| {
        let is_complete = window.iter().all(|value| !value.is_nan());
        let [low, high] = [f32::min, f32::max].map(|extreme| window.iter().copied().reduce(extreme).unwrap_or(0.0));
        is_complete.then_some([(low - baseline).max(baseline - high).max(0.0), (window[0] - baseline).abs()])
    };
    values.windows(STEP_FRAMES).zip(baselines).map(departures).collect()
}

/// The largest step of each block of time, and the largest spike of each.
fn block_peaks(departures: &[Option<[f32; 2]>]) -> [Vec<f32>; 2] {
    let known: Vec<_> = departures.iter().flatten().collect();
    let blocks = known.chunks(known.len().div_ceil(BLOCKS).clamp(STEP_BLOCK_FRAMES[0], STEP_BLOCK_FRAMES[1]));
    [0, 1].map(|which| blocks.clone().map(|block| block.iter().map(|peaks| peaks[which]).fold(0.0, f32::max)).collect())
}

/// The largest step that usually comes with a rare switch. The blocks' quantiles would miss it as an outlier.
fn step_at_switches(departures: &[Option<[f32; 2]>], context: &FitContext<'_>) -> f32 {
    let usual_step = |rows: &Vec<usize>| {
        let mut steps: Vec<_> = rows.iter().filter_map(|&row| Some((*departures.get(row)?)?[0])).collect();
        (steps.len() >= MIN_SWITCHES).then(|| quantiles(&mut steps, [SWITCH_STEP_QUANTILE])[0])
    };
    context.columns.columns.iter().filter_map(|column| usual_step(&column.rare_switches)).fold(0.0, f32::max)
}
