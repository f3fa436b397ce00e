//! Alarms as an operator meets them: one for each cause, standing when it lasts, and advisories for drift.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::LazyLock;

use levee_tests::{Agent, Folder, Mosquitto, Subscriber, Table};
use rand::prelude::*;
use serde_json::Value;

/// Of the built-in plant's eight weeks, six are learnt from and two are service.
const HISTORY: Range<usize> = 0..4_032;
const SERVICE: Range<usize> = 4_032..5_376;

/// The built-in plant, with two analysers that wander, and a backwash that runs (2) for 4 frames in every 24.
static PLANT: LazyLock<Table> = LazyLock::new(|| {
    let mut plant = Table::parse(&Folder::with_plant().read("history.csv"));
    let mut rng = StdRng::seed_from_u64(1);
    for (name, level, frames) in [("CONDUCTIVITY", 400.0, 5_000.0), ("REDOX", 700.0, 3_100.0)] {
        let wandering = |row: usize| level + 20.0 * (TAU * row as f64 / frames).sin();
        plant.add(name, |row| (10.0 * (wandering(row) + rng.random_range(-1.0..1.0))).round() / 10.0);
    }
    plant.add("BACKWASH", |row| if row % 24 < 4 { 2.0 } else { 1.0 });
    plant
});

fn trained() -> Folder {
    static MODEL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let folder = Folder::default();
        folder.write("history.csv", PLANT.part(HISTORY).text());
        folder.levee(["train", "history.csv", "-o", "plant.onnx"]).succeeds();
        folder.bytes("plant.onnx")
    });
    let folder = Folder::default();
    folder.write("plant.onnx", &*MODEL);
    folder
}

fn shifted(faults: &[(&str, Range<usize>, f64)]) -> Table {
    let mut service = PLANT.part(SERVICE);
    faults.iter().for_each(|(name, rows, by)| service.change(name, rows.clone(), |_, value| value + by));
    service
}

/// The row of each event that raises, clears or goes standing, what it does, and its alarm's first suspect.
fn story(service: &Table) -> Vec<(usize, String)> {
    let folder = trained();
    folder.write("service.csv", service.text());
    steps(service, &folder.events("service.csv"))
}

fn steps(service: &Table, events: &[Value]) -> Vec<(usize, String)> {
    let raising = |event: &Value| events.iter().find(|first| first["id"] == event["id"]).unwrap();
    events.iter().filter_map(|event| step(service, event, raising(event))).collect()
}

fn step(service: &Table, event: &Value, raising: &Value) -> Option<(usize, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let what = match (&*text(&event["kind"]), &*text(&event["state"])) {
        ("alarm", "updated") if event["standing"] == true => "standing".into(),
        (_, "updated") => return None,
        ("alarm", state) => state.into(),
        (kind, state) => format!("{kind} {state}"),
    };
    Some((service.row_at(&text(&event["time"])), format!("{what} {}", text(&raising["suspects"][0]["signal"]))))
}

/// Each step comes at its row, or up to ten frames later.
#[track_caller]
fn assert_story(found: &[(usize, String)], expected: &[(usize, &str)]) {
    let fits = |((row, what), (from, wanted)): (&(usize, String), &(usize, &str))| {
        what == wanted && (*from..=from + 10).contains(row)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:?}");
}

#[test]
fn normal_running_is_quiet_though_the_analysers_wander() {
    assert_story(&story(&shifted(&[])), &[]);
}

#[test]
fn a_step_is_one_alarm_from_its_start_until_it_is_taken_back() {
    let found = story(&shifted(&[("CONDUCTIVITY", 200..224, 25.0)]));
    assert_story(&found, &[(200, "raised CONDUCTIVITY"), (224, "cleared CONDUCTIVITY")]);
}

#[test]
fn two_causes_are_two_alarms_that_clear_by_themselves() {
    let found = story(&shifted(&[("CONDUCTIVITY", 200..230, 100.0), ("P_D3", 222..260, 25.0)]));
    let expected =
        [(200, "raised CONDUCTIVITY"), (222, "raised P_D3"), (230, "cleared CONDUCTIVITY"), (260, "cleared P_D3")];
    assert_story(&found, &expected);
}

