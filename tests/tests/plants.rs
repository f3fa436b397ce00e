//! The default detector on twelve plants, with no flags. With `--nocapture` these print the figures of
//! `docs/results.md`. The bounds guard against regressions, and lie a little below what is published.

use std::fs;

use levee_tests::{Agent, Folder, Mosquitto, Subscriber, Table, data, with_faults};
use serde_json::Value;

/// The most normal time in alarm and false alarms, and the fewest events caught and the least F1.
/// On a plant without labels the events are faults put in here, and the last figure is their recall.
struct Bounds(f64, f64, f64, f64);

macro_rules! plants {
    ($($test:ident $plant:literal $bounds:expr;)*) => {$(
        #[test]
        #[ignore = "needs LEVEE_DATA and mosquitto"]
        fn $test() {
            meets($plant, $bounds);
        }
    )*};
}

plants! {
    flotation "flotation" Bounds(0.03, 5.0, 9.0, 0.8);
    oil_well "oil-well" Bounds(0.03, 7.0, 17.0, 0.8);
    sewage_works "sewage-works" Bounds(0.07, 24.0, 15.0, 0.75);
    water_districts "water-districts" Bounds(0.01, 8.0, 18.0, 0.8);
    water_station "water-station" Bounds(0.035, 12.0, 16.0, 0.8);
    waterworks_summer "waterworks-summer" Bounds(0.01, 18.0, 46.0, 0.6);
    waterworks_winter "waterworks-winter" Bounds(0.01, 15.0, 35.0, 0.58);
    sim_town "sim-town" Bounds(0.005, 9.0, 34.0, 0.78);
    sim_treatment "sim-treatment" Bounds(0.075, 15.0, 29.0, 0.65);
    mixing_rig "mixing-rig" Bounds(0.04, 2.0, 8.0, 0.92);
    pump_rig "pump-rig" Bounds(1.0, 45.0, 10.0, 0.3);
    batadal "batadal" Bounds(0.01, 1.0, 7.0, 0.96);
}

fn meets(plant: &str, Bounds(most_in_alarm, most_false, fewest_caught, least_f1): Bounds) {
    let (folder, history) = (Folder::default(), data(&format!("plants/{plant}/train.csv.gz")));
    let summary = folder.levee(["train", &history, "-o", "plant.onnx"]).succeeds().stdout;
    let files = fs::read_dir(data(&format!("plants/{plant}"))).unwrap().map(|entry| entry.unwrap().path());
    let tests = files.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("test"));
    let tests: Vec<_> = tests.map(|path| path.to_str().unwrap().to_owned()).collect();

    let plain = evaluate(&folder, &tests);
    let (events, quality) = if plain["attacks_caught"].is_null() {
        folder.write("faulty.csv", with_faults(Table::read_gzip(&tests[0]), &Table::read_gzip(&history)).text());
        (evaluate(&folder, &["faulty.csv".into()]), "recall")
    } else {
        (plain.clone(), "f1")
    };
    let [in_alarm, false_alarms, advisories, caught, each, f1] = [
        &plain["in_alarm"],
        &plain["false_alarms"],
        &plain["advisories"],
        &events["attacks_caught"],
        &events["alarms_each"],
        &events[quality],
    ]
    .map(|figure| figure.as_f64().unwrap());
    let forecast = summary.lines().find(|line| line.starts_with("False alarms to expect")).unwrap();
    println!(
        "{plant}: in alarm {in_alarm:.4}, false {false_alarms} ({:.1} a month), advisories {advisories}, \
         caught {caught} of {} at {each:.2} alarms each, {quality} {f1:.3}. {forecast}",
        plain["false_alarms_per_day"].as_f64().unwrap() * 30.4375,
        events["attacks"].as_array().unwrap().len(),
    );
    assert!(in_alarm <= most_in_alarm && false_alarms <= most_false && caught >= fewest_caught && f1 >= least_f1);
    tests.iter().for_each(|test| assert_live_events_match(&folder, test));
}

fn evaluate(folder: &Folder, files: &[String]) -> Value {
    let command = ["evaluate", "--json", "plant.onnx"].into_iter();
    folder.levee(command.chain(files.iter().map(String::as_str))).succeeds().json()
}

fn assert_live_events_match(folder: &Folder, file: &str) {
    let without_origin = |mut event: Value| {
        ["id", "timing_us"].into_iter().for_each(|key| event[key] = Value::Null);
        event
    };
    let offline: Vec<_> = folder.events(file).into_iter().map(without_origin).collect();
    let broker = Mosquitto::start();
    let published = Subscriber::start(&broker, "levee/test/plant/+");
    let agent = Agent::start(folder, &broker, &["--model", "plant.onnx", "--topic", "plant"]);
    folder.levee(["replay", file, "--rows", "--broker", &broker.url(), "--topic", "plant"]).succeeds();
    let live = published.events(offline.len());
    for (live, offline) in live.into_iter().map(without_origin).zip(&offline) {
        assert_eq!(&live, offline, "{file}");
    }
    drop(agent);
    fs::remove_dir_all(folder.path("state")).unwrap();
}
