//! History published through Mosquitto in each live form.

use std::fmt::Write;
use std::fs;

use levee_tests::{Agent, Folder, Mosquitto, Process, Subscriber, data, wait_until};

/// Every format that carries times, with the topic to publish on and the filter that matches it.
const TIMED_FORMATS: [(&str, &str, &str); 10] = [
    ("json", "plant", "plant"),
    ("postcard", "plant", "plant"),
    ("sparkplug", "works/plc", "spBv1.0/works/#"),
    ("influx", "plant", "plant"),
    ("kepware", "plant", "plant"),
    ("telegraf", "plant", "plant"),
    ("opcua", "plant", "plant"),
    ("neuron", "plant", "plant"),
    ("thin-edge", "te/device/main///m/plant", "te/+/+/+/+/m/+"),
    ("umh", "umh/v1/works/_historian", "umh/v1/works/#"),
];

fn replay(folder: &Folder, broker: &Mosquitto, file: &str, args: &[&str]) {
    folder.levee([&["replay", file, "--broker", &broker.url()], args].concat()).succeeds();
}

fn assert_every_format_gives_the_alarms_of_the_file(folder: &Folder, file: &str) {
    let expected = folder.alarm_changes(file);
    assert!(expected.len() >= 4, "{expected:?}");
    for (format, topic, filter) in TIMED_FORMATS {
        let broker = Mosquitto::start();
        let alarms = Subscriber::start(&broker, Agent::ALARMS);
        let agent = Agent::start(folder, &broker, &["--model", "plant.onnx", "--format", format, "--topic", filter]);
        replay(folder, &broker, file, &["--format", format, "--topic", topic]);
        assert_eq!(alarms.alarm_changes(expected.len()), expected, "{format}");
        drop(agent);
        fs::remove_dir_all(folder.path("state")).unwrap();
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn the_built_in_plant_gives_the_same_alarms_in_every_format() {
    assert_every_format_gives_the_alarms_of_the_file(&Folder::with_model(), "attacks.csv");
}

#[test]
#[ignore = "needs mosquitto and LEVEE_DATA"]
fn batadal_gives_the_same_alarms_in_every_format() {
    let folder = Folder::default();
    folder.levee(["train", &data("batadal/official/BATADAL_dataset03.csv"), "-o", "plant.onnx"]).succeeds();
    assert_every_format_gives_the_alarms_of_the_file(&folder, &data("batadal/labelled/test_dataset.csv"));
}

/// A row each second, in which `outflow` follows `inflow` except during `attack`.
fn pipe(rows: u32, attack: std::ops::Range<u32>) -> String {
    (0..rows).fold("time,inflow,outflow,total\n".to_owned(), |mut csv, row| {
        let inflow = 10.0 + (f64::from(row) / 9.0).sin() + 0.3 * (f64::from(row) * 1.7).sin();
        let outflow = inflow + if attack.contains(&row) { 5.0 } else { 0.0 };
        let total = 123_456_789_000 + u64::from(row * 3 + row % 2);
        writeln!(csv, "{},{inflow:.3},{outflow:.3},{total}", 1_767_225_600 + row).unwrap();
        csv
    })
}

fn folder_with_pipe_model() -> Folder {
    let folder = Folder::default();
    folder.write("history.csv", pipe(2000, 0..0));
    folder.levee(["train", "history.csv", "-o", "plant.onnx"]).succeeds();
    folder
}

/// Bare values carry no time, so they play at the plant's own pace and the alarm has the time of arrival.
#[test]
#[ignore = "needs mosquitto"]
fn bare_values_raise_an_alarm_for_the_attack_and_not_for_a_stale_retained_value() {
    let (folder, broker) = (folder_with_pipe_model(), Mosquitto::start());
    folder.write("attack.csv", pipe(9, 4..9));
    let alarms = Subscriber::start(&broker, Agent::ALARMS);
    alarms.publish("plant/outflow", "9999", true);
    let _agent = Agent::start(&folder, &broker, &["--model", "plant.onnx", "--format", "bare", "--topic", "plant/#"]);
    replay(&folder, &broker, "attack.csv", &["--format", "bare", "--topic", "plant", "--speed", "1"]);
    let alarm = alarms.wait_for("an alarm", |_| true).json();
    let outflow = alarm["suspects"].as_array().unwrap().iter().find(|suspect| suspect["signal"] == "outflow");
    assert!((13.0..17.0).contains(&outflow.unwrap()["observed"].as_f64().unwrap()), "{alarm}");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_wrong_format_is_diagnosed_in_the_log_and_the_state() {
    let (folder, broker) = (folder_with_pipe_model(), Mosquitto::start());
    let states = Subscriber::start(&broker, Agent::STATES);
    let agent = Agent::start(&folder, &broker, &["--model", "plant.onnx", "--topic", "plant"]);
    folder.write("short.csv", pipe(5, 0..0));
    replay(&folder, &broker, "short.csv", &["--format", "kepware", "--topic", "plant"]);
    agent.wait_for_log("it looks like --format kepware");
    states.wait_for("the reason", |state| state.json()["reason"].as_str().unwrap().contains("--format kepware"));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_recording_trains_a_model_that_judges_as_the_history_does() {
    let (folder, broker) = (folder_with_pipe_model(), Mosquitto::start());
    let mut record = folder.command("levee-agent");
    record.args(["record", "--broker", &broker.url(), "--format", "sparkplug", "--topic", "spBv1.0/works/#"]);
    let mut recorder = Process::spawn(record.args(["--listen", "200ms", "-o", "recorded.csv"]));
    recorder.wait_for_log("listening");
    replay(&folder, &broker, "history.csv", &["--format", "sparkplug", "--topic", "works/plc"]);
    let rows = || fs::read_to_string(folder.path("recorded.csv")).map_or(0, |csv| csv.lines().count());
    wait_until("every row", || rows() == 2001);
    recorder.signal("TERM");
    assert_eq!(recorder.wait(), Some(0));

    assert!(folder.read("recorded.csv").starts_with("time,inflow,outflow,total\n2026-01-01T00:00:00Z,10,10,"));
    folder.levee(["train", "recorded.csv", "-o", "recorded.onnx"]).succeeds();
    folder.write("attack.csv", pipe(300, 100..120));
    let [original, recorded] =
        ["plant.onnx", "recorded.onnx"].map(|model| folder.levee(["score", model, "attack.csv"]).succeeds());
    assert_eq!(folder.alarm_changes("attack.csv").len(), 2);
    assert_eq!(original.stdout, recorded.stdout);
}

#[test]
#[ignore = "needs mosquitto"]
fn alarms_reach_thin_edge_and_a_killed_agent_is_one_too() {
    let (folder, broker) = (folder_with_pipe_model(), Mosquitto::start());
    let edge = Subscriber::start(&broker, "te/device/main///a/+");
    let agent = Agent::start(&folder, &broker, &["--model", "plant.onnx", "--topic", "plant", "--thin-edge"]);
    folder.write("attack.csv", pipe(300, 100..120));
    replay(&folder, &broker, "attack.csv", &["--topic", "plant"]);
    let is_raised =
        |kind: &str, message: &levee_tests::Message| message.topic.ends_with(kind) && !message.payload.is_empty();
    let raised = edge.wait_for("the alarm", |message| is_raised("levee_test_plant_alarm", message));
    assert_eq!(raised.json()["severity"], "critical");
    wait_until("it to clear", || {
        edge.messages().iter().rfind(|it| it.topic == raised.topic).unwrap().payload.is_empty()
    });
    drop(agent);
    edge.wait_for("the last will", |message| is_raised("levee_test_offline", message));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_flow_table_is_published_row_by_row_as_zeek_writes_it() {
    let (folder, broker) = (Folder::default(), Mosquitto::start());
    folder.write("flows.csv", "proto,service,src_bytes,label\ntcp,-,12345678901,1\nudp,dns,62,0\n");
    let flows = Subscriber::start(&broker, "zeek");
    replay(&folder, &broker, "flows.csv", &["--format", "zeek", "--topic", "zeek"]);
    wait_until("both rows", || flows.messages().len() == 2);
    let payloads: Vec<_> = flows.messages().into_iter().map(|flow| String::from_utf8(flow.payload).unwrap()).collect();
    assert_eq!(
        payloads,
        [r#"{"proto":"tcp","src_bytes":12345678901}"#, r#"{"proto":"udp","service":"dns","src_bytes":62}"#]
    );
}

#[test]
#[ignore = "needs mosquitto"]
fn a_recording_that_hears_nothing_says_so_while_it_waits() {
    let (folder, broker) = (Folder::default(), Mosquitto::start());
    let mut record = folder.command("levee-agent");
    record.args(["record", "--broker", &broker.url(), "--topic", "plnat/#", "--listen", "200ms"]);
    let mut recorder = Process::spawn(&mut record);
    recorder.wait_for_log("check --topic");
    assert!(recorder.is_running());
}
