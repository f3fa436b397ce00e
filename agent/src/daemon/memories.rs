//! Keeps what each detector has learnt in service, so that a restart neither forgets drift nor ends a standing alarm.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use levee_shared::{Memory, Now};

use crate::detector::Detector;
use crate::outbox::{decode, encode};

/// Baselines move slowly and flash wears, so this is how often they are saved when nothing happens.
const QUIET_INTERVAL: Duration = Duration::from_mins(15);
const EVENT_INTERVAL: Duration = Duration::from_secs(10);
/// Of the layout of [`Memory`]. A file of another is passed over, and the outbox still has the open alarms.
const VERSION: u32 = 1;

pub(super) struct Memories {
    folder: PathBuf,
    saved: Duration,
    /// An alarm or advisory has changed since then.
    pub has_news: bool,
    /// A sync can take a second on an SD card, which the scoring loop does not have.
    writer: Option<JoinHandle<()>>,
}

impl Memories {
    pub fn new(state_folder: &Path) -> Self {
        Self { folder: state_folder.to_owned(), saved: Duration::ZERO, has_news: false, writer: None }
    }

    /// `None` unless the file is whole and of this very model.
    pub fn load(&self, detector: &Detector) -> Option<Memory> {
        let mut bytes = fs::read(self.path(detector)).ok()?;
        let (version, model, memory): (u32, String, Memory) = decode(&mut bytes)?;
        (version == VERSION && model == detector.model().id()).then_some(memory)
    }

    pub fn save_if_due(&mut self, detectors: &[Detector], now: Now) {
        let interval = if self.has_news { EVENT_INTERVAL } else { QUIET_INTERVAL };
        if now.uptime >= self.saved + interval && self.writer.as_ref().is_none_or(JoinHandle::is_finished) {
            (self.saved, self.has_news) = (now.uptime, false);
            self.writer = Some(thread::spawn(self.writing(detectors)));
        }
    }

    pub fn save_and_close(mut self, detectors: &[Detector]) {
        self.writer.take().map(JoinHandle::join);
        self.writing(detectors)();
    }

    /// Takes the memories now, and writes them when called.
    fn writing(&self, detectors: &[Detector]) -> impl FnOnce() + Send + use<> {
        let take =
            |detector: &Detector| Some((self.path(detector), detector.model().id().to_owned(), detector.memory()?));
        let files: Vec<_> = detectors.iter().filter_map(take).collect();
        move || {
            let write = |(path, model, memory): &(PathBuf, String, Memory)| -> Result<()> {
                levee_onnx::write_atomically(path, &encode(&(VERSION, model, memory))?)
            };
            if let Err(error) = files.iter().try_for_each(write) {
                log::warn!("{error:#}; after a restart, drift would be learnt afresh");
            }
        }
    }

    fn path(&self, detector: &Detector) -> PathBuf {
        let name: String = url::form_urlencoded::byte_serialize(detector.name().as_bytes()).collect();
        self.folder.join(format!("{name}.memory"))
    }
}
