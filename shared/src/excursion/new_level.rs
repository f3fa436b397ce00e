//! Estimates the level at which a failing residual has settled, and runs a CUSUM for a further change from it.
//!
//! The new band is the span of the departures seen, widened on each side by
//! `trained half-width + NEW_LEVEL_SPANS · (high − low) + FURTHER_CHANGE_SHARE · |centre|`.

use serde::{Deserialize, Serialize};

use crate::tuning::{FURTHER_CHANGE_SHARE, LEAP_FACTOR, NEW_LEVEL_GAIN, NEW_LEVEL_SPANS, PLATEAU_FRAMES};
use crate::{Band, Cusum, CusumState, Drift, fails};

/// The lowest and highest of some departures from the trained band's centre.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    low: f32,
    high: f32,
}

impl Span {
    pub fn at(departure: f32) -> Self {
        Self { low: departure, high: departure }
    }

    pub fn union(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| Self { low: self.low.min(other.low), high: self.high.max(other.high) })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NewLevel {
    span: Span,
    rule: Cusum,
    state: CusumState,
}

impl NewLevel {
    /// The baseline's time constant is at most `follow_frames`, since training says nothing of drift at this level.
    pub fn around(span: Span, trained: &Cusum, follow_frames: u32) -> Self {
        let Span { low, high } = span;
        let centre = low.midpoint(high);
        let half_width = trained.bands[0].width().max(trained.bands[1].width()) / 2.0;
        let margin = half_width + NEW_LEVEL_SPANS * (high - low) + FURTHER_CHANGE_SHARE * centre.abs();
        let band = Band { centre, edges: [low - margin, high + margin], gains: [NEW_LEVEL_GAIN / margin; 2] };
        let drift = Drift { rate: trained.drift.rate.max(1.0 / follow_frames as f32), ..Drift::default() };
        let rule = Cusum { bands: [band; 2], smoothing: 0.0, drift, ..*trained };
        Self { span, rule, state: CusumState::default() }
    }

    pub fn span(&self) -> Span {
        self.span
    }

    /// Returns the evidence of a further change. `None`, a return to the trained band, is not such a change.
    pub fn observe(&mut self, departure: Option<f32>) -> f32 {
        match departure {
            Some(departure) => {
                self.rule.observe(&mut self.state, departure, false);
                // No advisory watches this baseline, so it is clamped: a fault that keeps growing must still fail.
                let limit = self.rule.band(false).width() / 2.0;
                self.state.baseline = self.state.baseline.clamp(-limit, limit);
            }
            None => self.state.sum = 0.0,
        }
        self.rule.level(&self.state)
    }
}

/// The level of a failure that is not standing yet, learnt over its first [`PLATEAU_FRAMES`] frames.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Plateau {
    frames: u32,
    seen: Option<Span>,
    level: Option<NewLevel>,
}

impl Plateau {
    pub fn is_far_exceeded_by(&self, departure: f32) -> bool {
        self.seen.is_some_and(|Span { low, high }| departure.abs() > LEAP_FACTOR * low.abs().max(high.abs()))
    }

    pub fn has_moved(&mut self, departure: f32, trained: &Cusum) -> bool {
        if let Some(level) = &mut self.level {
            let has_moved = fails(level.observe(Some(departure)));
            if has_moved {
                *self = Self::default();
            }
            return has_moved;
        }
        self.frames += 1;
        let seen = Span::at(departure).union(self.seen);
        // The first quarter is skipped as a transient.
        self.seen = (self.frames > PLATEAU_FRAMES / 4).then_some(seen);
        self.level = (self.frames >= PLATEAU_FRAMES).then(|| NewLevel::around(seen, trained, 4 * PLATEAU_FRAMES));
        false
    }
}
