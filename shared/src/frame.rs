//! A frame, which holds every signal at one tick, and the sliding window of frames that is a model's input.

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub time: Time,
    /// A value for each signal as models take it, NaN where it is missing.
    pub values: &'a [f32],
    /// How many periods passed without a frame just before this one, or [`Self::RESTART`].
    pub skipped: u32,
}

impl Frame<'_> {
    /// The stream starts or restarts at this frame, so earlier frames are unrelated to it.
    pub const RESTART: u32 = u32::MAX;
}

/// What a model gives for its inputs, row after row.
#[derive(Clone, Copy, Debug)]
pub struct Outputs<'a> {
    /// A value for each check.
    pub checks: &'a [f32],
    /// A value for each signal from a model that reconstructs them, and otherwise empty.
    pub expected: &'a [f32],
}

impl<'a> Outputs<'a> {
    /// The outputs for one input, if these are for `rows` of them.
    #[inline]
    pub fn row(self, row: usize, rows: usize) -> Self {
        let part = |all: &'a [f32]| &all[row * (all.len() / rows)..][..all.len() / rows];
        Self { checks: part(self.checks), expected: part(self.expected) }
    }
}

/// A model's input: the latest frames end to end, oldest first, with NaN for those that never came.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    values: Vec<f32>,
}

impl Window {
    pub fn new(frames: usize, signals: usize) -> Self {
        Self { values: vec![f32::NAN; frames * signals] }
    }

    pub fn push(&mut self, frame: &Frame<'_>) -> &[f32] {
        let (length, signals) = (self.values.len(), frame.values.len());
        let shift = (frame.skipped as usize).saturating_add(1).saturating_mul(signals).min(length);
        self.values.copy_within(shift.., 0);
        self.values[length - shift..length - signals].fill(f32::NAN);
        self.values[length - signals..].copy_from_slice(frame.values);
        &self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_missing_frames_and_never_a_step() {
        let mut window = Window::new(3, 1);
        let mut push =
            |value, skipped| format!("{:?}", window.push(&Frame { time: Time::EPOCH, values: &[value], skipped }));
        assert_eq!(push(1.0, Frame::RESTART), "[NaN, NaN, 1.0]");
        assert_eq!(push(2.0, 0), "[NaN, 1.0, 2.0]");
        assert_eq!(push(3.0, 1), "[2.0, NaN, 3.0]");
        assert_eq!(push(4.0, Frame::RESTART), "[NaN, NaN, 4.0]");
    }
}
