//! Dwell checks: a status keeps each value for a usual time and follows its sequence, and a measurement does not
//! freeze. A spell is an unbroken run of one value.

use levee_shared::{Dwell, Evidence, Form, StateLimits, When};

use super::{CheckKind, CheckLimits, LimitsByMargin};
use crate::models::consistency::calibrate::CalibratedCheck;
use crate::models::consistency::context::FitContext;
use crate::models::consistency::fitted::Fitted;
use crate::models::consistency::spec::CheckSpec;
use crate::models::consistency::statistics::{quantiles, runs};
use crate::models::consistency::tuning::{self, DRIFT_TOLERANT_MARGIN, MARGINS};

const MAX_STATES: usize = 16;
/// In frames: longer than any plant runs.
const UNLIMITED: f32 = 1e18;
/// In frames: each end of a spell is known to within one.
const SAMPLING_ERROR: f32 = 2.0;

pub(super) const KIND: CheckKind = CheckKind { specs, calibrate };

fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let varying = context.columns.columns.iter().enumerate().filter(|(_, column)| !column.is_constant);
    varying.map(|(signal, _)| CheckSpec::new(Form::Dwell, signal)).collect()
}

/// `None` where the history has too few spells to say how long they last.
fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<LimitsByMargin> {
    let signal = check.spec.target.signal;
    let column = &context.columns.columns[signal];
    let mut values = context.columns.recorded(signal, &context.data.frames);
    // A live feed may keep fewer digits than the history, and so repeat itself more.
    let step = column.resolution / column.gain;
    if !column.is_discrete && step > 1.01 * context.data.signals[signal].resolution {
        values.iter_mut().for_each(|value| *value = (*value / step).round() * step);
    }
    let history = if column.is_discrete { Dwells::of_status(&values) } else { Dwells::of_measurement(&values) }?;
    let min_margin = if context.steadiness.is_drift_tolerant(&check.spec) { DRIFT_TOLERANT_MARGIN } else { 0.0 };
    // Any value in the range of a status counts as one of its states.
    let width = if column.is_discrete { (column.range[1] - column.range[0]) * column.gain } else { column.resolution };
    Some(MARGINS.map(|margin| {
        let mut rule = Dwell { tolerance: width / 2.0, ..history.rule(margin.max(min_margin)) };
        for state in &mut rule.states {
            state.value = (state.value - column.shift) * column.gain + check.net.bias;
        }
        CheckLimits { evidence: Evidence::Dwell(rule), false_alarm_block: None }
    }))
}

/// A state that ends when a level reaches its set-point may last for any time, since after an upset the level has
/// further to go. The switching rule checks such a state instead.
pub fn unlimit_states_ended_by_set_points(checks: &mut [CalibratedCheck]) {
    let switches: Vec<_> =
        checks.iter().filter_map(|check| check.check.spec.gate).filter(|gate| gate.is_switching_rule()).collect();
    for CalibratedCheck { check, limits } in checks {
        for gate in switches.iter().filter(|gate| gate.signal == check.spec.target.signal) {
            let ends =
                |state: &&mut StateLimits| (state.value - check.net.bias > gate.above) == (gate.when == When::Stops);
            for at_margin in limits.iter_mut() {
                if let Evidence::Dwell(rule) = &mut at_margin.evidence {
                    rule.states.iter_mut().filter(ends).for_each(|state| state.max_frames = UNLIMITED);
                }
            }
        }
    }
}

/// What the history shows of a signal's spells.
struct Dwells {
    states: Vec<State>,
    /// For a measurement: its longest spell at any value that is not in `states`.
    longest_spell: Option<f32>,
}

#[derive(Default)]
struct State {
    value: f32,
    /// `None` if there are too few spells, their lengths vary too much, or the signal may rest at this value.
    spells: Option<SpellLengths>,
    /// The indices of the states that never followed this one.
    never_next: Vec<usize>,
}

#[derive(Clone, Copy)]
struct SpellLengths {
    count: usize,
    shortest: f32,
    median: f32,
    longest: f32,
}

