//! What version 0.1.0 stored still opens whole.

use std::fs;

use levee_tests::{Agent, Folder, Mosquitto, Subscriber, Table, released};

#[test]
fn each_model_gives_the_verdicts_that_it_gave() {
    for model in ["plant", "autoencoder", "forest"] {
        let (file, data) = (released(&format!("{model}.onnx")), released("attacks.csv"));
        let now = Folder::default().levee(["score", &file, &data]).succeeds().stdout;
        let then = fs::read_to_string(released(&format!("{model}-scores.csv"))).unwrap();
        assert_eq!(now.lines().count(), then.lines().count());
        for (now, then) in now.lines().zip(then.lines()).skip(1) {
            let [now, then] = [now, then].map(|row| row.split(',').collect::<Vec<_>>());
            let [new_score, old_score] = [&now, &then].map(|row| row[1].parse().unwrap_or(0.0_f32));
            assert!((new_score - old_score).abs() < 1e-3 * old_score.max(1.0), "{model}: {now:?} {then:?}");
            assert_eq!((now[0], now[2]), (then[0], then[2]), "{model}");
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn an_alarm_that_the_old_agent_left_open_is_cleared_by_the_new() {
    let (folder, broker) = (Folder::default(), Mosquitto::start());
    fs::create_dir(folder.path("state")).unwrap();
    fs::copy(released("state/outbox"), folder.path("state/outbox")).unwrap();
    // The shelf's own date will pass.
    let shelves = fs::read_to_string(released("state/shelves.json")).unwrap();
    folder.write("state/shelves.json", shelves.replace("2027-02-03", "2127-02-03"));
    folder.write("rest.csv", Table::parse(&fs::read_to_string(released("attacks.csv")).unwrap()).part(140..300).text());

    let (alarms, states) = (Subscriber::start(&broker, Agent::ALARMS), Subscriber::start(&broker, Agent::STATES));
    let _agent = Agent::start(&folder, &broker, &["--model", &released("plant.onnx"), "--topic", "plant"]);
    let state = states.wait_for("a state", |_| true).json();
    assert_eq!((&state["state"], &state["shelved"][0]), (&"alarm".into(), &"F_D3".into()));
    folder.levee(["replay", "rest.csv", "--broker", &broker.url(), "--topic", "plant"]).succeeds();
    let cleared = alarms.wait_for("the end", |message| message.json()["state"] == "cleared").json();
    assert!(cleared["id"].as_str().unwrap().starts_with("gw/plant/"), "{cleared}");
    assert!(alarms.messages().iter().all(|message| message.json()["id"] == cleared["id"]));
}
