//! Evidence on how long a signal keeps one value, and on which value follows.
//!
//! On a status this detects a step that is too long, cut short or skipped; on a measurement, a frozen sensor.

use serde::{Deserialize, Serialize};

use super::is_positive;
use crate::tuning::{MAX_DWELL_LEVEL, SEQUENCE_FAULT_FRAMES};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dwell {
    /// The values that have limits of their own: a status's states, or where a measurement rests.
    pub states: Vec<StateLimits>,
    /// An output is in the nearest state, if it is within this distance of it.
    pub tolerance: f32,
    /// The frames for which any other value may last.
    pub max_frames: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateLimits {
    /// The check's output in this state.
    pub value: f32,
    pub min_frames: f32,
    pub max_frames: f32,
    /// Positions in [`Dwell::states`] of the states that never follow this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub never_next: Vec<usize>,
}

/// A run of frames with one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spell {
    pub value: f32,
    /// 0 before the first frame, and after a gap.
    pub frames: u32,
    /// Whether the check saw the spell begin, so that its whole length is known.
    pub is_whole: bool,
    /// What was wrong with the transition that began the spell.
    pub fault: Option<DwellFault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DwellFault {
    /// The spell before it lasted only this many frames.
    CutShort(u32),
    OutOfOrder,
}

impl Dwell {
    /// Takes one output and returns the level.
    pub fn observe(&self, spell: &mut Spell, output: f32) -> f32 {
        // A status that is sent as 1.03 is still in state 1.
        let output = self.position(output).map_or(output, |state| self.states[state].value);
        if spell.frames > 0 && output == spell.value {
            spell.frames = spell.frames.saturating_add(1);
        } else {
            let fault = self.fault_in_leaving(spell, output);
            *spell = Spell { value: output, frames: 1, is_whole: spell.frames > 0, fault };
        }
        if spell.frames > SEQUENCE_FAULT_FRAMES {
            spell.fault = None;
        }
        let overstay = spell.frames as f32 / self.max_frames_at(spell.value);
        if spell.fault.is_some() { MAX_DWELL_LEVEL } else { overstay.min(MAX_DWELL_LEVEL) }
    }

    pub fn max_frames_at(&self, value: f32) -> f32 {
        self.position(value).map_or(self.max_frames, |state| self.states[state].max_frames)
    }

    /// Accepts a failed spell as normal, up to `factor` times its length. For a measurement a finite limit then applies
    /// at every value, but an endless spell is allowed only at its own value.
    pub(crate) fn allow(&mut self, spell: &Spell, factor: f32) {
        if self.position(spell.value).is_none() && spell.frames < u32::MAX {
            self.max_frames = self.max_frames.max(factor * spell.frames as f32);
            return;
        }
        let state = self.position(spell.value).unwrap_or_else(|| {
            let (value, max_frames) = (spell.value, self.max_frames);
            self.states.push(StateLimits { value, min_frames: 0.0, max_frames, never_next: Vec::new() });
            self.states.len() - 1
        });
        self.states[state].max_frames = self.states[state].max_frames.max(factor * spell.frames as f32);
        for other in self.states.iter_mut().filter(|other| other.value != spell.value) {
            match spell.fault {
                Some(DwellFault::CutShort(frames)) => other.min_frames = other.min_frames.min(frames as f32),
                Some(DwellFault::OutOfOrder) => other.never_next.retain(|&next| next != state),
                None => {}
            }
        }
    }

    fn position(&self, value: f32) -> Option<usize> {
        let distances = self.states.iter().map(|state| (state.value - value).abs()).enumerate();
        let near = distances.filter(|&(_, distance)| distance <= self.tolerance);
        near.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(state, _)| state)
    }

    fn fault_in_leaving(&self, spell: &Spell, next: f32) -> Option<DwellFault> {
        let left = &self.states[self.position(spell.value).filter(|_| spell.frames > 0)?];
        if spell.is_whole && (spell.frames as f32) < left.min_frames {
            return Some(DwellFault::CutShort(spell.frames));
        }
        left.never_next.contains(&self.position(next)?).then_some(DwellFault::OutOfOrder)
    }

    pub(super) fn is_valid(&self) -> bool {
        is_positive(self.max_frames) && self.states.iter().all(|state| is_positive(state.max_frames))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A valve that is shut (1) or open (2) for 3 to 5 frames, and travels (0) in between.
    fn failing_frames(values: &[impl Copy + Into<f32>]) -> Vec<usize> {
        let state = |value, min_frames, never_next| StateLimits { value, min_frames, max_frames: 5.0, never_next };
        let states = vec![state(0.0, 0.0, vec![]), state(1.0, 3.0, vec![2]), state(2.0, 3.0, vec![1])];
        let (valve, mut spell) = (Dwell { states, tolerance: 0.1, max_frames: 100.0 }, Spell::default());
        (0..values.len()).filter(|&frame| valve.observe(&mut spell, values[frame].into()) > 1.0).collect()
    }

    #[test]
    fn a_usual_cycle_holds_even_if_the_stream_joins_it_late() {
        assert_eq!(failing_frames(&[1_u8, 0, 2, 2, 2, 0, 1, 1, 1, 1, 1, 0]), [0; 0]);
    }

    #[test]
    fn a_state_fails_from_when_it_has_lasted_too_long_until_it_ends() {
        assert_eq!(failing_frames(&[2_u8, 2, 2, 2, 2, 2, 2, 0, 1]), [5, 6]);
        assert_eq!(failing_frames(&[2_f32, 2.03, 2.0, 1.97, 2.0, 2.03, 2.0, 0.0, 1.0]), [5, 6]);
    }

    #[test]
    fn a_state_that_is_cut_short_or_skipped_fails() {
        assert_eq!(failing_frames(&[0_u8, 2, 2, 0, 1]), [3]);
        assert_eq!(failing_frames(&[1_u8, 1, 1, 2, 2]), [3, 4]);
    }
}
