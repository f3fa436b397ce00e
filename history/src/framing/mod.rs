//! From a stream's rows to frames, through the resampler that the agent uses.

mod feed;
mod outlet;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use feed::Feed;
use foldhash::HashMap;
use levee_shared::{Frame, Signal};
use outlet::Outlet;

use crate::files::Files;
use crate::input::Depth;
use crate::limits::MAX_FRAMES;
use crate::stream::Stream;
use crate::{Label, names};

pub struct Framing<'a> {
    files: &'a Files,
    stream: &'a Stream,
    signals: &'a [Signal],
    period: Duration,
    /// Which signal each of the stream's names stands for.
    pub slots: HashMap<&'a str, usize>,
    /// For each signal, whether its values hold until the next.
    pub by_exception: Vec<bool>,
}

impl<'a> Framing<'a> {
    pub fn new(files: &'a Files, stream: &'a Stream, signals: &'a [Signal], period: Duration) -> Result<Self> {
        let tally = &stream.tally;
        let names: Vec<_> = tally.series.iter().map(|series| series.name.as_str()).collect();
        let is_zeek = files.inputs[stream.inputs[0]].layout.is_zeek;
        let slots =
            names::match_signals(&names, signals, is_zeek, &files.options.map).with_context(|| stream.name.clone())?;
        let mut by_exception = vec![false; signals.len()];
        for (name, &holds) in names.iter().zip(&tally.by_exception) {
            slots.get(name).into_iter().for_each(|&signal| by_exception[signal] = holds);
        }
        let framing = Self { files, stream, signals, period, slots, by_exception };
        ensure!(
            framing.max_frames() <= MAX_FRAMES,
            "{}: at a period of {period:?} it makes more than {MAX_FRAMES} frames; train with a longer --period",
            stream.name
        );
        framing.note_slow_rows();
        Ok(framing)
    }

    /// About as many frames as [`Self::run`] gives, and not fewer by much.
    pub fn max_frames(&self) -> u64 {
        let tally = &self.stream.tally;
        if !self.stream.is_timed(self.files) {
            return tally.rows;
        }
        let held = self.signals.iter().filter_map(|signal| signal.hold).fold(self.period, Duration::max);
        let held = if tally.is_on_change() { held.max(tally.outage_threshold(self.period)) } else { held };
        let frames =
            tally.steps.iter().map(|(step, count)| step.min(held).div_duration_f64(self.period) * count as f64);
        frames.sum::<f64>() as u64 + 2
    }

    pub fn run(&self, visit: &mut dyn FnMut(&Frame<'_>, Label) -> Result<()>) -> Result<()> {
        let mut feed = Feed::new(self, Outlet::new(self.files, self.period, visit));
        self.stream.for_each_row(self.files, self.period, |row| feed.take(&row))?;
        feed.finish()?;
        match self.stream.depth {
            Depth::Values => self.stream.note_faults(self.files, self.signals),
            Depth::Times if feed.has_faults => {
                self.stream.reread_with_values(self.files)?.note_faults(self.files, self.signals)
            }
            Depth::Times => {}
        }
        Ok(())
    }

    fn note_slow_rows(&self) {
        let Self { files, stream, period, .. } = *self;
        let is_held = stream.tally.is_on_change() || self.signals.iter().any(|signal| signal.hold.is_some());
        let step = stream.tally.steps.period(0.5).filter(|&step| step > period * 3 / 2);
        if let Some(step) = step.filter(|_| !is_held && stream.is_timed(files)) {
            files.notes.warn(format!(
                "{}: its rows are {step:?} apart and the model's frames {period:?}, so most frames are missing",
                stream.name
            ));
        }
    }
}
