//! One alarm and its checks: which failures it accounts for, and when it is updated, stands or clears.

use serde::{Deserialize, Serialize};

use super::{Alarm, Change, Findings, Ranking};
use crate::excursion::{Excursion, Excursions};
use crate::tuning::{DISTURBANCE_SETTLING, OFF_MODEL_SETTLING, PLATEAU_FRAMES, SIZE_GROWTH, START_FRAMES, WIDE_CAUSES};
use crate::{AlarmRule, Check, Form, end_of_alarm, fails};

/// A failing check that may need an alarm.
pub(super) struct Newcomer<'a> {
    pub excursion: &'a Excursion,
    pub check: &'a Check,
    pub area: usize,
    /// An alarm has been active since watching began, so the plant runs in a way that the model does not know.
    pub is_off_model: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Cause {
    pub alarm: Alarm,
    /// The checks whose failures belong to it, and those that have gone standing under it.
    checks: SortedSet,
    standing_checks: SortedSet,
    /// The areas of the plant that it has reached, and the signals that its events have named.
    areas: SortedSet,
    named: SortedSet,
    is_since_start: bool,
    /// It began with one sensor's sudden fault, and so is not expected to spread as a disturbance of the plant is.
    is_instrument: bool,
    age: u32,
    frames_since_spread: u32,
    frames_since_event: u32,
    /// The frames for which it stays active if no check fails.
    frames_left: u32,
    /// The largest that its events have given.
    reported_size: Option<f32>,
}

impl Cause {
    pub fn new(alarm: Alarm, is_since_start: bool) -> Self {
        Self {
            alarm,
            checks: SortedSet::default(),
            standing_checks: SortedSet::default(),
            areas: SortedSet::default(),
            named: SortedSet::default(),
            is_since_start,
            is_instrument: false,
            age: 0,
            frames_since_spread: 0,
            frames_since_event: 0,
            frames_left: 0,
            reported_size: None,
        }
    }

    pub fn resume(alarm: Alarm, checks: Vec<usize>, ranking: &Ranking) -> Self {
        let mut cause = Self { checks: SortedSet(checks), ..Self::new(alarm, false) };
        for suspect in &cause.alarm.suspects {
            cause.areas.insert(ranking.area_of_signal(suspect.signal));
            cause.named.insert(suspect.signal);
        }
        cause
    }

    /// Those that may fail for it, and those that stand under it.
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

