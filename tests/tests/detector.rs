//! The default detector on public data. With `--nocapture` these print the figures of `docs/results.md`.
//!
//! `LEVEE_SEEDS` sets how many seeds the medians are taken over; one by default. The bounds guard
//! against regressions, and lie a little below what is published.

use std::{env, fs};

use levee_tests::{Folder, data};
use serde_json::Value;

const YEAR: &str = "batadal/official/BATADAL_dataset03.csv";
const DEVELOPMENT: &str = "batadal/labelled/dataset04.csv";
const TEST: &str = "batadal/labelled/test_dataset.csv";

/// Prints and returns the median of each figure over the seeds.
fn medians<const N: usize>(names: [&str; N], measure: impl Fn(&Folder, &str) -> [f64; N]) -> [f64; N] {
    let seeds = env::var("LEVEE_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let runs: Vec<_> = (0..seeds).map(|seed: u32| measure(&Folder::default(), &seed.to_string())).collect();
    std::array::from_fn(|figure| {
        let mut values: Vec<_> = runs.iter().map(|run| run[figure]).collect();
        values.sort_by(f64::total_cmp);
        let median = values[values.len() / 2];
        println!("{}: {median:.3} ({:.3} to {:.3})", names[figure], values[0], values[values.len() - 1]);
        median
    })
}

fn train(folder: &Folder, history: &[&str], seed: &str) {
    folder.levee([&["train", "-o", "model.onnx", "--seed", seed], history].concat()).succeeds();
}

fn json(folder: &Folder, command: &str, data: &str) -> Value {
    folder.levee([command, "model.onnx", data, "--json"]).succeeds().json()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Whether each frame is in alarm.
fn alarms(folder: &Folder, data: &str) -> Vec<(String, bool)> {
    let scores = folder.levee(["score", "model.onnx", data]).succeeds().stdout;
    let cells = scores.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>());
    cells.map(|cells| (cells[0].to_owned(), cells[2] == "1")).collect()
}

/// The attacks whose first three suspects include a signal of an attacked component.
fn rightly_named(evaluations: [&Value; 2]) -> f64 {
    let listed = fs::read_to_string(data("batadal/attacks.csv")).unwrap();
    let components = listed.lines().skip(1).map(|row| row.rsplit(',').next().unwrap());
    let attacks = evaluations.into_iter().flat_map(|evaluation| evaluation["attacks"].as_array().unwrap());
    let names_one = |(attack, components): &(&Value, &str)| {
        let mut suspects = attack["suspects"].as_array().unwrap().iter().take(3).map(|name| name.as_str().unwrap());
        suspects.any(|name| components.split(' ').any(|component| name == component || name[2..] == *component))
    };
    attacks.zip(components).filter(names_one).count() as f64
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn batadal_attacks_are_caught_named_and_certified() {
    let names = [
        "test S",
        "test F1",
        "test strict S",
        "test recall",
        "dataset04 S",
        "dataset04 F1",
        "caught of 14",
        "false alarms",
        "named of 14",
        "certified at 1",
        "certified at 2",
        "certified at 3",
        "certified at 5",
        "model kB",
    ];
    let [_, f1, s, .., caught, false_alarms, named, one, two, three, _, size] = medians(names, |folder, seed| {
        train(folder, &[&data(YEAR)], seed);
        let [development, test] = [DEVELOPMENT, TEST].map(|set| json(folder, "evaluate", &data(set)));
        let certified = &json(folder, "certify", &data(TEST))["certified_recall"];
        let both = |key: &str| number(&development[key]) + number(&test[key]);
        let figures = [
            &["s", "f1", "strict_s", "recall"].map(|key| number(&test[key]))[..],
            &["s", "f1"].map(|key| number(&development[key])),
            &[both("attacks_caught"), both("false_alarms"), rightly_named([&development, &test])],
            &["1", "2", "3", "5"].map(|k| number(&certified[k])),
            &[folder.bytes("model.onnx").len() as f64 / 1e3],
        ];
        figures.concat().try_into().unwrap()
    });
    assert!(s >= 0.97 && f1 >= 0.96 && caught == 14.0 && false_alarms <= 3.0 && named >= 12.0);
    assert!(one >= 0.80 && two >= 0.70 && three >= 0.25 && size < 1_000.0);
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn seven_unlabelled_attacks_in_the_history_do_little_harm() {
    let [f1] = medians(["test F1 after dirty history"], |folder, seed| {
        let labelled = fs::read_to_string(data(DEVELOPMENT)).unwrap();
        let unlabelled: Vec<_> = labelled.lines().map(|row| row.rsplit_once(',').unwrap().0).collect();
        folder.write("dirty.csv", unlabelled.join("\n"));
        train(folder, &[&data(YEAR), "dirty.csv"], seed);
        [number(&json(folder, "evaluate", &data(TEST))["f1"])]
    });
    assert!(f1 >= 0.93);
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn skab_valve_faults_are_found_after_400_seconds_of_history() {
    let [f1, false_alarm_rate] = medians(["SKAB F1", "SKAB false-alarm rate"], |folder, seed| {
        // By label, then by alarm.
        let mut counts = [[0.0; 2]; 2];
        for file in ["skab/valve1", "skab/valve2"].into_iter().flat_map(|valve| fs::read_dir(data(valve)).unwrap()) {
            let text = fs::read_to_string(file.unwrap().path()).unwrap();
            let rows: Vec<_> = text.lines().collect();
            folder.write("train.csv", rows[..=400].join("\n"));
            folder.write("test.csv", [&rows[..1], &rows[401..]].concat().join("\n"));
            train(folder, &["train.csv"], seed);
            let alarms: std::collections::HashMap<_, _> = alarms(folder, "test.csv").into_iter().collect();
            for cells in rows[401..].iter().map(|row| row.split(';').collect::<Vec<_>>()) {
                let alarm = alarms[&format!("{}Z", cells[0].replace(' ', "T"))];
                counts[usize::from(cells[9] == "1.0")][usize::from(alarm)] += 1.0;
            }
        }
        let [[quiet, false_alarms], [missed, found]] = counts;
        [2.0 * found / (2.0 * found + missed + false_alarms), false_alarms / (false_alarms + quiet)]
    });
    assert!(f1 >= 0.77 && false_alarm_rate <= 0.05);
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn tennessee_eastman_faults_are_found() {
    const FAULT_STARTS: usize = 160;
    let [detection_rate, false_alarm_rate] = medians(["TEP detection rate", "TEP false-alarm rate"], |folder, seed| {
        train(folder, &[&data("tep/d00_te.dat")], seed);
        let runs: Vec<_> =
            (1..=21).step_by(2).map(|fault| alarms(folder, &data(&format!("tep/d{fault:02}_te.dat")))).collect();
        let share =
            |frames: &[(String, bool)]| frames.iter().filter(|frame| frame.1).count() as f64 / frames.len() as f64;
        let rates: Vec<_> = runs.iter().map(|run| [share(&run[FAULT_STARTS..]), share(&run[..FAULT_STARTS])]).collect();
        [0, 1].map(|kind| rates.iter().map(|rates| rates[kind]).sum::<f64>() / rates.len() as f64)
    });
    assert!(detection_rate >= 0.69 && false_alarm_rate <= 0.01);
}
