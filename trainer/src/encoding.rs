//! Chooses the scaling that turns a table's columns into a network's inputs.

use levee_history::Frames;
use levee_onnx::network::Scaling;
use levee_shared::Signal;
use serde::{Deserialize, Serialize};

/// A column is heavy-tailed if its largest magnitude is over this many times its median non-zero magnitude.
const HEAVY_TAIL_RATIO: f32 = 10.0;
/// A column's scaled range is at most this wide, so that a rare value cannot swamp the other columns.
const MAX_SCALED_RANGE: f32 = 10.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// States in order of their share of attacks, without the rare ones; heavy tails on a log scale.
    #[default]
    Ranked,
    /// As in the ToN_IoT paper: states in alphabetical order, and every column scaled from 0 to 1.
    Plain,
}

/// Maps each column onto 0 to 1.
pub fn ranges(signals: &[Signal], frames: &Frames, encoding: Encoding) -> Scaling {
    // In counts and in a category's ranked states, differences between small values matter most.
    let needs_log = |(position, signal): (usize, &Signal)| {
        encoding == Encoding::Ranked && (signal.resolution == 1.0 || is_heavy_tailed(frames, position))
    };
    Scaling::min_max(&frames.values, signals.iter().enumerate().map(needs_log).collect())
}

pub fn scaling(signals: &[Signal], frames: &Frames, encoding: Encoding) -> Scaling {
    let ranges = ranges(signals, frames, encoding);
    if encoding == Encoding::Plain {
        return ranges;
    }
    let mut scaling = Scaling::standard(&frames.values, ranges.log);
    for (gain, min_max_gain) in scaling.gain.iter_mut().zip(ranges.gain) {
        *gain = gain.min(MAX_SCALED_RANGE * min_max_gain);
    }
    scaling
}

fn is_heavy_tailed(frames: &Frames, position: usize) -> bool {
    let column = frames.values.iter().skip(position).step_by(frames.width);
    let mut sizes: Vec<f32> = column.map(|value| value.abs()).filter(|&size| size > 0.0).collect();
    let (largest, middle) = (sizes.iter().copied().fold(0.0, f32::max), sizes.len() / 2);
    !sizes.is_empty() && largest > HEAVY_TAIL_RATIO * *sizes.select_nth_unstable_by(middle, f32::total_cmp).1
}
