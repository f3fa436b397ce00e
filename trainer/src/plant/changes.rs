//! Lasting changes to the plant that are not attacks.

use super::FRAMES_PER_DAY;
use super::attacks::Tampering;
use super::network::{PU1, PU2, V1};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Tank T3's level reads 0.3 m higher.
    Recalibration,
    /// PU2 leads, and PU1 follows.
    DutySwap,
    /// Tank T2 is kept 0.5 m fuller.
    NewSetPoint,
    /// On Saturdays and Sundays nothing runs, and nothing is drawn.
    WeekendShutdown,
}

impl Change {
    pub const ALL: [Self; 4] = [Self::Recalibration, Self::DutySwap, Self::NewSetPoint, Self::WeekendShutdown];

    /// Frame 0 is midnight on a Monday.
    pub(super) fn apply(self, frame: usize, tampering: &mut Tampering) {
        match self {
            Self::Recalibration => tampering.level_offsets[2] += 0.3,
            Self::DutySwap => tampering.rules.swap(PU1, PU2),
            Self::NewSetPoint => tampering.rules[V1].shift(0.5),
            Self::WeekendShutdown => tampering.is_shut_down = frame / FRAMES_PER_DAY % 7 >= 5,
        }
    }
}
