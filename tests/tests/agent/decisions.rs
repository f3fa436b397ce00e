//! An operator at the gateway: the journal, accepting, and maintenance.

use levee_tests::{Output, wait_until};
use serde_json::Value;

use crate::rig::Rig;

fn command(rig: &Rig, args: &[&str]) -> Output {
    rig.folder.levee_agent(args.iter().chain(&["--config", "agent.toml"])).succeeds()
}

fn send_recalibrated(rig: &mut Rig, frames: usize) {
    for _ in 0..frames {
        let mut row = rig.plant.calm();
        row["P_D3"] = (row["P_D3"].as_f64().unwrap() + 0.8).into();
        rig.send(row);
    }
}

fn raised(rig: &Rig) -> usize {
    rig.payloads("/alarm").iter().filter(|event| event["state"] == "raised").count()
}

#[test]
#[ignore = "needs mosquitto"]
fn an_acceptance_outlasts_a_restart_and_a_new_model_until_it_is_taken_back() {
    let mut rig = Rig::new();
    let agent = rig.start_agent();
    rig.send_calm(100);
    send_recalibrated(&mut rig, 200);
    rig.metric("/counts/frames", 300);
    let id = rig.payloads("/alarm")[0]["id"].as_str().unwrap().to_owned();
    assert!(command(&rig, &["alarms"]).stdout.contains(&id));
    rig.folder.levee_agent(["accept", "nonsense", "--reason", "x", "--state-dir", "state"]).fails(1, "has no alarm");
    command(&rig, &["accept", &id, "--reason", "new gauge", "--by", "kim"]);
    assert_eq!(rig.latest("/alarm", |event| event["accepted_by"] == "kim")["state"], "cleared");
    agent.wait_for_log("is accepted as normal (by \"kim\": \"new gauge\")");

    command(&rig, &["alarms", &id, "--export", "alarm.csv"]);
    assert_eq!(rig.folder.events("alarm.csv")[0]["time"], rig.payloads("/alarm")[0]["time"]);

    let before_restart = raised(&rig);
    drop(agent);
    let _agent = rig.start_agent();
    send_recalibrated(&mut rig, 200);
    rig.metric("/counts/frames", 200);
    let before = rig.state("normal");
    rig.folder.levee(["train", "history.csv", "-o", "plant.onnx", "--seed", "2"]).succeeds();
    rig.latest("/state", |report| report["model"] != before["model"] && report["accepted"][0] == *id);
    send_recalibrated(&mut rig, 200);
    rig.metric("/counts/frames", 400);
    assert_eq!(raised(&rig), before_restart);

    command(&rig, &["unaccept", &id]);
    assert!(!command(&rig, &["alarms"]).stdout.contains("accepted at"));
    send_recalibrated(&mut rig, 20);
    wait_until("the alarm to come back", || raised(&rig) > before_restart);
    assert_eq!(command(&rig, &["decisions"]).stdout.lines().count(), 2);
}

#[test]
#[ignore = "needs mosquitto"]
fn maintenance_of_a_group_hides_only_that_group_and_training_leaves_it_out() {
    let mut rig = Rig::new();
    rig.folder.write("plant.toml", "groups.hill = ['P_D3']");
    rig.folder.levee(["train", "history.csv", "-o", "plant.onnx", "--plant", "plant.toml"]).succeeds();
    let _agent = rig.start_agent();
    let maintenance = ["maintenance", "--for", "1h", "--reason", "flushing", "--config", "agent.toml", "--group"];
    rig.folder.levee_agent(maintenance.iter().chain(&["hil"])).fails(1, "did you mean hill");
    rig.folder.levee_agent(maintenance.iter().chain(&["hill"])).succeeds();
    send_recalibrated(&mut rig, 100);
    rig.metric("/counts/frames", 100);
    assert_eq!((&rig.state("degraded")["maintenance"][0], raised(&rig)), (&"hill".into(), 0));
    rig.send_spoofed();
    rig.state("alarm");
    command(&rig, &["maintenance", "--end", "--group", "hill"]);
    rig.latest("/state", |report| report["maintenance"] == Value::Array(Vec::new()));

    command(&rig, &["decisions", "--export", "decisions.jsonl"]);
    let first: Value = serde_json::from_str(rig.folder.read("decisions.jsonl").lines().next().unwrap()).unwrap();
    let mut moved = first.clone();
    (moved["time"], moved["until"]) = ("2025-01-20T00:00:00Z".into(), "2025-01-21T00:00:00Z".into());
    rig.folder.write("decisions.jsonl", moved.to_string());
    let train = ["train", "history.csv", "-o", "new.onnx", "--plant", "plant.toml", "--decisions", "decisions.jsonl"];
    assert!(rig.folder.levee(train).succeeds().stdout.contains("in maintenance: hill, for 96 frames"));
}
