//! The persistent MQTT session, which receives every agent's messages and publishes operators' commands.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use levee_protocol::event::{Channel, Topics};
use levee_protocol::mqtt::{Broker, Client, Delivery, Incoming, Message, Session, refusal};
use levee_protocol::{Backoff, Clock};

use crate::live::{BrokerStatus, Failure, Live, Metrics};
use crate::orders::Outgoing;
use crate::store::{MAX_DETECTORS, Store, Update};

/// Events come first, so that a broker's queue is not filled by retained states before them.
const FILTERS: [&str; 6] =
    ["levee/+/+/alarm", "levee/+/+/advisory", "levee/+/answer", "levee/+/status", "levee/+/+/state", "levee/+/metrics"];
/// How long a command may wait to be published.
const POLL_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// Unusable messages are logged at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

struct Subscriber {
    broker: Broker,
    session: Session,
    store: Store,
    live: Arc<Live>,
    commands: Receiver<Outgoing>,
}

pub fn spawn(broker: Broker, store: Store, live: Arc<Live>, commands: Receiver<Outgoing>) -> Result<()> {
    // Each database has its own session, in which the broker keeps the messages that are not stored yet.
    let client_id = broker.client_id_of(&format!("console-{}", store.identity()?));
    let session = Session { client_id, will: None, is_persistent: true };
    let mut subscriber = Subscriber { broker, session, store, live, commands };
    let mut backoff = Backoff::up_to(MAX_BACKOFF);
    thread::spawn(move || {
        loop {
            let Err(error) = subscriber.listen();
            subscriber.note_loss(&error);
            thread::sleep(backoff.after_failure());
        }
    });
    Ok(())
}

impl Subscriber {
    /// The client acknowledges messages at the next poll, so only after the commit, and not at all if that fails.
    fn listen(&mut self) -> Result<std::convert::Infallible> {
        let mut client = Client::connect(&self.broker, &self.session)?;
        self.store.reset_online_agents()?;
        client.subscribe(&FILTERS.map(String::from))?;
        loop {
            let (mut updates, mut refused_filters) = (Vec::new(), None);
            let polled = client.poll(POLL_TIMEOUT, |incoming| match incoming {
                Incoming::Message(message) => match self.read(message) {
                    Ok(item) => updates.extend(item),
                    Err(error) => self.note_unreadable(&error.context(format!("{:?}", message.topic))),
                },
                Incoming::Oversized { topic, bytes } => self.note_unreadable(&anyhow!("{topic:?} had {bytes} bytes")),
                Incoming::Subscribed { refused } => refused_filters = Some(refused.to_vec()),
                Incoming::Acknowledged(_) => {}
            });
            polled.with_context(|| format!("lost {}", self.broker.url))?;
            if !updates.is_empty() {
                let errors = self.store.ingest(&updates, Clock::wall()).context("cannot write to the database")?;
                errors.iter().for_each(|error| self.note_unreadable(error));
                self.live.refresh_pages();
            }
            if let Some(refused) = refused_filters {
                ensure!(refused.is_empty(), refusal(&refused));
                log::info!("listening to {}", self.broker.url);
                self.live.change().broker = BrokerStatus::Up;
            }
            for Outgoing { agent, payload } in self.commands.try_iter() {
                client.publish(&Topics::of(&agent).command(), payload.as_bytes(), Delivery::AtLeastOnce)?;
            }
        }
    }

    /// Keeps metrics in memory. Returns `None` for a message that the database does not keep.
    fn read(&self, message: Message<'_>) -> Result<Option<Update>> {
        let Some((agent, channel)) = Channel::of(message.topic) else { return Ok(None) };
        if channel != Channel::Metrics {
            return Update::read(agent, channel, message.payload);
        }
        let metrics: Metrics = serde_json::from_slice(message.payload)?;
        let mut state = self.live.state();
        if state.metrics.len() < MAX_DETECTORS as usize || state.metrics.contains_key(agent) {
            let metrics = metrics.filled_from(state.metrics.get(agent).map(|(_, earlier)| earlier));
            state.metrics.insert(agent.to_owned(), (Clock::wall(), metrics));
        }
        Ok(None)
    }

    fn note_unreadable(&self, error: &anyhow::Error) {
        let cause: String = format!("{error:#}").chars().filter(|letter| !letter.is_control()).take(300).collect();
        let (since, mut state) = (Clock::wall(), self.live.change());
        if state.unreadable.as_ref().is_none_or(|before| since.since(before.since) > LOG_INTERVAL) {
            log::warn!("cannot use a message: {cause}");
            state.unreadable = Some(Failure { since, cause });
        }
    }

    fn note_loss(&self, error: &anyhow::Error) {
        let mut state = self.live.change();
        let before = if let BrokerStatus::Lost(before) = &state.broker { Some(before) } else { None };
        state.broker = BrokerStatus::Lost(Failure::after(before, error));
    }
}
