//! Statistics of how a source delivers: its clock's lead, how late its readings arrive, and how long it pauses.
//!
//! Messages are grouped into bursts. Over the recent bursts, `lead = max(stamp − arrival)`, and a burst's lateness is
//! `lead − (its first stamp − its first arrival)`.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::tuning::{
    ASSUMED_LATENESS, BURST_GAP, MAX_BURST, MAX_FIRST_BATCH, MAX_LATENESS, Micros, RECENT_BURSTS, SILENCE_MARGIN,
    WARM_UP_BURSTS, WARM_UP_MESSAGES,
};

/// Messages that arrived in quick succession.
#[derive(Clone, Copy, Debug)]
struct Burst {
    /// The uptime at its first message, and its first stamp.
    start: Micros,
    first_stamp: Micros,
    pause: Micros,
    /// The largest stamp minus uptime at arrival.
    lead: Micros,
    lateness: Micros,
}

/// Only the lateness is saved across a restart, since the rest depends on uptime.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct DeliveryStats {
    /// How much older its oldest readings are on arrival than its freshest.
    pub lateness: Micros,
    #[serde(skip)]
    bursts: VecDeque<Burst>,
    /// The uptime at which the latest new stamp arrived, and that stamp.
    #[serde(skip)]
    latest: Option<(Micros, Micros)>,
    #[serde(skip)]
    messages: u32,
    /// The source's clock minus the uptime, estimated from the least delayed message.
    #[serde(skip)]
    pub lead: Micros,
    #[serde(skip)]
    pause: Micros,
    /// The least time between two of its stamps.
    #[serde(skip)]
    pub step: Option<Micros>,
    /// How much the latest message increased `lead`. In a fast replay every message does.
    #[serde(skip)]
    pub haste: Micros,
    /// Stamps advance at over twice real time, as in a fast replay.
    #[serde(skip)]
    pub is_racing: bool,
}

impl DeliveryStats {
    /// Takes the first and last of a message's new stamps.
    pub fn observe(&mut self, [first, last]: [Micros; 2], uptime: Micros) {
        let pause = self.silence(uptime);
        if let Some((_, previous)) = self.latest.replace((uptime, last)) {
            let advance = last - previous;
            self.haste = (last - uptime - self.lead).clamp(0, advance);
            self.is_racing = 2 * self.haste > advance && self.messages >= WARM_UP_MESSAGES;
            self.step = Some(self.step.unwrap_or(Micros::MAX).min(first - previous));
        }
        self.messages = self.messages.saturating_add(1);

        let is_same_burst = |burst: &Burst| pause < Some(BURST_GAP) && uptime - burst.start < MAX_BURST;
        let mut burst = self.bursts.pop_back_if(|burst| is_same_burst(burst)).unwrap_or_else(|| {
            self.bursts.drain(..(self.bursts.len() + 1).saturating_sub(RECENT_BURSTS));
            self.bursts.reserve_exact(RECENT_BURSTS - self.bursts.len());
            self.lead = self.bursts.iter().map(|burst| burst.lead).max().unwrap_or(Micros::MIN);
            Burst { start: uptime, first_stamp: first, pause: pause.unwrap_or(0), lead: Micros::MIN, lateness: 0 }
        });
        burst.lead = burst.lead.max(last - uptime);
        self.lead = self.lead.max(burst.lead);
        // Readings cannot have been buffered for longer than the source was silent, though a replay's seem to be.
        let is_first_batch = self.bursts.is_empty() && last - burst.first_stamp <= MAX_FIRST_BATCH;
        let held_back = if is_first_batch { ASSUMED_LATENESS } else { burst.pause }.max(last - first);
        burst.lateness = (self.lead + burst.start - burst.first_stamp).clamp(0, held_back.min(MAX_LATENESS));
        self.bursts.push_back(burst);
        self.lateness = self.robust_max(|burst| burst.lateness);
        self.pause = self.robust_max(|burst| burst.pause);
    }

    /// Ends the warm-up of a polled source that repeats its stamp: its clock may have stopped, but it is not batching.
    pub fn observe_stall(&mut self) {
        self.messages = self.messages.max(WARM_UP_MESSAGES);
    }

    /// The maximum over the recent bursts, ignoring a single long outage.
    fn robust_max(&self, of: impl Fn(&Burst) -> Micros) -> Micros {
        let [mut highest, mut second]: [Micros; 2] = [0; 2];
        for value in self.bursts.iter().map(of) {
            second = second.max(highest.min(value));
            highest = highest.max(value);
        }
        if self.bursts.len() <= 2 { highest } else { second.max(highest.min(ASSUMED_LATENESS)) }
    }

    /// The time since its latest new stamp; `None` if it has sent none.
    pub fn silence(&self, uptime: Micros) -> Option<Micros> {
        self.latest.map(|(arrival, _)| uptime - arrival)
    }

    /// Whether the source has sent fewer than two messages.
    pub fn is_new(&self) -> bool {
        self.messages < 2
    }

    /// Whether the source may not have sent a whole batch yet. The first batch after a start is often partial.
    pub fn is_warming_up(&self) -> bool {
        self.bursts.len() < WARM_UP_BURSTS && self.messages < WARM_UP_MESSAGES
    }

    /// Whether the source's present silence is within its usual pause.
    pub fn is_live(&self, uptime: Micros) -> bool {
        let pause = (self.pause * 3 / 2).max(if self.is_warming_up() { ASSUMED_LATENESS } else { 0 });
        self.silence(uptime).is_some_and(|silence| silence < pause + SILENCE_MARGIN)
    }

    /// The first stamp of the latest burst.
    pub fn start_of_burst(&self) -> Option<Micros> {
        self.bursts.back().map(|burst| burst.first_stamp)
    }
}
