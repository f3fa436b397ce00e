//! Files as users bring them, read through the crate's public interface.

mod combinations;
mod exports;
mod forms;
mod framing;
mod labels;
mod notes;
mod real_data;
mod refusals;
mod rewriting;
mod signals;
mod times;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use levee_history::{Frames, History, Options, Survey};
use tempfile::TempDir;

/// Files in a folder of their own.
struct Files {
    folder: TempDir,
    options: Options,
}

impl Files {
    fn of(content: impl AsRef<[u8]>) -> Self {
        Self { folder: TempDir::new().unwrap(), options: Options::default() }.and("history.csv", content)
    }

    fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn with(self, options: Options) -> Self {
        Self { options, ..self }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn open(&self) -> Result<History> {
        History::open(&[self.folder.path().into()], &self.options)
    }

    fn try_read(&self) -> Result<(Survey, Frames)> {
        let history = self.open()?;
        let survey = history.survey()?;
        let frames = history.frames(&survey.signals, Some(survey.period))?;
        Ok((survey, frames))
    }

    #[track_caller]
    fn read(&self) -> (Survey, Frames) {
        self.try_read().unwrap()
    }

    #[track_caller]
    fn is_refused(&self, saying: &[&str]) {
        assert_says(self.try_read(), saying);
    }
}

#[track_caller]
fn assert_says<T>(outcome: Result<T>, parts: &[&str]) {
    let message = format!("{:#}", outcome.err().expect("it should have been refused"));
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures").join(name)
}

/// A header and a line for each number below `count`.
fn lines(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(format!("{header}\n"), |text, number| text + &line(number) + "\n")
}

/// A time this many seconds into 2026.
fn at(seconds: usize) -> String {
    levee_shared::Time::from_micros((1_767_225_600 + seconds as i64) * 1_000_000).to_string()
}

/// One signal's values, as text so that NaN equals NaN.
fn column(frames: &Frames, signal: usize) -> String {
    (0..frames.len()).map(|frame| frames.row(frame)[signal].to_string()).collect::<Vec<_>>().join(" ")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
