//! Recognises messages that a publisher or the broker sends again after a disconnect.
//!
//! Several old frames in a row look like a clock that was set back. Following them would judge the
//! past a second time, and could clear an alarm that is still true.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use levee_shared::Reading;

use crate::mqtt::Message;

/// More than MQTT clients and brokers usually leave unacknowledged.
const REMEMBERED: usize = 32;

#[derive(Default)]
pub(super) struct Echoes {
    hashes: [u64; REMEMBERED],
    next: usize,
}

impl Echoes {
    /// Without a time, or from a source that reports by exception, the same bytes may be news again.
    pub fn is_echo(&mut self, message: Message<'_>, readings: &[Reading]) -> bool {
        if readings.first().is_none_or(|reading| reading.time.is_none() || reading.by_exception) {
            return false;
        }
        let hash = FixedState::default().hash_one((message.topic, message.payload));
        let is_known = self.hashes.contains(&hash);
        if !is_known {
            (self.hashes[self.next], self.next) = (hash, (self.next + 1) % REMEMBERED);
        }
        is_known
    }
}
