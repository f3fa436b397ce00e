//! Tracks an *excursion*: one check's failure, from its first frame until it is forgotten.
//!
//! A failure that lasts, or keeps returning, goes *standing*: the check gets a second band around the residual's new
//! level, and its evidence becomes `min(trained band's, new band's)`, so that it fails only on a further change. This
//! depends only on the check's own outputs, so an attacker cannot hasten it without one of the check's signals.
//!
//! A *departure* is `output − band centre − baseline`. A *pause* is a run of frames in which the trained check passes.

mod new_level;

use serde::{Deserialize, Serialize};

use self::new_level::{NewLevel, Plateau, Span};
use crate::tuning::{
    MAX_DEPARTURE, PATIENCE_PER_PAUSE, RECURRENCE_SPEEDUP, RELATION_RETURNS, RETURN_TOLERANCE, SENSOR_RETURNS,
    STANDING_PAUSES, SUDDEN_FACTOR,
};
use crate::{AlarmRule, Check, Cusum, EvidenceState, Form, fails};

/// A check's output in one frame, and whether its second band applies.
#[derive(Clone, Copy)]
pub(crate) struct CheckOutput {
    pub output: f32,
    pub is_gated: bool,
}

/// The excursions that are under way or still remembered, in the order of their checks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Excursions(pub Vec<Excursion>);

impl Excursions {
    pub fn get(&self, check: usize) -> Option<&Excursion> {
        self.position(check).ok().map(|position| &self.0[position])
    }

    pub fn is_standing(&self, check: usize) -> bool {
        self.get(check).is_some_and(|excursion| excursion.is_standing)
    }

    pub fn failing(&self) -> impl Iterator<Item = &Excursion> {
        self.0.iter().filter(|excursion| excursion.is_failing())
    }

    /// The check's excursion, which begins now unless it has one.
    pub fn begin(&mut self, check: usize) -> &mut Excursion {
        let position = self.position(check).unwrap_or_else(|position| {
            self.0.insert(position, Excursion { check, ..Excursion::default() });
            position
        });
        &mut self.0[position]
    }

    pub fn forget(&mut self, check: usize) {
        if let Ok(position) = self.position(check) {
            self.0.remove(position);
        }
    }

    fn position(&self, check: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&check, |excursion| excursion.check)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Excursion {
    pub check: usize,
    /// Above 1 while the check fails in a way that is not standing.
    pub level: f32,
    pub is_standing: bool,
    /// The failure is on one sensor and intermittent, so a pause does not mean that its cause has ended.
    pub is_erratic: bool,
    /// One sensor left its usual values abruptly, which suggests a fault of its own rather than a knock-on effect.
    pub is_sudden: bool,
    /// In the latest frame the check went standing, or did so again at a further level.
    pub has_restarted: bool,
    /// In the latest frame the residual left the level at which it had been failing.
    pub has_moved: bool,
    /// The latest departure is over `LEAP_FACTOR` times the level at which the check had been failing.
    pub has_leapt: bool,
    /// The check has not run, and is presumed to fail because an alarm that was taken over suspects this signal.
    pub presumed_for: Option<usize>,
    /// Its standing alarm was accepted. The check stays standing with no alarm, until it fails again or its cause ends.
    pub is_accepted: bool,
    has_stood: bool,
    /// Frames since the failure began, or last returned after a pause.
    age: u32,
    returns: u32,
    wrong_switches: u32,
    /// Failing frames since the excursion began or last went standing. A recurring failure's frames count extra.
    failed_frames: u32,
    /// The length of the present pause in frames, and of the longest before it.
    pause: u32,
    longest_pause: u32,
    /// The departures from which the next new level will be taken.
    seen: Option<Span>,
    new_level: Option<NewLevel>,
    plateau: Plateau,
    /// The cap on the baseline's variance. Without one, the band would widen until time alone ended the failure.
    max_variance: f32,
}

impl Excursion {
    pub fn is_failing(&self) -> bool {
        fails(self.level)
    }

    /// Whether the check fails by its trained limits, whether or not it is standing.
    pub fn is_deviating(&self) -> bool {
        self.pause == 0
    }

    /// For a switching rule: whether the last two switches were both wrong.
    pub fn has_repeated(&self) -> bool {
        self.wrong_switches > 1
    }

    /// For a switching rule: whether the last switch was wrong, so that the cause may still be present.
    pub fn awaits_switch(&self, rule: &AlarmRule) -> bool {
        self.wrong_switches > 0 && self.pause <= rule.standing_memory
    }

    /// Whether the check failed recently enough for another failure to have the same cause.
    pub fn is_recent(&self, rule: &AlarmRule) -> bool {
        self.pause <= rule.memory || self.awaits_switch(rule)
    }

    pub fn is_forgotten(&self, check: &Check, rule: &AlarmRule) -> bool {
        let between_switches = check.hold.unwrap_or(0).saturating_mul(STANDING_PAUSES);
        let memory = if self.has_stood { rule.standing_memory } else { rule.memory };
        !self.is_standing && !self.awaits_switch(rule) && self.pause > memory.max(between_switches)
    }

    /// Skips a frame in which the check could not run. No timer advances, just as for a frame that never came, so an
    /// attacker gains nothing by filling a gap with frames of their own.
    pub fn idle(&mut self) {
        (self.has_restarted, self.has_moved) = (false, false);
    }