#[test]
fn a_lasting_fault_stands_until_it_ends_and_hides_no_further_change() {
    let service = shifted(&[("CONDUCTIVITY", 200..600, 100.0), ("CONDUCTIVITY", 400..420, 100.0)]);
    let steps = [(200, "raised"), (232, "standing"), (400, "raised"), (420, "cleared"), (600, "cleared")];
    let steps = steps.map(|(row, what)| (row, format!("{what} CONDUCTIVITY")));
    assert_story(&story(&service), &steps.each_ref().map(|(row, what)| (*row, what.as_str())));

    let folder = trained();
    folder.write("service.csv", service.text());
    let scores = folder.levee(["score", "plant.onnx", "service.csv"]).succeeds().stdout;
    assert!(scores.lines().nth(300).unwrap().ends_with(",0,standing:CONDUCTIVITY"));
}

#[test]
fn a_small_fault_hides_no_large_one_on_the_same_signal() {
    let found = story(&shifted(&[("P_D3", 200..300, 1.5), ("P_D3", 260..290, 12.0)]));
    let raised: Vec<_> = found.into_iter().filter(|(_, what)| what.starts_with("raised")).collect();
    assert_story(&raised, &[(200, "raised P_D3"), (260, "raised P_D3")]);
}

#[test]
fn the_step_that_a_standby_pump_makes_each_week_is_routine() {
    let (mut plant, folder) = (PLANT.clone(), Folder::default());
    let runs = |row: usize| f64::from((300..310).contains(&(row % 672)));
    plant.add("STANDBY", runs);
    plant.change("CONDUCTIVITY", 0..SERVICE.end, |row, value| value + 25.0 * runs(row));
    folder.write("history.csv", plant.part(HISTORY).text());
    folder.write("service.csv", plant.part(SERVICE).text());
    folder.levee(["train", "history.csv", "-o", "plant.onnx"]).succeeds();
    assert_story(&steps(&plant.part(SERVICE), &folder.events("service.csv")), &[]);
}

#[test]
fn an_alarm_whose_sensor_goes_missing_stays_open_and_hides_no_other() {
    let mut service = shifted(&[("CONDUCTIVITY", 200..210, 100.0), ("REDOX", 300..320, 100.0)]);
    service.change("CONDUCTIVITY", 210..400, |_, _| f64::NAN);
    let expected =
        [(200, "raised CONDUCTIVITY"), (300, "raised REDOX"), (320, "cleared REDOX"), (400, "cleared CONDUCTIVITY")];
    assert_story(&story(&service), &expected);
}

#[test]
fn a_drift_of_two_usual_ranges_is_reported_however_slow() {
    for direction in [1.0, -1.0] {
        let mut service = PLANT.part(SERVICE);
        service.change("REDOX", 0..SERVICE.len(), |row, value| value + direction * 80.0 * row as f64 / 1_344.0);
        let found = story(&service);
        assert!(found.len() == 1 && found[0].1 == "advisory raised REDOX", "{found:?}");
    }
}

#[test]
fn the_end_of_a_ramp_that_was_followed_is_no_alarm() {
    let mut service = PLANT.part(SERVICE);
    service.change("REDOX", 200..300, |row, value| value + 0.25 * (row - 200) as f64);
    assert!(story(&service).iter().all(|(_, what)| what.starts_with("advisory")), "{:?}", story(&service));
}

#[test]
fn a_standing_fault_that_keeps_growing_raises_another_alarm() {
    let mut service = shifted(&[("REDOX", 200..SERVICE.len(), 100.0)]);
    service.change("REDOX", 400..SERVICE.len(), |row, value| value + 0.3 * (row - 400) as f64);
    assert!(story(&service).iter().any(|(row, what)| *row > 400 && what == "raised REDOX"));
}

