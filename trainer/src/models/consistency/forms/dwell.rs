//! A signal keeps each value for a usual time: a status follows its sequence, and a measurement does not freeze.

use levee_shared::{Dwell, Evidence, Form, StateLimits, When};

use super::{CheckKind, Ladder, Rung};
use crate::models::consistency::calibrate::CalibratedCheck;
use crate::models::consistency::context::FitContext;
use crate::models::consistency::fitted::Fitted;
use crate::models::consistency::spec::CheckSpec;
use crate::models::consistency::statistics::{quantiles, runs};
use crate::models::consistency::tuning::{
    FROZEN_FACTOR, LONG_SPELL_FACTOR, MARGINS, MAX_SPELL_SPREAD, MIN_FROZEN_FRAMES, MIN_SPELLS, SHORT_SPELL_FACTOR,
    SOFT_MARGIN,
};

const MAX_STATES: usize = 16;
/// In frames: longer than any plant runs.
const UNLIMITED: f32 = 1e18;
/// In frames: each end of a spell is known to within one.
const SAMPLING_ERROR: f32 = 2.0;

pub(super) const KIND: CheckKind = CheckKind { specs, calibrate };

fn specs(context: &FitContext<'_>) -> Vec<CheckSpec> {
    let varying = context.columns.columns.iter().enumerate().filter(|(_, column)| !column.is_constant);
    varying.map(|(signal, _)| CheckSpec { form: Form::Dwell, ..CheckSpec::range(signal, None) }).collect()
}

/// `None` where the history has too few spells to say how long they last.
fn calibrate(check: &Fitted, context: &FitContext<'_>) -> Option<Ladder> {
    let signal = check.spec.target.signal;
    let column = &context.columns.columns[signal];
    let mut values = context.columns.recorded(signal, &context.data.frames);
    // A live feed may keep fewer digits than the history, and so repeat itself more.
    let step = column.step / column.gain;
    if !column.is_discrete && step > 1.01 * context.data.signals[signal].resolution {
        values.iter_mut().for_each(|value| *value = (*value / step).round() * step);
    }
    let habits = if column.is_discrete { Habits::of_status(&values) } else { Habits::of_measurement(&values) }?;
    let least_margin = if context.steadiness.is_soft(&check.spec) { SOFT_MARGIN } else { 0.0 };
    // Any value in the range of a status is one of its states.
    let resolution = if column.is_discrete { (column.range[1] - column.range[0]) * column.gain } else { column.step };
    Some(MARGINS.map(|margin| {
        let mut rule = Dwell { tolerance: resolution / 2.0, ..habits.rule(margin.max(least_margin)) };
        rule.states
            .iter_mut()
            .for_each(|state| state.value = (state.value - column.shift) * column.gain + check.net.bias);
        Rung { evidence: Evidence::Dwell(rule), surprise: None }
    }))
}

/// A state that ends when a level reaches its set-point may last for any time: after an upset the level has further
/// to go, and that is the plant recovering. The rule about that switch watches the state instead.
pub fn leave_ends_to_set_points(checks: &mut [CalibratedCheck]) {
    let switches: Vec<_> =
        checks.iter().filter_map(|check| check.check.spec.gate).filter(|gate| gate.is_about_switching()).collect();
    for CalibratedCheck { check, ladder } in checks {
        for gate in switches.iter().filter(|gate| gate.signal == check.spec.target.signal) {
            let ends =
                |state: &&mut StateLimits| (state.value - check.net.bias > gate.above) == (gate.when == When::Stops);
            for rung in ladder.iter_mut() {
                if let Evidence::Dwell(rule) = &mut rung.evidence {
                    rule.states.iter_mut().filter(ends).for_each(|state| state.max_frames = UNLIMITED);
                }
            }
        }
    }
}

/// What the history shows of a signal's spells.
struct Habits {
    states: Vec<State>,
    /// The longest stillness at any other value, for a measurement.
    stillness: Option<f32>,
}

#[derive(Default)]
struct State {
    value: f32,
    /// `None` if the history has too few, they vary too much, or the signal may rest there.
    spells: Option<Spells>,
    never_next: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Spells {
    count: usize,
    shortest: f32,
    median: f32,
    longest: f32,
}

impl Habits {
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
        let state = |&value: &f32| {
            let runs = runs.iter().filter(|run| run.value == value);
            let mut whole: Vec<_> = runs.clone().filter(|run| run.next.is_some()).map(|run| run.frames).collect();
            if whole.len() < MIN_SPELLS {
                return State { value, ..State::default() };
            }
            let [shortest, median] = quantiles(&mut whole, [0.0, 0.5]);
            let longest = runs.clone().map(|run| run.frames).fold(0.0, f32::max);
            let is_never_next = |&next: &usize| !may_be_missed && runs.clone().all(|run| run.next != Some(codes[next]));
            State {
                value,
                // A state that lasts as long as demand has it last says nothing by its length.
                spells: (longest <= MAX_SPELL_SPREAD * median + SAMPLING_ERROR).then_some(Spells {
                    count: whole.len(),
                    shortest,
                    median,
                    longest,
                }),
                never_next: (0..codes.len()).filter(|&next| codes[next] != value).filter(is_never_next).collect(),
            }
        };
        let states: Vec<_> = codes.iter().map(state).collect();
        states
            .iter()
            .any(|state| state.spells.is_some() || !state.never_next.is_empty())
            .then_some(Self { states, stillness: None })
    }

    /// A measurement may rest at an end of its range, as a flow does at 0.
    fn of_measurement(values: &[f32]) -> Option<Self> {
        let ends = [f32::min, f32::max].into_iter().filter_map(|extreme| values.iter().copied().reduce(extreme));
        let resting: Vec<_> =
            ends.filter(|&end| runs(values).any(|run| run.value == end && run.frames > 1.0)).collect();
        let moving = runs(values).filter(|run| !resting.contains(&run.value));
        let (changes, stillness) =
            moving.fold((0.0, 0.0), |(count, longest), run| (count + 1.0, run.frames.max(longest)));
        let states = resting.into_iter().map(|value| State { value, ..State::default() }).collect();
        // A set-point changes too seldom for its stillness to mean anything.
        (changes >= frozen_after(stillness, SOFT_MARGIN)).then_some(Self { states, stillness: Some(stillness) })
    }

    fn rule(&self, margin: f32) -> Dwell {
        let limits = |state: &State| {
            let [min_frames, max_frames] = state.spells.map_or([0.0, UNLIMITED], |spells| spells.limits(margin));
            StateLimits { value: state.value, min_frames, max_frames, never_next: state.never_next.clone() }
        };
        let max_frames = self.stillness.map_or(UNLIMITED, |stillness| frozen_after(stillness, margin));
        Dwell { states: self.states.iter().map(limits).collect(), tolerance: 0.0, max_frames }
    }
}

impl Spells {
    /// The logarithm of a length is taken to have an exponential tail, which reaches the extreme of `count` spells
    /// in about `ln(count)` tail lengths.
    fn limits(self, margin: f32) -> [f32; 2] {
        let beyond = |ratio: f32| ratio.powf((2.0 + margin / 2.0) / (self.count as f32).ln());
        [
            self.shortest / SHORT_SPELL_FACTOR / beyond(self.median / self.shortest) - SAMPLING_ERROR,
            (self.longest * LONG_SPELL_FACTOR * beyond(self.longest / self.median) + SAMPLING_ERROR).min(UNLIMITED),
        ]
    }
}

fn frozen_after(stillness: f32, margin: f32) -> f32 {
    stillness * (FROZEN_FACTOR + margin / 2.0) + MIN_FROZEN_FRAMES
}
