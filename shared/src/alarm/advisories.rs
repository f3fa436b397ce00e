//! Raises an advisory when a check's baseline drifts further than in training, so that no drift goes unreported.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Change, Suspect};
use crate::tuning::{ADVISORY_DEADBAND, MIN_ADVISORY_TIME};
use crate::{Allowance, Frame, Manifest, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advisory {
    pub signal: usize,
    pub onset: Time,
    /// The event that the latest frame caused, if any.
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
        let amount = signal.format_amount(self.drift.abs());
        format!("{} has drifted {way} by {amount}, further than training saw", signal.title())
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

/// A check with a moving baseline, and the drift at which an advisory is due.
#[derive(Clone, Copy, Debug)]
struct WatchedBaseline {
    check: usize,
    signal: usize,
    limit: f32,
    scale: f32,
    /// The lowest and highest baseline that has been accepted as normal.
    accepted: [f32; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Advisories {
    watched: Vec<WatchedBaseline>,
    /// At most one for each signal. One that has cleared stays until the next frame.
    pub open: Vec<Advisory>,
}

impl Advisories {
    pub fn new(manifest: &Manifest) -> Self {
        let watched = manifest.checks.iter().enumerate().filter_map(|(index, check)| {
            let limit = check.evidence.cusum().map(|rule| rule.drift.advisory_limit).filter(|&limit| limit > 0.0)?;
            Some(WatchedBaseline { check: index, signal: check.target?, limit, scale: check.scale, accepted: [0.0; 2] })
        });
        Self { watched: watched.collect(), open: Vec::new() }
    }

    /// Sets the drift that is normal: `drifts` by signal in its own units, and the extent of each check's allowance.
    pub fn allow(&mut self, drifts: &[(usize, f32)], allowances: &[Allowance]) {
        for watched in &mut self.watched {
            let allowance = allowances.iter().find(|allowance| allowance.check == watched.check);
            watched.accepted = allowance.map_or([0.0; 2], Allowance::extent);
            for &(_, drift) in drifts.iter().filter(|(signal, _)| *signal == watched.signal) {
                let baseline = drift / watched.scale;
                watched.accepted = [watched.accepted[0].min(baseline), watched.accepted[1].max(baseline)];
            }
        }
    }

    pub fn step(&mut self, frame: &Frame<'_>, baseline_of: impl Fn(usize) -> f32) {
        self.open.retain(Advisory::is_open);
        self.open.iter_mut().for_each(|advisory| (advisory.change, advisory.score) = (None, 0.0));
        for &WatchedBaseline { check, signal, limit, scale, accepted: [low, high] } in &self.watched {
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
