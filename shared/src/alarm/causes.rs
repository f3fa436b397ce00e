//! Groups failing checks by cause, and keeps one alarm for each cause.
//!
//! Every failing check belongs to an active alarm, whatever else fails. Certificates rely on this.

use serde::{Deserialize, Serialize};

use super::cause::{Cause, FailingCheck};
use super::{Alarm, Change, FrameEvidence, Ranker};
use crate::excursion::Excursions;
use crate::tuning::{MAX_OPEN_ALARMS, START_FRAMES};
use crate::{AlarmRule, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Causes {
    /// Oldest first. One that has cleared stays until the next frame.
    causes: Vec<Cause>,
    frames: u32,
}

impl Causes {
    pub fn alarms(&self) -> impl DoubleEndedIterator<Item = &Alarm> + Clone {
        self.causes.iter().map(|cause| &cause.alarm)
    }

    /// The checks of each alarm, with its onset.
    pub fn checks(&self) -> impl Iterator<Item = (usize, Time)> {
        self.causes.iter().flat_map(|cause| cause.checks().map(|check| (check, cause.alarm.onset)))
    }

    /// Keeps the alarms whose onsets pass `is_open`, and returns the checks of the others.
    pub fn retain(&mut self, is_open: impl Fn(Time) -> bool) -> Vec<usize> {
        let closed = self.causes.extract_if(.., |cause| !is_open(cause.alarm.onset));
        closed.flat_map(|cause| cause.checks().collect::<Vec<_>>()).collect()
    }

    /// Takes over an alarm that another judge raised, with the checks that are to keep it open.
    pub fn resume(&mut self, alarm: Alarm, checks: Vec<usize>, ranker: &Ranker) {
        self.causes.push(Cause::resume(alarm, checks, ranker));
    }

    pub fn step(&mut self, time: Time, excursions: &Excursions, judged: &FrameEvidence<'_>, ranker: &mut Ranker) {
        let rule = &judged.manifest.alarm;
        self.frames = self.frames.saturating_add(1);
        self.causes.retain(|cause| cause.alarm.is_open());
        self.causes.iter_mut().for_each(|cause| cause.begin_frame(excursions, rule));
        let is_off_model = self.causes.iter().any(Cause::is_active_since_start);
        for excursion in excursions.failing() {
            let check = &judged.manifest.checks[excursion.check];
            let failure = FailingCheck { excursion, check, area: ranker.area_of(check), is_off_model };
            if !self.causes.iter_mut().any(|cause| cause.keeps(&failure, rule)) {
                self.assign(&failure, time, rule);
            }
        }
        self.causes.iter_mut().for_each(|cause| cause.end_frame(excursions, judged, ranker));
    }

    /// Adds a newly failing check to the latest alarm that accounts for it, or else to a new alarm.
    fn assign(&mut self, failure: &FailingCheck<'_>, time: Time, rule: &AlarmRule) {
        let newest_if_full = (self.causes.len() >= MAX_OPEN_ALARMS).then(|| self.causes.len() - 1);
        let known = self.causes.iter().rposition(|cause| cause.accounts_for(failure, rule));
        let position = known.or(newest_if_full).unwrap_or_else(|| {
            let alarm = Alarm { change: Some(Change::Raised), ..Alarm::new(time) };
            self.causes.push(Cause::new(alarm, self.frames <= START_FRAMES));
            self.causes.len() - 1
        });
        self.causes[position].add(failure, rule);
    }
}
