//! Limits for a range or a relation: a band from the residual's tails, and thresholds above its worst moments.

use levee_shared::tuning::MAX_CUSUM_STEP;
use levee_shared::{Cusum, Drift, Evidence, Form, Gate, When};

use super::drift::{self, Followed};
use super::tails::{Averaging, Room, Shape};
use super::{Ladder, Rung};
use crate::models::consistency::context::FitContext;
use crate::models::consistency::fitted::{Fitted, Residuals};
use crate::models::consistency::spec::CheckSpec;
use crate::models::consistency::tuning::{
    ADVISORY_ROOM, BALANCE_FRAMES, BLOCKS, DRIFT_ROOM, EWMA_FACTOR, LOOSE_WIDTH, MARGINS, MATERIAL_MARGIN,
    MAX_RANGE_ROOM, MIN_CALIBRATION_FRAMES, MIN_OUTLIER_LIMIT, MIN_SWITCH_THRESHOLD, MIN_THRESHOLD, OUTLIER_FACTOR,
    PERSISTENCE_PER_MARGIN, PERSISTENT_MARGIN, SOFT_MARGIN, SOFT_PERSISTENCE, SUM_FACTOR, material_departure,
};

/// `None` for a check whose signals were hardly ever there together.
pub fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<Ladder> {
    let residuals = check.residuals(context.columns);
    let least = if check.spec.witnesses().is_empty() { 1 } else { MIN_CALIBRATION_FRAMES };
    residuals.iter().nth(least - 1)?;
    let profile = Profile::new(check, &residuals, context);
    let rules = MARGINS.map(|margin| profile.rule(margin));
    let peaks = block_peaks(&rules, &residuals);
    Some(std::array::from_fn(|rung| profile.rung(rules[rung], MARGINS[rung], &peaks.map(|peaks| peaks[rung]))))
}

/// What the history says of one residual.
struct Profile<'a> {
    spec: &'a CheckSpec,
    shape: Shape,
    drift: Drift,
    /// The room that its drift alone calls for.
    drift_room: f32,
    usual_range: f32,
    floor: f32,
    is_soft: bool,
    is_loose: bool,
    /// It is the range of a measurement, with no gate, and the history is long enough to have shown that range.
    is_own_range: bool,
}

impl<'a> Profile<'a> {
    fn new(check: &'a Fitted, residuals: &Residuals, context: &FitContext<'_>) -> Self {
        let (spec, steadiness) = (&check.spec, &context.steadiness);
        let (target, floor) = (&context.columns.columns[spec.target.signal], check.floor(context.columns));
        let is_by_state = spec.gate.is_some_and(|gate| gate.when == When::On);
        let is_a_state = target.is_discrete || (target.divide.is_some() && !is_by_state);
        let is_suspect = steadiness.reads_unsteady(spec) && !spec.witnesses().is_empty();
        let may_drift = !is_a_state && !target.is_idle;
        let followed = may_drift.then(|| drift::follow(residuals, floor, is_suspect, &context.scales)).flatten();
        let averaging = match spec.form {
            Form::Balance => Averaging::Over(BALANCE_FRAMES as f32),
            _ if is_a_state => Averaging::Never,
            _ => Averaging::IfNoise,
        };
        let departures = followed.as_ref().map_or(residuals, |followed| &followed.departures);
        let shape = Shape::new(&departures.sampled(), floor, averaging, context.period);
        let is_loose = spec.form == Form::Relation && shape.usual_width() > LOOSE_WIDTH * target.usual_range;
        let (drift, peak) = followed.map_or((Drift::default(), 0.0), |Followed { drift, peak, .. }| {
            (Drift { advisory_limit: peak + ADVISORY_ROOM * target.usual_range, ..drift }, peak)
        });
        Self {
            spec,
            shape,
            drift,
            drift_room: DRIFT_ROOM * peak,
            usual_range: target.usual_range,
            floor,
            is_soft: !drift.is_fixed() || steadiness.is_soft(spec) || (steadiness.is_plant_unsteady && is_loose),
            is_loose,
            is_own_range: spec.form == Form::Range
                && spec.gate.is_none()
                && !target.is_discrete
                && context.columns.known_rows.len() >= context.scales.patience as usize,
        }
    }

    /// The bands at a margin, with no limits on the sum yet.
    fn rule(&self, margin: f32) -> Cusum {
        let margin = if self.is_soft { margin.max(SOFT_MARGIN) } else { margin };
        let is_material = self.is_soft || (self.is_loose && margin >= MATERIAL_MARGIN);
        let material = f32::from(is_material) * material_departure(margin) * self.usual_range;
        // A range spans all that the plant does, and the step check has the sudden changes inside it.
        let room = if self.is_own_range {
            Room {
                min: self.drift_room.max(2.0 * material),
                max: (MAX_RANGE_ROOM * self.usual_range).max(2.0 * self.floor),
            }
        } else {
            Room { min: self.drift_room.max(material), max: f32::MAX }
        };
        Cusum { drift: self.drift, ..self.shape.rule(margin, room) }
    }

