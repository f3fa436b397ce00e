//! A broker, a model, a plant to publish, and everything that the agent says.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use levee_tests::{Folder, Mosquitto, Process, Subscriber, wait_until};
use serde_json::{Map, Value};

const PERIOD_SECONDS: usize = 900;
/// Frames after which any alarm from one absurd value has cleared.
const RECOVERY: usize = 40;

/// The resident bytes that a process has written. The rest is code, which is mapped as it first runs.
pub fn own_memory(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).expect("this test needs Linux");
    let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
    1024 * size.trim().parse::<u64>().unwrap()
}

pub fn size_from(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}

/// The built-in plant's history as flat JSON, round and round, with ever later times.
pub struct Plant {
    rows: Vec<Map<String, Value>>,
    /// The one that is spoofed.
    pub signal: String,
    frames: usize,
}

impl Plant {
    fn read(folder: &Folder) -> Self {
        let text = folder.read("history.csv");
        let names: Vec<_> = text.lines().next().unwrap().split(',').collect();
        let cell = |(name, cell): (&&str, &str)| Some((name.to_string(), cell.parse::<f64>().ok()?.into()));
        let rows = text.lines().skip(1).map(|row| names.iter().zip(row.split(',')).filter_map(cell).collect());
        Self { rows: rows.collect(), signal: names[1].to_owned(), frames: 0 }
    }

    pub fn calm(&mut self) -> Map<String, Value> {
        let mut row = self.rows[self.frames % self.rows.len()].clone();
        row.insert("time".into(), (1_767_225_600 + self.frames * PERIOD_SECONDS).into());
        self.frames += 1;
        row
    }

    pub fn spoofed(&mut self) -> Map<String, Value> {
        let mut row = self.calm();
        row[&self.signal] = 1e6.into();
        row
    }
}

/// Publishes at QoS 0, as fast as the broker reads.
pub struct Firehose(TcpStream);

impl Firehose {
    pub fn connect(broker: &Mosquitto) -> Self {
        let mut socket = TcpStream::connect(("127.0.0.1", broker.port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.write_all(b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0").unwrap();
        socket.read_exact(&mut [0; 4]).unwrap();
        Self(socket)
    }

    pub fn publish(&mut self, topic: &str, payload: impl AsRef<[u8]>) {
        let (mut packet, mut length) = (vec![0x30], 2 + topic.len() + payload.as_ref().len());
        while length > 0 {
            packet.push((length % 128) as u8 | if length >= 128 { 128 } else { 0 });
            length /= 128;
        }
        packet.extend([&(topic.len() as u16).to_be_bytes()[..], topic.as_bytes(), payload.as_ref()].concat());
        self.0.write_all(&packet).unwrap();
    }
}

pub struct Rig {
    pub folder: Folder,
    pub broker: Mosquitto,
    pub heard: Subscriber,
    pub hose: Firehose,
    pub plant: Plant,
}

impl Rig {
    pub fn new() -> Self {
        Self::around(Folder::with_model(), Mosquitto::start())
    }

    /// With a model whose alarms never go standing, so that each of many like faults is raised and cleared.
    pub fn for_many_alarms() -> Self {
        let folder = Folder::with_plant();
        std::fs::copy(levee_tests::released("plant.onnx"), folder.path("plant.onnx")).unwrap();
        Self::around(folder, Mosquitto::start())
    }

    pub fn around(folder: Folder, broker: Mosquitto) -> Self {
        let (heard, hose) = (Subscriber::start(&broker, "levee/#"), Firehose::connect(&broker));
        let rig = Self { plant: Plant::read(&folder), folder, broker, heard, hose };
        rig.configure(&rig.broker.url(), "");
        rig
    }

    /// Writes `agent.toml`. `lines` are at its top level, so they need dotted keys.
    pub fn configure(&self, url: &str, lines: &str) {
        let basics = format!("id = 'test'\nstate_dir = 'state'\nmetrics_interval = '100ms'\nbroker.url = '{url}'");
        let detector = "[[detector]]\nmodel = 'plant.onnx'\ntopics = ['plant/#']";
        self.folder.write("agent.toml", format!("{basics}\n{lines}\n{detector}\n"));
    }

    pub fn command(&self) -> Command {
        let mut command = self.folder.command("levee-agent");
        command.args(["run", "--config", "agent.toml"]);
        command
    }

    pub fn start_agent(&self) -> Process {
        self.start(&mut self.command())
    }

    /// Returns once the agent is online.
    pub fn start(&self, command: &mut Command) -> Process {
        let before = self.times_online();
        let agent = Process::spawn(command);
        wait_until("the agent to come online", || self.times_online() > before);
        agent
    }

    pub fn times_online(&self) -> usize {
        self.heard.messages().iter().filter(|message| message.payload == b"online").count()
    }

    pub fn send(&mut self, row: Map<String, Value>) {
        self.hose.publish("plant/data", Value::Object(row).to_string());
    }

    pub fn send_calm(&mut self, frames: usize) {
        for _ in 0..frames {
            let row = self.plant.calm();
            self.send(row);
        }
    }

    pub fn send_spoofed(&mut self) {
        let row = self.plant.spoofed();
        self.send(row);
    }

    /// One alarm, from raising to clearing.
    pub fn send_episode(&mut self) {
        self.send_calm(8);
        self.send_spoofed();
        self.send_calm(RECOVERY);
    }

    pub fn payloads(&self, ending: &str) -> Vec<Value> {
        self.heard
            .messages()
            .iter()
            .filter(|message| message.topic.ends_with(ending))
            .map(|message| message.json())
            .collect()
    }

    /// Waits until the latest message on a topic with this ending is as wanted.
    #[track_caller]
    pub fn latest(&self, ending: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut latest = None;
        wait_until(&format!("a fitting message on {ending}"), || {
            latest = self
                .heard
                .messages()
                .iter()
                .rfind(|message| message.topic.ends_with(ending))
                .map(|message| message.json());
            latest.as_ref().is_some_and(&is_wanted)
        });
        latest.unwrap()
    }

    #[track_caller]
    pub fn state(&self, wanted: &str) -> Value {
        self.latest("/state", |report| report["state"] == wanted)
    }

    /// Waits until the number at this JSON pointer in the metrics reaches `least`.
    #[track_caller]
    pub fn metric(&self, pointer: &str, least: usize) -> Value {
        self.latest("/metrics", |metrics| metrics.pointer(pointer).unwrap().as_u64() >= Some(least as u64))
    }

    #[track_caller]
    pub fn assert_scoring(&mut self) {
        let before = self.payloads("/alarm").len();
        self.send_episode();
        wait_until("an alarm to be raised and cleared", || {
            let events = self.payloads("/alarm").split_off(before);
            events.iter().any(|event| event["state"] == "raised") && events.last().unwrap()["state"] == "cleared"
        });
        self.state("normal");
    }
}
