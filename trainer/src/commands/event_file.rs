//! The file of alarm and advisory events, as JSON lines, that `levee score --events` writes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use levee_agent::announcer::Announcer;
use levee_onnx::Model;
use levee_protocol::event::Timing;

use crate::scoring::JudgedFrame;

pub struct EventFile<'a> {
    path: &'a Path,
    model: &'a Model,
    announcer: Announcer,
    file: BufWriter<File>,
}

impl<'a> EventFile<'a> {
    /// Event ids begin with `score/` and the model file's stem, in place of the names of an agent and a detector.
    pub fn create(path: &'a Path, model_path: &Path, model: &'a Model) -> Result<Self> {
        ensure!(
            !model.manifest().is_classifier(),
            "--events needs a model of timed frames: a classifier's incidents depend on when its flows arrive"
        );
        let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        let announcer = Announcer::new(format!("score/{}", model_path.file_stem().unwrap_or_default().display()));
        Ok(Self { path, model, announcer, file: BufWriter::new(file) })
    }

    pub fn add(&mut self, judged: &JudgedFrame<'_>) -> Result<()> {
        let mut events = Vec::new();
        self.announcer.announce(&judged.frame, Timing::default(), judged.judge, self.model, |event| events.push(event));
        for event in events {
            writeln!(self.file, "{}", serde_json::to_string(&event)?).with_context(|| self.failure())?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.flush().with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }
}
