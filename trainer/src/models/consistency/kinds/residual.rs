//! Limits for a range, relation or balance: a band from the residual's tails, and CUSUM and EWMA limits above the
//! largest values in the history. `docs/detector.md` has the equations, under "Thresholds".

use levee_shared::tuning::MAX_CUSUM_STEP;
use levee_shared::{Cusum, Drift, Evidence, Form, Gate, When};

use super::tails::{Averaging, Padding, ResidualShape};
use super::{CheckLimits, LimitsByMargin, drift};
use crate::models::consistency::context::FitContext;
use crate::models::consistency::fitted::{Fitted, Residuals};
use crate::models::consistency::spec::CheckSpec;
use crate::models::consistency::tuning::{self, BLOCKS, MARGINS};

/// `None` for a check that never ran, or whose signals were hardly ever present together.
pub fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<LimitsByMargin> {
    let residuals = check.residuals(context.columns);
    let minimum = if check.spec.other_signals().is_empty() { 1 } else { tuning::MIN_CALIBRATION_FRAMES };
    residuals.iter().nth(minimum - 1)?;
    let profile = ResidualProfile::new(check, &residuals, context);
    let rules = MARGINS.map(|margin| profile.rule(margin));
    let peaks = block_peaks(&rules, &residuals);
    Some(std::array::from_fn(|at| profile.cross_validate(rules[at], MARGINS[at], &peaks.map(|peaks| peaks[at]))))
}

/// The properties of one residual that do not depend on the margin.
struct ResidualProfile<'a> {
    spec: &'a CheckSpec,
    shape: ResidualShape,
    drift: Drift,
    /// The least padding of the band that the residual's drift calls for.
    drift_padding: f32,
    usual_range: f32,
    floor: f32,
    is_drift_tolerant: bool,
    is_loose: bool,
    /// The check is a measurement's range, with no gate, and the history is long enough to have shown that range.
    is_plain_range: bool,
}

impl<'a> ResidualProfile<'a> {
    fn new(check: &'a Fitted, residuals: &Residuals, context: &FitContext<'_>) -> Self {
        let (spec, steadiness) = (&check.spec, &context.steadiness);
        let (target, floor) = (&context.columns.columns[spec.target.signal], check.noise_floor(context.columns));
        let is_by_state = spec.gate.is_some_and(|gate| gate.when == When::On);
        let is_a_state = target.is_discrete || (target.has_two_states() && !is_by_state);
        let may_be_spurious = steadiness.reads_unsteady(spec) && !spec.other_signals().is_empty();
        let may_drift = !is_a_state && !target.is_idle;
        let trend = may_drift.then(|| drift::detrend(residuals, floor, may_be_spurious, &context.scales)).flatten();
        let averaging = match spec.form {
            Form::Balance => Averaging::Over(tuning::BALANCE_FRAMES as f32),
            _ if is_a_state => Averaging::Never,
            _ => Averaging::IfNoise,
        };
        let remainder = trend.as_ref().map_or(residuals, |trend| &trend.remainder);
        let shape = ResidualShape::new(&remainder.sampled(), floor, averaging, context.period);
        let usual_range = target.usual_range;
        let is_loose = spec.form == Form::Relation && shape.usual_width() > tuning::LOOSE_WIDTH * usual_range;
        let (drift, drift_padding) = trend.map_or((Drift::default(), 0.0), |trend| {
            let advisory_limit = trend.max_offset + tuning::ADVISORY_DISTANCE * usual_range;
            (Drift { advisory_limit, ..trend.drift }, tuning::DRIFT_PADDING * trend.max_offset)
        });
        let is_drift_tolerant =
            !drift.is_fixed() || steadiness.is_drift_tolerant(spec) || (steadiness.is_plant_unsteady && is_loose);
        let is_long_enough = context.columns.known_rows.len() >= context.scales.standing_delay as usize;
        let is_plain_range = spec.form == Form::Range && spec.gate.is_none() && !target.is_discrete && is_long_enough;
        Self { spec, shape, drift, drift_padding, usual_range, floor, is_drift_tolerant, is_loose, is_plain_range }
    }

