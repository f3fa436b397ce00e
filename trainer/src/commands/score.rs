//! `levee score`: a verdict for each frame, streamed as CSV.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{mem, panic, thread};

use anyhow::Result;
use levee_history::{Frames, History, Options, as_cell, counted};
use levee_onnx::Model;
use levee_shared::words::{list, spreadsheet_safe};
use levee_shared::{Frame, Kind, Manifest, Signal};

use super::event_file::EventFile;
use crate::outputs;
use crate::scoring::{JudgedFrame, Scorer};

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,

    /// History files or folders, or - for standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,

    /// Also write the alarm and advisory events to this file, one JSON object a line, as the agent would publish them
    #[arg(long, value_name = "FILE.jsonl")]
    events: Option<PathBuf>,

    #[command(flatten)]
    history: Options,
}

pub fn run(args: Args) -> Result<()> {
    outputs::verify(&args.events, args.data.iter().chain([&args.model]).chain(&args.history.labels))?;
    let model = Model::load(&args.model, None)?;
    let history = History::open(&args.data, &args.history.as_records_if(model.manifest().is_classifier()))?;
    let (scorer, manifest) = (Scorer::new(&model), model.manifest());
    let chunk_frames = scorer.chunk_frames();
    let mut csv = CsvFormatter::new(&manifest.signals, history.is_timed());
    let mut events = args.events.as_deref().map(|path| EventFile::create(path, &args.model, &model)).transpose()?;
    let (sender, chunks) = mpsc::sync_channel(2);
    thread::scope(|scope| {
        let writer = scope.spawn(|| write(scorer, chunks, &mut csv, events.as_mut()));
        let read = read(&history, manifest, chunk_frames, sender);
        // A failed writer makes the reader fail too, so the writer's error is reported first.
        writer.join().unwrap_or_else(|payload| panic::resume_unwind(payload)).and(read)
    })?;
    csv.summarise();
    events.map_or(Ok(()), EventFile::finish)
}

fn read(history: &History, manifest: &Manifest, chunk_frames: usize, chunks: SyncSender<Frames>) -> Result<()> {
    let mut chunk = Frames::new(manifest.signals.len());
    history.for_each_frame(&manifest.signals, manifest.period, |frame, label| {
        chunk.push(frame, label);
        if chunk.len() == chunk_frames {
            let next = Frames { values: Vec::with_capacity(chunk.values.len()), ..Frames::new(chunk.width) };
            chunks.send(mem::replace(&mut chunk, next))?;
        }
        Ok(())
    })?;
    Ok(chunks.send(chunk)?)
}

fn write(
    mut scorer: Scorer<'_>,
    chunks: Receiver<Frames>,
    csv: &mut CsvFormatter<'_>,
    mut events: Option<&mut EventFile<'_>>,
) -> Result<()> {
    let mut text = String::from("time,score,alarm,suspects\n");
    for chunk in chunks {
        scorer.score(&chunk, |judged| {
            events.iter_mut().try_for_each(|events| events.add(&judged))?;
            csv.add(&judged, &mut text)
        })?;
        io::stdout().write_all(text.as_bytes())?;
        text.clear();
    }
    Ok(())
}

/// Formats each verdict as a row of CSV, and keeps counts for the summary.
struct CsvFormatter<'a> {
    signals: &'a [Signal],
    /// Rows without times of their own are numbered from 1.
    is_timed: bool,
    suspects: String,
    frames: usize,
    alarmed: usize,
    unjudged: usize,
    incomplete: usize,
    /// For each signal, the frames that lacked it.
    missing: Vec<usize>,
}

impl<'a> CsvFormatter<'a> {
    fn new(signals: &'a [Signal], is_timed: bool) -> Self {
        let (suspects, missing) = (String::new(), vec![0; signals.len()]);
        Self { signals, is_timed, suspects, frames: 0, alarmed: 0, unjudged: 0, incomplete: 0, missing }
    }

    fn add(&mut self, judged: &JudgedFrame<'_>, text: &mut String) -> Result<()> {
        self.frames += 1;
        self.alarmed += usize::from(judged.alarm);
        if self.is_timed {
            write!(text, "{}", judged.frame.time)?
        } else {
            write!(text, "{}", self.frames)?
        }
        self.suspects.clear();
        judged.suspects().for_each(|suspect| self.add_suspect("", suspect.signal));
        judged.standing().into_iter().for_each(|signal| self.add_suspect("standing:", signal));
        if judged.masked > 0 {
            self.add_missing(&judged.frame, judged.score.is_some());
        }
        let mut digits = zmij::Buffer::new();
        let score = judged.score.map_or("", |score| digits.format(score));
        text.extend([",", score, if judged.alarm { ",1," } else { ",0," }, &as_cell(&self.suspects, b','), "\n"]);
        Ok(())
    }

    fn add_missing(&mut self, frame: &Frame<'_>, is_judged: bool) {
        let (mut is_incomplete, mut has_first_total) = (false, false);
        for signal in (0..frame.values.len()).filter(|&signal| frame.values[signal].is_nan()) {
            self.add_suspect("missing:", signal);
            // A counter has no increase in the first frame of a recording, which does not count as missing data.
            let is_first_total = frame.skipped == Frame::RESTART && self.signals[signal].kind == Kind::Counter;
            self.missing[signal] += usize::from(!is_first_total);
            is_incomplete |= !is_first_total;
            has_first_total |= is_first_total;
        }
        self.incomplete += usize::from(is_incomplete);
        self.unjudged += usize::from(!is_judged && (is_incomplete || !has_first_total));
    }

    /// Escapes each name against formula injection, since some spreadsheets split cells at semicolons.
    fn add_suspect(&mut self, prefix: &str, signal: usize) {
        let separator = if self.suspects.is_empty() { "" } else { ";" };
        self.suspects.extend([separator, prefix, &*spreadsheet_safe(&self.signals[signal].name)]);
    }

    fn summarise(&self) {
        log::info!("{} of {} in alarm", self.alarmed, counted(self.frames, "frame"));
        if self.incomplete > 0 {
            let missing = self.signals.iter().zip(&self.missing).filter(|(_, frames)| **frames > 0);
            let names = list(missing.map(|(signal, frames)| format!("{:?} in {frames}", signal.name)));
            let incomplete = counted(self.incomplete, "frame");
            log::warn!("a signal is missing in {incomplete}, where the checks that need it did not run: {names}");
        }
        if self.unjudged > 0 {
            log::warn!("the score is empty in {} that could not be judged at all", counted(self.unjudged, "frame"));
        }
    }
}
