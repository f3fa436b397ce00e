//! Drills: simulated attacks on normal history, which show a detector's weak spots without any labelled attack.
//!
//! One signal replays its values from another time, and our attacker takes over further signals to hide that fault.

use std::ops::Range;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::{Model, ModelFile};
use levee_shared::{Frame, Tap};
use rand::prelude::*;
use rayon::prelude::*;

use crate::attack::episodes::{EpisodeState, ScaledFrames, SetSearch};

pub const MAX_EXTRA_SIGNALS: usize = 7;
/// Normal frames before each fault, in which the window fills and the previous fault's evidence decays.
const LEAD_FRAMES: usize = 24;
const FAULT_FRAMES: usize = 16;
/// Candidate times drawn for each fault. The one whose values differ most from the true ones is replayed.
const DRAWS: usize = 8;

pub struct HiddenFault {
    /// The faulty signal and those that hid it, sorted.
    pub signals: Vec<usize>,
    track: ScaledFrames,
    rows: Vec<usize>,
}

impl HiddenFault {
    /// What the tap read in each frame of the fault, standardised. NaN from before the attacked model's window.
    pub fn series(&self, tap: Tap) -> Vec<f32> {
        let read = |row: &usize| row.checked_sub(tap.lag).map_or(f32::NAN, |row| self.track.row(row)[tap.signal]);
        self.rows.iter().map(read).collect()
    }
}

/// Simulates a fault in each of `signals`, if the history is long enough. `None` for a fault that was not hidden.
pub fn drill(
    file: &ModelFile,
    normal: &Frames,
    signals: &[usize],
    rng: &mut StdRng,
) -> Result<Vec<Option<HiddenFault>>> {
    let (frames, faults) = with_faults(normal, signals, rng);
    let model = Model::new(file)?;
    let scenes = EpisodeState::each(&model, &file.graph, &frames, &faults, 0, rng.random())?;
    let hide = |(scene, &faulty): (&EpisodeState<'_>, &usize)| {
        let found = SetSearch::new(scene).accomplices_of(faulty, MAX_EXTRA_SIGNALS)?;
        let mut signals = [&found.signals[..], &[faulty]].concat();
        signals.sort_unstable();
        Some(HiddenFault { signals, track: found.track, rows: scene.rows.clone() })
    };
    Ok(scenes.par_iter().zip(signals).map(hide).collect())
}

/// The normal frames, followed by a fault in each signal; and where the faults lie.
fn with_faults(normal: &Frames, signals: &[usize], rng: &mut StdRng) -> (Frames, Vec<Range<usize>>) {
    let length = LEAD_FRAMES + FAULT_FRAMES;
    let is_unbroken = |&start: &usize| normal.skipped[start + 1..start + length].iter().all(|&gap| gap == 0);
    let starts: Vec<_> = (0..normal.len().saturating_sub(length)).filter(is_unbroken).collect();
    let (mut frames, mut faults) = (normal.clone(), Vec::new());
    for &signal in signals {
        let Some(&start) = starts.choose(rng) else { break };
        let values = |start: usize| (start + LEAD_FRAMES..start + length).map(|frame| normal.row(frame)[signal]);
        let distance =
            |&other: &usize| values(start).zip(values(other)).map(|(a, b)| (a - b).abs().max(0.0)).sum::<f32>();
        let replayed = starts.sample(rng, DRAWS).copied().max_by(|a, b| distance(a).total_cmp(&distance(b)));
        for step in 0..length {
            let skipped = if step == 0 { Frame::RESTART } else { 0 };
            frames.push(&Frame { skipped, ..normal.frame(start + step) }, Label::Attack);
        }
        let fault = frames.len() - FAULT_FRAMES..frames.len();
        for (frame, value) in fault.clone().zip(values(replayed.unwrap_or(start))) {
            frames.row_mut(frame)[signal] = value;
        }
        faults.push(fault);
    }
    (frames, faults)
}
