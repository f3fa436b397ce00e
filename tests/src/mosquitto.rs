//! A real broker, as a process of its own.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use crate::{Folder, Process, reserve_port, wait_until};

/// Anything that listens for MQTT on a loopback port.
pub trait Listening {
    fn port(&self) -> u16;
}

impl Listening for u16 {
    fn port(&self) -> u16 {
        *self
    }
}

impl Listening for Mosquitto {
    fn port(&self) -> u16 {
        self.port
    }
}

/// On a free loopback port, with no persistence. It stops when dropped.
pub struct Mosquitto {
    process: Option<Process>,
    folder: Folder,
    pub port: u16,
}

impl Mosquitto {
    /// Open to anyone, and with no limit on its queues, so that a fast replay loses nothing.
    pub fn start() -> Self {
        Self::with_config("allow_anonymous true")
    }

    /// `lines` follow the listener's own in `mosquitto.conf`.
    pub fn with_config(lines: &str) -> Self {
        let (folder, port) = (Folder::default(), reserve_port());
        // Started as root, Mosquitto would become a user who cannot read the test's files. Others ignore the line.
        let basics = format!("user root\nmax_queued_messages 0\nset_tcp_nodelay true\nlistener {port} 127.0.0.1");
        folder.write("mosquitto.conf", format!("{basics}\n{lines}\n"));
        let mut broker = Self { process: None, folder, port };
        broker.restart();
        broker
    }

    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// Kills it, which loses its sessions and retained messages.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Stops it if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.stop();
        // Debian keeps it in a folder that is not on most users' path.
        let program = if fs::exists("/usr/sbin/mosquitto").unwrap() { "/usr/sbin/mosquitto" } else { "mosquitto" };
        let mut process = Process::spawn(Command::new(program).arg("-c").arg(self.folder.path("mosquitto.conf")));
        wait_until("Mosquitto to listen", || {
            assert!(process.is_running(), "Mosquitto ended: {}", process.log());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
        self.process = Some(process);
    }

    /// To stall it with `signal("STOP")`, or read its log.
    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("Mosquitto is stopped")
    }
}
