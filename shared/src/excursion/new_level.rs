//! Where a residual has settled after leaving its band, and the evidence that it has moved again.

use serde::{Deserialize, Serialize};

use crate::tuning::{FURTHER_CHANGE, LEAP_FACTOR, NEW_LEVEL_GAIN, NEW_LEVEL_SPANS, PLATEAU_FRAMES};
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

    pub fn with(self, other: Option<Self>) -> Self {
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
    /// It follows drift over at most `follow_frames`, since training vouches for nothing out there.
    pub fn around(span: Span, trained: &Cusum, follow_frames: u32) -> Self {
        let Span { low, high } = span;
        let centre = low.midpoint(high);
        let half_width = trained.bands[0].width().max(trained.bands[1].width()) / 2.0;
        let reach = half_width + NEW_LEVEL_SPANS * (high - low) + FURTHER_CHANGE * centre.abs();
        let band = Band { centre, edges: [low - reach, high + reach], gains: [NEW_LEVEL_GAIN / reach; 2] };
        let drift = Drift { rate: trained.drift.rate.max(1.0 / follow_frames as f32), ..Drift::default() };
        let rule = Cusum { bands: [band; 2], smoothing: 0.0, drift, ..*trained };
        Self { span, rule, state: CusumState::default() }
    }

    pub fn span(&self) -> Span {
        self.span
    }

    /// Returns the level. A residual without a departure is back where training saw it, which is no further change.
    pub fn observe(&mut self, departure: Option<f32>) -> f32 {
        match departure {
            Some(departure) => {
                self.rule.observe(&mut self.state, departure, false);
                // No advisory watches this baseline, so it follows only so far, and a fault that keeps growing fails.
                let reach = self.rule.band(false).width() / 2.0;
                self.state.baseline = self.state.baseline.clamp(-reach, reach);
            }
            None => self.state.sum = 0.0,
        }
        self.rule.level(&self.state)
    }
}

/// Learns the level of a failure that is not standing yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Plateau {
    frames: u32,
    seen: Option<Span>,
    level: Option<NewLevel>,
}

impl Plateau {
    /// Whether a departure dwarfs this level's.
    pub fn is_dwarfed_by(&self, departure: f32) -> bool {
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
        let seen = Span::at(departure).with(self.seen);
        // The first quarter is the way there.
        self.seen = (self.frames > PLATEAU_FRAMES / 4).then_some(seen);
        self.level = (self.frames >= PLATEAU_FRAMES).then(|| NewLevel::around(seen, trained, 4 * PLATEAU_FRAMES));
        false
    }
}
