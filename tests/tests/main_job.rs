//! Plant history in, alarms out: the commands as a user runs them on the built-in plant.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use levee_tests::{Folder, Output};

/// The file with `change` applied to the cells of each row, of which the header is row 0.
fn edited(csv: &str, change: impl Fn(usize, &mut Vec<&str>)) -> String {
    let row = |(row, line): (usize, &str)| {
        let mut cells = line.split(',').collect();
        change(row, &mut cells);
        cells.join(",") + "\n"
    };
    csv.lines().enumerate().map(row).collect()
}

fn rows(scores: &Output) -> Vec<Vec<&str>> {
    scores.stdout.lines().map(|line| line.split(',').collect()).collect()
}

#[test]
fn the_demo_prints_alarms_with_timing_and_leaves_only_a_report() {
    let folder = Folder::default();
    let demo = folder.levee(["demo"]).succeeds().stdout;
    for text in ["ALARM", "L_T2", "µs", "cleared", "Caught 4 of 4 attacks"] {
        assert!(demo.contains(text), "no {text:?} in: {demo}");
    }
    assert!(folder.read("levee-demo.html").contains("<svg"));
    assert_eq!(folder.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn the_default_model_catches_every_attack_and_names_the_spoofed_level() {
    let figures = Folder::with_model().levee(["evaluate", "plant.onnx", "attacks.csv", "--json"]).succeeds().json();
    assert_eq!(figures["attacks_caught"], 4, "{figures:#}");
    assert!(figures["false_alarms"].as_u64().unwrap() <= 1, "{figures:#}");
    assert!(figures["f1"].as_f64().unwrap() > 0.7, "{figures:#}");
    assert!(figures["attacks"][0]["suspects"].as_array().unwrap().contains(&"L_T2".into()), "{figures:#}");
    assert_eq!(figures["always_alarm"]["s"], 0.75);
}

#[test]
fn evaluate_counts_the_alarms_that_score_shows() {
    let folder = Folder::with_model();
    let (scores, data) = (folder.levee(["score", "plant.onnx", "attacks.csv"]).succeeds(), folder.read("attacks.csv"));
    let rows = rows(&scores);
    assert_eq!(rows[0], ["time", "score", "alarm", "suspects"]);
    assert_eq!(rows.len(), data.lines().count());
    let mut hits = 0;
    for (row, line) in rows.iter().zip(data.lines()).skip(1) {
        assert!(line.starts_with(row[0]));
        assert_eq!(row[2] == "1", !row[3].is_empty() && !row[3].starts_with("standing:"), "{row:?}");
        hits += usize::from(row[2] == "1" && line.ends_with(",1"));
    }
    let figures = folder.levee(["evaluate", "plant.onnx", "attacks.csv", "--json"]).succeeds().json();
    assert_eq!(figures["counts"]["true_positives"], hits);
}

#[test]
fn the_same_data_and_seed_give_the_same_bytes_on_any_number_of_threads() {
    let folder = Folder::with_model();
    let mut train = folder.command("levee");
    train.args(["train", "history.csv", "-o", "again.onnx"]).env("RAYON_NUM_THREADS", "1");
    levee_tests::Outcome::of(&mut train).succeeds();
    assert!(folder.bytes("plant.onnx") == folder.bytes("again.onnx"));
}

#[test]
fn a_frame_that_lacks_signals_never_reads_as_normal() {
    let folder = Folder::with_model();
    let holed = edited(&folder.read("attacks.csv"), |row, cells| match row {
        10 => cells[2] = "Bad Input",
        20 => cells[1..22].fill("NaN"),
        _ => {}
    });
    folder.write("holed.csv", holed);
    let scores = folder.levee(["score", "plant.onnx", "holed.csv"]).succeeds();
    let rows = rows(&scores);
    assert_eq!((rows[10][1].is_empty(), rows[10][3]), (false, "missing:L_T2"));
    assert_eq!((rows[20][1], rows[20][3].matches("missing:").count()), ("", 21));
    assert!(scores.stderr.contains(r#""L_T2" in 2"#), "{}", scores.stderr);
    assert_eq!(folder.levee(["evaluate", "plant.onnx", "holed.csv", "--json"]).succeeds().json()["unjudged"], 1);
}

#[test]
fn a_totaliser_is_warned_of_only_where_it_is_missing() {
    let folder = Folder::default();
    let row = |row: usize| format!("{:.3},{}\n", (row as f64).sin(), 10 * row + row % 3);
    let history = format!("level,total\n{}", (0..400).map(row).collect::<String>());
    folder.write("history.csv", &history);
    folder.write("holed.csv", edited(&history, |row, cells| cells[1] = if row == 1 { "NaN" } else { cells[1] }));
    folder.levee(["train", "history.csv", "-o", "plant.onnx", "--model", "autoencoder"]).succeeds();
    let score = |data| folder.levee(["score", "plant.onnx", data]).succeeds();
    let whole = score("history.csv");
    assert_eq!(rows(&whole)[1], ["1", "", "0", "missing:total"]);
    assert!(!whole.stderr.contains("warning"), "{}", whole.stderr);
    assert!(score("holed.csv").stderr.contains("missing in 1 frame,"));
}

#[test]
fn a_model_shows_only_its_own_settings() {
    let shown = Folder::with_model().levee(["inspect", "plant.onnx"]).succeeds().stdout;
    assert!(
        shown.contains("[consistency]") && !shown.contains("[forest]") && !shown.contains("[classifier"),
        "{shown}"
    );
}

#[test]
fn a_note_is_logged_once_however_often_the_data_is_opened() {
    let both =
        Folder::with_model().levee(["evaluate", "plant.onnx", "attacks.csv", "--against", "plant.onnx"]).succeeds();
    assert_eq!(both.stderr.matches("recognised as the label").count(), 1, "{}", both.stderr);
}

#[test]
fn an_absurd_value_raises_an_alarm_that_names_it() {
    let folder = Folder::with_model();
    folder.write(
        "absurd.csv",
        edited(&folder.read("attacks.csv"), |row, cells| cells[1] = if row == 10 { "1e30" } else { cells[1] }),
    );
    let scores = folder.levee(["score", "plant.onnx", "absurd.csv"]).succeeds();
    let row = &rows(&scores)[10];
    assert!(row[2] == "1" && row[3].contains("L_T1"), "{row:?}");
}

#[test]
fn recordings_are_pooled_and_an_old_model_is_measured_beside_the_new() {
    let folder = Folder::with_model();
    folder.levee(["train", "history.csv", "-o", "old.onnx", "--model", "autoencoder"]).succeeds();
    let evaluate = |args: &[&str]| folder.levee(["evaluate", "--json"].iter().chain(args)).succeeds().json();
    let (once, twice) = (evaluate(&["old.onnx", "attacks.csv"]), evaluate(&["old.onnx", "attacks.csv", "attacks.csv"]));
    assert_eq!((&twice["f1"], twice["attacks"].as_array().unwrap().len()), (&once["f1"], 8));
    let both = evaluate(&["plant.onnx", "attacks.csv", "--against", "old.onnx"]);
    assert_eq!(both["against"], once);
    assert_ne!(both["model"], once["model"]);
}

#[test]
fn data_without_attacks_gives_false_alarms_and_no_recall() {
    let figures = Folder::with_model().levee(["evaluate", "plant.onnx", "history.csv", "--json"]).succeeds().json();
    assert!(figures["recall"].is_null() && figures["s"].is_null() && figures["false_alarms_per_day"].is_f64());
}

#[test]
fn bad_input_is_named_and_nothing_is_scored() {
    let folder = Folder::with_model();
    let data = folder.read("attacks.csv");
    folder.write("short.csv", edited(&data, |_, cells| _ = cells.remove(2)));
    folder.write("unlabelled.csv", edited(&data, |_, cells| _ = cells.pop()));
    folder.write("cut.onnx", &folder.bytes("plant.onnx")[..1000]);
    folder.write("typo.toml", "sede = 1");
    for (args, code, message) in [
        ("score plant.onnx short.csv", 1, "L_T2"),
        ("score plant.onnx absent.csv", 1, "absent.csv"),
        ("score cut.onnx attacks.csv", 1, "cut.onnx"),
        ("score plant.onnx", 2, "<DATA>"),
        ("certify plant.onnx unlabelled.csv", 1, "--label"),
        ("evaluate plant.onnx attacks.csv --label verdict", 1, "verdict"),
        ("evaluate plant.onnx attacks.csv --report absent/report.html", 1, "report.html"),
        ("evaluate plant.onnx --report history.csv attacks.csv", 1, "history.csv exists and is not an HTML page"),
        ("train history.csv -o other.onnx --config typo.toml", 1, "sede"),
        ("demo --data-only .", 1, "history.csv exists"),
    ] {
        assert_eq!(folder.levee(args.split(' ')).fails(code, message).stdout, "", "{args}");
    }
}

#[test]
fn score_ends_quietly_when_its_reader_has_seen_enough() {
    let folder = Folder::with_model();
    let mut command = folder.command("levee");
    let mut score = command.args(["score", "plant.onnx", "history.csv"]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(score.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert!(score.wait().unwrap().success());
}

#[test]
fn a_key_is_private_and_never_overwritten_and_signs_only_real_models() {
    let folder = Folder::with_model();
    folder.write("password", "correct horse\n");
    let public = folder.levee(["keygen"]).succeeds().stdout;
    assert!(folder.read("levee.pub").contains(public.trim()));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.path("levee.key").metadata().unwrap()) & 0o077, 0);
    let secret = folder.bytes("levee.key");
    folder.levee(["keygen", "--public-key", "other.pub"]).fails(1, "never overwritten");
    assert_eq!(folder.bytes("levee.key"), secret);

    folder.levee(["sign", "history.csv"]).fails(1, "history.csv");
    folder.levee(["sign", "plant.onnx"]).succeeds();
    let check = |key: &str| {
        let detector = "[[detector]]\nmodel = 'plant.onnx'\ntopics = ['plant']";
        folder.write("agent.toml", format!("public_key = '{key}'\n[broker]\nurl = 'mqtt://127.0.0.1'\n{detector}"));
        folder.levee_agent(["check", "--config", "agent.toml"])
    };
    check("levee.pub").succeeds();

    folder.levee(["keygen", "-p", "locked.pub", "-s", "locked.key", "--password-file", "password"]).succeeds();
    check("locked.pub").fails(1, "signature");
    folder.levee(["sign", "plant.onnx", "-s", "locked.key"]).fails(1, "--password-file");
    folder.levee(["sign", "plant.onnx", "-s", "locked.key", "--password-file", "password"]).succeeds();
    check("locked.pub").succeeds();
}
