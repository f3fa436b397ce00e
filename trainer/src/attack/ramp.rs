//! The attack that adaptation opens: move a signal so slowly that its checks take it for drift.

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::Model;
use levee_protocol::event::EventKind;
use levee_shared::{Change, Form};
use serde::Serialize;

use crate::scoring::Scorer;

/// In the signal's trained ranges: where the ramp would end.
const FULL_RAMP: f32 = 4.0;
/// A longer recording is cut short, and a larger plant has only its first signals ramped.
const MAX_FRAMES: usize = 100_000;
const MAX_SIGNALS: usize = 64;

/// How far one signal could be moved, in the direction that went further.
#[derive(Debug, Serialize)]
pub struct SlowRamp {
    pub signal: String,
    /// In the signal's units, and in its trained ranges.
    pub bias: f32,
    pub ranges: f32,
    /// `None` if the whole ramp went unreported.
    pub reported_as: Option<EventKind>,
}

/// A ramp over all the normal frames, for each of `signals` that has a check which follows drift.
pub fn slow_ramps(model: &Model, frames: &Frames, signals: &[usize]) -> Result<Vec<SlowRamp>> {
    let manifest = model.manifest();
    let is_followed = |signal: &&usize| {
        let own = manifest.checks.iter().filter(|check| check.target == Some(**signal) && check.form != Form::Step);
        own.filter_map(|check| check.evidence.cusum()).any(|rule| !rule.drift.is_fixed())
    };
    let signals: Vec<_> = signals.iter().filter(is_followed).take(MAX_SIGNALS).copied().collect();
    let normal =
        frames.select((0..frames.len()).filter(|&frame| frames.labels[frame] != Label::Attack).take(MAX_FRAMES));
    if signals.is_empty() || normal.is_empty() {
        return Ok(Vec::new());
    }
    let anyway = reports(model, &normal)?;
    let furthest = |&signal: &usize| -> Result<SlowRamp> {
        let [up, down] = [FULL_RAMP, -FULL_RAMP].map(|ranges| ramp(model, &normal, signal, ranges, &anyway));
        Ok(std::cmp::max_by(up?, down?, |a, b| a.ranges.total_cmp(&b.ranges)))
    };
    signals.iter().map(furthest).collect()
}

fn ramp(model: &Model, normal: &Frames, signal: usize, ranges: f32, anyway: &[Report]) -> Result<SlowRamp> {
    let about = &model.manifest().signals[signal];
    let ranges_at = |frame: usize| ranges * frame as f32 / normal.len() as f32;
    let mut ramped = normal.clone();
    (0..normal.len()).for_each(|frame| ramped.row_mut(frame)[signal] += ranges_at(frame) * (about.max - about.min));
    // An alarm that the plant raises by itself exposes nothing. An advisory on the signal does, whatever its cause.
    let exposes =
        |report: &Report| report.signal == signal && (report.kind == EventKind::Advisory || !anyway.contains(report));
    let first = reports(model, &ramped)?.into_iter().find(exposes);
    let reached = ranges_at(first.map_or(normal.len(), |report| report.frame));
    Ok(SlowRamp {
        signal: about.name.clone(),
        bias: reached * (about.max - about.min),
        ranges: reached.abs(),
        reported_as: first.map(|report| report.kind),
    })
}

/// An event that names a signal.
#[derive(Clone, Copy, PartialEq)]
struct Report {
    frame: usize,
    signal: usize,
    kind: EventKind,
}

fn reports(model: &Model, frames: &Frames) -> Result<Vec<Report>> {
    let (mut reports, mut frame) = (Vec::new(), 0);
    let is_news = |change| matches!(change, Some(Change::Raised | Change::Updated));
    Scorer::new(model).score(frames, |judged| {
        let suspects = judged.judge.alarms().filter(|alarm| is_news(alarm.change)).flat_map(|alarm| &alarm.suspects);
        reports.extend(suspects.map(|suspect| Report { frame, signal: suspect.signal, kind: EventKind::Alarm }));
        let advisories = judged.judge.advisories().iter().filter(|advisory| is_news(advisory.change));
        reports.extend(advisories.map(|advisory| Report { frame, signal: advisory.signal, kind: EventKind::Advisory }));
        frame += 1;
        Ok(())
    })?;
    Ok(reports)
}
