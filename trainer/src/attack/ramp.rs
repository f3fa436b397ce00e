//! The slow-ramp attack on adaptive baselines: a signal moves so slowly that its checks treat the change as drift.

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::Model;
use levee_protocol::event::EventKind;
use levee_shared::{Change, Form};
use serde::Serialize;

use crate::scoring::Scorer;

/// The bias at the end of a ramp, in multiples of the signal's training range.
const FULL_RAMP: f32 = 4.0;
/// A longer recording is cut short, and a larger plant has only its first signals ramped.
const MAX_FRAMES: usize = 100_000;
const MAX_SIGNALS: usize = 64;

/// How far one signal could be moved, in the direction that went further.
#[derive(Debug, Serialize)]
pub struct SlowRamp {
    pub signal: String,
    /// The bias reached, in the signal's units and in multiples of its training range.
    pub bias: f32,
    pub ranges: f32,
    /// `None` if the whole ramp went unreported.
    pub reported_as: Option<EventKind>,
}

/// A ramp over all the normal frames, for each of `signals` that has a check which follows drift.
pub fn slow_ramps(model: &Model, frames: &Frames, signals: &[usize]) -> Result<Vec<SlowRamp>> {
    let manifest = model.manifest();
    let has_baseline = |signal: &&usize| {
        let own = manifest.checks.iter().filter(|check| check.target == Some(**signal) && check.form != Form::Step);
        own.filter_map(|check| check.evidence.cusum()).any(|rule| !rule.drift.is_fixed())
    };
    let signals: Vec<_> = signals.iter().filter(has_baseline).take(MAX_SIGNALS).copied().collect();
    let normal =
        frames.select((0..frames.len()).filter(|&frame| frames.labels[frame] != Label::Attack).take(MAX_FRAMES));
    if signals.is_empty() || normal.is_empty() {
        return Ok(Vec::new());
    }
    let unramped = events(model, &normal)?;
    let furthest = |&signal: &usize| -> Result<SlowRamp> {
        let [up, down] = [FULL_RAMP, -FULL_RAMP].map(|ranges| ramp(model, &normal, signal, ranges, &unramped));
        Ok(std::cmp::max_by(up?, down?, |a, b| a.ranges.total_cmp(&b.ranges)))
    };
    signals.iter().map(furthest).collect()
}

fn ramp(model: &Model, normal: &Frames, signal: usize, ranges: f32, unramped: &[SignalEvent]) -> Result<SlowRamp> {
    let info = &model.manifest().signals[signal];
    let ranges_at = |frame: usize| ranges * frame as f32 / normal.len() as f32;
    let mut ramped = normal.clone();
    (0..normal.len()).for_each(|frame| ramped.row_mut(frame)[signal] += ranges_at(frame) * (info.max - info.min));
    // An alarm that also occurs without the ramp does not count. An advisory on the signal always does.
    let exposes = |event: &SignalEvent| {
        event.signal == signal && (event.kind == EventKind::Advisory || !unramped.contains(event))
    };
    let first = events(model, &ramped)?.into_iter().find(exposes);
    let reached = ranges_at(first.map_or(normal.len(), |event| event.frame));
    let (bias, reported_as) = (reached * (info.max - info.min), first.map(|event| event.kind));
    Ok(SlowRamp { signal: info.name.clone(), bias, ranges: reached.abs(), reported_as })
}

/// An alarm or advisory that names a signal.
#[derive(Clone, Copy, PartialEq)]
struct SignalEvent {
    frame: usize,
    signal: usize,
    kind: EventKind,
}

fn events(model: &Model, frames: &Frames) -> Result<Vec<SignalEvent>> {
    let (mut events, mut frame) = (Vec::new(), 0);
    let is_news = |change| matches!(change, Some(Change::Raised | Change::Updated));
    Scorer::new(model).score(frames, |judged| {
        let event = |signal, kind| SignalEvent { frame, signal, kind };
        let suspects = judged.judge.alarms().filter(|alarm| is_news(alarm.change)).flat_map(|alarm| &alarm.suspects);
        events.extend(suspects.map(|suspect| event(suspect.signal, EventKind::Alarm)));
        let advisories = judged.judge.advisories().iter().filter(|advisory| is_news(advisory.change));
        events.extend(advisories.map(|advisory| event(advisory.signal, EventKind::Advisory)));
        frame += 1;
        Ok(())
    })?;
    Ok(events)
}
