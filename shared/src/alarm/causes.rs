//! Sorts failing checks into causes, and keeps one alarm for each.
//!
//! Every failing check belongs to an active alarm, whatever else fails. Certificates rest on this.

use serde::{Deserialize, Serialize};

use super::cause::{Cause, Newcomer};
use super::{Alarm, Change, Findings, Ranking};
use crate::Time;
use crate::excursion::Excursions;
use crate::tuning::{MAX_OPEN_ALARMS, START_FRAMES};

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

    /// Keeps the alarms that are open by their onsets, and returns the checks of the others.
    pub fn retain(&mut self, is_open: impl Fn(Time) -> bool) -> Vec<usize> {
        let closed = self.causes.extract_if(.., |cause| !is_open(cause.alarm.onset));
        closed.flat_map(|cause| cause.checks().collect::<Vec<_>>()).collect()
    }

    /// Takes over an alarm that another judge raised, with the checks that are to keep it open.
    pub fn resume(&mut self, alarm: Alarm, checks: Vec<usize>, ranking: &Ranking) {
        self.causes.push(Cause::resume(alarm, checks, ranking));
    }

    pub fn step(&mut self, time: Time, excursions: &Excursions, findings: &Findings<'_>, ranking: &mut Ranking) {
        self.frames = self.frames.saturating_add(1);
        self.causes.retain(|cause| cause.alarm.is_open());
        self.causes.iter_mut().for_each(|cause| cause.begin_frame(excursions, &findings.manifest.alarm));
        let is_off_model = self.causes.iter().any(Cause::is_active_since_start);
        for excursion in excursions.failing() {
            let check = &findings.manifest.checks[excursion.check];
            let newcomer = Newcomer { excursion, check, area: ranking.area_of(check), is_off_model };
            if !self.causes.iter_mut().any(|cause| cause.keeps(&newcomer, &findings.manifest.alarm)) {
                self.place(&newcomer, time, findings);
            }
        }
        self.causes.iter_mut().for_each(|cause| cause.end_frame(excursions, findings, ranking));
    }

    /// Gives a check that has begun to fail to the latest alarm that accounts for it, or else to a new one.
    fn place(&mut self, newcomer: &Newcomer<'_>, time: Time, findings: &Findings<'_>) {
        let rule = &findings.manifest.alarm;
        let newest_if_full = (self.causes.len() >= MAX_OPEN_ALARMS).then(|| self.causes.len() - 1);
        let known = self.causes.iter().rposition(|cause| cause.accounts_for(newcomer, rule));
        let position = known.or(newest_if_full).unwrap_or_else(|| {
            let alarm = Alarm { change: Some(Change::Raised), ..Alarm::new(time) };
            self.causes.push(Cause::new(alarm, self.frames <= START_FRAMES));
            self.causes.len() - 1
        });
        self.causes[position].add(newcomer, rule);
    }
}
