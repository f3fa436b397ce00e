//! The agent's detector, with an operator who can accept what it reports.

use std::collections::HashMap;
use std::rc::Rc;

use levee_agent::DetectorConfig;
use levee_agent::decisions::Acceptance;
use levee_agent::detector::{Detector, DetectorOutput, Event, SharedModel};
use levee_agent::payload::{Encoder, Format};
use levee_onnx::Model;
use levee_protocol::event::{AlarmEvent, EventKind, State};
use levee_shared::{Change, Frame, Now, Value};

pub struct Operator {
    pub detector: Detector,
    output: DetectorOutput,
    encoder: Encoder,
    pub events: Vec<AlarmEvent>,
    /// The journal's file of each alarm.
    frames: HashMap<String, String>,
    /// For each frame so far, whether an alarm was active, and how many it raised.
    pub in_alarm: Vec<bool>,
    pub raised: Vec<usize>,
}

pub fn scorer(model: &[u8]) -> Rc<SharedModel> {
    Rc::new(SharedModel::new(Model::from_bytes(model).unwrap()).unwrap())
}

impl Operator {
    pub fn new(model: &[u8]) -> Self {
        let mut detector = Detector::new("test", &DetectorConfig::new("plant.onnx", "plant"), scorer(model)).unwrap();
        detector.keep_excerpts();
        let names = detector.model().manifest().signals.iter().map(|signal| signal.name.clone()).collect();
        let (output, events, frames, in_alarm, raised) = Default::default();
        Self {
            detector,
            output,
            encoder: Encoder::new(Format::Json, "plant", names).unwrap(),
            events,
            frames,
            in_alarm,
            raised,
        }
    }

    pub fn watch(&mut self, frame: Frame<'_>) {
        let values: Vec<_> = frame.values.iter().map(|&value| Value::Number(value.into())).collect();
        for message in self.encoder.encode(Some(frame.time), &values).unwrap() {
            self.detector.receive(message.as_message(), Now::at(frame.time), &mut self.output);
        }
        let before = self.alarms().count();
        self.collect();
        self.raised.push(self.alarms().count() - before);
        self.in_alarm.push(self.detector.report().state == State::Alarm);
    }

    /// The `raised` event of each.
    pub fn alarms(&self) -> impl Iterator<Item = &AlarmEvent> {
        self.events.iter().filter(|event| event.kind == EventKind::Alarm && event.state == Change::Raised)
    }

    pub fn accept(&mut self, id: &str) {
        for excerpt in self.detector.take_excerpts() {
            *self.frames.entry(excerpt.id.clone()).or_insert(excerpt.header()) += &excerpt.rows();
        }
        let events: Vec<_> = self.events.iter().filter(|event| event.id == id).cloned().collect();
        let acceptance = Acceptance::of(&events).unwrap();
        self.detector.accept(&acceptance, "test", self.frames[id].as_bytes(), &mut self.output).unwrap();
        self.collect();
    }

    fn collect(&mut self) {
        let alarms =
            self.output.events.drain(..).filter_map(|event| if let Event::Alarm(it) = event { Some(it) } else { None });
        self.events.extend(alarms);
    }
}
