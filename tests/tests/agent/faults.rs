//! No alarm is lost, whatever fails.

use std::collections::HashSet;
use std::process::Command;
use std::thread;
use std::time::Duration;

use levee_tests::{Process, binary, wait_until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::proxy::Proxy;
use crate::rig::{Firehose, Rig, size_from};

/// As the agent's log names an event.
fn name(event: &Value) -> String {
    format!("alarm {} #{}", event["id"].as_str().unwrap(), event["sequence"])
}

/// Each event where it first arrived. They must form whole alarms, one after the other, with nothing left out.
fn assert_unbroken_story(rig: &Rig) -> Vec<String> {
    let (mut events, mut seen) = (rig.payloads("/alarm"), HashSet::new());
    events.retain(|event| seen.insert(name(event)));
    assert_eq!(events[0]["state"], "raised");
    for pair in events.windows(2) {
        let [before, event] = pair else { unreachable!() };
        let follows = if before["state"] == "cleared" {
            event["state"] == "raised" && event["sequence"] == 0
        } else {
            event["id"] == before["id"] && event["sequence"] == before["sequence"].as_u64().unwrap() + 1
        };
        assert!(follows && before["time"].as_str() < event["time"].as_str(), "{before} and then {event}");
    }
    events.iter().map(name).collect()
}

fn start_on_a_full_disk(rig: &Rig) -> Process {
    // No file may grow, so the log goes through a pipe.
    let script = r#"exec 2> >(cat >&2); trap '' XFSZ; ulimit -f 0; exec "$0" run --config agent.toml"#;
    rig.start(Command::new("bash").args(["-c", script]).arg(binary("levee-agent")).current_dir(rig.folder.path("")))
}

fn kill(mut agent: Process) -> String {
    agent.signal("KILL");
    agent.wait();
    agent.log()
}

#[test]
#[ignore = "needs mosquitto"]
fn every_alarm_that_was_decided_arrives_in_order_through_random_faults() {
    let (mut rig, mut random) = (Rig::for_many_alarms(), StdRng::seed_from_u64(1));
    let proxy = Proxy::to(rig.broker.port);
    rig.configure(&proxy.url(), "broker.keep_alive = '1s'");
    let (mut agent, mut log, mut subscriptions) = (rig.start_agent(), String::new(), 1);
    let faults = size_from("LEVEE_FAULTS", 20);
    for fault in 0..faults {
        let times_online = rig.times_online();
        // Half of the faults find events that are sent and not acknowledged.
        let is_stalled = random.random_bool(0.5);
        if is_stalled {
            proxy.stall(false);
        }
        (0..3).for_each(|_| rig.send_episode());
        thread::sleep(Duration::from_micros(random.random_range(0..3000)));
        match random.random_range(0..4) {
            0 => {
                log += &kill(agent);
                agent = Process::spawn(&mut rig.command());
            }
            1 => {
                // What a broker acknowledges before its subscribers are back is its own loss, not the agent's.
                proxy.set_closed(true);
                proxy.cut();
                rig.heard.publish("levee/mark", fault.to_string(), false);
                rig.heard.wait_for("the mark", |message| message.payload == fault.to_string().as_bytes());
                rig.broker.restart();
                subscriptions += 1;
                rig.heard.wait_for_subscription(subscriptions);
                rig.hose = Firehose::connect(&rig.broker);
                proxy.set_closed(false);
            }
            2 => proxy.cut(),
            _ => proxy.stall(true),
        }
        wait_until("the agent to be back", || rig.times_online() > times_online);
    }
    rig.assert_scoring();
    log += &kill(agent);

    let arrived = assert_unbroken_story(&rig);
    let logged = |line: &str| Some(line.strip_prefix("plant: ")?.split(' ').take(3).collect::<Vec<_>>().join(" "));
    let decided: Vec<_> = log.lines().filter_map(logged).filter(|name| name.contains(" #")).collect();
    assert!(decided.len() > faults, "only {} events were decided", decided.len());
    let mut in_order = arrived.iter();
    decided.iter().for_each(|event| assert!(in_order.any(|arrived| arrived == event), "{event} never arrived"));
    eprintln!(
        "{faults} faults: {} events arrived, {} of them twice",
        arrived.len(),
        rig.payloads("/alarm").len() - arrived.len()
    );
}

#[test]
#[ignore = "needs mosquitto"]
fn a_backlog_far_past_the_in_flight_limit_is_delivered_after_a_reconnect() {
    let mut rig = Rig::for_many_alarms();
    let proxy = Proxy::to(rig.broker.port);
    rig.configure(&proxy.url(), "");
    let agent = rig.start_agent();
    proxy.stall(false);
    (0..300).for_each(|_| rig.send_episode());
    wait_until("300 alarms", || agent.log().matches(" cleared at ").count() >= 300);
    assert!(rig.payloads("/alarm").is_empty());
    proxy.cut();
    wait_until("the agent to be back", || rig.times_online() == 2);
    assert!(assert_unbroken_story(&rig).len() >= 600);
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn publishes_that_are_sent_again_after_a_disconnect_are_scored_once() {
    let mut rig = Rig::for_many_alarms();
    let proxy = Proxy::to(rig.broker.port);
    rig.configure(&proxy.url(), "persistent_session = true");
    let agent = rig.start_agent();
    let publish = |rig: &Rig, row| rig.heard.publish("plant/data", Value::Object(row).to_string(), false);
    let rows: Vec<_> = (0..20).map(|frame| if frame == 11 { rig.plant.spoofed() } else { rig.plant.calm() }).collect();
    proxy.stall(false);
    rows[..12].iter().for_each(|row| publish(&rig, row.clone()));
    agent.wait_for_log(" raised at ");
    proxy.set_closed(true);
    proxy.cut();
    rows[12..].iter().for_each(|row| publish(&rig, row.clone()));
    proxy.set_closed(false);
    rig.metric("/counts/frames", 20);

    rig.assert_scoring();
    let metrics = rig.metric("/counts/frames", 69);
    assert!(metrics["counts"]["frames"] == 69 && metrics["drops"]["missed_frames"] == 0, "{metrics}");
    assert_unbroken_story(&rig);
}

#[test]
#[ignore = "needs mosquitto"]
fn an_open_alarm_survives_a_kill_and_its_state_a_broker_restart() {
    let mut rig = Rig::for_many_alarms();
    let agent = rig.start_agent();
    rig.send_calm(8);
    rig.send_spoofed();
    let raised = rig.latest("/alarm", |event| event["state"] == "raised");
    kill(agent);
    rig.heard.wait_for("the will", |message| message.payload == b"offline");
    let _agent = rig.start_agent();
    assert_eq!(rig.state("alarm")["blind"], true);

    rig.broker.restart();
    rig.heard.wait_for_subscription(2);
    wait_until("the agent to be back", || rig.times_online() >= 3);
    let late = levee_tests::Subscriber::start(&rig.broker, "levee/test/plant/state");
    assert_eq!(late.wait_for("the state", |message| message.retained).json()["state"], "alarm");
    rig.hose = Firehose::connect(&rig.broker);
    rig.send_calm(40);
    let cleared = rig.latest("/alarm", |event| event["state"] == "cleared");
    assert_eq!((&cleared["id"], &cleared["onset"]), (&raised["id"], &raised["onset"]));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_full_disk_is_reported_and_detection_goes_on() {
    let mut rig = Rig::for_many_alarms();
    let agent = start_on_a_full_disk(&rig);
    rig.assert_scoring();
    agent.wait_for_log("cannot write the outbox");
    rig.latest("/metrics", |metrics| metrics["outbox_durable"] == false);
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn a_state_folder_that_cannot_be_made_is_reported_and_detection_goes_on() {
    let mut rig = Rig::for_many_alarms();
    rig.folder.write("state", "a file in the way");
    let agent = rig.start_agent();
    agent.wait_for_log("will not survive a restart");
    rig.assert_scoring();
}

#[test]
#[ignore = "needs mosquitto"]
fn no_number_is_used_twice_after_a_full_disk_and_a_restart() {
    let mut rig = Rig::for_many_alarms();
    let agent = rig.start_agent();
    rig.send_calm(8);
    rig.send_spoofed();
    rig.latest("/alarm", |event| event["state"] == "raised");
    kill(agent);

    let agent = start_on_a_full_disk(&rig);
    for _ in 0..10 {
        let mut row = rig.plant.spoofed();
        row["P_D3"] = 1e6.into();
        rig.send(row);
    }
    let updated = rig.latest("/alarm", |event| event["state"] == "updated");
    kill(agent);

    let _agent = rig.start_agent();
    rig.send_calm(40);
    let cleared = rig.latest("/alarm", |event| event["state"] == "cleared");
    assert!(cleared["id"] == updated["id"] && cleared["sequence"].as_u64() > updated["sequence"].as_u64(), "{cleared}");
}

#[test]
#[ignore = "needs mosquitto"]
fn an_alarm_that_was_open_when_the_state_folder_was_lost_still_clears() {
    let mut rig = Rig::new();
    let agent = rig.start_agent();
    rig.send_calm(8);
    rig.send_spoofed();
    let raised = rig.latest("/alarm", |event| event["state"] == "raised");
    assert_eq!(rig.state("alarm")["open"][0]["id"], raised["id"]);
    kill(agent);
    std::fs::remove_dir_all(rig.folder.path("state")).unwrap();

    let agent = rig.start_agent();
    agent.wait_for_log("as still open");
    rig.send_calm(80);
    let cleared = rig.latest("/alarm", |event| event["state"] == "cleared");
    assert!(cleared["id"] == raised["id"] && cleared["sequence"] != 0, "{cleared}");
    assert_eq!(rig.state("normal")["open"], Value::Array(Vec::new()));
}

#[test]
#[ignore = "needs mosquitto"]
fn evidence_that_is_building_survives_a_kill() {
    let mut rig = Rig::new();
    let mut rows: Vec<_> = (0..200).map(|_| rig.plant.calm()).collect();
    for (frames, row) in rows[100..].iter_mut().enumerate() {
        row["P_D1"] = (row["P_D1"].as_f64().unwrap() + 0.01 * frames as f64).into();
    }
    rig.folder
        .write("ramp.jsonl", rows.iter().map(|row| format!("{}\n", Value::Object(row.clone()))).collect::<String>());
    let expected = rig.folder.events("ramp.jsonl").remove(0);
    let scores = rig.folder.levee(["score", "plant.onnx", "ramp.jsonl"]).succeeds().stdout;
    let onset = scores.lines().skip(1).position(|line| line.starts_with(expected["time"].as_str().unwrap())).unwrap();

    let agent = rig.start_agent();
    rows[..onset].iter().for_each(|row| rig.send(row.clone()));
    wait_until("the memory to be saved", || rig.folder.path("state/plant.memory").exists());
    kill(agent);
    let _agent = rig.start_agent();
    rows[onset..].iter().for_each(|row| rig.send(row.clone()));
    assert_eq!(rig.heard.events(1)[0]["time"], expected["time"]);
}