#[test]
fn a_frozen_sensor_is_an_alarm_until_it_moves_again() {
    let mut service = PLANT.part(SERVICE);
    let last = service.numbers("REDOX")[200];
    service.change("REDOX", 200..280, |_, _| last);
    let found = story(&service);
    assert!((210..260).contains(&found[0].0), "{found:?}");
    assert_story(&found, &[(found[0].0, "raised REDOX"), (280, "cleared REDOX")]);
}

#[test]
fn a_skipped_backwash_and_one_that_runs_on_are_alarms() {
    for (rows, state, end) in [(240..244, 1.0, 264), (244..264, 2.0, 268)] {
        let mut service = PLANT.part(SERVICE);
        service.change("BACKWASH", rows, |_, _| state);
        let found = story(&service);
        assert_story(&found, &[(244, "raised BACKWASH"), (end, "cleared BACKWASH")]);
    }
}

#[test]
fn certify_and_attack_give_no_credit_for_an_alarm_that_was_open_already() {
    let mut service = shifted(&[("P_D3", 100..140, 25.0)]).part(0..200);
    service.change("label", 120..135, |_, _| 1.0);
    let folder = trained();
    folder.write("invented.csv", service.text());
    let certificate = folder.levee(["certify", "plant.onnx", "invented.csv", "--json"]).succeeds().json();
    assert_eq!(certificate["episodes"][0]["signals_needed"], 0);
    assert!(certificate["in_alarm"].as_f64().unwrap() > 0.1, "{certificate:#}");
    folder.levee(["attack", "plant.onnx", "invented.csv"]).fails(1, "by a new alarm");
}

#[test]
fn the_attacker_s_slow_ramp_ends_in_an_advisory() {
    let mut service = shifted(&[("P_D3", 1_300..1_320, 25.0)]);
    service.change("label", 1_300..1_320, |_, _| 1.0);
    let folder = trained();
    folder.write("attacks.csv", service.text());
    let found = folder.levee(["attack", "plant.onnx", "attacks.csv", "--group", "REDOX", "--json"]).succeeds().json();
    let ramp = &found["slow_ramps"][0];
    assert!(ramp["reported_as"] == "advisory" && ramp["ranges"].as_f64().unwrap() < 2.0, "{found:#}");
}

#[test]
fn evaluate_takes_data_without_labels_as_normal() {
    let folder = trained();
    folder.write("service.csv", shifted(&[("REDOX", 200..220, 100.0)]).text().replacen("label", "spare", 1));
    let figures = folder.levee(["evaluate", "plant.onnx", "service.csv", "--json"]).succeeds().json();
    assert_eq!((&figures["false_alarms"], &figures["advisories"]), (&1.into(), &0.into()));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_standing_alarm_stays_standing_through_a_restart() {
    let (folder, broker) = (trained(), Mosquitto::start());
    let service = shifted(&[("CONDUCTIVITY", 200..600, 100.0)]);
    let (alarms, states) = (Subscriber::start(&broker, Agent::ALARMS), Subscriber::start(&broker, Agent::STATES));
    for (rows, awaited) in [(0..300, "updated"), (300..700, "cleared")] {
        let mut agent = Agent::start(&folder, &broker, &["--model", "plant.onnx", "--topic", "plant"]);
        folder.write("part.csv", service.part(rows).text());
        folder.levee(["replay", "part.csv", "--broker", &broker.url(), "--topic", "plant"]).succeeds();
        alarms.wait_for(awaited, |message| message.json()["state"] == awaited);
        agent.signal("TERM");
        agent.wait();
    }
    let found = steps(&service, &alarms.events(3));
    assert_story(
        &found,
        &[(200, "raised CONDUCTIVITY"), (232, "standing CONDUCTIVITY"), (600, "cleared CONDUCTIVITY")],
    );
    let degraded = states.wait_for("a standing alarm", |message| message.json()["retrain"] == true).json();
    assert!(degraded["state"] == "degraded" && degraded["reason"].as_str().unwrap().contains("CONDUCTIVITY"));
}
