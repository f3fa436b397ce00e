//! Reports the drift that checks have followed past what training saw, so that none is absorbed in silence.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Change, Suspect};
use crate::tuning::{ADVISORY_DEADBAND, MIN_ADVISORY_TIME};
use crate::{Allowance, Frame, Manifest, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advisory {
    pub signal: usize,
    pub onset: Time,
    /// What the latest frame did to it.
    #[serde(skip)]
    pub change: Option<Change>,
    /// The largest drift of the signal's checks, as a share of what training allows.
    pub score: f32,
    /// That drift, in the signal's units, and the signal's latest value.
    drift: f32,
    observed: Option<f32>,
    /// The score that its latest event gave.
    reported_score: f32,
}

impl Advisory {
    pub fn new(signal: usize, onset: Time) -> Self {
        Self { signal, onset, change: None, score: 0.0, drift: 0.0, observed: None, reported_score: 1.0 }
    }

    pub fn is_open(&self) -> bool {
        self.change != Some(Change::Cleared)
    }

    pub fn suspect(&self) -> Suspect {
        let expected = self.observed.map(|now| now - self.drift);
        Suspect { signal: self.signal, observed: self.observed, expected, check: None }
    }

    /// One sentence for an operator.
    pub fn reason(&self, manifest: &Manifest) -> String {
        let signal = &manifest.signals[self.signal];
        let way = if self.drift > 0.0 { "up" } else { "down" };
        format!(
            "{} has drifted {way} by {}, further than training saw",
            signal.title(),
            signal.spell_amount(self.drift.abs())
        )
    }

    fn step(&mut self, age: Duration) {
        if self.score < ADVISORY_DEADBAND && age >= MIN_ADVISORY_TIME {
            self.change = Some(Change::Cleared);
        } else if self.change.is_some() || self.score >= self.reported_score + 1.0 {
            self.change.get_or_insert(Change::Updated);
            self.reported_score = self.score;
        }
    }
}

/// A check that follows drift, and how far it may.
#[derive(Clone, Copy, Debug)]
struct Watched {
    check: usize,
    signal: usize,
    limit: f32,
    scale: f32,
    /// The least and the most that its baseline has been accepted at.
    accepted: [f32; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Advisories {
    watched: Vec<Watched>,
    /// At most one for each signal. One that has cleared stays until the next frame.
    pub open: Vec<Advisory>,
}

impl Advisories {
    pub fn new(manifest: &Manifest) -> Self {
        let watched = manifest.checks.iter().enumerate().filter_map(|(index, check)| {
            let limit = check.evidence.cusum().map(|rule| rule.drift.advisory_limit).filter(|&limit| limit > 0.0)?;
            Some(Watched { check: index, signal: check.target?, limit, scale: check.scale, accepted: [0.0; 2] })
        });
        Self { watched: watched.collect(), open: Vec::new() }
    }

    /// `drifts` are signals, each with a drift in its own units that is normal. So is what a check has been allowed.
    pub fn allow(&mut self, drifts: &[(usize, f32)], allowances: &[Allowance]) {
        for watched in &mut self.watched {
            let own =
                drifts.iter().filter(|(signal, _)| *signal == watched.signal).map(|(_, drift)| drift / watched.scale);
            let allowance = allowances.iter().find(|allowance| allowance.check == watched.check);
            watched.accepted = own.fold(allowance.map_or([0.0; 2], Allowance::extent), |[low, high], drift| {
                [low.min(drift), high.max(drift)]
            });
        }
    }

    pub fn step(&mut self, frame: &Frame<'_>, baseline_of: impl Fn(usize) -> f32) {
        self.open.retain(Advisory::is_open);
        self.open.iter_mut().for_each(|advisory| (advisory.change, advisory.score) = (None, 0.0));
        for &Watched { check, signal, limit, scale, accepted: [low, high] } in &self.watched {
            let baseline = baseline_of(check);
            let beyond = (low - baseline).max(baseline - high);
            if beyond < ADVISORY_DEADBAND * limit {
                continue;
            }
            let score = beyond / limit;
            if score > 1.0 && self.open.iter().all(|advisory| advisory.signal != signal) {
                self.open.push(Advisory { change: Some(Change::Raised), ..Advisory::new(signal, frame.time) });
            }
            if let Some(advisory) = self.open.iter_mut().find(|open| open.signal == signal && open.score < score) {
                (advisory.score, advisory.drift) = (score, baseline * scale);
                advisory.observed = Some(frame.values[signal]).filter(|value| value.is_finite());
            }
        }
        self.open.iter_mut().for_each(|advisory| advisory.step(frame.time.since(advisory.onset)));
    }
}
