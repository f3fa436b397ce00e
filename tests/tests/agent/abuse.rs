//! Input that has stopped similar software leaves the agent scoring.

use std::fs;

use levee_tests::{Folder, Mosquitto};
use serde_json::Value;

use crate::rig::{Rig, own_memory};

#[test]
#[ignore = "needs mosquitto"]
fn large_retained_messages_are_stepped_over_without_a_reconnect() {
    let mut rig = Rig::new();
    rig.heard.publish("plant/large", vec![b'x'; 900_000], true);
    rig.heard.publish("plant/past-the-limit", vec![b'x'; 40_000_000], true);
    let _agent = rig.start_agent();
    rig.assert_scoring();
    let metrics = rig.metric("/drops/past_limit", 1);
    assert_eq!(metrics["counts"]["disconnects"], 0);
    assert!(metrics["memory_bytes"].as_u64() < Some(30_000_000), "{metrics}");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_stale_retained_frame_raises_nothing() {
    let mut rig = Rig::new();
    let stale = Value::Object(rig.plant.spoofed());
    rig.heard.publish("plant/data", stale.to_string(), true);
    let _agent = rig.start_agent();
    assert_eq!(rig.metric("/drops/retained", 1)["counts"]["frames"], 0);
    rig.state("blind");
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn thousands_of_unparsable_payloads_are_counted_and_do_not_flood_the_log() {
    let mut rig = Rig::new();
    let agent = rig.start_agent();
    let garbage: [&[u8]; 4] = [b"{\"time\": ", b"\xff\xfe\0", b"hello", b"{]"];
    garbage.iter().cycle().take(8000).for_each(|payload| rig.hose.publish("plant/data", payload));
    rig.metric("/drops/malformed", 8000);
    assert!(agent.log().lines().count() < 30, "{}", agent.log());
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn nan_between_good_values_degrades_naming_the_signal_and_poisons_nothing() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent();
    for spelling in ["NaN", "\"nan\"", "null"] {
        rig.send_calm(10);
        rig.state("normal");
        let json = Value::Object(rig.plant.spoofed()).to_string().replace("1000000.0", spelling);
        rig.hose.publish("plant/data", json);
        assert_eq!(rig.state("degraded")["missing"][0], *rig.plant.signal);
    }
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn wild_timestamps_are_counted_and_do_not_stall_the_stream() {
    let mut rig = Rig::new();
    let _agent = rig.start_agent();
    for time in ["9000-01-01T00:00:00Z", "1970-01-02T00:00:00Z"] {
        rig.send_calm(5);
        let mut row = rig.plant.calm();
        [row.clone(), row.clone()].into_iter().for_each(|twice| rig.send(twice));
        row["time"] = time.into();
        rig.send(row);
    }
    rig.assert_scoring();
    assert_eq!(rig.metric("/drops/far", 2)["counts"]["time_jumps"], 0);
}

#[test]
#[ignore = "needs mosquitto"]
fn an_agent_slower_than_its_input_stays_small_and_counts_what_it_missed() {
    let broker = Mosquitto::with_config("allow_anonymous true\nmax_queued_messages 1000");
    let mut rig = Rig::around(Folder::with_model(), broker);
    let agent = rig.start_agent();
    rig.metric("/counts/frames", 0);
    let before = own_memory(&agent);
    agent.signal("STOP");
    let padding = Value::from("x".repeat(4000));
    for _ in 0..10_000 {
        let mut row = rig.plant.calm();
        row.insert("note".into(), padding.clone());
        rig.send(row);
    }
    agent.signal("CONT");
    rig.latest("/metrics", |metrics| metrics["counts"]["frames"] != 0 && metrics["load"] == 0.0);
    rig.assert_scoring();
    let metrics = rig.metric("/drops/missed_frames", 1000);
    assert!(own_memory(&agent) < before + 3_000_000, "{metrics}");
    agent.wait_for_log("frames");
}

#[test]
#[ignore = "needs mosquitto"]
fn with_only_three_flags_it_keeps_state_and_ignores_its_own_output() {
    let mut rig = Rig::new();
    let mut command = rig.folder.command("levee-agent");
    command.args(["run", "--model", "plant.onnx", "--broker", &rig.broker.url(), "--topic", "#"]);
    let mut agent = rig.start(command.env_remove("STATE_DIRECTORY").env("XDG_STATE_HOME", rig.folder.path("home")));
    rig.assert_scoring();
    agent.signal("TERM");
    assert_eq!(agent.wait(), Some(0));
    let metrics = rig.metric("/counts/frames", 1);
    assert_eq!(metrics["counts"]["messages"], metrics["counts"]["frames"]);
    let state = fs::read_dir(rig.folder.path("home/levee")).unwrap().next().unwrap().unwrap().path();
    assert!(state.to_string_lossy().ends_with(&rig.broker.port.to_string()) && state.join("outbox").exists());
}
