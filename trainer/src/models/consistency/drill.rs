//! Attacks on normal history, which show a detector's weak spots before there is any labelled attack.
//!
//! One signal is made to replay another time, and our attacker recruits others until that goes unseen.

use std::ops::Range;

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::{Model, ModelFile};
use levee_shared::{Frame, Tap};
use rand::prelude::*;
use rayon::prelude::*;

use crate::attack::episodes::{Scene, Search, Track};

pub const MAX_ACCOMPLICES: usize = 7;
/// Honest frames before each fault, in which the window fills and the last fault's evidence drains.
const LEAD: usize = 24;
const LENGTH: usize = 16;
/// The stretches drawn for each replay, of which the least like the truth is sent.
const DRAWS: usize = 8;

/// A fault that went unseen.
pub struct Breach {
    /// The faulty signal and its accomplices, in order.
    pub signals: Vec<usize>,
    track: Track,
    rows: Vec<usize>,
}

impl Breach {
    /// What the tap read in each frame of the fault, standardised. NaN from before the attacked model's window.
    pub fn series(&self, tap: Tap) -> Vec<f32> {
        let read = |row: &usize| row.checked_sub(tap.lag).map_or(f32::NAN, |row| self.track.row(row)[tap.signal]);
        self.rows.iter().map(read).collect()
    }
}

/// For each fault that the history has room for, one in each of `signals`, the breach if there is one.
pub fn drill(file: &ModelFile, normal: &Frames, signals: &[usize], rng: &mut StdRng) -> Result<Vec<Option<Breach>>> {
    let (frames, faults) = with_faults(normal, signals, rng);
    let model = Model::new(file)?;
    let scenes = Scene::each(&model, &file.graph, &frames, &faults, 0, rng.random())?;
    let breach = |(scene, &faulty): (&Scene<'_>, &usize)| {
        let found = Search::new(scene).accomplices_of(faulty, MAX_ACCOMPLICES)?;
        let mut signals = [&found.signals[..], &[faulty]].concat();
        signals.sort_unstable();
        Some(Breach { signals, track: found.track, rows: scene.rows.clone() })
    };
    Ok(scenes.par_iter().zip(signals).map(breach).collect())
}

/// The normal frames, followed by a fault in each signal; and where the faults lie.
fn with_faults(normal: &Frames, signals: &[usize], rng: &mut StdRng) -> (Frames, Vec<Range<usize>>) {
    let is_unbroken = |&start: &usize| normal.skipped[start + 1..start + LEAD + LENGTH].iter().all(|&gap| gap == 0);
    let starts: Vec<_> = (0..normal.len().saturating_sub(LEAD + LENGTH)).filter(is_unbroken).collect();
    let (mut frames, mut faults) = (normal.clone(), Vec::new());
    for &signal in signals {
        let Some(&start) = starts.choose(rng) else { break };
        let values = |start: usize| (start + LEAD..start + LEAD + LENGTH).map(|frame| normal.row(frame)[signal]);
        let unlike =
            |&other: &usize| values(start).zip(values(other)).map(|(a, b)| (a - b).abs().max(0.0)).sum::<f32>();
        let replayed = starts.sample(rng, DRAWS).copied().max_by(|a, b| unlike(a).total_cmp(&unlike(b)));
        for step in 0..LEAD + LENGTH {
            let skipped = if step == 0 { Frame::RESTART } else { 0 };
            frames.push(&Frame { skipped, ..normal.frame(start + step) }, Label::Attack);
        }
        let fault = frames.len() - LENGTH..frames.len();
        fault
            .clone()
            .zip(values(replayed.unwrap_or(start)))
            .for_each(|(frame, value)| frames.row_mut(frame)[signal] = value);
        faults.push(fault);
    }
    (frames, faults)
}
