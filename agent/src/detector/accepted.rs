//! Learns from the frames of an accepted alarm, or from an accepted advisory, what the checks should now allow.

use anyhow::{Context, Result};
use levee_onnx::Model;
use levee_shared::{Allowance, AllowanceLearner, Frame, Framer, Reading, SignalIndex, Time, Value, Window};

use crate::decisions::Acceptance;

/// A cause is assumed to precede its alarm by at most this many frames, since evidence takes time to accumulate.
const LEAD_FRAMES: u32 = 8;

pub(super) struct Accepted {
    pub id: String,
    pub allowances: Vec<Allowance>,
    /// For an advisory: the index of its signal, and the drift that has been accepted.
    pub drift: Option<(usize, f32)>,
}

impl Accepted {
    /// `frames` is the alarm's file from the journal, which another model may have written.
    pub fn learn(acceptance: &Acceptance, frames: &[u8], model: &Model) -> Result<Self> {
        let index = SignalIndex::new(&model.manifest().signals);
        let signals: Vec<_> = acceptance.signals.iter().filter_map(|name| index.find(name)).collect();
        let drift = signals.first().copied().zip(acceptance.drift);
        let allowances = if drift.is_some() { Vec::new() } else { replay(acceptance, &signals, frames, model)? };
        Ok(Self { id: acceptance.id.clone(), allowances, drift })
    }
}

fn replay(acceptance: &Acceptance, concerned: &[usize], frames: &[u8], model: &Model) -> Result<Vec<Allowance>> {
    let (manifest, mut runner) = (model.manifest(), model.runner()?);
    let period = manifest.period.context("a classifier has nothing to accept")?;
    let mut window = Window::new(manifest.window, manifest.signals.len());
    let mut learner = AllowanceLearner::new(manifest, concerned);
    let mut observe = |frame: &Frame<'_>, _: &[f64]| {
        let input = window.push(frame);
        if let Some(outputs) = runner.run(input).ok().filter(|_| acceptance.end.is_none_or(|end| frame.time <= end)) {
            learner.observe(input, outputs.checks, frame.time >= acceptance.onset - period * LEAD_FRAMES);
        }
    };

    let (mut framer, index) = (Framer::new(&manifest.signals, period), SignalIndex::new(&manifest.signals));
    let mut rows = csv::Reader::from_reader(frames);
    let columns: Vec<_> = rows.headers()?.iter().skip(1).map(|name| index.find(name)).collect();
    // A row torn by a power cut is skipped.
    for row in rows.records().flatten() {
        let Some(time) = row.get(0).and_then(|time| time.parse::<Time>().ok()) else { continue };
        let reading = |(&signal, cell): (&Option<usize>, &str)| {
            let value = manifest.signals[signal?].encode(Value::Text(cell));
            Some(Reading { signal: signal?, value, time: None, by_exception: false })
        };
        framer.push(time, columns.iter().zip(row.iter().skip(1)).filter_map(reading), &mut observe);
    }
    framer.finish(&mut observe);
    Ok(learner.finish(acceptance.end.is_none()))
}
