//! Labels frames and leaves out the excluded ones.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use levee_shared::{Frame, Time};

use crate::Label;
use crate::files::Files;

pub struct Outlet<'a> {
    files: &'a Files,
    visit: &'a mut dyn FnMut(&Frame<'_>, Label) -> Result<()>,
    half_period: Duration,
    /// The labels of rows that no frame has taken yet.
    marks: VecDeque<(Time, Label)>,
    /// That of the last row taken.
    label: Label,
    follows_excluded: bool,
    outcome: Result<()>,
}

impl<'a> Outlet<'a> {
    pub fn new(files: &'a Files, period: Duration, visit: &'a mut dyn FnMut(&Frame<'_>, Label) -> Result<()>) -> Self {
        Self {
            files,
            visit,
            half_period: period / 2,
            marks: VecDeque::new(),
            label: Label::Unknown,
            follows_excluded: false,
            outcome: Ok(()),
        }
    }

    /// The visitor's first error, which the framer has no way to pass on.
    pub fn take_outcome(&mut self) -> Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))
    }

    pub fn mark(&mut self, time: Time, label: Label) {
        if self.marks.back() != Some(&(time, label)) {
            self.marks.push_back((time, label));
        }
    }

    pub fn emit(&mut self, frame: &Frame<'_>) {
        let label = self.label_at(frame.time);
        let is_excluded = self.files.excluded.contain(frame.time);
        let skipped =
            if std::mem::replace(&mut self.follows_excluded, is_excluded) { Frame::RESTART } else { frame.skipped };
        if !is_excluded && self.outcome.is_ok() {
            self.outcome = (self.visit)(
                &Frame { skipped, ..*frame },
                self.files.label_from_intervals(frame.time).unwrap_or(label),
            );
        }
    }

    /// A frame is an attack if any of its rows is.
    fn label_at(&mut self, time: Time) -> Label {
        let mut has_attack = false;
        while let Some((_, label)) = self.marks.pop_front_if(|(marked, _)| *marked <= time + self.half_period) {
            has_attack |= label == Label::Attack;
            self.label = label;
        }
        if has_attack { Label::Attack } else { self.label }
    }
}
