//! What `levee score` shows is what the agent does.

use levee_tests::{Agent, Folder, Mosquitto, Subscriber, data};

fn assert_live_alarms_match_scores(folder: &Folder, data: &str, broker: u16) {
    let offline = folder.alarm_changes(data);
    assert!(offline.iter().filter(|(_, state)| state == "raised").count() >= 4, "{offline:?}");
    let alarms = Subscriber::start(&broker, Agent::ALARMS);
    let _agent = Agent::start(folder, &broker, &["--model", "plant.onnx", "--topic", "plant"]);
    folder.levee(["replay", data, "--broker", &format!("mqtt://127.0.0.1:{broker}"), "--topic", "plant"]).succeeds();
    assert_eq!(alarms.alarm_changes(offline.len()), offline);
}

#[test]
fn the_agent_raises_and_clears_at_the_frames_that_score_shows() {
    assert_live_alarms_match_scores(&Folder::with_model(), "attacks.csv", levee_trainer::broker::start().unwrap().port);
}

#[test]
#[ignore = "needs LEVEE_DATA and mosquitto"]
fn batadal_is_learned_with_no_flags_and_gives_the_same_alarms_live() {
    let (folder, test_set) = (Folder::default(), data("batadal/labelled/test_dataset.csv"));
    folder.levee(["train", &data("batadal/official/BATADAL_dataset03.csv"), "-o", "plant.onnx"]).succeeds();
    let figures = folder.levee(["evaluate", "plant.onnx", &test_set, "--json"]).succeeds().json();
    assert_eq!(figures["attacks_caught"], 7, "{figures:#}");
    assert!(figures["s"].as_f64().unwrap() >= 0.96 && figures["f1"].as_f64().unwrap() >= 0.94, "{figures:#}");
    let broker = Mosquitto::start();
    assert_live_alarms_match_scores(&folder, &data("batadal/official/BATADAL_test_dataset.csv"), broker.port);
}
