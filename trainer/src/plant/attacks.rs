//! The attacks that the plant suffers, and what each does to the PLC and to the readings.

use std::ops::Range;

use rand::{Rng, RngExt};

use super::FRAMES_PER_DAY;
use super::network::{ActuatorStates, PU1, PU2, PU3, RULES, Rule};

/// One attack starts in each slot of this many days, which leaves the plant time to recover.
const DAYS_PER_ATTACK: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttackKind {
    SpoofedLevel,
    ForcedPump,
    ChangedSetPoint,
    ReplayConcealment,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attack {
    pub kind: AttackKind,
    pub frames: Range<usize>,
}

/// Schedules each kind in turn, for 12 to 16 hours, starting on the second day of its slot.
pub(super) fn schedule(days: Range<usize>, rng: &mut impl Rng) -> Vec<Attack> {
    let attack = |(slot, kind): (usize, AttackKind)| {
        let start = (days.start + slot * DAYS_PER_ATTACK + 1) * FRAMES_PER_DAY + rng.random_range(0..FRAMES_PER_DAY);
        Attack { kind, frames: start..start + rng.random_range(FRAMES_PER_DAY / 2..=FRAMES_PER_DAY * 2 / 3) }
    };
    (0..days.len() / DAYS_PER_ATTACK).zip(AttackKind::ALL.into_iter().cycle()).map(attack).collect()
}

impl AttackKind {
    pub const ALL: [Self; 4] = [Self::SpoofedLevel, Self::ForcedPump, Self::ChangedSetPoint, Self::ReplayConcealment];

    pub fn description(self) -> &'static str {
        match self {
            Self::SpoofedLevel => "tank T2's level is spoofed 0.6 m too high",
            Self::ForcedPump => "pump PU3 is forced on, and tank T3 overflows",
            Self::ChangedSetPoint => "the set-points that keep tank T1 full are lowered",
            Self::ReplayConcealment => "pump PU3 is stopped, behind a replay of yesterday's readings",
        }
    }

    /// The signals of the attacked components.
    pub fn signals(self) -> &'static [&'static str] {
        match self {
            Self::SpoofedLevel => &["L_T2"],
            Self::ChangedSetPoint => &["L_T1", "S_PU1", "S_PU2", "F_PU1", "F_PU2", "I_PU1"],
            Self::ForcedPump | Self::ReplayConcealment => &["L_T3", "S_PU3", "F_PU3", "I_PU3"],
        }
    }
}

/// The effects of an attack or a lasting change on the plant. The default is no effect.
pub(super) struct Tampering {
    /// Added to each level before the PLC or anyone else sees it.
    pub level_offsets: [f64; 3],
    pub rules: [Rule; 4],
    pub is_shut_down: bool,
    forced: [Option<bool>; 4],
    /// The signals that report what they did a day earlier.
    pub replayed: &'static [&'static str],
}

impl Default for Tampering {
    fn default() -> Self {
        Self { level_offsets: [0.0; 3], rules: RULES, is_shut_down: false, forced: [None; 4], replayed: &[] }
    }
}

impl Tampering {
    pub fn of(kind: AttackKind) -> Self {
        let mut tampering = Self::default();
        match kind {
            AttackKind::SpoofedLevel => tampering.level_offsets[1] = 0.6,
            AttackKind::ForcedPump => tampering.forced[PU3] = Some(true),
            AttackKind::ChangedSetPoint => tampering.rules[PU1..=PU2].iter_mut().for_each(|rule| rule.shift(-1.8)),
            AttackKind::ReplayConcealment => {
                (tampering.forced[PU3], tampering.replayed) = (Some(false), kind.signals())
            }
        }
        tampering
    }

    /// One scan of the PLC, on the measured levels.
    pub fn control(&self, actuators: &mut ActuatorStates, levels: &[f64; 3]) {
        for ((is_on, rule), forced) in actuators.iter_mut().zip(self.rules).zip(self.forced) {
            *is_on = forced.unwrap_or(!self.is_shut_down && rule.decide(*is_on, levels));
        }
    }
}
