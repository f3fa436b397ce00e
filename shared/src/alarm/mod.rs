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
use crate::tuning::GROSS_SPANS;
use crate::words::list;
use crate::{Manifest, Priority, Time};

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
