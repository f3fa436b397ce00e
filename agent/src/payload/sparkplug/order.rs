//! Puts one node's messages back in the order of their `seq`.

use std::time::Duration;

use super::proto::Payload;

/// The specification's reorder timeout: how long a message waits for an earlier one.
pub(super) const REORDER_TIMEOUT: Duration = Duration::from_secs(2);
/// A message that is further ahead than this follows a gap, and has not merely overtaken others.
const MAX_OVERTAKEN: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SeqStatus {
    Next,
    Early,
    Repeated,
    AfterGap,
}

pub(super) struct Waiting {
    pub topic: String,
    pub bytes: Vec<u8>,
    pub seq: u8,
    /// The uptime at which it came.
    pub since: Duration,
}

#[derive(Default)]
pub(super) struct ReorderBuffer {
    /// The `seq` of the last message that was read, and when that was sent.
    last: Option<(u8, Option<u64>)>,
    pub waiting: Vec<Waiting>,
}

impl ReorderBuffer {
    pub fn classify(&self, payload: &Payload) -> SeqStatus {
        let Some((seq, (last, sent))) = payload.seq.map(|seq| seq as u8).zip(self.last) else { return SeqStatus::Next };
        let is_older = payload.timestamp.zip(sent).map(|(this, last)| this.cmp(&last));
        match seq.wrapping_sub(last) {
            1 => SeqStatus::Next,
            0 if payload.timestamp == sent => SeqStatus::Repeated,
            2..=MAX_OVERTAKEN if self.waiting.iter().any(|waiting| waiting.seq == seq) => SeqStatus::Repeated,
            2..=MAX_OVERTAKEN => SeqStatus::Early,
            _ if is_older.is_some_and(|order| order.is_le()) => SeqStatus::Repeated,
            _ => SeqStatus::AfterGap,
        }
    }

    pub fn advance(&mut self, payload: &Payload) {
        self.last = payload.seq.map(|seq| (seq as u8, payload.timestamp)).or(self.last);
    }

    /// Removes the waiting message that is next in sequence or, if `is_giving_up`, the earliest one.
    pub fn take(&mut self, is_giving_up: bool) -> Option<Waiting> {
        let (last, _) = self.last?;
        let distances = self.waiting.iter().map(|waiting| waiting.seq.wrapping_sub(last)).enumerate();
        let (position, distance) = distances.min_by_key(|&(_, distance)| distance)?;
        (distance == 1 || is_giving_up).then(|| self.waiting.remove(position))
    }

    pub fn is_overdue(&self, uptime: Duration) -> bool {
        self.waiting.first().is_some_and(|first| uptime >= first.since + REORDER_TIMEOUT)
    }
}
