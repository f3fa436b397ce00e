//! One connection to the broker: its subscriptions, and the messages that are in flight or queued on it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::event::Topics;
use crate::mqtt::{Client, Delivery, Incoming, Message};
use crate::outbox::Outbox;

/// How often a refused subscription is retried.
const RESUBSCRIBE_INTERVAL: Duration = Duration::from_secs(10);

pub(super) enum Inbound<'a> {
    Message(Message<'a>),
    Oversized { topic: &'a str, bytes: usize },
    Subscribed { refused: &'a [String] },
    Disconnected,
}

pub(super) struct Connection {
    pub client: Client,
    pub since: Instant,
    /// The broker has answered the subscriptions.
    pub is_answered: bool,
    /// The broker has granted at least one of them.
    pub is_online: bool,
    /// The filters that the broker has refused, and when.
    pub refused: Option<(Vec<String>, Instant)>,
    /// The number of the newest outbox entry sent on this connection.
    last_entry: u64,
    /// The packet id and the number of each entry that is not yet acknowledged.
    entries_in_flight: Vec<(u16, u64)>,
    /// The topic and payload of each retained message that waits to be sent.
    pub to_retain: VecDeque<(String, String)>,
}

impl Connection {
    pub fn new(mut client: Client, filters: &[String]) -> Result<Self> {
        client.subscribe(filters)?;
        Ok(Self {
            client,
            since: Instant::now(),
            is_answered: false,
            is_online: false,
            refused: None,
            last_entry: 0,
            entries_in_flight: Vec::new(),
            to_retain: VecDeque::new(),
        })
    }

    pub fn send(&mut self, outbox: &Outbox, topics: &Topics) -> Result<()> {
        while self.client.has_room() {
            if let Some(entry) = outbox.after(self.last_entry) {
                let topic = topics.events(&entry.detector, entry.header().kind);
                let packet = self.client.publish(&topic, entry.json.as_bytes(), Delivery::AtLeastOnce)?;
                self.entries_in_flight.push((packet, entry.number));
                self.last_entry = entry.number;
            } else if let Some((topic, payload)) = self.to_retain.pop_front() {
                self.client.publish(&topic, payload.as_bytes(), Delivery::Retained)?;
            } else {
                break;
            }
        }
        self.client.flush()
    }

    /// Returns whether the broker has just answered the subscriptions.
    pub fn poll(&mut self, timeout: Duration, outbox: &mut Outbox, emit: &mut impl FnMut(Inbound<'_>)) -> Result<bool> {
        if let Some((filters, _)) = self.refused.take_if(|(_, at)| at.elapsed() > RESUBSCRIBE_INTERVAL) {
            self.client.subscribe(&filters)?;
        }
        let mut is_answered = false;
        self.client.poll(timeout, |incoming| match incoming {
            Incoming::Message(message) => emit(Inbound::Message(message)),
            Incoming::Oversized { topic, bytes } => emit(Inbound::Oversized { topic, bytes }),
            Incoming::Acknowledged(packet) => {
                let delivered = self.entries_in_flight.extract_if(.., |(sent, _)| *sent == packet);
                delivered.for_each(|(_, number)| outbox.acknowledge(number));
            }
            Incoming::Subscribed { refused } => {
                self.refused = (!refused.is_empty()).then(|| (refused.to_vec(), Instant::now()));
                is_answered = true;
                emit(Inbound::Subscribed { refused });
            }
        })?;
        Ok(is_answered)
    }
}
