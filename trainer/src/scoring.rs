//! Runs a model over recorded frames, through the same window and judge as the agent.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use levee_history::Frames;
use levee_onnx::Model;
use levee_shared::{Alarm, Change, Frame, Judge, Outputs, Suspect, Time, Verdict, Window, fails};
use rayon::prelude::*;

/// How many values, in and out, one call of the model handles: few enough to stay in the cache.
const VALUES_PER_CALL: usize = 1 << 16;
const CALLS_PER_BATCH: usize = 16;
const BATCHES_PER_CHUNK: usize = 4;
/// An attack can show just before its label begins. An alarm raised more frames before than this gets no credit.
pub const MAX_EARLY_FRAMES: usize = 8;

/// A model's scores and alarms over recorded frames.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// For each frame, as [`JudgedFrame::score`].
    pub scores: Vec<Option<f32>>,
    pub alarms: Vec<bool>,
    /// Each unbroken stretch of frames in alarm.
    pub incidents: Vec<Range<usize>>,
    /// The frame that raised each alarm, and how many alarms cleared and advisories were raised.
    pub raised: Vec<usize>,
    pub cleared: usize,
    pub advisories: usize,
    /// The time between frames; `None` for independent rows.
    pub period: Option<Duration>,
    /// For each frame in alarm, the frame in which the newest active alarm was raised.
    newest_onset: Vec<usize>,
    /// The suspected signals, from each frame at which they changed.
    suspects: Vec<(usize, Vec<usize>)>,
}

pub fn judge(model: &Model, frames: &Frames) -> Result<Run> {
    let mut run = Run { period: model.manifest().period, ..Run::default() };
    let mut onsets = Onsets::default();
    Scorer::new(model).score(frames, |judged| {
        let frame = run.alarms.len();
        let suspects = judged.suspects().map(|suspect| suspect.signal);
        if judged.alarm && !suspects.clone().eq(run.suspects_at(frame).iter().copied()) {
            run.suspects.push((frame, suspects.collect()));
        }
        onsets.note(judged.judge, frame);
        let newest =
            judged.judge.alarms().rfind(|alarm| alarm.is_active()).filter(|_| !model.manifest().is_classifier());
        run.push(judged.score, judged.alarm, newest.map_or(frame, |alarm| onsets.frame(alarm.onset)));
        let count = |wanted| judged.judge.alarms().filter(|alarm| alarm.change == Some(wanted)).count();
        run.raised.extend(std::iter::repeat_n(frame, count(Change::Raised)));
        run.cleared += count(Change::Cleared);
        run.advisories += judged.judge.advisories().iter().filter(|new| new.change == Some(Change::Raised)).count();
        Ok(())
    })?;
    Ok(run)
}

/// The frame in which each alarm of a stream was raised.
#[derive(Default)]
pub struct Onsets(HashMap<Time, usize>);

impl Onsets {
    pub fn note(&mut self, judge: &Judge, frame: usize) {
        let raised = judge.alarms().filter(|alarm| alarm.change == Some(Change::Raised));
        self.0.extend(raised.map(|alarm| (alarm.onset, frame)));
    }

    pub fn frame(&self, onset: Time) -> usize {
        self.0.get(&onset).copied().unwrap_or(0)
    }
}

impl Run {
    /// The run of a detector that is known only by its alarms.
    pub fn from_alarms(alarms: impl IntoIterator<Item = bool>) -> Self {
        let mut run = Self::default();
        for (frame, alarm) in alarms.into_iter().enumerate() {
            if alarm && run.alarms.last() != Some(&true) {
                run.raised.push(frame);
            }
            run.push(Some(2.0 * f32::from(alarm)), alarm, run.raised.last().copied().unwrap_or(0));
        }
        run
    }

    /// The frames of `span` in which an alarm is active that was raised at `since` or later.
    pub fn alarmed_since(&self, since: usize, span: Range<usize>) -> impl Iterator<Item = usize> {
        span.filter(move |&frame| self.alarms[frame] && self.newest_onset[frame] >= since)
    }

