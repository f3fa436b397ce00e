//! The demo's MQTT client: publishes the plant's readings, and prints the agent's alarms as they arrive.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use levee_agent::Control;
use levee_agent::payload::{Encoder, Format};
use levee_protocol::event::{AlarmEvent, EventKind, Topics};
use levee_protocol::mqtt::{Broker, Client, Delivery, Incoming, Session};
use levee_shared::{Change, Time, Value};

use super::{DETECTOR, PLANT_TOPIC, TIMEOUT};
use crate::plant::Simulation;

const POLL_INTERVAL: Duration = Duration::from_millis(4);

pub struct DemoClient {
    client: Client,
    topics: Topics,
    control: Control,
    is_agent_online: bool,
    /// How many `raised` and `cleared` events have arrived.
    changes: usize,
}

impl DemoClient {
    pub fn connect(broker: &Broker, agent: &str, control: Control) -> Result<Self> {
        let (mut client, topics) = (Client::connect(broker, &Session::transient(broker, "demo"))?, Topics::of(agent));
        client.subscribe(&[topics.status(), topics.events(DETECTOR, EventKind::Alarm)])?;
        Ok(Self { client, topics, control, is_agent_online: false, changes: 0 })
    }

    /// Publishes one frame per `pace`, then waits until `changes` alarm events of `raised` or `cleared` have arrived.
    pub fn replay(mut self, plant: &Simulation, pace: Duration, changes: usize) -> Result<()> {
        self.listen_until("the agent did not come online", |demo| demo.is_agent_online)?;
        let names = plant.signals.iter().map(|signal| signal.name.clone()).collect();
        let mut encoder = Encoder::new(Format::Json, PLANT_TOPIC, names)?;
        let mut next = Instant::now();
        for index in 0..plant.frames.len() {
            if self.control.is_stopping() {
                return Ok(());
            }
            let frame = plant.frames.frame(index);
            if let Some(attack) = plant.attacks.iter().find(|attack| attack.frames.start == index) {
                writeln!(io::stdout(), "\n{}  attack   {}", spell_minute(frame.time), attack.kind.description())?;
            }
            let values: Vec<_> = frame.values.iter().map(|&value| Value::Number(value.into())).collect();
            for message in encoder.encode(Some(frame.time), &values)? {
                self.client.send(&message.topic, &message.payload, Delivery::AtMostOnce)?;
            }
            next += pace;
            while let Some(wait) = next.checked_duration_since(Instant::now()) {
                self.listen(wait)?;
            }
        }
        self.listen_until("the agent did not send every alarm", |demo| demo.changes >= changes)?;
        self.client.finish()
    }

    fn listen_until(&mut self, failure: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_done(self) {
            ensure!(start.elapsed() < TIMEOUT, "{failure}");
            self.listen(POLL_INTERVAL)?;
        }
        Ok(())
    }

    fn listen(&mut self, timeout: Duration) -> Result<()> {
        let mut events = Vec::new();
        self.client.poll(timeout, |incoming| match incoming {
            Incoming::Message(message) if message.topic == self.topics.status() => {
                self.is_agent_online = message.payload == b"online";
            }
            Incoming::Message(message) => events.push(serde_json::from_slice::<AlarmEvent>(message.payload)),
            _ => {}
        })?;
        for event in events {
            let event = event?;
            self.changes += usize::from(event.state != Change::Updated);
            // One update is enough to show an alarm spreading.
            if event.state != Change::Updated || event.sequence == 1 {
                writeln!(io::stdout(), "{}  {}", spell_minute(event.time), describe(&event))?;
            }
        }
        Ok(())
    }
}

fn spell_minute(time: Time) -> String {
    time.timestamp().strftime("%a %d %b %H:%M").to_string()
}

fn describe(event: &AlarmEvent) -> String {
    let state = match event.state {
        Change::Raised => "ALARM  ",
        Change::Updated => "goes on",
        Change::Cleared => return "cleared".into(),
    };
    let (priority, inference, total) = (event.priority.name(), event.timing_us.inference, event.timing_us.end_to_end);
    let indent = " ".repeat(spell_minute(event.time).len() + state.len() + 4);
    let lines = event.reason.replace(". ", &format!(".\n{indent}"));
    format!(
        "{state}  {lines}.\n{indent}[{priority}, size {:.1}; inference {inference:.0} µs, end to end {total:.0} µs]",
        event.size
    )
}
