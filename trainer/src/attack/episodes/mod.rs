//! Hiding whole attacks from the default detector, with its lags and its evidence.

mod conceal;
mod scene;
mod search;
mod starts;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::Result;
use levee_history::Frames;
use levee_onnx::{Graph, Model};
use rayon::prelude::*;

pub use self::scene::{Scene, Track};
pub use self::search::Search;
use crate::progress;
use crate::scoring::MAX_EARLY_FRAMES;

/// Knows the model, and holds the same signals from the first frame of an episode to the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attacker {
    /// Picks this many signals for each episode.
    Best(usize),
    Group(Vec<usize>),
}

/// What one attacker sends.
pub struct Concealed {
    pub frames: Frames,
    pub episodes: Vec<HeldSignals>,
}

pub struct HeldSignals {
    pub frames: Range<usize>,
    pub signals: Vec<usize>,
    /// What the best concealment started from.
    pub method: &'static str,
}

/// For each attacker in turn. One with more signals starts from what fewer achieved, and so never does worse.
pub fn attack<'a>(
    model: &'a Model,
    graph: &'a Graph,
    frames: &'a Frames,
    attackers: &[Attacker],
    seed: u64,
) -> Result<impl Iterator<Item = Concealed> + use<'a>> {
    let episodes = frames.episodes();
    let bar = progress::bar("concealing", episodes.len());
    let scenes = Scene::each(model, graph, frames, &episodes, MAX_EARLY_FRAMES, seed)?;
    let conceal = |scene| {
        let mut search = Search::new(scene);
        let found: Vec<_> = attackers.iter().map(|attacker| search.best_for(attacker)).collect();
        bar.inc(1);
        found
    };
    let found: Vec<_> = scenes.par_iter().map(conceal).collect();
    Ok((0..attackers.len()).map(move |attacker| {
        let mut concealed = Concealed { frames: frames.clone(), episodes: Vec::new() };
        for ((scene, found), episode) in scenes.iter().zip(&found).zip(&episodes) {
            let found = &found[attacker];
            found.write(scene, &mut concealed.frames);
            concealed.episodes.push(HeldSignals {
                frames: episode.clone(),
                signals: found.signals.clone(),
                method: found.method,
            });
        }
        concealed
    }))
}
