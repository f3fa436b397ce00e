//! Hiding whole attacks from the deployed detector: what can be proved, and what our attacker achieves.

mod certificate;
mod conceal;
mod drill;
pub mod hitting;
mod ramp;
mod scene;
mod search;
mod solve;
mod starts;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::Result;
use levee_history::Frames;
use levee_onnx::{Model, ModelFile};
use rayon::prelude::*;

pub use self::certificate::{Failures, MOST_CERTIFIED};
pub use self::drill::{Breach, MOST_ACCOMPLICES, drill};
pub use self::ramp::{SlowRamp, slow_ramps};
use self::scene::Scene;
use self::search::Search;
use crate::scoring::MAX_EARLY_FRAMES;
use crate::{progress, scoring};

/// Knows the model, and holds the same signals from the first frame of an episode to the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attacker {
    /// Picks this many signals for each episode.
    Best(usize),
    Group(Vec<usize>),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub concealed: Frames,
    pub episodes: Vec<EpisodeOutcome>,
}

#[derive(Clone, Debug)]
pub struct EpisodeOutcome {
    pub frames: Range<usize>,
    pub signals: Vec<usize>,
    /// What the best concealment started from.
    pub method: &'static str,
    /// Frames in alarm, as the exported file judges them.
    pub alarms_before: usize,
    pub alarms_after: usize,
}

/// An outcome for each attacker. One with more signals starts from what fewer achieved, and so never does worse.
pub fn attack(file: &ModelFile, frames: &Frames, attackers: &[Attacker], seed: u64) -> Result<Vec<Outcome>> {
    let model = Model::new(file)?;
    let episodes = frames.episodes();
    let bar = progress::bar("concealing", episodes.len());
    let scenes = Scene::each(&model, &file.graph, frames, &episodes, MAX_EARLY_FRAMES, seed)?;
    let conceal = |scene| {
        let mut search = Search::new(scene);
        let found: Vec<_> = attackers.iter().map(|attacker| search.best_for(attacker)).collect();
        bar.inc(1);
        found
    };
    let found: Vec<_> = scenes.par_iter().map(conceal).collect();

    let before = scoring::judge(&model, frames)?;
    let outcome = |attacker: usize| {
        let mut concealed = frames.clone();
        scenes.iter().zip(&found).for_each(|(scene, found)| scene.write(&found[attacker], &mut concealed));
        let after = scoring::judge(&model, &concealed)?;
        let describe = |(frames, found): (&Range<usize>, &Vec<conceal::Concealment>)| EpisodeOutcome {
            frames: frames.clone(),
            signals: found[attacker].signals.clone(),
            method: found[attacker].method,
            alarms_before: before.credited(frames),
            alarms_after: after.credited(frames),
        };
        Ok(Outcome { episodes: episodes.iter().zip(&found).map(describe).collect(), concealed })
    };
    (0..attackers.len()).map(outcome).collect()
}