    /// How many of an attack's frames are in an alarm that was raised at most [`MAX_EARLY_FRAMES`] before its start.
    pub fn credited(&self, attack: &Range<usize>) -> usize {
        self.alarmed_since(attack.start.saturating_sub(MAX_EARLY_FRAMES), attack.clone()).count()
    }

    /// The suspects of the latest alarm up to `frame`, likeliest first.
    pub fn suspects_at(&self, frame: usize) -> &[usize] {
        let changes = &self.suspects[..self.suspects.partition_point(|(from, _)| *from <= frame)];
        changes.last().map_or(&[], |(_, suspects)| suspects)
    }

    /// Adds the run of another recording. No alarm spans the two.
    pub fn append(&mut self, later: Self) {
        let offset = self.alarms.len();
        self.raised.extend(later.raised.into_iter().map(|frame| frame + offset));
        self.newest_onset.extend(later.newest_onset.into_iter().map(|frame| frame + offset));
        (self.cleared, self.advisories) = (self.cleared + later.cleared, self.advisories + later.advisories);
        self.period = later.period;
        self.scores.extend(later.scores);
        self.alarms.extend(later.alarms);
        self.incidents.extend(later.incidents.into_iter().map(|frames| frames.start + offset..frames.end + offset));
        self.suspects.extend(later.suspects.into_iter().map(|(from, suspects)| (from + offset, suspects)));
    }

    fn push(&mut self, score: Option<f32>, alarm: bool, newest_onset: usize) {
        self.newest_onset.push(newest_onset);
        let frame = self.alarms.len();
        match self.incidents.last_mut() {
            _ if !alarm => {}
            Some(open) if open.end == frame => open.end += 1,
            _ => self.incidents.push(frame..frame + 1),
        }
        self.scores.push(score);
        self.alarms.push(alarm);
    }
}

/// One frame and the verdict on it.
pub struct JudgedFrame<'a> {
    pub frame: Frame<'a>,
    /// The highest evidence of any check, where above 1 is a failure; `None` if no check could run.
    pub score: Option<f32>,
    /// Whether an alarm is active or, for an independent row, whether this row fails.
    pub alarm: bool,
    /// How many checks could not run.
    pub masked: usize,
    /// The judge's state after this frame.
    pub judge: &'a Judge,
    input: &'a [f32],
    outputs: Outputs<'a>,
}

impl JudgedFrame<'_> {
    /// The suspects of all active alarms, the newest alarm's first, and each signal once.
    pub fn suspects(&self) -> impl Iterator<Item = &Suspect> + Clone {
        let alarms = self.judge.alarms().rev().filter(|alarm| self.alarm && alarm.is_active());
        let all = alarms.flat_map(|alarm| &alarm.suspects);
        let is_first = {
            let all = all.clone();
            move |&(at, suspect): &(usize, &Suspect)| all.clone().take(at).all(|other| other.signal != suspect.signal)
        };
        all.enumerate().filter(is_first).map(|(_, suspect)| suspect)
    }

    /// The signals that explain the standing alarms, in order, each once.
    pub fn standing(&self) -> Vec<usize> {
        let alarms = self.judge.alarms().filter(|alarm| alarm.is_open() && alarm.is_standing);
        let mut signals: Vec<_> = alarms.flat_map(Alarm::causes).collect();
        signals.sort_unstable();
        signals.dedup();
        signals
    }

    /// The value that the model expects of `signal`; NaN if it predicts none.
    pub fn expected(&self, signal: usize) -> f32 {
        self.judge.expected(signal, self.input, self.outputs).unwrap_or(f32::NAN)
    }
}

/// Judges a stream chunk by chunk. While the judge steps through one batch, other cores run the model on the next.
pub struct Scorer<'a> {
    model: &'a Model,
    window: Window,
    judge: Judge,
    /// The calls of the batch that is being judged, and of the next.
    batches: [Vec<CallBuffers>; 2],
}

