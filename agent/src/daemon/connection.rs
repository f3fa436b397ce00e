//! What the agent has sent, and has yet to send, on one connection.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::event::Topics;
use crate::mqtt::{Client, Delivery, Incoming, Message};
use crate::outbox::Outbox;

/// How often a refused subscription is asked for.
const ASK_AGAIN: Duration = Duration::from_secs(10);

pub(super) enum News<'a> {
    Message(Message<'a>),
    Oversized { topic: &'a str, bytes: usize },
    Subscribed { refused: &'a [String] },
    Disconnected,
}

pub(super) struct Connection {
    pub client: Client,
    pub since: Instant,
    /// The broker has answered the subscriptions, and has granted any.
    pub is_answered: bool,
    pub is_online: bool,
    /// The filters that the broker has refused, and when.
    pub refused: Option<(Vec<String>, Instant)>,
    /// The newest outbox letter sent on this connection, and the packets of those not yet acknowledged.
    last_letter: u64,
    letters_in_flight: Vec<(u16, u64)>,
    /// Retained messages that wait for room.
    pub to_retain: VecDeque<(String, String)>,
}

impl Connection {
    pub fn new(mut client: Client, filters: &[String]) -> Result<Self> {
        client.subscribe(filters)?;
        let (letters_in_flight, to_retain) = Default::default();
        Ok(Self {
            client,
            since: Instant::now(),
            is_answered: false,
            is_online: false,
            refused: None,
            last_letter: 0,
            letters_in_flight,
            to_retain,
        })
    }

    pub fn send(&mut self, outbox: &Outbox, topics: &Topics) -> Result<()> {
        while self.client.has_room() {
            if let Some(letter) = outbox.after(self.last_letter) {
                let topic = topics.events(&letter.detector, letter.heading().kind);
                let packet = self.client.publish(&topic, letter.json.as_bytes(), Delivery::AtLeastOnce)?;
                self.letters_in_flight.push((packet, letter.number));
                self.last_letter = letter.number;
            } else if let Some((topic, payload)) = self.to_retain.pop_front() {
                self.client.publish(&topic, payload.as_bytes(), Delivery::Retained)?;
            } else {
                break;
            }
        }
        self.client.flush()
    }

    /// Whether the broker has just answered our subscriptions.
    pub fn poll(&mut self, timeout: Duration, outbox: &mut Outbox, tell: &mut impl FnMut(News<'_>)) -> Result<bool> {
        if let Some((filters, _)) = self.refused.take_if(|(_, at)| at.elapsed() > ASK_AGAIN) {
            self.client.subscribe(&filters)?;
        }
        let mut is_answered = false;
        self.client.poll(timeout, |incoming| match incoming {
            Incoming::Message(message) => tell(News::Message(message)),
            Incoming::Oversized { topic, bytes } => tell(News::Oversized { topic, bytes }),
            Incoming::Acknowledged(packet) => {
                let delivered = self.letters_in_flight.extract_if(.., |(sent, _)| *sent == packet);
                delivered.for_each(|(_, number)| outbox.acknowledge(number));
            }
            Incoming::Subscribed { refused } => {
                self.refused = (!refused.is_empty()).then(|| (refused.to_vec(), Instant::now()));
                is_answered = true;
                tell(News::Subscribed { refused });
            }
        })?;
        Ok(is_answered)
    }
}
