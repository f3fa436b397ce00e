//! Signals that come together, and so share a clock and a way of being delivered.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::habit::Habit;
use super::offset::Offset;
use super::strays::Run;
use super::tuning::{ASSUMED_LATENESS, BURST_GAP, Micros, REMEMBERED_MESSAGES, SILENCE_MARGIN};
use super::{Pace, Stamped, span_of};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Source {
    /// That of its first message.
    pub topic: String,
    /// How many signals it feeds. Without any it is only a place for the next source.
    pub signals: usize,
    /// Its readings are stamped as they arrive.
    pub is_unstamped: bool,
    /// Since its latest message.
    pub has_died: bool,
    /// Its latest stamp, by its own clock.
    pub front: Option<Micros>,
    pub habit: Habit,
    pub offset: Offset,
    /// The readings that wait for other sources, in order of time.
    pub queue: VecDeque<Stamped>,
    digests: VecDeque<u32>,
    /// Its latest message was part of a batch, whose rest may follow in the same burst.
    #[serde(skip)]
    is_mid_batch: bool,
    #[serde(skip)]
    pub strays: Option<Run>,
    /// The uptimes at which it last sent readings too late for their frames, and at which its history was last dropped.
    #[serde(skip)]
    pub was_late: Option<Micros>,
    #[serde(skip)]
    pub sent_history: Option<Micros>,
}

/// What a source's watermark depends on besides itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outlook {
    pub uptime: Micros,
    /// What the furthest trusted clock read at uptime 0.
    pub leader: Micros,
}

impl Source {
    pub fn has_sent(&self, digest: u32) -> bool {
        self.digests.contains(&digest)
    }

    pub fn remember(&mut self, digest: u32) {
        self.digests.drain(..(self.digests.len() + 1).saturating_sub(REMEMBERED_MESSAGES));
        self.digests.reserve_exact(REMEMBERED_MESSAGES - self.digests.len());
        self.digests.push_back(digest);
    }

    pub fn enqueue(&mut self, readings: &[Stamped]) {
        let is_in_order = self.queue.back().is_none_or(|back| back.time <= readings[0].time);
        self.queue.extend(readings);
        if !is_in_order {
            self.queue.make_contiguous().sort_by_key(|reading| reading.time);
        }
    }

    /// Learns from a message, and returns the first of its stamps that is new.
    pub fn observe(&mut self, readings: &[Stamped], uptime: Micros, period: Micros) -> Option<Micros> {
        self.has_died = false;
        let news = &readings[readings.partition_point(|reading| Some(reading.time) <= self.front)..];
        if news.is_empty() {
            if !readings[0].by_exception && Some(readings[0].time) == self.front {
                self.habit.observe_stall();
            }
            return None;
        }
        let [first, last] = span_of(news);
        let is_whole = news.iter().rev().take_while(|reading| reading.time == last).count() >= self.signals;
        self.is_mid_batch = last - first >= period && !is_whole;
        self.front = Some(last);
        self.habit.observe([first, last], uptime);
        Some(first)
    }

    /// Forgets its clock, which has been set.
    pub fn start_over(&mut self) {
        (self.front, self.habit) = (None, Habit::default());
    }

    /// Whether its readings fit the stream, and keep coming.
    pub fn is_live(&self, uptime: Micros) -> bool {
        self.signals > 0 && self.habit.is_live(uptime) && self.strays.as_ref().is_none_or(|run| run.is_interrupted)
    }

    /// What its clock read at uptime 0, in the stream's time. `None` if it has not been heard.
    pub fn lead(&self) -> Option<Micros> {
        self.habit.silence(0).filter(|_| self.signals > 0).map(|_| self.habit.lead - self.offset.correction)
    }

    /// How long after a reading was taken it may still come, grace aside.
    pub fn patience(&self, outlook: Outlook) -> Micros {
        let is_young = self.habit.silence(outlook.uptime).is_some_and(|silence| silence < ASSUMED_LATENESS);
        let is_unknown = self.habit.is_unproven() && is_young && !self.is_unstamped && !self.has_died;
        let assumed = if is_unknown { ASSUMED_LATENESS } else { 0 };
        assumed.max(self.habit.lateness + self.habit.lateness / 4)
    }

    /// The stream's time before which nothing more is expected of it. `None` if it has not been heard.
    pub fn watermark(&self, pace: Pace, outlook: Outlook) -> Option<Micros> {
        let (lead, silence) = (self.lead()?, self.habit.silence(outlook.uptime)?);
        let front = self.front? - self.offset.correction;
        if silence < BURST_GAP.min(pace.grace) {
            let start = self.habit.start_of_burst().filter(|_| self.is_mid_batch);
            return Some(start.map_or(front, |start| start - self.offset.correction - pace.period));
        }
        // A source that stamps once a period has nothing more for the frame of its latest stamp.
        let is_done = silence >= pace.grace && self.habit.step.is_none_or(|step| step >= pace.period * 9 / 10);
        let patience = self.patience(outlook) + pace.grace;
        // A silent source must not hold up a replay that runs ahead of its clock.
        let lag = (self.offset.correction - self.offset.measured).max(0);
        let lead = if silence > 2 * patience + SILENCE_MARGIN { lead.max(outlook.leader - lag) } else { lead };
        Some((lead + outlook.uptime - patience + pace.jitter).max(if is_done {
            front + pace.jitter + 1
        } else {
            front
        }))
    }
}
