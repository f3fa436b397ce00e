//! The state machine of one alarm: which failing checks join it, and when it is updated, goes standing or clears.

use serde::{Deserialize, Serialize};

use super::{Alarm, Change, FrameEvidence, Ranker};
use crate::excursion::{Excursion, Excursions};
use crate::tuning::{
    DISTURBANCE_SETTLING, MIN_DISTURBANCE_SUSPECTS, OFF_MODEL_SETTLING, PLATEAU_FRAMES, SIZE_GROWTH, START_FRAMES,
};
use crate::{AlarmRule, Check, Form, end_of_alarm, fails};

/// A check that fails in this frame, and so must belong to an alarm.
pub(super) struct FailingCheck<'a> {
    pub excursion: &'a Excursion,
    pub check: &'a Check,
    pub area: usize,
    /// An alarm has been active since the first frames, so the plant is in a mode that the model does not know.
    pub is_off_model: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cause {
    pub alarm: Alarm,
    /// The checks whose failures belong to this alarm, and the checks that have gone standing under it.
    checks: SortedSet,
    standing_checks: SortedSet,
    /// The areas (see `Ranker::areas`) that the alarm has reached, and the signals that its events have named.
    areas: SortedSet,
    named: SortedSet,
    is_since_start: bool,
    /// The alarm began with one sensor's sudden fault, so it is not expected to spread like a plant disturbance.
    is_instrument: bool,
    age: u32,
    frames_since_spread: u32,
    frames_since_event: u32,
    /// The rest of the off-delay: the frames for which the alarm stays active if no check fails.
    frames_left: u32,
    /// The largest `Finding::size` that its events have reported.
    reported_size: Option<f32>,
}

impl Cause {
    pub fn new(alarm: Alarm, is_since_start: bool) -> Self {
        Self { alarm, is_since_start, ..Self::default() }
    }

    pub fn resume(alarm: Alarm, checks: Vec<usize>, ranker: &Ranker) -> Self {
        let mut cause = Self { checks: SortedSet(checks), ..Self::new(alarm, false) };
        for suspect in &cause.alarm.suspects {
            cause.areas.insert(ranker.area_of_signal(suspect.signal));
            cause.named.insert(suspect.signal);
        }
        cause
    }

    /// All of the alarm's checks, standing or not.
    pub fn checks(&self) -> impl Iterator<Item = usize> {
        self.checks.0.iter().chain(&self.standing_checks.0).copied()
    }

    pub fn is_active_since_start(&self) -> bool {
        self.is_since_start && !self.alarm.is_standing
    }

    pub fn begin_frame(&mut self, excursions: &Excursions, rule: &AlarmRule) {
        self.alarm.change = None;
        self.checks.0.retain(|&check| excursions.get(check).is_some_and(|found| found.is_recent(rule)));
        self.standing_checks.0.retain(|&check| excursions.is_standing(check));
        self.frames_left = self.frames_left.saturating_sub(1);
        for frames in [&mut self.age, &mut self.frames_since_spread, &mut self.frames_since_event] {
            *frames = frames.saturating_add(1);
        }
    }

    /// Whether the check belongs to this alarm and stays in it. A check that a second fault has moved is removed.
    pub fn keeps(&mut self, failure: &FailingCheck<'_>, rule: &AlarmRule) -> bool {
        let FailingCheck { excursion, check, is_off_model, .. } = *failure;
        let Ok(position) = self.checks.0.binary_search(&excursion.check) else { return false };
        if !excursion.has_moved {
            return true;
        }
        // In a disturbed plant, residuals move whenever a pump switches.
        let is_step = excursion.has_leapt || (check.is_on_one_signal() && check.form != Form::Relation);
        let is_own_step = is_step && self.alarm.causes == 1;
        let is_settled = self.frames_since_spread > PLATEAU_FRAMES && self.age > rule.coincidence;
        if is_settled && (is_own_step || is_off_model) {
            self.checks.0.remove(position);
            return false;
        }
        self.frames_since_spread = 0;
        true
    }

    /// Whether a failing check that belongs to no alarm should join this one.
    pub fn accounts_for(&self, failure: &FailingCheck<'_>, rule: &AlarmRule) -> bool {
        let FailingCheck { excursion, check, area, is_off_model } = *failure;
        if self.alarm.is_standing || self.age <= rule.coincidence {
            return !self.alarm.is_standing;
        }
        if is_off_model {
            // Most checks are then close to failing, so only a change points to a new cause.
            let is_new = excursion.has_moved || excursion.is_sudden || self.frames_since_spread > OFF_MODEL_SETTLING;
            return self.age <= 2 * START_FRAMES || !is_new;
        }
        // A sensor that was only a little off has jumped out of its range.
        let has_jumped =
            excursion.is_sudden && check.form == Form::Range && self.alarm.causes == 1 && !self.is_instrument;
        if excursion.has_moved || has_jumped {
            return false;
        }
        let is_explained = self.alarm.causes().any(|cause| check.support.iter().any(|tap| tap.signal == cause));
        // A standby pump has no relations in the history, and starts when something else has gone wrong.
        let is_linked = check.form == Form::Idle || self.areas.contains(area);
        let may_have_spread = if self.is_instrument {
            !excursion.is_sudden && self.frames_since_spread <= rule.settling
        } else {
            check.form != Form::Step && self.frames_since_spread / DISTURBANCE_SETTLING <= rule.settling
        };
        is_explained || (is_linked && may_have_spread)
    }

