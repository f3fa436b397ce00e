//! From a stream's rows to frames, through the resampler that the agent uses.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use levee_shared::{Frame, Framer, Now, Reading, Signal, Time};

use crate::limits::{LARGEST_VALUE, MOST_FRAMES};
use crate::rows::{Router, Row, Target};
use crate::sheet::Depth;
use crate::stream::Stream;
use crate::{History, Label, names};

pub struct Framing<'a> {
    history: &'a History,
    stream: &'a Stream,
    signals: &'a [Signal],
    period: Duration,
    /// Which signal each of the stream's names stands for.
    pub slots: HashMap<&'a str, usize>,
    /// For each signal, whether its values hold until the next.
    pub by_exception: Vec<bool>,
}

impl<'a> Framing<'a> {
    pub fn new(history: &'a History, stream: &'a Stream, signals: &'a [Signal], period: Duration) -> Result<Self> {
        let tally = &stream.tally;
        let names: Vec<_> = tally.series.iter().map(|series| series.name.as_str()).collect();
        let slots = names::match_signals(&names, signals).with_context(|| stream.name.clone())?;
        let mut by_exception = vec![false; signals.len()];
        for (name, &holds) in names.iter().zip(&tally.by_exception) {
            slots.get(name).into_iter().for_each(|&signal| by_exception[signal] = holds);
        }
        let framing = Self { history, stream, signals, period, slots, by_exception };
        ensure!(
            framing.most_frames() <= MOST_FRAMES,
            "{}: at a period of {period:?} it makes more than {MOST_FRAMES} frames; train with a longer --period",
            stream.name
        );
        framing.note_slow_rows();
        Ok(framing)
    }

    /// About as many frames as [`Self::run`] gives, and not fewer by much.
    pub fn most_frames(&self) -> u64 {
        let tally = &self.stream.tally;
        if !self.stream.is_timed(self.history) {
            return tally.rows;
        }
        let held = self.signals.iter().filter_map(|signal| signal.hold).fold(self.period, Duration::max);
        let held = if tally.is_on_change() { held.max(tally.longest_silence(self.period)) } else { held };
        let frames =
            tally.steps.iter().map(|(step, count)| step.min(held).div_duration_f64(self.period) * count as f64);
        frames.sum::<f64>() as u64 + 2
    }

    pub fn run(&self, visit: &mut dyn FnMut(&Frame<'_>, Label) -> Result<()>) -> Result<()> {
        let is_on_change = self.stream.tally.is_on_change();
        let mut feed = Feed {
            framing: self,
            framer: Framer::new(self.signals, self.period),
            router: Router::default(),
            longest_silence: is_on_change.then(|| self.stream.tally.longest_silence(self.period)),
            time: None,
            has_faults: false,
            readings: Vec::new(),
            latest: vec![f64::NAN; self.signals.len()],
            outlet: Outlet {
                history: self.history,
                visit,
                half_period: self.period / 2,
                marks: VecDeque::new(),
                label: Label::Unknown,
                follows_excluded: false,
                outcome: Ok(()),
            },
        };
        self.stream.for_each_row(self.history, self.period, |row| feed.take(&row))?;
        feed.push();
        feed.framer.finish(&mut |frame| feed.outlet.emit(frame));
        feed.outlet.outcome?;
        match self.stream.depth {
            Depth::Values => self.history.note_faults(self.stream, self.signals),
            Depth::Times if feed.has_faults => {
                self.history.note_faults(&self.stream.deepened(self.history)?, self.signals)
            }
            Depth::Times => {}
        }
        Ok(())
    }

    fn note_slow_rows(&self) {
        let Self { history, stream, period, .. } = *self;
        let is_held = stream.tally.is_on_change() || self.signals.iter().any(|signal| signal.hold.is_some());
        let step = stream.tally.steps.period(0.5).filter(|&step| step > period * 3 / 2);
        if let Some(step) = step.filter(|_| !is_held && stream.is_timed(history)) {
            history.notes.warn(format!(
                "{}: its rows are {step:?} apart and the model's frames {period:?}, so most frames are missing",
                stream.name
            ));
        }
    }
}

/// Gathers the readings of each time and gives them to the framer together.
struct Feed<'a> {
    framing: &'a Framing<'a>,
    framer: Framer,
    router: Router,
    longest_silence: Option<Duration>,
    time: Option<Time>,
    /// Whether a value has been missing or absurd, or a time has come twice.
    has_faults: bool,
    readings: Vec<Reading>,
    latest: Vec<f64>,
    outlet: Outlet<'a>,
}

