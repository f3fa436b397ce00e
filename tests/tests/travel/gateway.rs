//! The agent's detector on a clock that the test moves, so that an hour takes a moment.

use std::rc::Rc;
use std::time::Duration;

use levee_agent::DetectorConfig;
use levee_agent::detector::{Detector, DetectorOutput, Event, SharedModel};
use levee_agent::payload::Format;
use levee_protocol::event::{AlarmEvent, StateReport};
use levee_shared::{Change, Now, Time};

use crate::journey::Step;

const TICK: u64 = 50;

pub struct Gateway {
    settings: DetectorConfig,
    scorer: Rc<SharedModel>,
    detector: Detector,
    output: DetectorOutput,
    start: Time,
    /// Since the start, and at the latest restart.
    pub millis: u64,
    booted: u64,
    pub events: Vec<AlarmEvent>,
    pub reports: Vec<StateReport>,
}

impl Gateway {
    pub fn new(scorer: Rc<SharedModel>, format: Format, start: i64) -> Self {
        let settings = DetectorConfig { payload: format.into(), ..DetectorConfig::new("plant.onnx", "#") };
        let detector = Detector::new("test", &settings, scorer.clone()).unwrap();
        let (output, events, reports) = Default::default();
        let start = Time::from_micros(start * 1_000_000);
        Self { settings, scorer, detector, output, start, millis: 0, booted: 0, events, reports }
    }

    pub fn frames(&self) -> u64 {
        self.output.meter.counts.frames
    }

    pub fn wait_until(&mut self, millis: u64) {
        while self.millis / TICK < millis / TICK {
            self.millis = (self.millis / TICK + 1) * TICK;
            self.detector.advance(self.now(), &mut self.output);
        }
        self.millis = millis;
        self.collect();
    }

    pub fn take(&mut self, step: &Step) {
        match step {
            Step::Message(message) => self.detector.receive(message.as_message(), self.now(), &mut self.output),
            Step::Restart => self.restart(),
        }
        self.collect();
    }

    pub fn swap(&mut self, scorer: Rc<SharedModel>) {
        self.detector.swap(scorer).unwrap();
    }

    fn restart(&mut self) {
        let saved = postcard::to_stdvec(&self.detector.memory()).unwrap();
        let mut open: Vec<AlarmEvent> = Vec::new();
        for event in &self.events {
            open.retain(|other| other.id != event.id);
            open.extend(Some(event.clone()).filter(|event| event.state != Change::Cleared));
        }
        self.booted = self.millis;
        self.detector = Detector::new("test", &self.settings, self.scorer.clone()).unwrap();
        let latest = self.events.last().map(|event| event.time);
        self.detector.resume(open, postcard::from_bytes(&saved).unwrap(), latest, self.now());
    }

    fn now(&self) -> Now {
        Now {
            wall: self.start + Duration::from_millis(self.millis),
            uptime: Duration::from_millis(self.millis - self.booted),
        }
    }

    fn collect(&mut self) {
        for event in self.output.events.drain(..) {
            match event {
                Event::Alarm(event) => self.events.push(event),
                Event::State(report) => self.reports.push(report),
                _ => {}
            }
        }
    }
}
