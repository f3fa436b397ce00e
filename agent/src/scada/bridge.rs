//! Publishes each translator's messages on its own thread and connection, so that scoring never waits for them.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use levee_protocol::Backoff;

use super::{Conditions, Config, Translator, Update};
use crate::Clock;
use crate::event::{AlarmEvent, StateReport};
use crate::mqtt::{Broker, Client, Delivery, Incoming, Session, Will};
use crate::payload::Publication;

const COMMAND_INTERVAL: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// While disconnected, at most this many updates are queued. Older ones are merged into the next full state.
const MAX_WAITING: usize = 1000;
/// How long a stopping agent waits for its offline messages to be sent. The last wills have the same content.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Does nothing unless a SCADA output is configured. Dropping it publishes the offline messages.
pub struct Bridge {
    senders: Vec<Sender<(String, Update)>>,
    threads: Vec<JoinHandle<()>>,
}

impl Bridge {
    pub fn start<'a>(
        config: &Config,
        broker: &Broker,
        agent: &str,
        detectors: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let conditions: Conditions = detectors.into_iter().map(|name| (name.to_owned(), Default::default())).collect();
        let spawn = |translator: Box<dyn Translator>| {
            let (sender, updates) = mpsc::channel();
            let client_id = format!("{}-{}", broker.client_id_of(agent), translator.name());
            let (broker, conditions) = (broker.clone(), conditions.clone());
            let mut publisher =
                Publisher { translator, conditions, updates, waiting: VecDeque::new(), failure: String::new() };
            (sender, thread::spawn(move || publisher.run(&broker, &client_id)))
        };
        let (senders, threads) = config.translators(agent)?.into_iter().map(spawn).unzip();
        Ok(Self { senders, threads })
    }

    pub fn alarm(&self, detector: &str, event: &AlarmEvent) {
        self.send(detector, || Update::Alarm(event.clone()));
    }

    pub fn state(&self, detector: &str, report: &StateReport) {
        self.send(detector, || Update::State(report.clone()));
    }

    fn send(&self, detector: &str, update: impl Fn() -> Update) {
        // Sending cannot fail: a publisher ends only after its sender is dropped.
        self.senders.iter().for_each(|sender| _ = sender.send((detector.to_owned(), update())));
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.senders.clear();
        let start = Instant::now();
        while !self.threads.iter().all(JoinHandle::is_finished) && start.elapsed() < SHUTDOWN_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

struct Publisher {
    translator: Box<dyn Translator>,
    conditions: Conditions,
    updates: Receiver<(String, Update)>,
    waiting: VecDeque<(String, Update)>,
    /// The latest failure since the last connection, which is not logged again.
    failure: String,
}

impl Publisher {
    fn run(&mut self, broker: &Broker, client_id: &str) {
        let mut backoff = Backoff::up_to(MAX_BACKOFF);
        while let Err(error) = self.serve(broker, client_id) {
            let message = format!("cannot report to {}: {error:#}; trying again", self.translator.name());
            if message != self.failure {
                log::warn!("{message}");
                self.failure = message;
            }
            let next_try = Instant::now() + backoff.after_failure();
            while Instant::now() < next_try {
                if !self.receive() {
                    return;
                }
            }
        }
    }

    /// Runs one connection, until it fails or the agent stops.
    fn serve(&mut self, broker: &Broker, client_id: &str) -> Result<()> {
        let offline = self.translator.will();
        let will = Will { topic: offline.topic.clone(), payload: offline.payload.clone(), retained: offline.retain };
        let session = Session { client_id: client_id.to_owned(), will: Some(will), is_persistent: false };
        let mut client = Client::connect(broker, &session)?;
        self.translator.commands().map(|filter| client.subscribe_optional(filter)).transpose()?;
        self.failure.clear();
        let mut needs_state = true;
        loop {
            if std::mem::take(&mut needs_state) {
                publish(&mut client, self.translator.full_state(&self.conditions, Clock::wall()))?;
            }
            while let Some((detector, update)) = self.waiting.pop_front() {
                let condition = self.conditions.entry(detector.clone()).or_default();
                condition.apply(update);
                publish(&mut client, self.translator.report(&detector, condition, Clock::wall()))?;
            }
            if !self.receive() {
                client.send(&offline.topic, &offline.payload, delivery(&offline, Delivery::AtLeastOnce))?;
                return client.finish();
            }
            client.poll(Duration::ZERO, |incoming| {
                needs_state |=
                    matches!(incoming, Incoming::Message(command) if self.translator.asks_for_state(command));
            })?;
        }
    }

    /// Waits briefly for updates, and returns whether the agent is still running.
    fn receive(&mut self) -> bool {
        match self.updates.recv_timeout(COMMAND_INTERVAL) {
            Ok(update) => self.waiting.extend([update].into_iter().chain(self.updates.try_iter())),
            Err(error) => return error == RecvTimeoutError::Timeout,
        }
        while self.waiting.len() > MAX_WAITING
            && let Some((detector, update)) = self.waiting.pop_front()
        {
            self.conditions.entry(detector).or_default().apply(update);
        }
        true
    }
}

/// Sparkplug demands QoS 0 for births and data.
fn publish(client: &mut Client, publications: Vec<Publication>) -> Result<()> {
    let send = |next: &Publication| client.send(&next.topic, &next.payload, delivery(next, Delivery::AtMostOnce));
    publications.iter().try_for_each(send)
}

fn delivery(publication: &Publication, unless_retained: Delivery) -> Delivery {
    if publication.retain { Delivery::Retained } else { unless_retained }
}
