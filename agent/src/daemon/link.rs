//! Keeps the agent connected: reconnects with backoff, resubscribes, and republishes its retained messages.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use levee_protocol::Backoff;

use super::connection::{Connection, Inbound};
use crate::Config;
use crate::event::Topics;
use crate::mqtt::{Broker, Client, Delivery, Session, Will, refusal};
use crate::outbox::Outbox;

const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// How often a persistent failure is logged.
const REMINDER: Duration = Duration::from_secs(60);
/// When more state changes than this are queued, only the latest on each topic is sent.
const MAX_CHANGES: usize = 1000;
/// Two agents with the same id keep disconnecting each other, so that each connection is briefer than this.
const BRIEF_CONNECTION: Duration = Duration::from_secs(2);
const SUSPICIOUS_BRIEF_CONNECTIONS: u32 = 3;

enum Phase {
    Waiting(Instant),
    /// Runs on a thread, so that a slow DNS lookup or handshake delays no timer.
    Connecting(Receiver<Result<Client>>),
    Connected(Box<Connection>),
}

pub(super) struct Link {
    broker: Broker,
    session: Session,
    status_topic: String,
    filters: Vec<String>,
    /// The filter for reading back the agent's own retained states. It is tried on the first connection only, since
    /// some brokers disconnect a client that asks for a forbidden subscription.
    own_states: Option<String>,
    /// The command topic, if the agent takes commands.
    commands: Option<String>,
    /// The latest payload of each retained topic.
    retained: BTreeMap<String, String>,
    phase: Phase,
    backoff: Backoff,
    /// How many consecutive connections have been brief.
    brief_connections: u32,
    logged_failure: Option<(String, Instant)>,
    should_log_success: bool,
}

impl Link {
    pub fn new(config: &Config, should_read_back: bool) -> Self {
        let status_topic = Topics::of(&config.id).status();
        let will = Will { topic: status_topic.clone(), payload: b"offline".into(), retained: true };
        let client_id = config.broker.client_id_of(&config.id);
        Self {
            broker: config.broker.clone(),
            session: Session { client_id, will: Some(will), is_persistent: config.persistent_session },
            status_topic,
            filters: config.filters(),
            own_states: should_read_back.then(|| Topics::of(&config.id).state("+")),
            commands: config.operator_key.is_some().then(|| Topics::of(&config.id).command()),
            retained: BTreeMap::new(),
            phase: Phase::Waiting(Instant::now()),
            backoff: Backoff::up_to(MAX_BACKOFF),
            brief_connections: 0,
            logged_failure: None,
            should_log_success: true,
        }
    }

    pub fn is_connected(&self) -> bool {
        matches!(self.phase, Phase::Connected(_))
    }

    /// Publishes a retained message now if it can, and again at every connection.
    pub fn retain(&mut self, topic: String, payload: String) {
        let has_changed = self.retained.insert(topic.clone(), payload.clone()).as_ref() != Some(&payload);
        match &mut self.phase {
            Phase::Connected(connection) if connection.is_answered && has_changed => {
                connection.to_retain.push_back((topic, payload));
                if connection.to_retain.len() > self.retained.len() + MAX_CHANGES {
                    self.republish();
                }
            }
            _ => {}
        }
    }

    /// Drops the message if there is no connection.
    pub fn publish(&mut self, topic: &str, payload: &[u8], delivery: Delivery) {
        if let Phase::Connected(connection) = &mut self.phase
            && let Err(error) = connection.client.publish(topic, payload, delivery)
        {
            log::warn!("cannot publish on {topic:?}: {error:#}");
        }
    }

