//! An MQTT client that is not the product's own: it collects messages, and can publish.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use rumqttc::{Client, Connection, Event, MqttOptions, Packet, QoS};
use serde_json::Value;

use crate::folder::alarm_change;
use crate::{Listening, wait_until};

const MAX_PACKET_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Message {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retained: bool,
}

impl Message {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.payload).unwrap()
    }
}

/// Subscribes at QoS 1, and again whenever the broker comes back.
pub struct Subscriber {
    client: Client,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    messages: Mutex<Vec<Message>>,
    subscriptions: AtomicUsize,
    acknowledgements: AtomicUsize,
}

impl Subscriber {
    /// Returns once the broker has confirmed the subscription.
    pub fn start(broker: &impl Listening, filter: &str) -> Self {
        let mut options = MqttOptions::new(format!("test-{:x}", rand::random::<u64>()), "127.0.0.1", broker.port());
        options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        let (client, connection) = Client::new(options, 64);
        let subscriber = Self { client: client.clone(), seen: Arc::default() };
        let (seen, filter) = (Arc::downgrade(&subscriber.seen), filter.to_owned());
        thread::spawn(move || listen(&client, connection, &filter, &seen));
        subscriber.wait_for_subscription(1);
        subscriber
    }

    /// Waits until it has subscribed `count` times: 2 is after the broker's first restart.
    #[track_caller]
    pub fn wait_for_subscription(&self, count: usize) {
        wait_until("a subscription", || self.seen.subscriptions.load(SeqCst) >= count);
    }

    /// Publishes at QoS 1, and waits for the broker to acknowledge it.
    #[track_caller]
    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>, retained: bool) {
        let before = self.seen.acknowledgements.load(SeqCst);
        self.client.publish(topic, QoS::AtLeastOnce, retained, payload).unwrap();
        wait_until("an acknowledgement", || self.seen.acknowledgements.load(SeqCst) > before);
    }

    /// All that have arrived so far, in order.
    pub fn messages(&self) -> Vec<Message> {
        self.seen.messages.lock().unwrap().clone()
    }

    /// The first message that `is_wanted`, whether it has arrived or is still to come.
    #[track_caller]
    pub fn wait_for(&self, what: &str, is_wanted: impl Fn(&Message) -> bool) -> Message {
        let find = || self.seen.messages.lock().unwrap().iter().find(|message| is_wanted(message)).cloned();
        wait_until(what, || find().is_some());
        find().unwrap()
    }

    /// The agent's alarm and advisory events, once there are `count`.
    #[track_caller]
    pub fn events(&self, count: usize) -> Vec<Value> {
        let is_event = |message: &&Message| message.topic.ends_with("/alarm") || message.topic.ends_with("/advisory");
        let arrived = || self.seen.messages.lock().unwrap().iter().filter(is_event).count();
        wait_until(&format!("{count} events"), || arrived() >= count);
        self.messages().iter().filter(is_event).map(Message::json).collect()
    }

    /// As [`Folder::alarm_changes`](crate::Folder::alarm_changes), once there are `count`.
    #[track_caller]
    pub fn alarm_changes(&self, count: usize) -> Vec<(String, String)> {
        let changes = || -> Vec<_> { self.events(0).iter().filter_map(alarm_change).collect() };
        wait_until(&format!("{count} alarm events"), || changes().len() >= count);
        changes()
    }
}

/// Ends at the first event after the subscriber is dropped.
fn listen(client: &Client, mut connection: Connection, filter: &str, seen: &Weak<Seen>) {
    for event in connection.iter() {
        let Some(seen) = seen.upgrade() else { return };
        match event {
            Ok(Event::Incoming(Packet::ConnAck(_))) => client.try_subscribe(filter, QoS::AtLeastOnce).unwrap(),
            Ok(Event::Incoming(Packet::SubAck(_))) => _ = seen.subscriptions.fetch_add(1, SeqCst),
            Ok(Event::Incoming(Packet::PubAck(_))) => _ = seen.acknowledgements.fetch_add(1, SeqCst),
            Ok(Event::Incoming(Packet::Publish(publish))) => {
                let message =
                    Message { topic: publish.topic, payload: publish.payload.into(), retained: publish.retain };
                seen.messages.lock().unwrap().push(message);
            }
            Ok(_) => {}
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
}
