//! One check's failure, from its first frame until it is forgotten.
//!
//! A failure that lasts, or keeps returning, goes *standing*: the check goes on from where the residual now is, and
//! fails only on a further change. All of this depends on the check's own outputs alone, so no attacker can hasten it
//! without holding one of the check's signals.

mod new_level;

use serde::{Deserialize, Serialize};

use self::new_level::{NewLevel, Plateau, Span};
use crate::tuning::{
    MAX_DEPARTURE, PATIENCE_PER_PAUSE, RELAPSE_PACE, RELATION_RETURNS, RETURN_TOLERANCE, SENSOR_RETURNS,
    STANDING_PAUSES, SUDDEN_EDGES,
};
use crate::{AlarmRule, Check, Cusum, EvidenceState, Form, fails};

/// What a check made of one frame.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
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
    /// It is one sensor's, and comes and goes, so that a quiet spell does not mean that its cause has ended.
    pub is_erratic: bool,
    /// One sensor left its usual values abruptly, as in a fault of its own and not in the wake of another.
    pub is_sudden: bool,
    /// In the latest frame it went standing, or did so again at a further level.
    pub has_restarted: bool,
    /// In the latest frame the residual left the level at which it had been failing.
    pub has_moved: bool,
    /// It did so for one that is many times as far out.
    pub has_leapt: bool,
    /// The check has not run, and is presumed to fail because an alarm that was taken over suspects this signal.
    pub presumed_for: Option<usize>,
    /// Its alarm was accepted while it stood. It stands on in silence, until it fails again or its cause ends.
    pub is_accepted: bool,
    has_stood: bool,
    /// Frames since it began, or last came back.
    age: u32,
    returns: u32,
    wrong_switches: u32,
    /// Since it began, or last went standing.
    failed_frames: u32,
    /// For how long the residual has been back where training saw it, and the longest such pause before.
    pause: u32,
    longest_pause: u32,
    /// The departures from which the next new level will be taken.
    seen: Option<Span>,
    new_level: Option<NewLevel>,
    plateau: Plateau,
    /// How far the doubt about its baseline may grow. Without a bound, time alone would end the failure.
    max_variance: f32,
}

impl Excursion {
    pub fn is_failing(&self) -> bool {
        fails(self.level)
    }

    /// Whether the residual is not where training saw it, be that standing or not.
    pub fn is_away(&self) -> bool {
        self.pause == 0
    }

    /// For a rule about switching: whether the last two switches were both wrong.
    pub fn has_repeated(&self) -> bool {
        self.wrong_switches > 1
    }

    /// For a rule about switching: the last switch was wrong, so its cause may well be there still.
    pub fn awaits_switch(&self, rule: &AlarmRule) -> bool {
        self.wrong_switches > 0 && self.pause <= rule.standing_memory
    }

    /// Whether it failed lately enough for another failure to have the same cause.
    pub fn is_recent(&self, rule: &AlarmRule) -> bool {
        self.pause <= rule.memory || self.awaits_switch(rule)
    }

    pub fn is_forgotten(&self, check: &Check, rule: &AlarmRule) -> bool {
        let between_switches = check.hold.unwrap_or(0).saturating_mul(STANDING_PAUSES);
        let memory = if self.has_stood { rule.standing_memory } else { rule.memory };
        !self.is_standing && !self.awaits_switch(rule) && self.pause > memory.max(between_switches)
    }

    /// Lets a frame pass in which the check could not run. It counts for nothing, as one that never came does,
    /// so that an attacker who fills a gap with frames of its own runs no clock down.
    pub fn idle(&mut self) {
        (self.has_restarted, self.has_moved) = (false, false);
    }

