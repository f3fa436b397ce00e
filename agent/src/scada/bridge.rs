//! Carries the translators' messages to the broker, off the scoring thread.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use levee_protocol::Backoff;

use super::{Board, Config, Translator, Update};
use crate::Clock;
use crate::event::{AlarmEvent, StateReport};
use crate::mqtt::{Broker, Client, Delivery, Incoming, Session, Will};
use crate::payload::Publication;

const COMMAND_INTERVAL: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// While the broker is away, older updates than these only change the conditions that the next greeting states.
const MAX_WAITING: usize = 1000;
/// How long a stopping agent waits for the goodbyes. The wills say the same.
const MAX_GOODBYE: Duration = Duration::from_secs(1);

/// Does nothing where the config asks for nothing. Dropping it says goodbye.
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
        let board: Board = detectors.into_iter().map(|name| (name.to_owned(), Default::default())).collect();
        let spawn = |translator: Box<dyn Translator>| {
            let (sender, updates) = mpsc::channel();
            let client_id = format!("{}-{}", broker.client_id_of(agent), translator.name());
            let (broker, board) = (broker.clone(), board.clone());
            let mut carrier = Carrier { translator, board, updates, waiting: VecDeque::new() };
            (sender, thread::spawn(move || carrier.run(&broker, &client_id)))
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
        // A carrier only ends once its sender is dropped.
        self.senders.iter().for_each(|sender| _ = sender.send((detector.to_owned(), update())));
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.senders.clear();
        let start = Instant::now();
        while !self.threads.iter().all(JoinHandle::is_finished) && start.elapsed() < MAX_GOODBYE {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

struct Carrier {
    translator: Box<dyn Translator>,
    board: Board,
    updates: Receiver<(String, Update)>,
    waiting: VecDeque<(String, Update)>,
}

impl Carrier {
    fn run(&mut self, broker: &Broker, client_id: &str) {
        let (mut logged, mut backoff) = (String::new(), Backoff::up_to(MAX_BACKOFF));
        while let Err(error) = self.serve(broker, client_id) {
            let message = format!("cannot report to {}: {error:#}; trying again", self.translator.name());
            if message != logged {
                log::warn!("{message}");
                logged = message;
            }
            let next_try = Instant::now() + backoff.after_failure();
            while Instant::now() < next_try {
                if !self.receive() {
                    return;
                }
            }
        }
    }

    /// One connection, until it fails or the agent stops.
    fn serve(&mut self, broker: &Broker, client_id: &str) -> Result<()> {
        let goodbye = self.translator.will();
        let will = Will { topic: goodbye.topic.clone(), payload: goodbye.payload.clone(), retained: goodbye.retain };
        let session = Session { client_id: client_id.to_owned(), will: Some(will), is_persistent: false };
        let mut client = Client::connect(broker, &session)?;
        self.translator.commands().map(|filter| client.subscribe_aside(filter)).transpose()?;
        let mut should_greet = true;
        loop {
            if std::mem::take(&mut should_greet) {
                publish(&mut client, self.translator.greet(&self.board, Clock::wall()))?;
            }
            while let Some((detector, update)) = self.waiting.pop_front() {
                let condition = self.board.entry(detector.clone()).or_default();
                condition.apply(update);
                publish(&mut client, self.translator.report(&detector, condition, Clock::wall()))?;
            }
            if !self.receive() {
                client.send(&goodbye.topic, &goodbye.payload, delivery(&goodbye, Delivery::AtLeastOnce))?;
                return client.finish();
            }
            client.poll(Duration::ZERO, |incoming| {
                should_greet |=
                    matches!(incoming, Incoming::Message(command) if self.translator.asks_for_greeting(command));
            })?;
        }
    }

    /// Waits a moment for an update, and returns whether the agent still runs.
    fn receive(&mut self) -> bool {
        match self.updates.recv_timeout(COMMAND_INTERVAL) {
            Ok(update) => self.waiting.extend([update].into_iter().chain(self.updates.try_iter())),
            Err(error) => return error == RecvTimeoutError::Timeout,
        }
        while self.waiting.len() > MAX_WAITING
            && let Some((detector, update)) = self.waiting.pop_front()
        {
            self.board.entry(detector).or_default().apply(update);
        }
        true
    }
}

/// Sparkplug demands QoS 0 for births and data.
fn publish(client: &mut Client, publications: Vec<Publication>) -> Result<()> {
    publications
        .iter()
        .try_for_each(|next| client.send(&next.topic, &next.payload, delivery(next, Delivery::AtMostOnce)))
}

fn delivery(publication: &Publication, unless_retained: Delivery) -> Delivery {
    if publication.retain { Delivery::Retained } else { unless_retained }
}