    /// Sends queued messages, as fast as the broker takes them.
    pub fn send(&mut self, outbox: &Outbox, topics: &Topics, mut emit: impl FnMut(Inbound<'_>)) {
        if let Phase::Connected(connection) = &mut self.phase
            && let Err(error) = connection.send(outbox, topics)
        {
            self.fail(&error, &mut emit);
        }
    }

    /// Waits up to `timeout` for events.
    pub fn poll(&mut self, timeout: Duration, outbox: &mut Outbox, mut emit: impl FnMut(Inbound<'_>)) {
        if let Err(error) = self.try_poll(timeout, outbox, &mut emit) {
            self.fail(&error, &mut emit);
        }
    }

    /// Whether all that can be delivered has been.
    pub fn is_drained(&self) -> bool {
        let Phase::Connected(connection) = &self.phase else { return true };
        connection.client.is_settled()
    }

    pub fn close(self) -> Result<()> {
        let Phase::Connected(mut connection) = self.phase else { return Ok(()) };
        // If the broker has stopped answering, the connection is dropped, and the last will announces `offline`.
        ensure!(connection.client.is_settled(), "the broker has not acknowledged everything");
        connection.client.publish(&self.status_topic, b"offline", Delivery::Retained)?;
        connection.client.finish()
    }

    fn try_poll(&mut self, timeout: Duration, outbox: &mut Outbox, emit: &mut impl FnMut(Inbound<'_>)) -> Result<()> {
        match &mut self.phase {
            Phase::Waiting(until) if Instant::now() < *until => thread::sleep(timeout.min(*until - Instant::now())),
            Phase::Waiting(_) => {
                let (broker, session) = (self.broker.clone(), self.session.clone());
                let (sender, receiver) = mpsc::channel();
                thread::spawn(move || sender.send(Client::connect(&broker, &session)).is_ok());
                self.phase = Phase::Connecting(receiver);
            }
            Phase::Connecting(receiver) => {
                if let Ok(client) = receiver.recv_timeout(timeout) {
                    let mut connection = Connection::new(client?, &self.filters)?;
                    for filter in self.own_states.take().into_iter().chain(self.commands.clone()) {
                        connection.client.subscribe_optional(filter)?;
                    }
                    self.phase = Phase::Connected(Box::new(connection));
                }
            }
            Phase::Connected(connection) => {
                if connection.poll(timeout, outbox, emit)? {
                    let refused = connection.refused.as_ref().map_or(&[][..], |(refused, _)| refused);
                    if !refused.is_empty() && !connection.is_answered {
                        log::error!("{}", refusal(refused));
                    }
                    (connection.is_answered, connection.is_online) = (true, refused.len() < self.filters.len());
                    self.backoff.reset();
                    if connection.is_online && std::mem::take(&mut self.should_log_success) {
                        log::info!("online at {}", self.broker.url);
                    }
                    self.republish();
                }
            }
        }
        Ok(())
    }

    /// `online` goes last, so that whoever sees it finds every state current.
    fn republish(&mut self) {
        if let Phase::Connected(connection) = &mut self.phase {
            let online = connection.is_online.then(|| (self.status_topic.clone(), "online".to_owned()));
            connection.to_retain = self.retained.clone().into_iter().chain(online).collect();
        }
    }

    fn fail(&mut self, error: &anyhow::Error, emit: &mut impl FnMut(Inbound<'_>)) {
        let mut message = format!("{error:#}");
        if let Phase::Connected(connection) = &self.phase {
            let is_brief = connection.is_online && connection.since.elapsed() < BRIEF_CONNECTION;
            self.brief_connections = if is_brief { self.brief_connections.saturating_add(1) } else { 0 };
            message = format!("lost {}: {message}", self.broker.url);
            if self.brief_connections >= SUSPICIOUS_BRIEF_CONNECTIONS {
                message += "; this keeps happening, so another agent may have the same id";
            }
            emit(Inbound::Disconnected);
        }
        if self.logged_failure.as_ref().is_none_or(|(logged, at)| *logged != message || at.elapsed() > REMINDER) {
            log::error!("{message}; trying again");
            (self.logged_failure, self.should_log_success) = (Some((message, Instant::now())), true);
        }
        self.phase = Phase::Waiting(Instant::now() + self.backoff.after_failure());
    }
}