    /// Takes the check's state after a frame in which it ran.
    pub fn step(&mut self, check: &Check, rule: &AlarmRule, state: &mut EvidenceState, sample: Sample) {
        let was_failing = self.is_failing();
        let level = state.level;
        self.presumed_for = None;
        self.count_pauses(check, rule, fails(level));
        if sample.is_gated && check.hold.is_some() {
            self.wrong_switches = if self.is_away() { self.wrong_switches.saturating_add(1) } else { 0 };
        }
        let cusum = check.evidence.cusum();
        let departure = cusum.and_then(|cusum| departure(cusum, state, sample));
        let further = self.new_level.as_mut().map_or(0.0, |new_level| new_level.observe(departure));
        self.level = if self.is_standing { level.min(further) } else { level };

        self.is_accepted &= self.is_standing && !self.is_failing();
        (self.has_restarted, self.has_moved) = (false, false);
        if let Some((cusum, departure)) = cusum.zip(departure).filter(|_| self.is_failing()) {
            if !was_failing {
                (self.is_sudden, self.plateau) = (is_sudden(check, cusum, departure), Plateau::default());
            }
            if !was_failing && !self.is_standing {
                let beyond_band = (departure.abs() - cusum.band(sample.is_gated).width() / 2.0).max(0.0);
                self.max_variance = state.cusum.variance.max((RETURN_TOLERANCE * beyond_band).powi(2));
            }
            self.has_leapt = self.plateau.is_dwarfed_by(departure);
            self.has_moved = self.plateau.has_moved(departure, cusum);
        }
        if self.is_away() {
            state.cusum.variance = state.cusum.variance.min(self.max_variance);
        }
        if let Some(patience) = check.patience.filter(|_| self.is_failing()) {
            self.count_failure(check, patience, departure);
        }
        let least = if self.is_erratic { rule.erratic_off_delay } else { rule.standing_off_delay };
        self.is_standing &= self.pause <= least.max(STANDING_PAUSES.saturating_mul(self.longest_pause));
    }

    fn count_pauses(&mut self, check: &Check, rule: &AlarmRule, is_away: bool) {
        if is_away {
            // A pause that is short, or short beside the failure before it, is flicker within one occasion.
            let flicker = match check.patience {
                Some(patience) if check.is_on_one_signal() => patience / PATIENCE_PER_PAUSE,
                _ => rule.relation_off_delays[0],
            };
            let length = self.age.saturating_sub(self.pause);
            if self.pause > flicker.max(rule.off_delay).max(length / STANDING_PAUSES) {
                (self.returns, self.age) = (self.returns.saturating_add(1), 0);
            }
            let is_same_trouble = self.pause <= rule.memory || check.is_on_one_signal();
            self.longest_pause = if is_same_trouble { self.longest_pause.max(self.pause) } else { 0 };
        }
        self.pause = if is_away { 0 } else { self.pause.saturating_add(1) };
        self.age = self.age.saturating_add(1);
    }

    fn count_failure(&mut self, check: &Check, patience: u32, departure: Option<f32>) {
        // The new level is taken from the later half, when the way there is over.
        if self.failed_frames == patience / 2 && self.returns == 0 {
            self.seen = None;
        }
        self.seen = departure.map(|departure| Span::at(departure).with(self.seen)).or(self.seen);
        let most_returns = if check.is_on_one_signal() { SENSOR_RETURNS } else { RELATION_RETURNS };
        let keeps_returning = !self.has_stood && self.returns >= most_returns;
        let has_relapsed = self.has_stood && !self.is_standing;
        self.is_erratic |= check.is_on_one_signal() && (keeps_returning || has_relapsed);
        let pace = if has_relapsed || self.is_erratic { RELAPSE_PACE } else { 1 };
        self.failed_frames = self.failed_frames.saturating_add(pace);
        if self.failed_frames >= patience || keeps_returning {
            self.stand(check, patience);
        }
    }

    fn stand(&mut self, check: &Check, patience: u32) {
        let before = self.new_level.as_ref().map(NewLevel::span);
        if let Some((cusum, span)) =
            check.evidence.cusum().zip(self.seen.take().map(|seen| seen.with(before)).or(before))
        {
            self.new_level = Some(NewLevel::around(span, cusum, patience));
        }
        (self.is_standing, self.has_stood, self.has_restarted) = (true, true, true);
        self.failed_frames = 0;
    }
}

/// How far the residual is from where the trained band expects it; `None` if it is back there.
fn departure(cusum: &Cusum, state: &EvidenceState, sample: Sample) -> Option<f32> {
    let band = cusum.band(sample.is_gated);
    let is_biased = state.cusum.mean.abs() > cusum.ewma_limit;
    let is_back = band.excess(state.cusum.without_drift(sample.output, band)) <= 0.0 && !is_biased;
    let departure = sample.output - band.centre - state.cusum.baseline;
    // An output that is not a number stands for one that overflowed.
    (!is_back).then(|| if departure.is_nan() { MAX_DEPARTURE } else { departure.clamp(-MAX_DEPARTURE, MAX_DEPARTURE) })
}

fn is_sudden(check: &Check, cusum: &Cusum, departure: f32) -> bool {
    let band = cusum.band(false);
    let edge = band.edges[usize::from(departure > 0.0)] - band.centre;
    match check.form {
        Form::Step => true,
        Form::Range | Form::Idle => check.is_on_one_signal() && departure / edge > SUDDEN_EDGES,
        Form::Relation | Form::Balance | Form::Dwell | Form::Rule => false,
    }
}