impl Feed<'_> {
    fn take(&mut self, row: &Row<'_>) -> Result<()> {
        let Framing { history, signals, slots, by_exception, .. } = self.framing;
        if self.time == Some(row.time) {
            self.has_faults = true;
        } else {
            self.move_to(row.time)?;
        }
        for &(column, target) in self.router.routes(row, history, |name| slots.get(name).copied()) {
            match (target, row.value(column)) {
                (Target::Slot(signal), Some(value)) => {
                    let excuse = |error| if history.excluded.contain(row.time) { Ok(f64::NAN) } else { Err(error) };
                    let value = row.encode(value, column, &signals[signal]).or_else(excuse)?;
                    self.has_faults |= value.is_nan() | (value.abs() >= LARGEST_VALUE);
                    self.latest[signal] = value;
                    self.readings.push(Reading {
                        signal,
                        value,
                        time: Some(row.time),
                        by_exception: by_exception[signal],
                    });
                }
                (Target::Slot(_), None) => self.has_faults = true,
                (Target::Label, None) if self.longest_silence.is_some() => {}
                (Target::Label, _) if history.excluded.contain(row.time) => {}
                (Target::Label, _) => self.outlet.mark(row.time, row.label_in(column)?.unwrap_or(Label::Unknown)),
            }
        }
        Ok(())
    }

    fn move_to(&mut self, time: Time) -> Result<()> {
        self.push();
        let silence = self.time.replace(time).map(|before| time.since(before));
        if silence.zip(self.longest_silence).is_some_and(|(silence, longest)| silence > longest) {
            // Nothing is known of the outage, but what has not changed since will not be said again.
            self.framer.finish(&mut |frame| self.outlet.emit(frame));
            let standing = self.latest.iter().enumerate().filter(|&(signal, _)| self.framing.by_exception[signal]);
            self.readings.extend(standing.map(|(signal, &value)| Reading {
                signal,
                value,
                time: Some(time),
                by_exception: true,
            }));
        }
        std::mem::replace(&mut self.outlet.outcome, Ok(()))
    }

    fn push(&mut self) {
        if let Some(time) = self.time {
            self.framer.push(&self.readings, Now::at(time), &mut |frame| self.outlet.emit(frame));
            self.readings.clear();
        }
    }
}

/// Labels frames and leaves out the excluded ones.
struct Outlet<'a> {
    history: &'a History,
    visit: &'a mut dyn FnMut(&Frame<'_>, Label) -> Result<()>,
    half_period: Duration,
    /// The labels of rows that no frame has taken yet.
    marks: VecDeque<(Time, Label)>,
    /// That of the last row taken.
    label: Label,
    follows_excluded: bool,
    outcome: Result<()>,
}

impl Outlet<'_> {
    fn mark(&mut self, time: Time, label: Label) {
        if self.marks.back() != Some(&(time, label)) {
            self.marks.push_back((time, label));
        }
    }

    fn emit(&mut self, frame: &Frame<'_>) {
        let label = self.label_at(frame.time);
        let is_excluded = self.history.excluded.contain(frame.time);
        let skipped =
            if std::mem::replace(&mut self.follows_excluded, is_excluded) { Frame::RESTART } else { frame.skipped };
        if !is_excluded && self.outcome.is_ok() {
            self.outcome =
                (self.visit)(&Frame { skipped, ..*frame }, self.history.listed_label(frame.time).unwrap_or(label));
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
