//! A day in the field: model updates, shelving, monitoring and shutdown.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use levee_tests::{Folder, Message, Mosquitto, reserve_port};

use crate::rig::Rig;

#[test]
#[ignore = "needs mosquitto"]
fn only_a_sound_and_signed_model_is_swapped_in_and_the_open_alarm_goes_on() {
    let mut rig = Rig::new();
    rig.folder.levee(["train", "history.csv", "-o", "new.onnx", "--seed", "2"]).succeeds();
    rig.folder.levee(["keygen"]).succeeds();
    rig.configure(&rig.broker.url(), "public_key = 'levee.pub'");
    rig.folder.levee_agent(["run", "--config", "agent.toml"]).fails(1, "no signature");
    rig.folder.levee(["sign", "plant.onnx"]).succeeds();
    let agent = rig.start_agent();
    rig.send_calm(8);
    rig.send_spoofed();
    let raised = rig.latest("/alarm", |event| event["state"] == "raised");

    let new = rig.folder.bytes("new.onnx");
    rig.folder.write("plant.onnx", &new[..new.len() / 2]);
    agent.signal("HUP");
    agent.wait_for_log("does not match the configured key");
    rig.folder.levee(["sign", "new.onnx"]).succeeds();
    rig.folder.write("plant.onnx.minisig", rig.folder.bytes("new.onnx.minisig"));
    assert_eq!(rig.state("alarm")["model"], raised["model"]);
    rig.folder.write("plant.onnx", new);
    assert_eq!(rig.latest("/state", |report| report["model"] != raised["model"])["state"], "alarm");

    rig.send_calm(40);
    let is_cleared = |message: &Message| message.topic.ends_with("/alarm") && message.json()["state"] == "cleared";
    let cleared = rig.heard.wait_for("the alarm to clear", is_cleared).json();
    assert!(cleared["id"] == raised["id"] && cleared["model"] != raised["model"], "{cleared}");
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn shelving_shows_as_degraded_survives_a_restart_and_expires() {
    let mut rig = Rig::new();
    let (agent, signal) = (rig.start_agent(), rig.plant.signal.clone());
    let shelve = |rig: &Rig, signal: &str, time| {
        rig.folder.levee_agent(["shelve", signal, "--for", time, "--config", "agent.toml"])
    };
    shelve(&rig, &format!("{signal}x"), "1h").fails(1, &format!("did you mean {signal}"));
    shelve(&rig, &signal, "1h").succeeds();
    agent.wait_for_log("is shelved until");
    drop(agent);

    let agent = rig.start_agent();
    rig.send_episode();
    rig.metric("/counts/frames", 49);
    assert_eq!(rig.state("degraded")["shelved"][0], *signal);
    assert!(rig.payloads("/alarm").is_empty());

    shelve(&rig, &signal, "1s").succeeds();
    agent.wait_for_log("has ended");
    rig.latest("/state", |report| report["shelved"][0].is_null());
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn prometheus_gets_counts_states_and_deadline_misses() {
    let (mut rig, port) = (Rig::new(), reserve_port());
    rig.configure(&rig.broker.url(), &format!("deadline = '1ns'\nprometheus.listen = '127.0.0.1:{port}'"));
    let _agent = rig.start_agent();
    rig.assert_scoring();
    levee_tests::wait_until("the page to be current", || {
        let (mut socket, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut page).unwrap();
        page.contains("levee_detector_score{detector=\"plant\"} 0.")
            && page.contains("levee_detector_open_alarms{detector=\"plant\",priority=\"high\"} 0")
            && page.contains("\nlevee_deadline_misses_total 49\n")
            && [r#"state="normal"} 1"#, r#"state="alarm"} 0"#, r#"levee_detector_blind{detector="plant"} 0"#]
                .iter()
                .all(|sample| page.contains(sample))
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn systemd_hears_ready_and_the_watchdog_and_a_stop_leaves_no_stale_normal() {
    let mut rig = Rig::new();
    let systemd = UnixDatagram::bind(rig.folder.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut agent = rig.start(rig.command().env("NOTIFY_SOCKET", rig.folder.path("notify")));
    for expected in ["READY=1\n", "WATCHDOG=1\n"] {
        let mut notice = [0; 64];
        let length = systemd.recv(&mut notice).unwrap();
        assert_eq!(&notice[..length], expected.as_bytes());
    }
    rig.folder.levee_agent(["run", "--config", "agent.toml"]).fails(1, "another agent is using");
    rig.folder.levee_agent(["check", "--connect", "--config", "agent.toml"]).succeeds();
    rig.assert_scoring();
    assert_eq!(rig.times_online(), 1);

    agent.signal("TERM");
    assert_eq!(agent.wait(), Some(0));
    rig.heard.wait_for("offline", |message| message.payload == b"offline");
    rig.state("blind");
}

#[test]
#[ignore = "needs mosquitto"]
fn two_gateways_with_one_id_are_told_so() {
    let rig = Rig::new();
    let (first, _second) = (rig.start_agent(), rig.start(rig.command().args(["--state-dir", "elsewhere"])));
    first.wait_for_log("another agent may have the same id");
}

#[test]
#[ignore = "needs mosquitto"]
fn check_tries_what_run_needs() {
    let folder = Folder::with_model();
    let check = |limit: &str, lines: &str| {
        let broker = Mosquitto::with_config(&format!("allow_anonymous true\n{limit}"));
        let detector = "[[detector]]\nmodel = 'plant.onnx'\ntopics = ['#']";
        folder
            .write("agent.toml", format!("state_dir = 'state'\nbroker.url = '{}'\n{lines}\n{detector}", broker.url()));
        folder.levee_agent(["check", "--connect", "--config", "agent.toml"])
    };
    check("retain_available false", "").fails(1, "retained message at QoS 1");
    check("max_qos 0", "").fails(1, "retained message at QoS 1");
    check("clientid_prefixes site4-", "").fails(1, "cannot connect");
    check("clientid_prefixes site4-", "broker.client_id = 'site4-gateway'").succeeds();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    check("", &format!("prometheus.listen = '{}'", taken.local_addr().unwrap())).fails(1, "Prometheus");
}

#[test]
fn check_refuses_a_state_folder_that_cannot_be_written_and_creates_none() {
    let folder = Folder::with_model();
    folder.write("agent.toml", "broker.url = 'mqtt://127.0.0.1:1'\n[[detector]]\nmodel = 'plant.onnx'\ntopics = ['#']");
    let check = |state| folder.levee_agent(["check", "--config", "agent.toml", "--state-dir", state]);
    check("plant.onnx/state").fails(1, "would not survive a restart");
    check("new/state").succeeds();
    assert!(!folder.path("new").exists());
}

#[test]
fn bench_gives_percentiles_and_a_verdict() {
    let folder = Folder::with_model();
    let bench =
        |deadline| folder.levee_agent(["bench", "plant.onnx", "--json", "--deadline", deadline]).succeeds().json();
    let (easy, impossible) = (bench("1h"), bench("1ns"));
    assert!(easy["inference_us"]["p50"].as_f64().unwrap() > 0.0);
    assert!(easy["deadline"]["fits"] == true && impossible["deadline"]["fits"] == false);
    folder.write("rows", [0; 12]);
    folder.levee_agent(["bench", "plant.onnx", "--rows", "rows"]).fails(1, "whole rows");
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let folder = Folder::default();
    let run = |url, topic| folder.levee_agent(["run", "--model", "plant.onnx", "--broker", url, "--topic", topic]);
    run("mqtt://127.0.0.1:1", "plant/#").fails(1, "plant.onnx");
    run("mqtt://127.0.0.1:1", "plant/#/level").fails(1, "not a topic filter");
    assert!(!run("mqtt://me:hunter2@127.0.0.1:1", "plant").fails(2, "password file").stderr.contains("hunter2"));
    folder.levee_agent(["run", "--model", "plant.onnx", "--topic", "plant"]).fails(2, "--broker");
    folder.write("agent.toml", "[[detector]]\nmodle = 'plant.onnx'");
    folder.levee_agent(["check", "--config", "agent.toml"]).fails(1, "`modle`");
}