#[derive(Clone, Default)]
struct CallBuffers {
    inputs: Vec<f32>,
    checks: Vec<f32>,
    expected: Vec<f32>,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &'a Model) -> Self {
        let manifest = model.manifest();
        let window = Window::new(manifest.window, manifest.signals.len());
        let batches = [(); 2].map(|()| vec![CallBuffers::default(); CALLS_PER_BATCH]);
        Self { model, window, judge: Judge::new(manifest.clone()), batches }
    }

    /// The size of chunk that keeps every core busy.
    pub fn chunk_frames(&self) -> usize {
        BATCHES_PER_CHUNK * CALLS_PER_BATCH * frames_per_call(self.model)
    }

    /// Judges the next frames of the stream.
    pub fn score(
        &mut self,
        frames: &Frames,
        mut visit: impl FnMut(JudgedFrame<'_>) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { model, window, judge, batches: [current, next] } = self;
        let (manifest, size) = (model.manifest(), CALLS_PER_BATCH * frames_per_call(model));
        let signals = manifest.signals.len();
        ensure!(frames.width == signals, "the model takes {signals} signals, and the data has {}", frames.width);
        let batch_from = |start: usize| start..frames.len().min(start + size);
        let mut judge_batch = |start: usize, calls: &[CallBuffers]| {
            for (index, (input, outputs)) in (start..).zip(calls.iter().flat_map(|call| call.rows(manifest.inputs()))) {
                let frame = frames.frame(index);
                let verdict @ Verdict { score, masked, .. } = judge.step(&frame, input, outputs);
                let alarm = if manifest.is_classifier() { score.is_some_and(fails) } else { verdict.alarm };
                visit(JudgedFrame { frame, score, alarm, masked, judge, input, outputs })?;
            }
            anyhow::Ok(())
        };
        // The scope moves the judge onto a thread of the pool, so that it can steal inference work once it is done.
        rayon::scope(|_| {
            infer(model, window, frames, batch_from(0), current)?;
            for start in (0..frames.len()).step_by(size) {
                let (judged, inferred) = rayon::join(
                    || judge_batch(start, current),
                    || infer(model, window, frames, batch_from(start + size), next),
                );
                judged.and(inferred)?;
                std::mem::swap(current, next);
            }
            Ok(())
        })
    }
}

/// Rounded up to a multiple of 16, to fill whole SIMD vectors.
fn frames_per_call(model: &Model) -> usize {
    let manifest = model.manifest();
    (VALUES_PER_CALL / (manifest.inputs() + manifest.checks.len())).clamp(1, 1024).next_multiple_of(16)
}

/// Fills `calls` with the model's inputs and outputs for a batch of frames.
fn infer(
    model: &Model,
    window: &mut Window,
    frames: &Frames,
    mut batch: Range<usize>,
    calls: &mut [CallBuffers],
) -> Result<()> {
    let has_lags = model.manifest().window > 1;
    for call in &mut *calls {
        call.inputs.clear();
        for frame in batch.by_ref().take(frames_per_call(model)).map(|index| frames.frame(index)) {
            call.inputs.extend_from_slice(if has_lags { window.push(&frame) } else { frame.values });
        }
    }
    // A runner reuses its memory, so each serves several calls.
    let calls_per_runner = CALLS_PER_BATCH.div_ceil(4 * rayon::current_num_threads());
    calls.par_chunks_mut(calls_per_runner).filter(|calls| !calls[0].inputs.is_empty()).try_for_each(|calls| {
        let mut runner = model.runner()?;
        for call in calls {
            let outputs = runner.run(&call.inputs)?;
            outputs.checks.clone_into(&mut call.checks);
            outputs.expected.clone_into(&mut call.expected);
        }
        Ok(())
    })
}

impl CallBuffers {
    fn rows(&self, width: usize) -> impl Iterator<Item = (&[f32], Outputs<'_>)> {
        let (all, rows) = (Outputs { checks: &self.checks, expected: &self.expected }, self.inputs.len() / width);
        self.inputs.chunks_exact(width).enumerate().map(move |(row, input)| (input, all.row(row, rows)))
    }
}