    /// Advances by a frame in which the check ran. `state` already includes that frame's output.
    pub fn step(&mut self, check: &Check, rule: &AlarmRule, state: &mut EvidenceState, sample: CheckOutput) {
        let was_failing = self.is_failing();
        self.presumed_for = None;
        self.count_pauses(check, rule, fails(state.level));
        if sample.is_gated && check.hold.is_some() {
            self.wrong_switches = if self.is_deviating() { self.wrong_switches.saturating_add(1) } else { 0 };
        }
        let cusum = check.evidence.cusum();
        let departure = cusum.and_then(|cusum| departure(cusum, state, sample));
        let further = self.new_level.as_mut().map_or(0.0, |new_level| new_level.observe(departure));
        self.level = if self.is_standing { state.level.min(further) } else { state.level };

        self.is_accepted &= self.is_standing && !self.is_failing();
        (self.has_restarted, self.has_moved) = (false, false);
        if let Some((cusum, departure)) = cusum.zip(departure).filter(|_| self.is_failing()) {
            if !was_failing {
                self.is_sudden = is_sudden(check, cusum, departure);
                self.plateau = Plateau::default();
            }
            if !was_failing && !self.is_standing {
                let beyond_band = (departure.abs() - cusum.band(sample.is_gated).width() / 2.0).max(0.0);
                self.max_variance = state.cusum.variance.max((RETURN_TOLERANCE * beyond_band).powi(2));
            }
            self.has_leapt = self.plateau.is_far_exceeded_by(departure);
            self.has_moved = self.plateau.has_moved(departure, cusum);
        }
        if self.is_deviating() {
            state.cusum.variance = state.cusum.variance.min(self.max_variance);
        }
        if let Some(patience) = check.patience.filter(|_| self.is_failing()) {
            self.count_failure(check, patience, departure);
        }
        let off_delay = if self.is_erratic { rule.erratic_off_delay } else { rule.standing_off_delay };
        self.is_standing &= self.pause <= off_delay.max(STANDING_PAUSES.saturating_mul(self.longest_pause));
    }

    fn count_pauses(&mut self, check: &Check, rule: &AlarmRule, is_deviating: bool) {
        if is_deviating {
            // A pause that is short, or short compared with the failure before it, is flicker and not a return.
            let max_flicker = match check.patience {
                Some(patience) if check.is_on_one_signal() => patience / PATIENCE_PER_PAUSE,
                _ => rule.relation_off_delays[0],
            };
            let length = self.age.saturating_sub(self.pause);
            if self.pause > max_flicker.max(rule.off_delay).max(length / STANDING_PAUSES) {
                (self.returns, self.age) = (self.returns.saturating_add(1), 0);
            }
            let is_same_cause = self.pause <= rule.memory || check.is_on_one_signal();
            self.longest_pause = if is_same_cause { self.longest_pause.max(self.pause) } else { 0 };
        }
        self.pause = if is_deviating { 0 } else { self.pause.saturating_add(1) };
        self.age = self.age.saturating_add(1);
    }

    fn count_failure(&mut self, check: &Check, patience: u32, departure: Option<f32>) {
        // The new level is estimated from the second half of the failure, after the transient.
        if self.failed_frames == patience / 2 && self.returns == 0 {
            self.seen = None;
        }
        self.seen = departure.map(|departure| Span::at(departure).union(self.seen)).or(self.seen);
        let max_returns = if check.is_on_one_signal() { SENSOR_RETURNS } else { RELATION_RETURNS };
        let keeps_returning = !self.has_stood && self.returns >= max_returns;
        let has_recurred = self.has_stood && !self.is_standing;
        self.is_erratic |= check.is_on_one_signal() && (keeps_returning || has_recurred);
        let weight = if has_recurred || self.is_erratic { RECURRENCE_SPEEDUP } else { 1 };
        self.failed_frames = self.failed_frames.saturating_add(weight);
        if self.failed_frames >= patience || keeps_returning {
            self.go_standing(check, patience);
        }
    }

    fn go_standing(&mut self, check: &Check, patience: u32) {
        let before = self.new_level.as_ref().map(NewLevel::span);
        let span = self.seen.take().map(|seen| seen.union(before)).or(before);
        if let Some((cusum, span)) = check.evidence.cusum().zip(span) {
            self.new_level = Some(NewLevel::around(span, cusum, patience));
        }
        (self.is_standing, self.has_stood, self.has_restarted) = (true, true, true);
        self.failed_frames = 0;
    }
}

/// The residual's departure; `None` if the residual is inside the trained band and the EWMA is within its limit.
fn departure(cusum: &Cusum, state: &EvidenceState, sample: CheckOutput) -> Option<f32> {
    let band = cusum.band(sample.is_gated);
    let is_biased = state.cusum.mean.abs() > cusum.ewma_limit;
    let is_back = band.excess(state.cusum.without_drift(sample.output, band)) <= 0.0 && !is_biased;
    let departure = sample.output - band.centre - state.cusum.baseline;
    // A NaN output means that the model overflowed.
    (!is_back).then(|| if departure.is_nan() { MAX_DEPARTURE } else { departure.clamp(-MAX_DEPARTURE, MAX_DEPARTURE) })
}

fn is_sudden(check: &Check, cusum: &Cusum, departure: f32) -> bool {
    let band = cusum.band(false);
    let edge = band.edges[usize::from(departure > 0.0)] - band.centre;
    match check.form {
        Form::Step => true,
        Form::Range | Form::Idle => check.is_on_one_signal() && departure / edge > SUDDEN_FACTOR,
        Form::Relation | Form::Balance | Form::Dwell | Form::Rule => false,
    }
}
