//! History as models take it: a matrix with a row for each frame or record.

use std::collections::TryReserveError;
use std::ops::Range;

use levee_shared::{Frame, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Normal,
    Attack,
    Unknown,
}

/// Timed frames, or the independent rows of a table. `times`, `skipped` and `labels` have an entry for each row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frames {
    /// Signals in each row.
    pub width: usize,
    /// Row after row, NaN where a value is missing.
    pub values: Vec<f32>,
    pub times: Vec<Time>,
    /// As [`Frame::skipped`].
    pub skipped: Vec<u32>,
    pub labels: Vec<Label>,
}

impl Frames {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    #[inline]
    pub fn push(&mut self, frame: &Frame<'_>, label: Label) {
        self.values.extend_from_slice(frame.values);
        self.times.push(frame.time);
        self.skipped.push(frame.skipped);
        self.labels.push(label);
    }

    pub fn try_reserve(&mut self, count: usize) -> Result<(), TryReserveError> {
        self.values.try_reserve_exact(count.saturating_mul(self.width))?;
        self.times.try_reserve_exact(count)?;
        self.skipped.try_reserve_exact(count)?;
        self.labels.try_reserve_exact(count)
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.values[index * self.width..][..self.width]
    }

    /// Whether every signal has a value in the row.
    #[inline]
    pub fn is_complete(&self, index: usize) -> bool {
        self.row(index).iter().all(|value| value.is_finite())
    }

    pub fn frame(&self, index: usize) -> Frame<'_> {
        Frame { time: self.times[index], values: self.row(index), skipped: self.skipped[index] }
    }

    /// A copy of the given rows. The first row after each jump in `indices` is marked as a [`Frame::RESTART`].
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self::new(self.width);
        let mut next = None;
        for index in indices {
            let skipped = if next == Some(index) { self.skipped[index] } else { Frame::RESTART };
            selected.push(&Frame { skipped, ..self.frame(index) }, self.labels[index]);
            next = Some(index + 1);
        }
        selected
    }

    /// Each run of frames labelled as an attack.
    pub fn episodes(&self) -> Vec<Range<usize>> {
        let mut episodes: Vec<Range<usize>> = Vec::new();
        for index in (0..self.len()).filter(|&index| self.labels[index] == Label::Attack) {
            match episodes.last_mut() {
                Some(last) if last.end == index && self.skipped[index] != Frame::RESTART => last.end += 1,
                _ => episodes.push(index..index + 1),
            }
        }
        episodes
    }
}
