//! A signal stays near its own recent level.
//!
//! The baseline stops while the signal is away, so a step is one failure from its start until it is taken back.

use levee_shared::tuning::MAX_CUSUM_STEP;
use levee_shared::{Band, Cusum, Drift, Evidence, Form};

use super::{CheckKind, Ladder, Rung, drift};
use crate::models::consistency::context::FitContext;
use crate::models::consistency::fitted::Fitted;
use crate::models::consistency::spec::CheckSpec;
use crate::models::consistency::statistics::quantiles;
use crate::models::consistency::tuning::{
    BLOCKS, MARGINS, MIN_STEP_RESOLUTIONS, STEP_BASELINE_FRAMES, STEP_BLOCK_FRAMES, STEP_FACTOR, STEP_FRAMES,
    STEP_QUANTILE, material_departure,
};

/// Fewer blocks say nothing of how their peaks vary.
const MIN_BLOCKS: usize = 8;
/// In usual ranges. The range check sees any larger step.
const MAX_LIMIT: f32 = 2.0;
/// In usual ranges: the first frame may be at any level.
const START_SLACK: f32 = 30.0;
/// A step this share beyond the limit gives a full frame's evidence.
const FULL_EXCESS: f32 = 0.15;
/// A step is routine once it has come with this many switches of one signal: two runs of a standby pump.
const MIN_SWITCHES: usize = 4;
/// The limit, in such steps.
const SWITCH_ROOM: f32 = 1.5;

pub(super) const KIND: CheckKind = CheckKind { specs, calibrate };

fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let columns = context.columns.columns.iter().enumerate();
    let gradual = columns.filter(|(_, column)| !column.is_discrete && !column.is_constant && column.divide.is_none());
    gradual.map(|(signal, _)| CheckSpec { form: Form::Step, ..CheckSpec::range(signal, None) }).collect()
}

/// `None` for a signal whose routine steps are as large as any fault.
fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<Ladder> {
    let (values, column) =
        (check.residuals(context.columns).values, &context.columns.columns[check.spec.target.signal]);
    let baselines = drift::baselines(&values, STEP_BASELINE_FRAMES);
    let departures = departures(&values, &baselines);
    let [mut steps, spikes] = block_peaks(&departures);
    // The tail is fitted, and not taken from the worst block, which an unlabelled event would set.
    let [median, routine] =
        quantiles(&mut steps, [0.5, STEP_QUANTILE]).map(|step| step.max(MIN_STEP_RESOLUTIONS * column.step));
    let limit = (STEP_FACTOR * routine * (routine / median)).max(SWITCH_ROOM * step_at_switches(&departures, context));
    if steps.len() < MIN_BLOCKS || limit > MAX_LIMIT * column.usual_range {
        return None;
    }
    let worst_spike = spikes.into_iter().fold(0.0, f32::max);
    let patience = context.scales.patience as usize;
    let drift = Drift {
        rate: STEP_BASELINE_FRAMES.recip(),
        anchor_rate: context.scales.anchor_frames.recip(),
        wander: drift::wander(&baselines, [patience / 4, patience, 64]),
        start_slack: START_SLACK * column.usual_range,
        advisory_limit: 0.0,
    };
    let is_soft = context.steadiness.is_soft(&check.spec);
    Some(MARGINS.map(|margin| {
        let material = material_departure(margin) * column.usual_range;
        let edge = if is_soft { limit.max(material) } else { limit };
        let gain = MAX_CUSUM_STEP / (FULL_EXCESS * edge);
        let threshold = MAX_CUSUM_STEP * (STEP_FRAMES - 1) as f32 + 0.5;
        let rule = Cusum {
            bands: [Band { centre: 0.0, edges: [-edge, edge], gains: [gain; 2] }; 2],
            threshold,
            outlier_limit: gain * (2.0 * worst_spike - edge).max(edge),
            outlier_step: if is_soft { MAX_CUSUM_STEP } else { threshold },
            usual: 0.0,
            smoothing: 0.0,
            ewma_limit: 1.0,
            drift,
        };
        Rung { evidence: Evidence::Cumulative(rule), surprise: None }
    }))
}

/// For each row, how far the signal is from its baseline for the next few frames, and how far in this one.
fn departures(values: &[f32], baselines: &[f32]) -> Vec<Option<[f32; 2]>> {
    let departures = |(window, &baseline): (&[f32], &f32)| {
        let is_complete = window.iter().all(|value| !value.is_nan());
        let [low, high] = [f32::min, f32::max].map(|extreme| window.iter().copied().reduce(extreme).unwrap_or(0.0));
        is_complete.then_some([(low - baseline).max(baseline - high).max(0.0), (window[0] - baseline).abs()])
    };
    values.windows(STEP_FRAMES).zip(baselines).map(departures).collect()
}

/// For each block of time, the largest of either kind.
fn block_peaks(departures: &[Option<[f32; 2]>]) -> [Vec<f32>; 2] {
    let known: Vec<_> = departures.iter().flatten().collect();
    let blocks = known.chunks(known.len().div_ceil(BLOCKS).clamp(STEP_BLOCK_FRAMES[0], STEP_BLOCK_FRAMES[1]));
    [0, 1].map(|which| blocks.clone().map(|block| block.iter().map(|peaks| peaks[which]).fold(0.0, f32::max)).collect())
}

/// The largest step that usually comes with a rare switch. The tail of the blocks would take it for an incident.
fn step_at_switches(departures: &[Option<[f32; 2]>], context: &FitContext<'_>) -> f32 {
    let usual_step = |rows: &Vec<usize>| {
        let mut steps: Vec<_> = rows.iter().filter_map(|&row| Some((*departures.get(row)?)?[0])).collect();
        (steps.len() >= MIN_SWITCHES).then(|| quantiles(&mut steps, [0.6])[0])
    };
    context.columns.columns.iter().filter_map(|column| usual_step(&column.rare_switches)).fold(0.0, f32::max)
}
