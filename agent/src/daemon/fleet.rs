//! Holds all of an agent's detectors, and routes each message to those whose topic filters match it.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use levee_shared::Now;

use super::models::Models;
use crate::Config;
use crate::detector::{Detector, DetectorOutput, Event, SharedModel};
use crate::event::{Channel, Topics};
use crate::mqtt::{Message, Routes};
use crate::payload::Refusal;
use crate::telemetry::Meter;

const MAX_COMMAND_BYTES: usize = 16 << 10;
/// The limit for each second, so that a flood of commands cannot delay detection.
const MAX_COMMANDS: usize = 20;

pub struct Fleet {
    pub detectors: Vec<Detector>,
    /// For each event in `output`, the index of the detector that produced it.
    sources: Vec<usize>,
    output: DetectorOutput,
    models: Models,
    routes: Routes,
    recipients: Vec<usize>,
    own_topics: Topics,
    /// The payloads of the commands received since the last housekeeping.
    pub commands: Vec<Vec<u8>>,
    /// The outbox may lack some open alarms, so they are read back from the broker's retained states.
    pub is_reading_back: bool,
}

impl Fleet {
    pub fn load(config: &Config) -> Result<Self> {
        let mut models = Models::new(config.read_public_key()?);
        let (mut detectors, mut routes) = (Vec::new(), Routes::default());
        for (index, settings) in config.detectors.iter().enumerate() {
            let detector = Detector::new(&config.id, settings, models.get(&settings.model)?);
            detectors.push(detector.with_context(|| format!("detector {}", settings.name()))?);
            settings.topics.iter().for_each(|filter| routes.insert(filter, index));
        }
        let output = DetectorOutput { events: Vec::new(), meter: Meter::new(config.deadline) };
        Ok(Self {
            detectors,
            sources: Vec::new(),
            output,
            models,
            routes,
            recipients: Vec::new(),
            own_topics: Topics::of(&config.id),
            commands: Vec::new(),
            is_reading_back: false,
        })
    }

    pub fn meter(&mut self) -> &mut Meter {
        &mut self.output.meter
    }

    pub fn receive(&mut self, message: Message<'_>, now: Now) {
        match self.own_topics.channel(message.topic) {
            Some(Channel::State(name)) if message.retained && self.is_reading_back => {
                return self.read_back(name, message, now);
            }
            Some(Channel::Command)
                if message.payload.len() > MAX_COMMAND_BYTES || self.commands.len() >= MAX_COMMANDS =>
            {
                self.output.meter.drops.add(Refusal::Limit("").reason(), 1);
                return;
            }
            Some(Channel::Command) => return self.commands.push(message.payload.to_vec()),
            Some(_) => return,
            None => {}
        }
        self.output.meter.counts.messages += 1;
        self.routes.find(message.topic, &mut self.recipients);
        for &index in &self.recipients {
            self.detectors[index].receive(message, now, &mut self.output);
            self.sources.resize(self.output.events.len(), index);
        }
    }

    /// Reopens the alarms that an earlier run listed in its retained state.
    fn read_back(&mut self, name: &str, message: Message<'_>, now: Now) {
        let Some(index) = self.detectors.iter().position(|detector| detector.name() == name) else { return };
        if let Ok(report) = serde_json::from_slice(message.payload) {
            self.detectors[index].recover(report, now, &mut self.output);
            self.sources.resize(self.output.events.len(), index);
        }
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&mut Detector, &mut DetectorOutput)) {
        for (index, detector) in self.detectors.iter_mut().enumerate() {
            visit(detector, &mut self.output);
            self.sources.resize(self.output.events.len(), index);
        }
    }

    /// The events since the last call, in order, each with its detector's name.
    pub fn drain(&mut self) -> impl Iterator<Item = (&str, Event)> {
        let names = self.sources.drain(..).map(|index| self.detectors[index].name());
        names.zip(self.output.events.drain(..))
    }

    /// Reloads the changed model files, or all, keeping the old model on failure. Returns whether any was swapped.
    pub fn reload(&mut self, all: bool) -> bool {
        let swaps = self.output.meter.counts.model_swaps;
        for (path, loaded) in self.models.reload(all) {
            match loaded {
                Ok(scorer) => self.swap(&path, &scorer),
                Err(error) => {
                    log::error!("{error:#}; keeping the old model");
                    self.output.meter.counts.refused_models += 1;
                }
            }
        }
        self.output.meter.counts.model_swaps > swaps
    }

    fn swap(&mut self, path: &Path, scorer: &Rc<SharedModel>) {
        self.for_each(|detector, output| {
            if detector.settings().model != path || detector.model().id() == scorer.model().id() {
                return;
            }
            match detector.swap(scorer.clone()) {
                Ok(()) => {
                    log::info!("{}: now running model {}", detector.name(), scorer.model().id());
                    output.meter.counts.model_swaps += 1;
                }
                Err(error) => {
                    log::error!("{}: {error:#}; keeping the old model", detector.name());
                    output.meter.counts.refused_models += 1;
                }
            }
        });
    }
}
