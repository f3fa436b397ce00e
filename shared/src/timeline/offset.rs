//! Measures how far a source's clock is from the stream's.
//!
//! A steady delay cannot be told from a clock that is behind by as much, and is treated as one.

use serde::{Deserialize, Serialize};

use super::delivery::DeliveryStats;
use super::tuning::{MIN_OFFSET, Micros, OFFSET_TOLERANCE, SECOND, STEADY_AFTER, ZONE_STEP};

#[derive(Clone, Copy, Debug)]
struct Candidate {
    offset: Micros,
    /// The uptime at the first message with this offset, and the number of such messages.
    since: Micros,
    messages: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Offset {
    /// How far ahead the source's clock has steadily been.
    pub measured: Micros,
    /// What is subtracted from the source's stamps to give stream time.
    pub correction: Micros,
    #[serde(skip)]
    candidate: Option<Candidate>,
}

impl Offset {
    /// Whether the source's present offset from the stream's clock disagrees with `measured`.
    pub fn is_outdated(&self, habit: &DeliveryStats, stream_lead: Micros) -> bool {
        (habit.lead - stream_lead - self.measured).abs() > MIN_OFFSET + habit.haste * 3 / 2
    }

    /// Takes the latest stamp of a message that `habit` has seen. Returns an offset that has just proved steady.
    pub fn observe(
        &mut self,
        habit: &DeliveryStats,
        stream_lead: Micros,
        stamp: Micros,
        uptime: Micros,
    ) -> Option<Micros> {
        let offset = habit.lead - stream_lead;
        if !self.is_outdated(habit, stream_lead) {
            self.candidate = None;
            return None;
        }
        let is_steady = |candidate: &Candidate| (candidate.offset - offset).abs() <= OFFSET_TOLERANCE;
        let mut candidate =
            self.candidate.filter(is_steady).unwrap_or(Candidate { offset, since: uptime, messages: 0 });
        // A message that was delayed more than the others says nothing of the clock.
        candidate.messages += u32::from(habit.lead - (stamp - uptime) <= OFFSET_TOLERANCE);
        let is_confirmed = STEADY_AFTER
            .iter()
            .any(|&(messages, span)| candidate.messages >= messages && uptime - candidate.since >= span);
        self.candidate = (!is_confirmed).then_some(candidate);
        is_confirmed.then_some(offset)
    }

    /// Rounds a measured offset to a correction. `is_on_tick` says whether the uncorrected stamps fall on ticks.
    pub fn adopt(&mut self, measured: Micros, period: Micros, is_on_tick: bool) {
        let measured = if measured.abs() > MIN_OFFSET { measured } else { 0 };
        let nearest = |step: Micros| (measured + step / 2).div_euclid(step) * step;
        let zone = nearest(ZONE_STEP);
        let is_zone = zone != 0 && (measured - zone).abs() <= period.clamp(MIN_OFFSET, ZONE_STEP / 10);
        self.measured = measured;
        self.correction = match () {
            () if is_zone => zone,
            // The source samples with the others, and only sends later in the period.
            () if is_on_tick && measured.abs() < period - MIN_OFFSET => 0,
            () if is_on_tick => nearest(period),
            () => nearest(period.min(SECOND)),
        };
    }
}
