//! The attack on the default detector. Its checks have lags and accumulate evidence, so whole episodes are concealed.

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

pub use self::scene::{EpisodeState, ScaledFrames};
pub use self::search::SetSearch;
use crate::progress;
use crate::scoring::MAX_EARLY_FRAMES;

/// An attacker who holds the same signals from the first frame of an episode to the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attacker {
    /// Picks this many signals for each episode.
    Best(usize),
    Group(Vec<usize>),
}

/// The recording as one attacker would send it.
pub struct Concealed {
    pub frames: Frames,
    pub episodes: Vec<HeldSignals>,
}

pub struct HeldSignals {
    pub frames: Range<usize>,
    pub signals: Vec<usize>,
    /// The name of the best concealment's starting point.
    pub method: &'static str,
}

/// The result of each attacker. One with more signals starts from the result with fewer, and so never does worse.
pub fn attack<'a>(
    model: &'a Model,
    graph: &'a Graph,
    frames: &'a Frames,
    attackers: &[Attacker],
    seed: u64,
) -> Result<impl Iterator<Item = Concealed> + use<'a>> {
    let episodes = frames.episodes();
    let bar = progress::bar("concealing", episodes.len());
    let scenes = EpisodeState::each(model, graph, frames, &episodes, MAX_EARLY_FRAMES, seed)?;
    let conceal = |scene| {
        let mut search = SetSearch::new(scene);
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
            let signals = found.signals.clone();
            concealed.episodes.push(HeldSignals { frames: episode.clone(), signals, method: found.method });
        }
        concealed
    }))
}
