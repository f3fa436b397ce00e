//! The off-delays of alarms, and the time windows within which failures count as one cause.

use serde::{Deserialize, Serialize};

use crate::Check;
use crate::tuning::{FRAMES_PER_OFF_DELAY, MAX_FIRST_SWITCH_HOLD};

/// The time scales of a model's alarms, in frames. By default every failure belongs to one alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlarmRule {
    /// An alarm stays open for this long after its last failure, so that it does not chatter.
    pub off_delay: u32,
    /// The off-delay after a failure between signals, which can vanish for a while as the plant changes state. It grows
    /// with the alarm's age, from the first value to the second.
    pub relation_off_delays: [u32; 2],
    /// The least time between one event of an alarm and an update.
    pub update_interval: u32,
    /// Failures that begin this close together have one cause, whatever signals they are on.
    pub coincidence: u32,
    /// For this long after an alarm last spread, a failure on related signals joins it.
    pub settling: u32,
    /// A check that fails again within this time continues its earlier excursion.
    pub memory: u32,
    /// As `memory`, for a check that has been standing.
    pub standing_memory: u32,
    /// A standing failure has ended once the residual has been back for this long.
    pub standing_off_delay: u32,
    /// As `standing_off_delay`, for an intermittent failure.
    pub erratic_off_delay: u32,
}

impl Default for AlarmRule {
    fn default() -> Self {
        Self {
            off_delay: 0,
            relation_off_delays: [0; 2],
            update_interval: 6,
            coincidence: u32::MAX,
            settling: u32::MAX,
            memory: 0,
            standing_memory: 0,
            standing_off_delay: 0,
            erratic_off_delay: 0,
        }
    }
}

impl AlarmRule {
    /// The frames for which an alarm stays active after `check` last failed, however young the alarm is.
    pub fn least_off_delay(&self, check: &Check) -> u32 {
        self.off_delay_after(check, 0, false)
    }

    /// The off-delay in an alarm that is `frames` old. One wrong switch may follow from an upset, and only a second
    /// shows a changed set-point, so only a check that `has_repeated` waits out a long cycle.
    pub(crate) fn off_delay_after(&self, check: &Check, frames: u32, has_repeated: bool) -> u32 {
        let hold = check.hold.unwrap_or(0).min(if has_repeated { u32::MAX } else { MAX_FIRST_SWITCH_HOLD });
        let [least, most] = if check.is_on_one_signal() { [0; 2] } else { self.relation_off_delays };
        (frames / FRAMES_PER_OFF_DELAY).min(most).max(least).max(self.off_delay).max(hold)
    }
}

/// The first frame that a failure in frame `failed` no longer keeps in alarm. The judge, the attackers and the
/// certificate all count the off-delay with this, and the certificate is sound only because they agree.
#[inline]
pub const fn end_of_alarm(failed: usize, off_delay: u32) -> usize {
    failed.saturating_add(1).saturating_add(off_delay as usize)
}
