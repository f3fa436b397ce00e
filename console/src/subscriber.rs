//! The standing connection to the broker: every agent's messages in, operators' commands out.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use levee_protocol::event::{Channel, Topics};
use levee_protocol::mqtt::{Broker, Client, Delivery, Incoming, Message, Session, refusal};
use levee_protocol::{Backoff, Clock};

use crate::live::{Connection, Failure, Live, Metrics};
use crate::orders::Outgoing;
use crate::store::{MAX_DETECTORS, News, Store};

/// Events come first, so that a broker's queue is not filled by retained states before them.
const FILTERS: [&str; 6] =
    ["levee/+/+/alarm", "levee/+/+/advisory", "levee/+/answer", "levee/+/status", "levee/+/+/state", "levee/+/metrics"];
/// How long a command may wait to be published.
const TICK: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

struct Subscriber {
    broker: Broker,
    session: Session,
    store: Store,
    live: Arc<Live>,
    commands: Receiver<Outgoing>,
}

pub fn spawn(broker: Broker, store: Store, live: Arc<Live>, commands: Receiver<Outgoing>) -> Result<()> {
    // The session belongs to the database: it holds what that has not yet stored.
    let client_id = broker.client_id_of(&format!("console-{}", store.identity()?));
    let session = Session { client_id, will: None, is_persistent: true };
    let mut subscriber = Subscriber { broker, session, store, live, commands };
    let mut backoff = Backoff::up_to(RETRY);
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
    /// The client sends its acknowledgements at the next poll, so they follow the commit, or are dropped with it.
    fn listen(&mut self) -> Result<std::convert::Infallible> {
        let mut client = Client::connect(&self.broker, &self.session)?;
        self.store.forget_who_is_online()?;
        client.subscribe(&FILTERS.map(String::from))?;
        loop {
            let (mut news, mut refused_filters) = (Vec::new(), None);
            let polled = client.poll(TICK, |incoming| match incoming {
                Incoming::Message(message) => match self.read(message) {
                    Ok(item) => news.extend(item),
                    Err(error) => self.note_unreadable(&error.context(format!("{:?}", message.topic))),
                },
                Incoming::Oversized { topic, bytes } => self.note_unreadable(&anyhow!("{topic:?} had {bytes} bytes")),
                Incoming::Subscribed { refused } => refused_filters = Some(refused.to_vec()),
                Incoming::Acknowledged(_) => {}
            });
            polled.with_context(|| format!("lost {}", self.broker.url))?;
            if !news.is_empty() {
                let refusals = self.store.take(&news, Clock::wall()).context("cannot write to the database")?;
                refusals.iter().for_each(|error| self.note_unreadable(error));
                self.live.refresh_pages();
            }
            if let Some(refused) = refused_filters {
                ensure!(refused.is_empty(), refusal(&refused));
                log::info!("listening to {}", self.broker.url);
                self.live.change().broker = Connection::Up;
            }
            for Outgoing { agent, payload } in self.commands.try_iter() {
                client.publish(&Topics::of(&agent).command(), payload.as_bytes(), Delivery::AtLeastOnce)?;
            }
        }
    }

    /// `None` for what the database does not keep.
    fn read(&self, message: Message<'_>) -> Result<Option<News>> {
        let Some((agent, channel)) = Channel::of(message.topic) else { return Ok(None) };
        if channel != Channel::Metrics {
            return News::read(agent, channel, message.payload);
        }
        let metrics: Metrics = serde_json::from_slice(message.payload)?;
        let mut facts = self.live.facts();
        if facts.metrics.len() < MAX_DETECTORS as usize || facts.metrics.contains_key(agent) {
            let metrics = metrics.after(facts.metrics.get(agent).map(|(_, earlier)| earlier));
            facts.metrics.insert(agent.to_owned(), (Clock::wall(), metrics));
        }
        Ok(None)
    }

    fn note_unreadable(&self, error: &anyhow::Error) {
        let cause: String = format!("{error:#}").chars().filter(|letter| !letter.is_control()).take(300).collect();
        let (since, mut facts) = (Clock::wall(), self.live.change());
        if facts.unreadable.as_ref().is_none_or(|before| since.since(before.since) > RETRY) {
            log::warn!("cannot use a message: {cause}");
            facts.unreadable = Some(Failure { since, cause });
        }
    }

    fn note_loss(&self, error: &anyhow::Error) {
        let mut facts = self.live.change();
        let before = if let Connection::Lost(before) = &facts.broker { Some(before) } else { None };
        facts.broker = Connection::Lost(Failure::after(before, error));
    }
}
