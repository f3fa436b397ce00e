//! Runs the model on a frame and judges the result.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use levee_onnx::{Model, Runner};
use levee_shared::{Advisory, Alarm, Frame, Judge, Manifest, Suspect, Verdict, Window};

use crate::event::{AlarmEvent, EventKind, NamedSuspect};

/// A model and its scratch memory, which all its detectors share.
pub struct SharedModel {
    model: Model,
    runner: RefCell<Runner>,
    /// A judge that has seen no frame. Each detector clones it, so that all of them share its tables.
    fresh_judge: Judge,
}

impl SharedModel {
    pub fn new(model: Model) -> Result<Self> {
        Ok(Self { runner: model.runner()?.into(), fresh_judge: Judge::new(model.manifest().clone()), model })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }
}

/// One detector's scoring state: the window of frames that the model reads, and the evidence so far.
pub(super) struct Assessor {
    pub scorer: Rc<SharedModel>,
    pub window: Window,
    pub judge: Judge,
}

impl Assessor {
    pub fn new(scorer: Rc<SharedModel>) -> Self {
        let manifest = scorer.model.manifest();
        Self { window: Window::new(manifest.window, manifest.signals.len()), judge: scorer.fresh_judge.clone(), scorer }
    }

    pub fn manifest(&self) -> &Manifest {
        self.scorer.model.manifest()
    }

    pub fn position(&self, signal: &str) -> Option<usize> {
        self.manifest().signals.iter().position(|known| known.name == signal)
    }

    /// The verdict, and how long the model took.
    pub fn assess(&mut self, frame: &Frame<'_>) -> Result<(Verdict, Duration)> {
        let input = self.window.push(frame);
        let mut runner = self.scorer.runner.borrow_mut();
        let start = Instant::now();
        let outputs = runner.run(input)?;
        let inference = start.elapsed();
        Ok((self.judge.step(frame, input, outputs), inference))
    }

    /// Reopens the alarm or advisory that `latest` left open, unless the judge already has it.
    pub fn resume(&mut self, latest: &AlarmEvent) {
        let known = |&NamedSuspect { ref signal, observed, expected, .. }: &NamedSuspect| {
            Some(Suspect { signal: self.position(signal)?, observed, expected, check: None })
        };
        let suspects: Vec<_> = latest.suspects.iter().filter_map(known).collect();
        match latest.kind {
            EventKind::Alarm if self.judge.alarms().all(|alarm| alarm.onset != latest.onset) => {
                let causes = suspects.len().min(1);
                self.judge.resume(Alarm { is_standing: latest.standing, suspects, causes, ..Alarm::new(latest.onset) });
            }
            EventKind::Alarm => {}
            EventKind::Advisory => {
                for suspect in &suspects {
                    self.judge.resume_advisory(Advisory::new(suspect.signal, latest.onset));
                }
            }
        }
    }
}
