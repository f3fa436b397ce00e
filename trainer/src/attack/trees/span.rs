//! The values that one signal may still take.

use crate::attack::{FeasibleSet, Grain};

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    pub low: f32,
    pub high: f32,
    pub is_whole: bool,
}

impl Span {
    /// A span for each signal: the smallest box around the room.
    pub fn around(room: &FeasibleSet<'_>) -> Vec<Self> {
        let mut spans: Vec<_> =
            room.origin.iter().map(|&value| Self { low: value, high: value, is_whole: false }).collect();
        for knob in &room.knobs {
            spans[knob.signal] = Self { low: knob.low, high: knob.high, is_whole: knob.grain != Grain::Continuous };
        }
        Self::follow(room, &mut spans);
        spans
    }

    /// Gives each tied signal the span that its knobs' spans leave it.
    pub fn follow(room: &FeasibleSet<'_>, spans: &mut [Self]) {
        for tie in &room.ties {
            let [low, high] = [false, true].map(|is_high| {
                let mut corner = room.origin.to_vec();
                for &(signal, factor) in &tie.terms {
                    corner[signal] = if (factor > 0.0) == is_high { spans[signal].high } else { spans[signal].low };
                }
                room.follow(&mut corner);
                corner[tie.signal]
            });
            spans[tie.signal] = Self { low, high, is_whole: false };
        }
    }

    /// The parts up to `threshold` and above it, if it has both.
    pub fn halves(self, threshold: f32) -> Option<[Self; 2]> {
        if !(self.low..self.high).contains(&threshold) {
            return None;
        }
        let below = if self.is_whole { threshold.floor() } else { threshold };
        let above = if self.is_whole { below.next_up().ceil() } else { below.next_up() };
        Some([Self { high: below.max(self.low), ..self }, Self { low: above.min(self.high), ..self }])
    }

    pub fn nearest(self, value: f32) -> f32 {
        value.max(self.low).min(self.high)
    }
}
