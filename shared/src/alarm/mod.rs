//! What the judge reports: alarms, one for each cause, and advisories of drift.

mod advisories;
mod cause;
mod causes;
mod finding;
mod suspects;

use serde::{Deserialize, Serialize};

pub(crate) use self::advisories::Advisories;
pub use self::advisories::Advisory;
pub(crate) use self::causes::Causes;
pub use self::finding::Finding;
pub use self::suspects::Suspect;
pub(crate) use self::suspects::{Findings, Ranking};
use crate::tuning::{FRAMES_PER_OFF_DELAY, GROSS_SPANS, MAX_FIRST_HOLD};
use crate::words::list;
use crate::{Check, Manifest, Time};

/// The time scales of a model's alarms, in frames. By default every failure belongs to one alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlarmRule {
    /// An alarm stays open for this long after its last failure, so that it does not chatter.
    pub off_delay: u32,
    /// The same after a failure between signals, which can hide for a while as the plant changes state.
    /// It grows with the alarm's length, from the first of these to the second.
    pub relation_off_delays: [u32; 2],
    /// The least time between one event of an alarm and an update.
    pub update_interval: u32,
    /// Failures that begin this close together have one cause, whatever signals they are on.
    pub coincidence: u32,
    /// For this long after an alarm last spread, a failure on related signals is more of the same.
    pub settling: u32,
    /// A check that fails again within this time has come back.
    pub memory: u32,
    /// The same for one that has been standing.
    pub standing_memory: u32,
    /// A standing failure has ended once the residual has been back for this long.
    pub standing_off_delay: u32,
    /// The same for one that comes and goes.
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

    /// The same in an alarm that has lasted for `frames`. One wrong switch may be the wake of an upset, and only a
    /// second says that a set-point has changed, so only a check that `has_repeated` waits out a long cycle.
    fn off_delay_after(&self, check: &Check, frames: u32, has_repeated: bool) -> u32 {
        let hold = check.hold.unwrap_or(0).min(if has_repeated { u32::MAX } else { MAX_FIRST_HOLD });
        let [least, most] = if check.is_on_one_signal() { [0; 2] } else { self.relation_off_delays };
        (frames / FRAMES_PER_OFF_DELAY).min(most).max(least).max(self.off_delay).max(hold)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Raised,
    Updated,
    Cleared,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Raised => "raised",
            Self::Updated => "updated",
            Self::Cleared => "cleared",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    #[serde(alias = "Low", alias = "LOW")]
    Low,
    #[default]
    #[serde(alias = "Medium", alias = "MEDIUM")]
    Medium,
    #[serde(alias = "High", alias = "HIGH")]
    High,
}

impl Priority {
    pub const ALL: [Self; 3] = [Self::High, Self::Medium, Self::Low];

    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// What it takes to explain an alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// One signal that reads wrong would.
    Instrument,
    /// Several signals are involved, or others vouch for the one that is.
    Plant,
}

/// One cause, from its raising to its clearing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    /// The frame that raised it. No two alarms are raised in one frame.
    pub onset: Time,
    /// What the latest frame did to it.
    #[serde(skip)]
    pub change: Option<Change>,
    /// Its cause has lasted or keeps returning, and its checks go on from the new level.
    pub is_standing: bool,
    /// The highest evidence of its checks in the latest frame.
    pub score: f32,
    /// Of the latest frame in which one of its checks failed, likeliest first.
    pub suspects: Vec<Suspect>,
    /// How many of the suspects it takes to explain every failure. The rest are runners-up.
    pub causes: usize,
    /// What its most telling check found in that frame.
    pub finding: Option<Finding>,
    /// `None` from a model that cannot tell.
    pub scope: Option<Scope>,
}

impl Alarm {
    /// One that is open, and knows nothing yet of its cause.
    pub fn new(onset: Time) -> Self {
        let (change, suspects, finding, scope) = Default::default();
        Self { onset, change, is_standing: false, score: 0.0, suspects, causes: 0, finding, scope }
    }

    pub fn is_open(&self) -> bool {
        self.change != Some(Change::Cleared)
    }

    /// Open, and not standing.
    pub fn is_active(&self) -> bool {
        self.is_open() && !self.is_standing
    }

    /// The signals that it takes to explain every failure.
    pub fn causes(&self) -> impl Iterator<Item = usize> {
        self.suspects.iter().take(self.causes).map(|suspect| suspect.signal)
    }

    /// The engineer's, for its rule or its signals. Otherwise high if the plant is disturbed or the departure is gross.
    pub fn priority(&self, manifest: &Manifest) -> Priority {
        let is_gross = self.finding.is_some_and(|finding| finding.spans > GROSS_SPANS);
        let usual = if is_gross || self.scope == Some(Scope::Plant) { Priority::High } else { Priority::Medium };
        let of_rule = self.finding.and_then(|finding| manifest.checks[finding.check].rule.as_ref());
        let of_signals = self.causes().map(|signal| manifest.signals[signal].about.priority.unwrap_or(usual)).max();
        if self.is_standing { Priority::Low } else { of_rule.map(|rule| rule.priority).or(of_signals).unwrap_or(usual) }
    }

    /// What was found and what that points to, for an operator.
    pub fn reason(&self, manifest: &Manifest) -> Option<String> {
        let finding = self.finding?.describe(manifest);
        let names = || list(self.causes().map(|signal| &manifest.signals[signal].name));
        Some(match self.scope {
            None => finding,
            Some(Scope::Instrument) => format!("{finding}. A fault of {} alone would explain this", names()),
            Some(Scope::Plant) if self.causes == 1 => {
                format!("{finding}. Other instruments agree with {}, so the plant itself is disturbed", names())
            }
            Some(Scope::Plant) => format!("{finding}. It involves {}, so the plant itself is disturbed", names()),
        })
    }
}