impl Dwells {
    fn of_status(values: &[f32]) -> Option<Self> {
        let runs: Vec<_> = runs(values).collect();
        let mut codes: Vec<_> = runs.iter().map(|run| run.value).collect();
        codes.sort_by(f32::total_cmp);
        codes.dedup();
        if codes.len() > MAX_STATES {
            return None;
        }
        // A state that lasts only a frame can also fall between two, and would then seem skipped.
        let may_be_missed = runs.iter().any(|run| run.next.is_some() && run.frames < SAMPLING_ERROR);
        let mut states = Vec::new();
        for &value in &codes {
            let own: Vec<_> = runs.iter().filter(|run| run.value == value).collect();
            let mut lengths: Vec<_> = own.iter().filter(|run| run.next.is_some()).map(|run| run.frames).collect();
            let mut state = State { value, ..State::default() };
            if lengths.len() >= tuning::MIN_SPELLS {
                let [shortest, median] = quantiles(&mut lengths, [0.0, 0.5]);
                let longest = own.iter().map(|run| run.frames).fold(0.0, f32::max);
                // An irregular length depends on demand, and says nothing about faults.
                let is_regular = longest <= tuning::MAX_SPELL_SPREAD * median + SAMPLING_ERROR;
                state.spells = is_regular.then_some(SpellLengths { count: lengths.len(), shortest, median, longest });
                let never_follows = |code: f32| code != value && own.iter().all(|run| run.next != Some(code));
                state.never_next = (0..codes.len()).filter(|&at| !may_be_missed && never_follows(codes[at])).collect();
            }
            states.push(state);
        }
        let has_limits = states.iter().any(|state| state.spells.is_some() || !state.never_next.is_empty());
        has_limits.then_some(Self { states, longest_spell: None })
    }

    /// A measurement may rest at an end of its range, as a flow does at 0.
    fn of_measurement(values: &[f32]) -> Option<Self> {
        let ends = [f32::min, f32::max].into_iter().filter_map(|extreme| values.iter().copied().reduce(extreme));
        let resting: Vec<_> =
            ends.filter(|&end| runs(values).any(|run| run.value == end && run.frames > 1.0)).collect();
        let moving = runs(values).filter(|run| !resting.contains(&run.value));
        let (changes, longest) = moving.fold((0.0, 0.0), |(count, max), run| (count + 1.0, run.frames.max(max)));
        let states = resting.into_iter().map(|value| State { value, ..State::default() }).collect();
        // A set-point changes too seldom for the length of its spells to mean anything.
        let is_changing = changes >= frozen_after(longest, DRIFT_TOLERANT_MARGIN);
        is_changing.then_some(Self { states, longest_spell: Some(longest) })
    }

    fn rule(&self, margin: f32) -> Dwell {
        let limits = |state: &State| {
            let [min_frames, max_frames] = state.spells.map_or([0.0, UNLIMITED], |spells| spells.limits(margin));
            StateLimits { value: state.value, min_frames, max_frames, never_next: state.never_next.clone() }
        };
        let max_frames = self.longest_spell.map_or(UNLIMITED, |longest| frozen_after(longest, margin));
        Dwell { states: self.states.iter().map(limits).collect(), tolerance: 0.0, max_frames }
    }
}

impl SpellLengths {
    /// The least and most frames allowed. The log of a length is taken to have an exponential tail, which reaches the
    /// extreme of `count` spells in `ln(count)` tail lengths. The limits lie `2 + margin / 2` lengths further (tuned).
    fn limits(self, margin: f32) -> [f32; 2] {
        let beyond = |ratio: f32| ratio.powf((2.0 + margin / 2.0) / (self.count as f32).ln());
        let min = self.shortest / tuning::SHORT_SPELL_FACTOR / beyond(self.median / self.shortest);
        let max = self.longest * tuning::LONG_SPELL_FACTOR * beyond(self.longest / self.median);
        [min - SAMPLING_ERROR, (max + SAMPLING_ERROR).min(UNLIMITED)]
    }
}

fn frozen_after(longest_spell: f32, margin: f32) -> f32 {
    longest_spell * (tuning::FROZEN_FACTOR + margin / 2.0) + tuning::MIN_FROZEN_FRAMES
}