    /// The bands at a margin, with no CUSUM limits yet.
    fn rule(&self, margin: f32) -> Cusum {
        let margin = if self.is_drift_tolerant { margin.max(tuning::DRIFT_TOLERANT_MARGIN) } else { margin };
        let ignores_small = self.is_drift_tolerant || (self.is_loose && margin >= tuning::LOOSE_RELATION_MARGIN);
        let min_departure = f32::from(ignores_small) * tuning::min_departure(margin) * self.usual_range;
        // A plain range can afford twice the padding, since the step check catches sudden changes inside it.
        let padding = if self.is_plain_range {
            let max = (tuning::MAX_RANGE_PADDING * self.usual_range).max(2.0 * self.floor);
            Padding { min: self.drift_padding.max(2.0 * min_departure), max }
        } else {
            Padding { min: self.drift_padding.max(min_departure), max: f32::MAX }
        };
        Cusum { drift: self.drift, ..self.shape.rule(margin, padding) }
    }

    /// The limits that the whole history sets, and the first block that exceeds the limits that the others set.
    fn cross_validate(&self, rule: Cusum, margin: f32, peaks: &[Peak; BLOCKS]) -> CheckLimits {
        let without = |held_out: usize| {
            let others = (0..BLOCKS).filter(|&block| block != held_out).map(|block| peaks[block]);
            self.with_limits(rule, margin, others.fold(Peak::default(), Peak::max))
        };
        let false_alarm_block = (0..BLOCKS).find(|&block| peaks[block].exceeds(without(block)));
        CheckLimits { evidence: Evidence::Cumulative(without(BLOCKS)), false_alarm_block }
    }

    /// The rule with limits that `peak` stays well under.
    fn with_limits(&self, rule: Cusum, margin: f32, peak: Peak) -> Cusum {
        let is_switching_rule = self.spec.gate.is_some_and(Gate::is_switching_rule);
        let persistence = if is_switching_rule { 0.0 } else { self.persistence(margin) };
        let minimum = if is_switching_rule { tuning::MIN_SWITCH_THRESHOLD } else { tuning::MIN_THRESHOLD };
        let threshold = minimum + (tuning::CUSUM_FACTOR * peak.sum).max(MAX_CUSUM_STEP * persistence);
        let outlier_step = match self.spec.inputs.iter().map(|input| input.max_lag()).max() {
            // Through a long lag, one outlier would come back as a second alarm after the first has cleared.
            Some(3..) => MAX_CUSUM_STEP,
            _ if persistence > 0.0 => (threshold / (persistence / 2.0 + 1.0)).max(MAX_CUSUM_STEP),
            // Signals are sampled at slightly different moments, so a relation waits for a second frame.
            Some(_) => threshold,
            None => threshold + MAX_CUSUM_STEP,
        };
        Cusum {
            threshold,
            outlier_limit: tuning::OUTLIER_FACTOR * peak.excess + tuning::MIN_OUTLIER_LIMIT,
            outlier_step,
            ewma_limit: rule.ewma_limit.max(tuning::EWMA_FACTOR * peak.ewma),
            ..rule
        }
    }

    /// The frames, beyond the usual two, for which a departure must last before the check fails.
    fn persistence(&self, margin: f32) -> f32 {
        let between_signals = f32::from(!self.spec.other_signals().is_empty());
        let by_margin =
            between_signals * tuning::PERSISTENCE_PER_MARGIN * (margin - tuning::PERSISTENT_MARGIN).max(0.0);
        by_margin.max(f32::from(self.is_drift_tolerant) * tuning::DRIFT_TOLERANT_PERSISTENCE)
    }
}

/// The highest CUSUM, excess over the band, and magnitude of the EWMA in a block of time.
#[derive(Clone, Copy, Default)]
struct Peak {
    sum: f32,
    excess: f32,
    ewma: f32,
}

impl Peak {
    fn max(self, other: Self) -> Self {
        let max = |a: f32, b: f32| if b > a { b } else { a };
        let Self { sum, excess, ewma } = other;
        Self { sum: max(self.sum, sum), excess: max(self.excess, excess), ewma: max(self.ewma, ewma) }
    }

    fn exceeds(self, rule: Cusum) -> bool {
        let is_outlier = self.excess > rule.outlier_limit && rule.outlier_step >= rule.threshold;
        self.sum > rule.threshold || is_outlier || self.ewma > rule.ewma_limit
    }
}

/// Each block's peaks at each margin. All margins share one pass, so that the CPU can overlap their updates.
fn block_peaks(rules: &[Cusum; MARGINS.len()], residuals: &Residuals) -> [[Peak; MARGINS.len()]; BLOCKS] {
    // A drift-tolerant check has the same rule at all its lowest margins, so only the last of them is run.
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
                peaks[margin] = peaks[margin].max(Peak { sum: state.sum, excess, ewma: state.mean.abs() });
            }
            next_row = row + 1;
        }
        let lowest = peaks[first];
        peaks[..first].fill(lowest);
    }
    peaks
}
