//! Flow classifiers, live.

use levee_tests::{Folder, Mosquitto, Process, Subscriber, wait_until};
use serde_json::Value;

use crate::rig::Firehose;

/// As Zeek logs a probe that got no answer: without `duration` and `orig_bytes`.
const PROBE: &str = r#"{"ts": 1767225600.5, "proto": "tcp", "conn_state": "S0", "resp_pkts": 0}"#;

fn train_classifier(folder: &Folder) {
    let rows = (0..400).map(|row| match row % 2 {
        0 => format!("tcp,SF,{},{},{},0\n", 1 + row % 7, 100 + row, 3 + row % 9),
        _ => format!("tcp,S0,0,{},0,1\n", row / 8),
    });
    let header = "proto,conn_state,duration,src_bytes,dst_pkts,label\n".to_owned();
    folder.write("flows.csv", header + &rows.collect::<String>());
    folder.levee(["train", "flows.csv", "--model", "forest", "-o", "flows.onnx"]).succeeds();
}

#[test]
#[ignore = "needs mosquitto"]
fn two_agents_share_a_scan_and_each_reports_one_incident_with_its_count() {
    let (folder, broker) = (Folder::default(), Mosquitto::start());
    train_classifier(&folder);
    let (heard, mut hose) = (Subscriber::start(&broker, "levee/#"), Firehose::connect(&broker));
    let agents = ["a", "b"].map(|id| {
        let mut command = folder.command("levee-agent");
        command.args(["run", "--model", "flows.onnx", "--format", "zeek", "--topic", "$share/levee/zeek/conn"]);
        let agent = Process::spawn(command.args(["--broker", &broker.url(), "--id", id, "--state-dir", id]));
        heard.wait_for("online", |message| message.topic == format!("levee/{id}/status"));
        agent
    });
    let events = |id: &str| -> Vec<Value> {
        let topic = format!("levee/{id}/flows/alarm");
        heard.messages().iter().filter(|message| message.topic == topic).map(|message| message.json()).collect()
    };

    (0..10).for_each(|_| hose.publish("zeek/conn", r#"{"proto": "tcp", "conn_state": "S0"}"#));
    agents[0].wait_for_log("never arrived: \"dst_pkts\"");
    assert!(events("a").is_empty());

    (0..10_000).for_each(|_| hose.publish("zeek/conn", PROBE));
    let count = |id| events(id).last().map_or(0, |event| event["count"].as_u64().unwrap());
    wait_until("every probe to be counted", || count("a") + count("b") == 10_000);
    for events in ["a", "b"].map(events) {
        assert!(events.len() < 10 && events.iter().all(|event| event["id"] == events[0]["id"]), "{events:?}");
    }
}