    /// Whether the check is one of its own, and stays so. It lets go of one that a second fault has moved.
    pub fn keeps(&mut self, newcomer: &Newcomer<'_>, rule: &AlarmRule) -> bool {
        let Newcomer { excursion, check, is_off_model, .. } = *newcomer;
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

    /// Whether a check that is not yet its own fails for this cause.
    pub fn accounts_for(&self, newcomer: &Newcomer<'_>, rule: &AlarmRule) -> bool {
        let Newcomer { excursion, check, area, is_off_model } = *newcomer;
        if self.alarm.is_standing || self.age <= rule.coincidence {
            return !self.alarm.is_standing;
        }
        if is_off_model {
            // Most checks are near failing then, so only a change tells of something new.
            let is_news = excursion.has_moved || excursion.is_sudden || self.frames_since_spread > OFF_MODEL_SETTLING;
            return self.age <= 2 * START_FRAMES || !is_news;
        }
        // A sensor that was only a little off has jumped out of its range.
        let has_jumped =
            excursion.is_sudden && check.form == Form::Range && self.alarm.causes == 1 && !self.is_instrument;
        if excursion.has_moved || has_jumped {
            return false;
        }
        let is_explained = self.alarm.causes().any(|cause| check.support.iter().any(|tap| tap.signal == cause));
        // A standby pump is tied to nothing in the history, and starts when something else has gone wrong.
        let is_linked = check.form == Form::Idle || self.areas.contains(area);
        let may_have_spread = if self.is_instrument {
            !excursion.is_sudden && self.frames_since_spread <= rule.settling
        } else {
            check.form != Form::Step && self.frames_since_spread / DISTURBANCE_SETTLING <= rule.settling
        };
        is_explained || (is_linked && may_have_spread)
    }

    pub fn add(&mut self, newcomer: &Newcomer<'_>, rule: &AlarmRule) {
        let Newcomer { excursion, check, area, .. } = *newcomer;
        self.is_instrument |= excursion.is_sudden && check.form != Form::Idle && self.age <= rule.coincidence;
        self.checks.insert(excursion.check);
        self.areas.insert(area);
        self.frames_since_spread = 0;
    }

    pub fn end_frame(&mut self, excursions: &Excursions, findings: &Findings<'_>, ranking: &mut Ranking) {
        let is_failing = self.weigh_failures(excursions, findings, ranking);
        // A check that goes on from a new level is let go, so that a further change can raise an alarm of its own.
        let has_restarted = |check: &mut usize| excursions.get(*check).is_some_and(|found| found.has_restarted);
        self.checks.0.extract_if(.., has_restarted).for_each(|check| self.standing_checks.insert(check));

        let (was_standing, is_quiet) = (self.alarm.is_standing, self.frames_left == 0);
        let awaits_switch =
            |&check: &usize| excursions.get(check).is_some_and(|it| it.awaits_switch(&findings.manifest.alarm));
        let has_no_standing_check = self.standing_checks.0.is_empty();
        let has_ended = is_quiet && has_no_standing_check && !self.checks.0.iter().any(awaits_switch);
        if !has_ended {
            self.alarm.is_standing =
                is_quiet && (was_standing || has_no_standing_check || self.may_stand(excursions, findings, ranking));
        }
        let has_spread = is_failing && self.alarm.causes().any(|cause| !self.named.contains(cause));
        let is_due = self.frames_since_event >= findings.manifest.alarm.update_interval;
        let size = self.alarm.finding.map_or(1.0, |finding| finding.size);
        let has_grown = self.reported_size.is_some_and(|reported| size >= SIZE_GROWTH * reported);
        let is_update = self.alarm.is_standing != was_standing || ((has_spread || has_grown) && is_due);
        self.alarm.change =
            self.alarm.change.or(has_ended.then_some(Change::Cleared)).or(is_update.then_some(Change::Updated));
        if self.alarm.change.is_some() {
            self.frames_since_event = 0;
            self.reported_size = Some(size.max(self.reported_size.unwrap_or(size)));
            self.alarm.suspects.iter().for_each(|suspect| self.named.insert(suspect.signal));
        }
    }

    /// Takes the score, the suspects and the off-delay from its failing checks, and says whether there are any.
    fn weigh_failures(&mut self, excursions: &Excursions, findings: &Findings<'_>, ranking: &mut Ranking) -> bool {
        let (checks, rule) = (&findings.manifest.checks, &findings.manifest.alarm);
        self.alarm.score = self.checks.0.iter().map(|&check| findings.levels[check]).fold(0.0, f32::max);
        if !fails(self.alarm.score) {
            return false;
        }
        let failing = self.checks.0.iter().copied().filter(|&check| fails(findings.levels[check]));
        let off_delay = |check: usize| {
            rule.off_delay_after(&checks[check], self.age, excursions.get(check).is_some_and(Excursion::has_repeated))
        };
        let longest = failing.clone().map(off_delay).fold(0, u32::max);
        self.frames_left = self.frames_left.max(u32::try_from(end_of_alarm(0, longest)).unwrap_or(u32::MAX));
        ranking.rank(failing, findings, &mut self.alarm);
        true
    }

    /// A departure that takes many suspects to explain is the plant's, and stays in alarm for as long as it lasts.
    /// Sensors that are frozen or erratic do not count: each of those is a narrow cause of its own.
    fn may_stand(&mut self, excursions: &Excursions, findings: &Findings<'_>, ranking: &mut Ranking) -> bool {
        let is_departure = |&check: &usize| {
            let is_steadily_away = excursions.get(check).is_some_and(|found| found.is_away() && !found.is_erratic);
            is_steadily_away && !matches!(findings.manifest.checks[check].form, Form::Dwell | Form::Step)
        };
        // This frame may be a quiet one, so the reason stays that of the latest failure.
        let (standing, finding) = (self.standing_checks.0.iter().copied(), self.alarm.finding);
        ranking.rank(standing.clone().filter(is_departure), findings, &mut self.alarm);
        let is_narrow = self.alarm.causes < WIDE_CAUSES;
        if is_narrow {
            ranking.rank(standing, findings, &mut self.alarm);
        }
        self.alarm.finding = finding;
        is_narrow
    }
}

/// A few indices. Unlike a tree, it allocates only as it outgrows its room.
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
