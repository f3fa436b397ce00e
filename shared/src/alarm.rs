//! When an alarm is raised, updated and cleared.

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlarmRule {
    /// Frames without a failing check that an alarm stays open for, so that it does not chatter.
    pub off_delay: u32,
    /// The fewest frames between one event of an alarm and an update.
    pub update_interval: u32,
}

impl Default for AlarmRule {
    fn default() -> Self {
        Self { off_delay: 0, update_interval: 6 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Raised,
    Updated,
    Cleared,
}

#[derive(Clone, Debug)]
pub(crate) struct Alarm {
    rule: AlarmRule,
    pub is_open: bool,
    /// The frame that raised the open alarm, or the last one.
    pub onset: Option<Time>,
    quiet_frames: u32,
    frames_since_event: u32,
}

impl Alarm {
    pub fn new(rule: AlarmRule) -> Self {
        Self { rule, is_open: false, onset: None, quiet_frames: 0, frames_since_event: 0 }
    }

    pub fn open(&mut self, onset: Time) {
        *self = Self { is_open: true, onset: Some(onset), ..Self::new(self.rule) };
    }

    /// `has_spread` says that there are suspects which no event of this alarm has named.
    pub fn step(&mut self, time: Time, is_failing: bool, has_spread: bool) -> Option<Change> {
        if !self.is_open {
            return is_failing.then(|| {
                self.open(time);
                Change::Raised
            });
        }
        self.frames_since_event = self.frames_since_event.saturating_add(1);
        self.quiet_frames = if is_failing { 0 } else { self.quiet_frames + 1 };
        if self.quiet_frames > self.rule.off_delay {
            self.is_open = false;
            Some(Change::Cleared)
        } else if has_spread && self.frames_since_event >= self.rule.update_interval {
            self.frames_since_event = 0;
            Some(Change::Updated)
        } else {
            None
        }
    }
}
