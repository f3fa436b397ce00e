//! How a source delivers: what its clock reads, how old its readings are when they come, and how long it pauses.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::tuning::{
    ASSUMED_LATENESS, BURST_GAP, HABIT_BURSTS, MAX_BURST, MAX_FIRST_BATCH, MAX_LATENESS, Micros, PROVING_BURSTS,
    PROVING_MESSAGES, SILENCE_MARGIN,
};

/// Messages that came together.
#[derive(Clone, Copy, Debug)]
struct Burst {
    /// The uptime at its first message, and its first stamp.
    start: Micros,
    first_stamp: Micros,
    /// The silence before it.
    pause: Micros,
    /// The most that a stamp was ahead of the uptime at which it came.
    lead: Micros,
    lateness: Micros,
}

/// Only the lateness means anything after a restart, since the rest goes by uptime.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Habit {
    /// The age of its oldest readings when they come, beyond that of its freshest.
    pub lateness: Micros,
    #[serde(skip)]
    bursts: VecDeque<Burst>,
    /// The uptime at its latest new stamp, and that stamp.
    #[serde(skip)]
    latest: Option<(Micros, Micros)>,
    #[serde(skip)]
    messages: u32,
    /// What its clock read at uptime 0, going by the message that was least delayed.
    #[serde(skip)]
    pub lead: Micros,
    #[serde(skip)]
    pause: Micros,
    /// The least time between two of its stamps.
    #[serde(skip)]
    pub step: Option<Micros>,
    /// How far its latest message moved its lead on, as each does in a replay.
    #[serde(skip)]
    pub haste: Micros,
    #[serde(skip)]
    pub is_racing: bool,
}

impl Habit {
    /// Takes the first and last of a message's new stamps.
    pub fn observe(&mut self, [first, last]: [Micros; 2], uptime: Micros) {
        let (heard, stamp) = self.latest.replace((uptime, last)).unzip();
        let (pause, advance) = (heard.map(|heard| uptime - heard), stamp.map_or(0, |stamp| last - stamp));
        self.haste = if heard.is_some() { (last - uptime - self.lead).clamp(0, advance) } else { 0 };
        self.is_racing = 2 * self.haste > advance && self.messages >= PROVING_MESSAGES;
        self.step = self.step.into_iter().chain(stamp.map(|stamp| first - stamp)).min();
        self.messages = self.messages.saturating_add(1);

        let is_same_burst = |burst: &Burst| pause < Some(BURST_GAP) && uptime - burst.start < MAX_BURST;
        let mut burst = self.bursts.pop_back_if(|burst| is_same_burst(burst)).unwrap_or_else(|| {
            self.bursts.drain(..(self.bursts.len() + 1).saturating_sub(HABIT_BURSTS));
            self.bursts.reserve_exact(HABIT_BURSTS - self.bursts.len());
            self.lead = self.bursts.iter().map(|burst| burst.lead).max().unwrap_or(Micros::MIN);
            Burst { start: uptime, first_stamp: first, pause: pause.unwrap_or(0), lead: Micros::MIN, lateness: 0 }
        });
        burst.lead = burst.lead.max(last - uptime);
        self.lead = self.lead.max(burst.lead);
        // Readings cannot have been held back for longer than the source was silent. A replay only looks so.
        let is_first_batch = self.bursts.is_empty() && last - burst.first_stamp <= MAX_FIRST_BATCH;
        let held_back = if is_first_batch { ASSUMED_LATENESS } else { burst.pause }.max(last - first);
        burst.lateness = (self.lead + burst.start - burst.first_stamp).clamp(0, held_back.min(MAX_LATENESS));
        self.bursts.push_back(burst);
        self.lateness = self.usual_peak(|burst| burst.lateness);
        self.pause = self.usual_peak(|burst| burst.pause);
    }

    /// A source that is polled and sends no new stamp may have a stopped clock, but is not saving its samples up.
    pub fn observe_stall(&mut self) {
        self.messages = self.messages.max(PROVING_MESSAGES);
    }

    /// The highest of recent bursts, unless that is one long outage.
    fn usual_peak(&self, of: impl Fn(&Burst) -> Micros) -> Micros {
        let rank = |[highest, second]: [Micros; 2], value: Micros| [highest.max(value), second.max(highest.min(value))];
        let [highest, second] = self.bursts.iter().map(of).fold([0; 2], rank);
        if self.bursts.len() <= 2 { highest } else { second.max(highest.min(ASSUMED_LATENESS)) }
    }

    /// The time since its latest new stamp; `None` if it has sent none.
    pub fn silence(&self, uptime: Micros) -> Option<Micros> {
        self.latest.map(|(heard, _)| uptime - heard)
    }

    /// Whether one message is all that is known of it.
    pub fn is_new(&self) -> bool {
        self.messages < 2
    }

    /// Whether it may have yet to send a whole batch. Its first is often cut short by the start.
    pub fn is_unproven(&self) -> bool {
        self.bursts.len() < PROVING_BURSTS && self.messages < PROVING_MESSAGES
    }

    /// Whether it has been silent for no longer than it usually is.
    pub fn is_live(&self, uptime: Micros) -> bool {
        let pause = (self.pause * 3 / 2).max(if self.is_unproven() { ASSUMED_LATENESS } else { 0 });
        self.silence(uptime).is_some_and(|silence| silence < pause + SILENCE_MARGIN)
    }

    /// The stamp with which its latest burst began.
    pub fn start_of_burst(&self) -> Option<Micros> {
        self.bursts.back().map(|burst| burst.first_stamp)
    }
}
