//! Commands from the broker: only the operator's are obeyed, and each only once.

use std::time::Duration;

use levee_protocol::Clock;
use levee_shared::Time;
use levee_tests::wait_until;
use minisign::SecretKeyBox;
use serde_json::{Value, json};

use crate::rig::Rig;

const MINUTE: Duration = Duration::from_mins(1);

fn rig_with_keys(lines: &str) -> Rig {
    let rig = Rig::new();
    for name in ["operator", "other"] {
        rig.folder.levee(["keygen", "-p", &format!("{name}.pub"), "-s", &format!("{name}.key")]).succeeds();
    }
    rig.configure(&rig.broker.url(), lines);
    rig
}

fn shelve(id: &str, agent: &str, expires: Time) -> Value {
    json!({"id": id, "agent": agent, "expires": expires, "by": "kim", "reason": "calibration",
           "action": "shelve", "signal": "L_T1", "seconds": 3600})
}

fn sign(rig: &Rig, key: &str, command: &Value) -> Value {
    let key = SecretKeyBox::from(rig.folder.read(key)).into_unencrypted_secret_key().unwrap();
    let signature = minisign::sign(None, &key, command.to_string().as_bytes(), None, None).unwrap();
    json!({"command": command.to_string(), "signature": signature.to_string()})
}

fn answer_to(rig: &Rig, signed: &Value) -> Value {
    let before = rig.payloads("/answer").len();
    rig.heard.publish("levee/test/command", signed.to_string(), false);
    wait_until("an answer", || rig.payloads("/answer").len() > before);
    rig.payloads("/answer").remove(before)
}

fn decisions(rig: &Rig) -> usize {
    rig.folder.levee_agent(["decisions", "--state-dir", "state"]).succeeds().stdout.lines().count()
}

#[test]
#[ignore = "needs mosquitto"]
fn a_command_that_is_forged_expired_replayed_or_misdirected_changes_nothing_and_is_logged() {
    let rig = rig_with_keys("operator_key = 'operator.pub'");
    let (agent, soon) = (rig.start_agent(), Clock::wall() + 2 * MINUTE);
    let signed = |command: Value| sign(&rig, "operator.key", &command);
    let mut altered = signed(shelve("altered", "test", soon));
    altered["command"] = altered["command"].as_str().unwrap().replace("L_T1", "L_T2").into();
    let cases = [
        ("forged", sign(&rig, "other.key", &shelve("forged", "test", soon)), "not signed with the operator key"),
        ("altered", altered, "not signed with the operator key"),
        ("expired", signed(shelve("expired", "test", Clock::wall() - MINUTE)), "it expired"),
        ("lasting", signed(shelve("lasting", "test", soon + 60 * MINUTE)), "too far ahead"),
        ("misdirected", signed(shelve("misdirected", "south", soon)), "meant for the agent \"south\""),
    ];
    for (id, payload, why) in cases {
        let answer = answer_to(&rig, &payload);
        assert!(answer["obeyed"] == false && answer["text"].as_str().unwrap().contains(why), "{answer}");
        agent.wait_for_log(&format!("refused the command \"{id}\""));
    }
    rig.heard.publish("levee/test/command", "{", false);
    agent.wait_for_log("refused a command");
    assert_eq!(decisions(&rig), 0);

    let genuine = signed(shelve("genuine", "test", soon));
    assert_eq!(answer_to(&rig, &genuine)["obeyed"], true);
    rig.latest("/state", |report| report["shelved"][0] == "L_T1" && report["takes_commands"] == true);
    assert_eq!(answer_to(&rig, &genuine)["text"], "it has been received before");
    drop(agent);
    let agent = rig.start_agent();
    assert_eq!(answer_to(&rig, &genuine)["text"], "it has been received before");
    agent.wait_for_log("refused the command \"genuine\"");
    assert_eq!(decisions(&rig), 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn the_model_key_gives_no_commands() {
    let rig = rig_with_keys("operator_key = 'other.pub'\npublic_key = 'other.pub'");
    rig.folder.levee_agent(["run", "--config", "agent.toml"]).fails(1, "the key that signs models");

    rig.folder.levee(["sign", "plant.onnx", "-s", "other.key"]).succeeds();
    rig.folder.write("agent.toml", rig.folder.read("agent.toml").replace("operator_key", "#").replace("plant/#", "#"));
    let _agent = rig.start_agent();
    let command = sign(&rig, "other.key", &shelve("any", "test", Clock::wall() + MINUTE));
    rig.heard.publish("levee/test/command", command.to_string(), false);
    rig.metric("/uptime_s", 3);
    assert_eq!((decisions(&rig), &rig.latest("/state", |_| true)["takes_commands"]), (0, &json!(false)));
}
