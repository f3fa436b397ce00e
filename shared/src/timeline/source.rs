//! A source: signals that arrive in the same messages, and so share a clock, a queue and a watermark.
//!
//! Between bursts, `watermark = max(latest stamp, lead + uptime − max_delay − grace + jitter)`, in stream time.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::delivery::DeliveryStats;
use super::offset::Offset;
use super::strays::StrayRun;
use super::tuning::{ASSUMED_LATENESS, BURST_GAP, MAX_DIGESTS, Micros, SILENCE_MARGIN};
use super::{FrameTiming, Stamped, span_of};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Source {
    /// The topic of the source's first message.
    pub topic: String,
    /// How many signals it feeds. At 0 its slot is free for a new source.
    pub signals: usize,
    /// Its readings are stamped as they arrive.
    pub is_unstamped: bool,
    /// Its death has been reported since its latest message.
    pub has_died: bool,
    /// Its latest stamp, by its own clock.
    pub front: Option<Micros>,
    pub habit: DeliveryStats,
    pub offset: Offset,
    /// The readings that wait for other sources, in order of time.
    pub queue: VecDeque<Stamped>,
    digests: VecDeque<u32>,
    /// Its latest message was part of a batch, whose rest may follow in the same burst.
    #[serde(skip)]
    is_mid_batch: bool,
    #[serde(skip)]
    pub strays: Option<StrayRun>,
    /// The uptimes at which it last sent readings too late for their frames, and last had a backlog dropped.
    #[serde(skip)]
    pub was_late: Option<Micros>,
    #[serde(skip)]
    pub sent_history: Option<Micros>,
}

/// The stream's clocks, on which every source's watermark depends.
#[derive(Clone, Copy, Debug)]
pub(super) struct StreamClock {
    pub uptime: Micros,
    /// The largest lead of any source whose clock offset is known.
    pub max_lead: Micros,
}

impl Source {
    pub fn has_sent(&self, digest: u32) -> bool {
        self.digests.contains(&digest)
    }

    pub fn remember(&mut self, digest: u32) {
        self.digests.drain(..(self.digests.len() + 1).saturating_sub(MAX_DIGESTS));
        self.digests.reserve_exact(MAX_DIGESTS - self.digests.len());
        self.digests.push_back(digest);
    }

    pub fn enqueue(&mut self, readings: &[Stamped]) {
        let is_in_order = self.queue.back().is_none_or(|back| back.time <= readings[0].time);
        self.queue.extend(readings);
        if !is_in_order {
            self.queue.make_contiguous().sort_by_key(|reading| reading.time);
        }
    }

    /// Updates the delivery statistics with a message, and returns the message's first new stamp.
    pub fn observe(&mut self, readings: &[Stamped], uptime: Micros, period: Micros) -> Option<Micros> {
        self.has_died = false;
        let fresh = &readings[readings.partition_point(|reading| Some(reading.time) <= self.front)..];
        if fresh.is_empty() {
            if !readings[0].by_exception && Some(readings[0].time) == self.front {
                self.habit.observe_stall();
            }
            return None;
        }
        let [first, last] = span_of(fresh);
        let is_whole = fresh.iter().rev().take_while(|reading| reading.time == last).count() >= self.signals;
        self.is_mid_batch = last - first >= period && !is_whole;
        self.front = Some(last);
        self.habit.observe([first, last], uptime);
        Some(first)
    }

    /// Forgets the latest stamp and the delivery statistics, because the source's clock has been set.
    pub fn start_over(&mut self) {
        (self.front, self.habit) = (None, DeliveryStats::default());
    }

    /// Whether its readings fit the stream, and keep coming.
    pub fn is_live(&self, uptime: Micros) -> bool {
        self.signals > 0 && self.habit.is_live(uptime) && self.strays.as_ref().is_none_or(|run| run.is_interrupted)
    }

    /// The source's clock minus the uptime, in stream time. `None` until it has sent a stamp.
    pub fn lead(&self) -> Option<Micros> {
        self.habit.silence(0).filter(|_| self.signals > 0).map(|_| self.habit.lead - self.offset.correction)
    }

    /// How long after it was taken a reading may still arrive, not counting the grace time.
    pub fn max_delay(&self, clock: StreamClock) -> Micros {
        let is_young = self.habit.silence(clock.uptime).is_some_and(|silence| silence < ASSUMED_LATENESS);
        let is_unknown = self.habit.is_warming_up() && is_young && !self.is_unstamped && !self.has_died;
        let assumed = if is_unknown { ASSUMED_LATENESS } else { 0 };
        assumed.max(self.habit.lateness + self.habit.lateness / 4)
    }

    /// The stream time before which no more readings are expected. `None` until the source has sent a stamp.
    pub fn watermark(&self, timing: FrameTiming, clock: StreamClock) -> Option<Micros> {
        let (lead, silence) = (self.lead()?, self.habit.silence(clock.uptime)?);
        let front = self.front? - self.offset.correction;
        if silence < BURST_GAP.min(timing.grace) {
            let start = self.habit.start_of_burst().filter(|_| self.is_mid_batch);
            return Some(start.map_or(front, |start| start - self.offset.correction - timing.period));
        }
        // A source that stamps once a period has nothing more for the frame of its latest stamp.
        let is_done = silence >= timing.grace && self.habit.step.is_none_or(|step| step >= timing.period * 9 / 10);
        let wait = self.max_delay(clock) + timing.grace;
        // A silent source must not hold up a replay that runs ahead of its clock.
        let lag = (self.offset.correction - self.offset.measured).max(0);
        let lead = if silence > 2 * wait + SILENCE_MARGIN { lead.max(clock.max_lead - lag) } else { lead };
        let by_clock = lead + clock.uptime - wait + timing.jitter;
        let by_stamp = if is_done { front + timing.jitter + 1 } else { front };
        Some(by_clock.max(by_stamp))
    }
}