    pub fn add(&mut self, failure: &FailingCheck<'_>, rule: &AlarmRule) {
        let FailingCheck { excursion, check, area, .. } = *failure;
        self.is_instrument |= excursion.is_sudden && check.form != Form::Idle && self.age <= rule.coincidence;
        self.checks.insert(excursion.check);
        self.areas.insert(area);
        self.frames_since_spread = 0;
    }

    pub fn end_frame(&mut self, excursions: &Excursions, judged: &FrameEvidence<'_>, ranker: &mut Ranker) {
        let is_failing = self.update_from_failures(excursions, judged, ranker);
        // Checks that have just gone standing are set apart, so that a further change can raise its own alarm.
        let has_restarted = |check: &mut usize| excursions.get(*check).is_some_and(|found| found.has_restarted);
        self.checks.0.extract_if(.., has_restarted).for_each(|check| self.standing_checks.insert(check));

        let rule = &judged.manifest.alarm;
        let (was_standing, is_quiet) = (self.alarm.is_standing, self.frames_left == 0);
        let awaits_switch = |&check: &usize| excursions.get(check).is_some_and(|found| found.awaits_switch(rule));
        let has_no_standing_check = self.standing_checks.0.is_empty();
        let has_ended = is_quiet && has_no_standing_check && !self.checks.0.iter().any(awaits_switch);
        if !has_ended {
            self.alarm.is_standing =
                is_quiet && (was_standing || has_no_standing_check || self.may_stand(excursions, judged, ranker));
        }
        let has_spread = is_failing && self.alarm.causes().any(|cause| !self.named.contains(cause));
        let is_due = self.frames_since_event >= rule.update_interval;
        let size = self.alarm.finding.map_or(1.0, |finding| finding.size);
        let has_grown = self.reported_size.is_some_and(|reported| size >= SIZE_GROWTH * reported);
        let is_update = self.alarm.is_standing != was_standing || ((has_spread || has_grown) && is_due);
        let change = if has_ended { Some(Change::Cleared) } else { is_update.then_some(Change::Updated) };
        self.alarm.change = self.alarm.change.or(change);
        if self.alarm.change.is_some() {
            self.frames_since_event = 0;
            self.reported_size = Some(size.max(self.reported_size.unwrap_or(size)));
            self.alarm.suspects.iter().for_each(|suspect| self.named.insert(suspect.signal));
        }
    }

    /// Sets the score, the suspects and the off-delay from the failing checks, and returns whether any check fails.
    fn update_from_failures(
        &mut self,
        excursions: &Excursions,
        judged: &FrameEvidence<'_>,
        ranker: &mut Ranker,
    ) -> bool {
        let (checks, rule) = (&judged.manifest.checks, &judged.manifest.alarm);
        self.alarm.score = self.checks.0.iter().map(|&check| judged.levels[check]).fold(0.0, f32::max);
        if !fails(self.alarm.score) {
            return false;
        }
        let failing = self.checks.0.iter().copied().filter(|&check| fails(judged.levels[check]));
        let off_delay = |check: usize| {
            rule.off_delay_after(&checks[check], self.age, excursions.get(check).is_some_and(Excursion::has_repeated))
        };
        let longest = failing.clone().map(off_delay).fold(0, u32::max);
        self.frames_left = self.frames_left.max(u32::try_from(end_of_alarm(0, longest)).unwrap_or(u32::MAX));
        ranker.rank(failing, judged, &mut self.alarm);
        true
    }

    /// Whether few enough suspects explain the alarm for it to go standing. A plant disturbance stays active instead.
    /// Frozen or erratic sensors are not counted, since each is a separate cause.
    fn may_stand(&mut self, excursions: &Excursions, judged: &FrameEvidence<'_>, ranker: &mut Ranker) -> bool {
        let is_departure = |&check: &usize| {
            let is_steady = excursions.get(check).is_some_and(|found| found.is_deviating() && !found.is_erratic);
            is_steady && !matches!(judged.manifest.checks[check].form, Form::Dwell | Form::Step)
        };
        // No check need be failing in this frame, so the finding of the latest failure is kept.
        let (standing, finding) = (self.standing_checks.0.iter().copied(), self.alarm.finding);
        ranker.rank(standing.clone().filter(is_departure), judged, &mut self.alarm);
        let is_narrow = self.alarm.causes < MIN_DISTURBANCE_SUSPECTS;
        if is_narrow {
            ranker.rank(standing, judged, &mut self.alarm);
        }
        self.alarm.finding = finding;
        is_narrow
    }
}

/// A small set of indices. Unlike a `BTreeSet`, it allocates only when it outgrows its capacity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SortedSet(Vec<usize>);

impl SortedSet {
    fn contains(&self, index: usize) -> bool {
        self.0.binary_search(&index).is_ok()
    }

    fn insert(&mut self, index: usize) {
        if let Err(position) = self.0.binary_search(&index) {
            self.0.insert(position, index);
        }
    }
}
