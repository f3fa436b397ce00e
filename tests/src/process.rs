//! Programs that run beside a test.

use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use tempfile::NamedTempFile;

use crate::{Folder, Listening, Subscriber, wait_until};

/// Killed when dropped. If the test has failed by then, its log is shown.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let to_log = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(to_log()).stderr(to_log()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    /// Sends a signal such as `TERM` or `HUP`.
    pub fn signal(&self, name: &str) {
        let status = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())]).status();
        assert!(status.unwrap().success());
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for it to end, and returns its exit code.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        wait_until("the process to end", || !self.is_running());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// `levee-agent run` with the id `test`, keeping its state in the folder's `state`. It is a [`Process`].
pub struct Agent(Process);

impl Agent {
    /// The alarms of every detector.
    pub const ALARMS: &str = "levee/test/+/alarm";
    pub const STATES: &str = "levee/test/+/state";
    pub const STATUS: &str = "levee/test/status";

    /// Returns once the agent is online. `args` hold at least `--model` and `--topic`.
    #[track_caller]
    pub fn start(folder: &Folder, broker: &impl Listening, args: &[&str]) -> Self {
        let status = Subscriber::start(broker, Self::STATUS);
        let mut command = folder.command("levee-agent");
        command
            .args([
                "run",
                "--id",
                "test",
                "--state-dir",
                "state",
                "--broker",
                &format!("mqtt://127.0.0.1:{}", broker.port()),
            ])
            .args(args);
        let mut process = Process::spawn(&mut command);
        wait_until("the agent to come online", || {
            assert!(process.is_running(), "the agent ended");
            status.messages().iter().any(|message| !message.retained && message.payload == b"online")
        });
        Self(process)
    }
}

impl Deref for Agent {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.0
    }
}

impl DerefMut for Agent {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.0
    }
}
