//! A ring buffer of the latest frames, from which an alarm's trend and its excerpt in the journal are taken.

use levee_onnx::Model;
use levee_shared::{Frame, Judge, Signal, Suspect, Time, Window};

use crate::event::{Series, Trend};

/// Enough for the longest lag of a check, a baseline, and the evidence that leads up to an alarm.
const KEPT_FRAMES: usize = 80;
const TREND_FRAMES: usize = 24;
const TREND_SUSPECTS: usize = 3;

#[derive(Default)]
pub struct RecentFrames {
    width: usize,
    /// The time of each frame, and the frames that were skipped before it.
    stamps: Vec<(Time, u32)>,
    values: Vec<f32>,
    next: usize,
}

impl RecentFrames {
    pub fn push(&mut self, frame: &Frame<'_>) {
        if frame.skipped == Frame::RESTART || frame.values.len() != self.width {
            (self.width, self.next) = (frame.values.len(), 0);
            self.stamps.clear();
            self.stamps.reserve_exact(KEPT_FRAMES);
            self.values.resize(KEPT_FRAMES * self.width, f32::NAN);
        }
        self.stamps.resize(self.stamps.len().max(self.next + 1), Default::default());
        self.stamps[self.next] = (frame.time, frame.skipped);
        self.values[self.next * self.width..][..self.width].copy_from_slice(frame.values);
        self.next = (self.next + 1) % KEPT_FRAMES;
    }

    /// Oldest first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'_>> {
        (self.next..self.stamps.len()).chain(0..self.next).map(|slot| {
            let (time, skipped) = self.stamps[slot];
            Frame { time, values: &self.values[slot * self.width..][..self.width], skipped }
        })
    }

    /// Runs the model again on the kept frames, which costs less than storing every check's outputs for every frame.
    pub fn trend(&self, suspects: &[Suspect], judge: &Judge, model: &Model) -> Option<Trend> {
        let (manifest, mut runner) = (model.manifest(), model.runner().ok()?);
        let (period, last) = (manifest.period?, self.frames().next_back()?.time);
        let start = (last - period * (TREND_FRAMES as u32 - 1)).max(self.frames().next()?.time);
        let position = |time: Time| time.since(start).div_duration_f64(period).round() as usize;
        let suspects = &suspects[..suspects.len().min(TREND_SUSPECTS)];
        let mut signals = Vec::new();
        for suspect in suspects {
            let (signal, blank) = (&manifest.signals[suspect.signal], vec![None; position(last) + 1]);
            let unit = signal.about.unit.clone();
            signals.push(Series { signal: signal.name.clone(), unit, observed: blank.clone(), expected: blank });
        }
        let (mut window, mut inputs) = (Window::new(manifest.window, self.width), Vec::new());
        for frame in self.frames() {
            let input = window.push(&frame);
            inputs.extend_from_slice(if frame.time < start { &[] } else { input });
        }
        let (all, rows) = (runner.run(&inputs).ok()?, inputs.len() / manifest.inputs());
        let shown_frames = self.frames().filter(|frame| frame.time >= start);
        for (row, (frame, input)) in shown_frames.zip(inputs.chunks(manifest.inputs())).enumerate() {
            let outputs = all.row(row, rows);
            for (series, suspect) in signals.iter_mut().zip(suspects) {
                let signal = &manifest.signals[suspect.signal];
                *series.observed.get_mut(position(frame.time))? = shown(signal, frame.values[suspect.signal]);
                series.expected[position(frame.time)] =
                    judge.expected_of(suspect, input, outputs).and_then(|value| shown(signal, value));
            }
        }
        Some(Trend { start, period_s: period.as_secs_f64(), signals })
    }
}

fn shown(signal: &Signal, value: f32) -> Option<f32> {
    value.is_finite().then(|| signal.round(value))
}
