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
pub(crate) use self::suspects::{FrameEvidence, Ranker};
use crate::tuning::GROSS_SPANS;
use crate::words::list;
use crate::{Manifest, Priority, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    #[default]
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

/// Whether an alarm points to one instrument or to the plant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// One wrong signal would explain the alarm.
    Instrument,
    /// Several signals are involved, or other instruments corroborate the only one.
    Plant,
}

/// The alarm for one cause, from its raising to its clearing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    /// The frame that raised it. No two alarms are raised in one frame.
    pub onset: Time,
    /// The event that the latest frame caused, if any.
    #[serde(skip)]
    pub change: Option<Change>,
    /// Its cause has lasted or keeps returning, and its checks now watch for a change from the new level.
    pub is_standing: bool,
    /// The highest evidence of its checks in the latest frame.
    pub score: f32,
    /// Likeliest first, as of the latest frame in which one of its checks failed.
    pub suspects: Vec<Suspect>,
    /// How many of the suspects it takes to explain every failure. The rest are runners-up.
    pub causes: usize,
    /// What the simplest of its failing checks found in that frame.
    pub finding: Option<Finding>,
    /// `None` from a model that cannot tell.
    pub scope: Option<Scope>,
}

impl Alarm {
    /// An open alarm with no suspects yet.
    pub fn new(onset: Time) -> Self {
        Self { onset, ..Self::default() }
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

    /// Low if standing. Else as the plant file sets for its rule or signals, or high for a disturbance or gross error.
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
