//! A temporary folder in which the binaries are run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::binary;

/// Commands run inside it, so their arguments can be plain file names.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Folder {
    /// With the built-in plant's `history.csv`, free of attacks, and `attacks.csv`, with one of each of its four kinds.
    /// Each has `time`, 21 signals every 15 minutes, and `label`.
    pub fn with_plant() -> Self {
        let folder = Self::default();
        folder.levee(["demo", "--data-only", "."]).succeeds();
        folder
    }

    /// [`Self::with_plant`] and `plant.onnx`, the default model of its history. A test executable trains that once.
    pub fn with_model() -> Self {
        static MODEL: OnceLock<Vec<u8>> = OnceLock::new();
        let folder = Self::with_plant();
        let train = || {
            folder.levee(["train", "history.csv", "-o", "plant.onnx"]).succeeds();
            folder.bytes("plant.onnx")
        };
        folder.write("plant.onnx", MODEL.get_or_init(train));
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// `levee` or `levee-agent`, ready for arguments.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(binary(name));
        command.current_dir(&self.0);
        command
    }

    pub fn levee(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Outcome {
        Outcome::of(self.command("levee").args(args))
    }

    /// What `levee score --events` writes for `plant.onnx` on `data`.
    #[track_caller]
    pub fn events(&self, data: &str) -> Vec<Value> {
        self.levee(["score", "plant.onnx", data, "--events", "events.jsonl"]).succeeds();
        self.read("events.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The time and state of each of those that raises or clears an alarm.
    #[track_caller]
    pub fn alarm_changes(&self, data: &str) -> Vec<(String, String)> {
        self.events(data).iter().filter_map(alarm_change).collect()
    }

    /// For subcommands that end by themselves. [`Agent`](crate::Agent) is for `run`.
    pub fn levee_agent(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Outcome {
        Outcome::of(self.command("levee-agent").args(args))
    }
}

/// How a command ended.
#[derive(Debug)]
#[must_use = "say whether it should succeed or fail"]
pub struct Outcome {
    pub code: Option<i32>,
    pub output: Output,
}

/// What a command wrote.
#[derive(Debug)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), output: Output { stdout, stderr } }
    }

    #[track_caller]
    pub fn succeeds(self) -> Output {
        assert_eq!(self.code, Some(0), "{}", self.output.stderr);
        self.output
    }

    /// Asserts the exit code, and that standard error mentions `message`.
    #[track_caller]
    pub fn fails(self, code: i32, message: &str) -> Output {
        assert_eq!(self.code, Some(code), "{}", self.output.stderr);
        assert!(self.output.stderr.contains(message), "no {message:?} in: {}", self.output.stderr);
        self.output
    }
}

impl Output {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in: {}", self.stdout))
    }
}

pub(crate) fn alarm_change(event: &Value) -> Option<(String, String)> {
    let is_change = event["kind"] == "alarm" && event["state"] != "updated";
    is_change.then(|| ["time", "state"].map(|key| event[key].as_str().unwrap().to_owned()).into())
}
