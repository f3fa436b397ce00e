//! The agent's single-threaded main loop, which passes messages to the detectors and their events to the broker.

mod checkpoints;
mod command_handler;
mod connection;
mod control;
mod decision_tracker;
mod fleet;
mod link;
mod models;
mod reporter;
mod service;
pub(crate) mod state_folder;
mod storage;
mod timer;

use std::time::Duration;

use anyhow::Result;
use command_handler::CommandHandler;
use connection::Inbound;
pub use control::Control;
pub(crate) use fleet::Fleet;
use levee_protocol::Clock;
use levee_protocol::command::Answer;
use levee_shared::Now;
use link::Link;
use reporter::Reporter;
use service::Notice;
use state_folder::StateFolder;
use storage::Storage;
use timer::Timer;

use crate::Config;
use crate::detector::{Detector, Event};
use crate::event::{AlarmEvent, Topics, to_json};
use crate::mqtt::Delivery;
use crate::outbox::Outbox;
use crate::payload::Refusal;
use crate::scada::Bridge;

/// The longest that the loop sleeps, and the interval between calls of `Detector::advance`.
const TICK: Duration = Duration::from_millis(50);
/// How long a stopping agent waits for the broker. Undelivered events stay in the outbox.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs an agent until `control` stops it. Once it has started, no failure of the broker or the disk ends it.
pub fn run(config: Config, control: &Control) -> Result<()> {
    let mut agent = Agent::start(&config)?;
    service::notify(Notice::Ready);
    let (mut tick, mut housekeeping) = (Timer::every(TICK), Timer::every(Duration::from_secs(1)));
    while !control.is_stopping() {
        let now = agent.poll_broker();
        if tick.fires(now) {
            agent.fleet.for_each(|detector, output| detector.advance(now, output));
            agent.reporter.publish_if_due(now, &mut agent.fleet, &agent.outbox, &mut agent.link);
            agent.dispatch();
        }
        let must_reload = control.take_reload();
        if housekeeping.fires(now) || must_reload {
            agent.do_housekeeping(now, must_reload);
        }
    }
    service::notify(Notice::Stopping);
    agent.stop();
    Ok(())
}

struct Agent {
    clock: Clock,
    topics: Topics,
    fleet: Fleet,
    link: Link,
    outbox: Outbox,
    scada: Bridge,
    reporter: Reporter,
    /// `None` if the state folder cannot be used.
    storage: Option<Storage>,
    /// `None` without an operator key or a state folder.
    command_handler: Option<CommandHandler>,
}

impl Agent {
    fn start(config: &Config) -> Result<Self> {
        config.validate()?;
        let clock = Clock::start();
        let mut fleet = Fleet::load(config)?;
        let storage = StateFolder::claim(config)?.map(Storage::new);
        let outbox = storage.as_ref().map(|storage| Outbox::open(&storage.folder.path)).unwrap_or_default();
        fleet.is_reading_back = !outbox.is_complete();
        let command_handler = (config.read_operator_key()?.zip(storage.as_ref()))
            .map(|(key, storage)| CommandHandler::new(&config.id, key, &storage.folder.path, clock.now().wall));
        let names = fleet.detectors.iter().map(Detector::name);
        let scada = Bridge::start(&config.scada, &config.broker, &config.id, names)?;
        let mut agent = Self {
            clock,
            topics: Topics::of(&config.id),
            scada,
            fleet,
            link: Link::new(config, !outbox.is_complete()),
            outbox,
            reporter: Reporter::new(config)?,
            storage,
            command_handler,
        };
        log::info!("agent {} starts with {} detector(s)", config.id, config.detectors.len());
        let now = clock.now();
        if let Some(storage) = &mut agent.storage {
            storage.decision_tracker.update_outages(now, &mut agent.fleet);
            agent.fleet.detectors.iter_mut().for_each(Detector::keep_excerpts);
        }
        agent.fleet.for_each(|detector, output| {
            let mut open = agent.outbox.open_events(detector.name());
            for latest in &mut open {
                log::warn!("{}: {} {} is still open", detector.name(), latest.kind.name(), latest.id);
                if !agent.outbox.is_complete() {
                    latest.skip_lost_sequences(now.wall);
                    agent.outbox.keep_open(detector.name(), latest);
                }
                agent.scada.alarm(detector.name(), latest);
                agent.storage.iter().for_each(|storage| storage.record_if_new(detector, latest));
            }
            let checkpoint = agent.storage.as_ref().and_then(|storage| storage.checkpoints.load(detector));
            detector.resume(open, checkpoint, agent.outbox.latest_time(detector.name()), now);
            detector.advance(now, output);
        });
        agent.apply_decisions(now);
        agent.dispatch();
        Ok(agent)
    }

    /// Scores the messages of one socket read, and returns their time of arrival. Timers use that time, so that a stall
    /// of the agent never times out a frame whose readings are waiting in the socket.
    fn poll_broker(&mut self) -> Now {
        let (mut arrival, clock) = (None, self.clock);
        self.link.poll(TICK, &mut self.outbox, |inbound| {
            on_inbound(&mut self.fleet, inbound, *arrival.get_or_insert_with(|| clock.now()));
        });
        let done = clock.now();
        let arrival = arrival.unwrap_or(done);
        self.fleet.meter().busy += done.uptime - arrival.uptime;
        self.dispatch();
        arrival
    }

