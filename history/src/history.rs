//! The crate's entry point: opens a set of files and reads them as one history.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use levee_shared::{Frame, Signal};
use log::Level;

use crate::files::Files;
use crate::framing::Framing;
use crate::input::Depth;
use crate::limits::MAX_VALUES;
use crate::stream::Stream;
use crate::{Frames, Label, Options};

pub struct History {
    pub(crate) files: Files,
    streams: OnceLock<Vec<Stream>>,
    /// The streams, read with only their time columns parsed.
    times_only: OnceLock<Vec<Stream>>,
}

impl History {
    /// Works out how each file is written. A path may be a folder, or `-` for standard input.
    pub fn open(paths: &[PathBuf], options: &Options) -> Result<Self> {
        let history =
            Self { files: Files::open(paths, options)?, streams: OnceLock::new(), times_only: OnceLock::new() };
        history.note_columns();
        ensure!(
            options.normal_labels.is_empty() || history.has_labels(),
            "--normal-labels: no column is recognised as the label; name it with --label"
        );
        Ok(history)
    }

    /// Whether a column, a tag or a file of intervals marks attacks.
    pub fn has_labels(&self) -> bool {
        let has_tag = || self.streams().is_ok_and(|streams| streams.iter().any(|stream| stream.tally.has_labels));
        self.files.attacks.is_some()
            || self.files.inputs.iter().any(|input| input.layout.label.is_some())
            || (self.is_long() && has_tag())
    }

    /// Whether every file has times of its own.
    pub fn is_timed(&self) -> bool {
        self.files.inputs.iter().all(|input| input.layout.time.is_some())
    }

    /// Everything that has been logged about these files.
    pub fn notes(&self) -> Vec<(Level, String)> {
        self.files.notes.all()
    }

    /// With a period, visits resampled frames in constant memory. Without one, visits each row in file order.
    pub fn for_each_frame(
        &self,
        signals: &[Signal],
        period: Option<Duration>,
        mut visit: impl FnMut(&Frame<'_>, Label) -> Result<()>,
    ) -> Result<()> {
        match self.frame_period(period)? {
            Some(period) => self.framings(signals, period)?.iter().try_for_each(|framing| framing.run(&mut visit))?,
            None => self.for_each_encoded_record(signals, &mut visit)?,
        }
        self.files.legend.note_attack_kinds(&self.files.notes);
        Ok(())
    }

    /// Collects the frames that [`Self::for_each_frame`] visits.
    pub fn frames(&self, signals: &[Signal], period: Option<Duration>) -> Result<Frames> {
        let mut frames = Frames::new(signals.len());
        if let Some(period) = period {
            let count: u64 = self.framings(signals, period)?.iter().map(Framing::max_frames).sum();
            let values = count * signals.len() as u64;
            ensure!(
                values <= MAX_VALUES && frames.try_reserve(count as usize).is_ok(),
                "{count} frames of {} signals do not fit in memory, or pass the limit of {MAX_VALUES} values; \
                 use a longer --period, fewer signals or less history",
                signals.len()
            );
        }
        self.for_each_frame(signals, period, |frame, label| {
            frames.push(frame, label);
            Ok(())
        })?;
        Ok(frames)
    }

    /// The first call reads every file.
    pub(crate) fn streams(&self) -> Result<&[Stream]> {
        self.read_once(&self.streams, Depth::Values)
    }

    pub(crate) fn streams_if_read(&self) -> &[Stream] {
        self.streams.get().map_or(&[], Vec::as_slice)
    }

    /// The streams for framing. Dense files need only a check of their order here, so their values are parsed once.
    fn times_only(&self) -> Result<&[Stream]> {
        let is_dense =
            self.files.options.on_change != Some(true) && self.files.inputs.iter().all(|input| input.starts_dense);
        if is_dense && self.streams.get().is_none() {
            self.read_once(&self.times_only, Depth::Times)
        } else {
            self.streams()
        }
    }

    fn read_once<'a>(&self, cache: &'a OnceLock<Vec<Stream>>, depth: Depth) -> Result<&'a [Stream]> {
        if let Some(streams) = cache.get() {
            return Ok(streams);
        }
        let streams = Stream::read_all(&self.files, depth)?;
        self.note_streams(&streams);
        Ok(cache.get_or_init(|| streams))
    }

    /// A file with a row for each reading has no whole rows until it is resampled.
    pub(crate) fn frame_period(&self, period: Option<Duration>) -> Result<Option<Duration>> {
        Ok(if period.is_none() && self.is_long() { Some(self.survey()?.period) } else { period })
    }

    pub(crate) fn is_long(&self) -> bool {
        self.files.inputs.iter().any(|input| input.layout.long.is_some())
    }

    fn framings<'a>(&'a self, signals: &'a [Signal], period: Duration) -> Result<Vec<Framing<'a>>> {
        self.times_only()?.iter().map(|stream| Framing::new(&self.files, stream, signals, period)).collect()
    }
}
