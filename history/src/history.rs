//! The files that a command was given, as one history.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::{Frame, Signal, Time};
use log::Level;

use crate::framing::Framing;
use crate::labels::Legend;
use crate::limits::MOST_VALUES;
use crate::notes::Notes;
use crate::sheet::{Depth, Sheet};
use crate::source::{self, Source};
use crate::spans::Spans;
use crate::stream::Stream;
use crate::time::Dates;
use crate::{DateOrder, Frames, Label, Options};

pub struct History {
    pub(crate) options: Options,
    pub(crate) sheets: Vec<Sheet>,
    /// For each sheet. Doubt is an error only once times are needed.
    pub(crate) date_orders: Vec<Result<DateOrder>>,
    pub(crate) attacks: Option<Spans>,
    pub(crate) excluded: Spans,
    pub(crate) legend: Legend,
    pub(crate) notes: Notes,
    streams: OnceLock<Vec<Stream>>,
    /// The streams as their times alone show them.
    outline: OnceLock<Vec<Stream>>,
}

impl History {
    /// Works out how each file is written. A path may be a folder, or `-` for standard input.
    pub fn open(paths: &[PathBuf], options: &Options) -> Result<Self> {
        let notes = Notes::default();
        let mut files = source::files_in(paths, &notes)?;
        let labels_file = options.labels.as_ref().and_then(|path| path.canonicalize().ok());
        files.retain(|file| labels_file.is_none() || file.canonicalize().ok() != labels_file);
        ensure!(!files.is_empty(), "no history file was given");
        let open = |file: &PathBuf| Sheet::open(file, options, &notes).with_context(|| Source::name_of(file));
        let sheets = files.iter().map(open).collect::<Result<Vec<_>>>()?;

        let dates_of = |sheet: &Sheet| if options.date_order.is_some() { Ok(Dates::default()) } else { sheet.dates() };
        let dates = sheets.iter().map(dates_of).collect::<Result<Vec<_>>>()?;
        let mut settled = dates.iter().filter_map(Dates::settled);
        let order = options.date_order.or_else(|| settled.next().filter(|&first| settled.all(|other| other == first)));
        let read_attacks =
            |path: &PathBuf| Spans::from_file(path, options, order, &notes).with_context(|| Source::name_of(path));
        let history = Self {
            options: options.clone(),
            legend: Legend::new(options, &sheets),
            sheets,
            date_orders: dates.iter().map(|dates| dates.order(order)).collect(),
            attacks: options.labels.as_ref().map(read_attacks).transpose()?,
            excluded: Spans::excluded(options, order)?,
            notes,
            streams: OnceLock::new(),
            outline: OnceLock::new(),
        };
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
        self.attacks.is_some()
            || self.sheets.iter().any(|sheet| sheet.layout.label.is_some())
            || (self.is_long() && has_tag())
    }

    /// Whether every file has times of its own.
    pub fn is_timed(&self) -> bool {
        self.sheets.iter().all(|sheet| sheet.layout.time.is_some())
    }

    /// Everything that has been logged about these files.
    pub fn notes(&self) -> Vec<(Level, String)> {
        self.notes.all()
    }

    /// With a period, visits frames in constant memory, unless rows are out of order and have to be
    /// sorted. Without one, visits each row as it is, in the order written.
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
        self.legend.note_kinds(&self.notes);
        Ok(())
    }

    /// What [`Self::for_each_frame`] visits, in memory.
    pub fn frames(&self, signals: &[Signal], period: Option<Duration>) -> Result<Frames> {
        let mut frames = Frames::new(signals.len());
        if let Some(period) = period {
            let count: u64 = self.framings(signals, period)?.iter().map(Framing::most_frames).sum();
            let values = count * signals.len() as u64;
            ensure!(
                values <= MOST_VALUES && frames.try_reserve(count as usize).is_ok(),
                "{count} frames of {} signals do not fit in memory, or pass the limit of {MOST_VALUES} values; \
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

    /// Enough of the streams to make frames. Dense files only have to prove to be in order, so their values are parsed once.
    fn outline(&self) -> Result<&[Stream]> {
        let is_dense = self.options.on_change != Some(true) && self.sheets.iter().all(|sheet| sheet.starts_dense);
        if is_dense && self.streams.get().is_none() {
            self.read_once(&self.outline, Depth::Times)
        } else {
            self.streams()
        }
    }

    fn read_once<'a>(&self, kept: &'a OnceLock<Vec<Stream>>, depth: Depth) -> Result<&'a [Stream]> {
        if let Some(streams) = kept.get() {
            return Ok(streams);
        }
        let streams = Stream::read_all(self, depth)?;
        self.note_streams(&streams);
        Ok(kept.get_or_init(|| streams))
    }

    /// A file with a row for each reading has no whole rows until it is resampled.
    pub(crate) fn frame_period(&self, period: Option<Duration>) -> Result<Option<Duration>> {
        Ok(if period.is_none() && self.is_long() { Some(self.survey()?.period) } else { period })
    }

    /// The time between rows that have no times.
    pub(crate) fn row_period(&self) -> Duration {
        self.options.period.unwrap_or(Duration::from_secs(1))
    }

    /// What the file of intervals says, if there is one.
    pub(crate) fn listed_label(&self, time: Time) -> Option<Label> {
        self.attacks.as_ref().map(|attacks| if attacks.contain(time) { Label::Attack } else { Label::Normal })
    }

    pub(crate) fn is_long(&self) -> bool {
        self.sheets.iter().any(|sheet| sheet.layout.long.is_some())
    }

    fn framings<'a>(&'a self, signals: &'a [Signal], period: Duration) -> Result<Vec<Framing<'a>>> {
        self.outline()?.iter().map(|stream| Framing::new(self, stream, signals, period)).collect()
    }
}