    fn rung(&self, rule: Cusum, margin: f32, peaks: &[Peak; BLOCKS]) -> Rung {
        let without = |held_out: usize| {
            let others = (0..BLOCKS).filter(|&block| block != held_out).map(|block| peaks[block]);
            self.limit(rule, margin, others.fold(Peak::default(), Peak::max))
        };
        let surprise = (0..BLOCKS).find(|&block| peaks[block].breaks(without(block)));
        Rung { evidence: Evidence::Cumulative(without(BLOCKS)), surprise }
    }

    /// The rule with limits that `peak` stays well under.
    fn limit(&self, rule: Cusum, margin: f32, peak: Peak) -> Cusum {
        let is_about_switching = self.spec.gate.is_some_and(Gate::is_about_switching);
        let persistence = if is_about_switching { 0.0 } else { self.persistence(margin) };
        let least = if is_about_switching { MIN_SWITCH_THRESHOLD } else { MIN_THRESHOLD };
        let threshold = least + (SUM_FACTOR * peak.sum).max(MAX_CUSUM_STEP * persistence);
        let outlier_step = match self.spec.inputs.iter().map(|input| input.reach()).max() {
            // Through a long lag, one wild value would come back as a second alarm after the first has cleared.
            Some(3..) => MAX_CUSUM_STEP,
            _ if persistence > 0.0 => (threshold / (persistence / 2.0 + 1.0)).max(MAX_CUSUM_STEP),
            // Signals are sampled at slightly different moments, so a relation waits for a second frame.
            Some(_) => threshold,
            None => threshold + MAX_CUSUM_STEP,
        };
        Cusum {
            threshold,
            outlier_limit: OUTLIER_FACTOR * peak.excess + MIN_OUTLIER_LIMIT,
            outlier_step,
            ewma_limit: rule.ewma_limit.max(EWMA_FACTOR * peak.mean),
            ..rule
        }
    }

    /// The frames for which the check has to fail beyond the usual two.
    fn persistence(&self, margin: f32) -> f32 {
        let between_signals = f32::from(!self.spec.witnesses().is_empty());
        let by_margin = between_signals * PERSISTENCE_PER_MARGIN * (margin - PERSISTENT_MARGIN).max(0.0);
        by_margin.max(f32::from(self.is_soft) * SOFT_PERSISTENCE)
    }
}

/// The worst of a stretch of history.
#[derive(Clone, Copy, Default)]
struct Peak {
    sum: f32,
    excess: f32,
    mean: f32,
}

impl Peak {
    fn max(self, other: Self) -> Self {
        let higher = |a: f32, b: f32| if b > a { b } else { a };
        Self {
            sum: higher(self.sum, other.sum),
            excess: higher(self.excess, other.excess),
            mean: higher(self.mean, other.mean),
        }
    }

    fn breaks(self, rule: Cusum) -> bool {
        let is_outlier = self.excess > rule.outlier_limit && rule.outlier_step >= rule.threshold;
        self.sum > rule.threshold || is_outlier || self.mean > rule.ewma_limit
    }
}

/// All margins in one pass, in which their sums overlap instead of each waiting on its own last step.
fn block_peaks(rules: &[Cusum; MARGINS.len()], residuals: &Residuals) -> [[Peak; MARGINS.len()]; BLOCKS] {
    // A soft check has the same rule at its lowest margins.
    let first = rules.iter().rposition(|rule| *rule == rules[0]).unwrap_or(0);
    let (unlimited, is_fixed) = (rules.map(|rule| Cusum { ewma_limit: 1.0, ..rule }), rules[0].drift.is_fixed());
    let (mut peaks, mut states) = ([[Peak::default(); MARGINS.len()]; BLOCKS], rules.map(|rule| rule.start()));
    let (block_length, mut next_row) = (residuals.values.len().div_ceil(BLOCKS), 0);
    for (block, peaks) in peaks.iter_mut().enumerate() {
        for (row, residual, gated) in residuals.within(block * block_length..(block + 1) * block_length) {
            for margin in first..MARGINS.len() {
                let (rule, state) = (&unlimited[margin], &mut states[margin]);
                if row > next_row {
                    rule.idle(state, (row - next_row) as f32);
                }
                let excess = match is_fixed {
                    true => rule.accumulate(state, residual, rule.band(gated)),
                    false => rule.observe(state, residual, gated),
                };
                peaks[margin] = peaks[margin].max(Peak { sum: state.sum, excess, mean: state.mean.abs() });
            }
            next_row = row + 1;
        }
        let lowest = peaks[first];
        peaks[..first].fill(lowest);
    }
    peaks
}