    /// An alarm goes to the outbox, then to the broker, and only then to the log and the journal. The sync comes last.
    fn dispatch(&mut self) {
        let mut alarms = Vec::new();
        for (detector, event) in self.fleet.drain() {
            match event {
                Event::Alarm(event) => {
                    self.outbox.post(detector, &event);
                    self.scada.alarm(detector, &event);
                    alarms.push((detector.to_owned(), event));
                }
                Event::Recovered(event) => {
                    log::warn!("{detector}: the broker has {} {:?} as still open", event.kind.name(), event.id);
                    self.outbox.keep_open(detector, &event);
                    self.scada.alarm(detector, &event);
                    alarms.push((detector.to_owned(), event));
                }
                Event::State(mut report) => {
                    report.takes_commands = self.command_handler.is_some();
                    self.link.retain(self.topics.state(detector), to_json(&report));
                    self.scada.state(detector, &report);
                }
                Event::Request(request) => self.link.publish(&request.topic, &request.payload, Delivery::AtMostOnce),
                Event::Warning(text) => log::warn!("{detector}: {text}"),
                Event::Error(text) => log::error!("{detector}: {text}"),
            }
        }
        self.link.send(&self.outbox, &self.topics, |inbound| on_inbound(&mut self.fleet, inbound, self.clock.now()));
        for (detector, event) in &alarms {
            log_alarm(detector, event);
            self.storage.iter_mut().for_each(|storage| storage.record(&self.fleet, detector, event));
        }
        self.outbox.start_sync();
    }

    fn do_housekeeping(&mut self, now: Now, must_reload: bool) {
        self.storage.iter().for_each(|storage| storage.record_frames(&mut self.fleet));
        let has_swapped = self.fleet.reload(must_reload);
        self.storage.iter_mut().for_each(|storage| storage.decision_tracker.is_stale |= has_swapped);
        let answers = self.obey_commands(now);
        self.apply_decisions(now);
        for answer in answers {
            self.link.publish(&self.topics.answer(), to_json(&answer).as_bytes(), Delivery::AtLeastOnce);
        }
        self.outbox.maintain(|duration| self.fleet.meter().disk_sync.record(duration));
        self.reporter.refresh_page(now, &mut self.fleet, &self.outbox, &self.link);
        service::notify(Notice::Alive);
    }

    fn obey_commands(&mut self, now: Now) -> Vec<Answer> {
        let payloads = std::mem::take(&mut self.fleet.commands);
        let Some(handler) = &mut self.command_handler else { return Vec::new() };
        payloads.iter().filter_map(|payload| handler.obey(payload, &self.fleet.detectors, now.wall)).collect()
    }

    fn apply_decisions(&mut self, now: Now) {
        if self.storage.as_mut().is_some_and(|storage| storage.update(&mut self.fleet, now)) {
            self.fleet.for_each(|detector, output| detector.advance(now, output));
            self.dispatch();
            self.storage.iter().for_each(|storage| storage.decision_tracker.acknowledge());
        }
    }

    fn stop(mut self) {
        self.fleet.for_each(|detector, output| detector.stop(output));
        let start = self.clock.now();
        self.reporter.publish(start, &mut self.fleet, &self.outbox, &mut self.link);
        self.dispatch();
        if let Some(storage) = &mut self.storage {
            storage.record_frames(&mut self.fleet);
            storage.checkpoints.save_now(&self.fleet.detectors);
            storage.wait_for_journal();
        }
        while !self.link.is_drained() && self.clock.now().uptime < start.uptime + SHUTDOWN_TIMEOUT {
            self.link.poll(TICK, &mut self.outbox, |_| {});
            self.link.send(&self.outbox, &self.topics, |_| {});
        }
        self.link.close().unwrap_or_else(|error| log::warn!("{error:#}"));
        match self.outbox.pending() {
            0 => log::info!("stopped"),
            pending => log::warn!("stopped with {pending} event(s) that the broker has not taken"),
        }
    }
}

fn on_inbound(fleet: &mut Fleet, inbound: Inbound<'_>, now: Now) {
    match inbound {
        Inbound::Message(message) => fleet.receive(message, now),
        Inbound::Oversized { topic, bytes } => {
            if fleet.meter().drops.add(Refusal::Limit("").reason(), 1).is_power_of_two() {
                log::warn!("skipped a message of {bytes} bytes on {topic:?}: it is larger than largest_message allows");
            }
        }
        Inbound::Subscribed { refused } => fleet.for_each(|detector, output| detector.subscribed(refused, output)),
        Inbound::Disconnected => {
            fleet.meter().counts.disconnects += 1;
            fleet.is_reading_back = false;
            fleet.for_each(|detector, output| detector.lose_sources(now, output));
        }
    }
}

fn log_alarm(detector: &str, event: &AlarmEvent) {
    let (kind, state) = (event.kind.name(), event.state.name());
    let (id, sequence, time, reason) = (&event.id, event.sequence, event.time, &event.reason);
    log::info!("{detector}: {kind} {} #{sequence} {state} at {time}: {}", id.escape_debug(), reason.escape_debug());
}
