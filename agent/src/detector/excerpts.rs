//! Records the frames before, during and after each alarm, as rows of a CSV file that `levee` reads.

use std::fmt::Write;
use std::mem;
use std::sync::Arc;

use levee_shared::words::spreadsheet_safe;
use levee_shared::{Change, Frame, Kind, Manifest, Signal, Time};

use crate::event::{AlarmEvent, EventKind};
use crate::recent::RecentFrames;

const FRAMES_AFTER: usize = 32;
/// Limits for one alarm in one run: a day at a frame every few seconds, or less for a plant with many signals.
const MAX_FRAMES: usize = 20_000;
const MAX_VALUES: usize = 500_000;
/// Further concurrent alarms get only their first frames, so that an alarm flood cannot overload the gateway.
const MAX_WHOLE_EXCERPTS: usize = 8;

/// The frames that have been recorded for one alarm since they were last taken.
pub struct AlarmExcerpt {
    pub id: String,
    manifest: Arc<Manifest>,
    times: Vec<Time>,
    values: Vec<f64>,
}

struct Capture {
    id: String,
    times: Vec<Time>,
    values: Vec<f64>,
    frames_left: usize,
    /// Running sums, since a frame holds a counter's increment and a file holds its total.
    totals: Vec<f64>,
}

#[derive(Default)]
pub(super) struct ExcerptRecorder {
    /// False when there is no journal to write to.
    pub is_enabled: bool,
    captures: Vec<Capture>,
}

impl ExcerptRecorder {
    /// Must be called before the frame's events are passed to [`Self::on_event`].
    pub fn add(&mut self, frame: &Frame<'_>, signals: &[Signal]) {
        self.captures.iter_mut().for_each(|capture| capture.add(frame, signals));
    }

    pub fn on_event(&mut self, event: &AlarmEvent, recent: &RecentFrames, signals: &[Signal]) {
        let capture = self.captures.iter_mut().find(|capture| capture.id == event.id);
        match (capture, event.state) {
            (Some(capture), Change::Cleared) => capture.frames_left = capture.frames_left.min(FRAMES_AFTER),
            (None, Change::Raised | Change::Updated) if self.is_enabled => {
                let mut capture = Capture {
                    id: event.id.clone(),
                    times: Vec::new(),
                    values: Vec::new(),
                    frames_left: usize::MAX,
                    totals: vec![0.0; signals.len()],
                };
                if event.sequence == 0 {
                    recent.frames().for_each(|frame| capture.add(&frame, signals));
                }
                let running = self.captures.iter().filter(|capture| capture.frames_left > FRAMES_AFTER).count();
                let is_whole = event.kind == EventKind::Alarm && running < MAX_WHOLE_EXCERPTS;
                capture.frames_left = if is_whole { MAX_FRAMES.min(MAX_VALUES / signals.len()) } else { FRAMES_AFTER };
                self.captures.push(capture);
            }
            _ => {}
        }
    }

    /// Returns the frames recorded since the last call, and drops the finished captures of alarms that have cleared.
    pub fn take(&mut self, manifest: &Arc<Manifest>, is_open: impl Fn(&str) -> bool) -> Vec<AlarmExcerpt> {
        let excerpt = |capture: &mut Capture| AlarmExcerpt {
            id: capture.id.clone(),
            manifest: manifest.clone(),
            times: mem::take(&mut capture.times),
            values: mem::take(&mut capture.values),
        };
        let excerpts = self.captures.iter_mut().filter(|capture| !capture.times.is_empty()).map(excerpt).collect();
        self.captures.retain(|capture| capture.frames_left > 0 || is_open(&capture.id));
        excerpts
    }

    /// Drops every capture, as is needed when the model's signals change.
    pub fn stop(&mut self) {
        self.captures.clear();
    }
}

impl Capture {
    fn add(&mut self, frame: &Frame<'_>, signals: &[Signal]) {
        let Some(frames_left) = self.frames_left.checked_sub(1) else { return };
        self.frames_left = frames_left;
        self.times.push(frame.time);
        self.values.extend(signals.iter().zip(frame.values).zip(&mut self.totals).map(|((signal, &value), total)| {
            if signal.kind == Kind::Counter && !value.is_nan() {
                *total += f64::from(value);
                return *total;
            }
            f64::from(value)
        }));
    }
}

impl AlarmExcerpt {
    pub fn header(&self) -> String {
        let measured = self.manifest.signals.iter().filter(|signal| signal.is_measured());
        format!("time,{}\n", measured.map(|signal| quoted(&signal.name)).collect::<Vec<_>>().join(","))
    }

    pub fn rows(&self) -> String {
        let (signals, mut rows, mut digits) = (&self.manifest.signals, String::new(), zmij::Buffer::new());
        for (time, values) in self.times.iter().zip(self.values.chunks(signals.len())) {
            _ = write!(rows, "{time}");
            for (signal, &value) in signals.iter().zip(values).filter(|(signal, _)| signal.is_measured()) {
                rows.push(',');
                match signal.kind {
                    Kind::Category if !value.is_nan() => rows += &quoted(&signal.spell(value as f32)),
                    Kind::Counter => rows += digits.format(value),
                    _ => rows += digits.format(value as f32),
                }
            }
            rows.push('\n');
        }
        rows
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", spreadsheet_safe(text).replace('"', "\"\""))
}
