//! `levee attack` and the first paper's reproduction, through the binary.

use std::fmt::Write;
use std::sync::OnceLock;

use levee_tests::{Folder, Outcome, data};
use serde_json::Value;

const PAPER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../configs/papers/batadal.toml");

fn levee(folder: &Folder, line: &str) -> Outcome {
    folder.levee(line.split(' '))
}

/// The built-in plant, and a briefly trained `ae.onnx`.
fn plant() -> Folder {
    static MODEL: OnceLock<Vec<u8>> = OnceLock::new();
    let folder = Folder::with_plant();
    let train = || {
        folder.write("brief.toml", "autoencoder.epochs = 30");
        levee(&folder, "train history.csv -o ae.onnx --model autoencoder --config brief.toml").succeeds();
        folder.bytes("ae.onnx")
    };
    folder.write("ae.onnx", MODEL.get_or_init(train));
    folder
}

/// `flows.csv`, in which a scan differs only in being short, and `flows.onnx`.
fn flows(model: &str) -> Folder {
    let mut csv = String::from("duration,orig_bytes,resp_bytes,orig_pkts,orig_ip_bytes,label\n");
    for row in 0..1200 {
        let label = row % 2;
        let (bytes, packets) = if label == 1 { (row % 97, 1 + row % 3) } else { (300 + row, 5 + row % 7) };
        writeln!(csv, "0.{},{bytes},{},{packets},{},{label}", 1 + row % 9, row * 7 % 101, bytes + 40 * packets)
            .unwrap();
    }
    let folder = Folder::default();
    folder.write("flows.csv", csv);
    levee(&folder, &format!("train flows.csv -o flows.onnx --model {model} --label label")).succeeds();
    folder
}

fn column(levels: &Value, name: &str) -> Vec<f64> {
    levels.as_array().unwrap().iter().map(|level| level[name].as_f64().unwrap()).collect()
}

fn cells(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().skip(1).map(|line| line.split(',').collect()).collect()
}

#[test]
fn more_signals_hide_more_and_all_of_them_hide_everything() {
    let folder = plant();
    let found = levee(&folder, "attack ae.onnx attacks.csv --label label --json --report page.html").succeeds().json();
    let (each_row, whole) = (column(&found["each_row"], "recall"), column(&found["whole_episodes"], "recall"));
    assert!(each_row.iter().rev().is_sorted() && whole.iter().rev().is_sorted(), "{found}");
    assert!(found["clean_recall"].as_f64().unwrap() > each_row[0]);
    assert_eq!(column(&found["each_row"], "failed_share").last(), Some(&0.0));
    assert!(folder.read("page.html").contains("<svg"));
}

#[test]
fn the_written_file_changes_k_signals_of_attack_rows_and_scores_as_claimed() {
    let folder = plant();
    let found =
        levee(&folder, "attack ae.onnx attacks.csv --label label --signals 2 --json --write out.csv").succeeds().json();
    let (before, after) = (folder.read("attacks.csv"), folder.read("out.csv"));
    let scores = levee(&folder, "score ae.onnx out.csv").succeeds().stdout;
    let (mut alarms, mut attack_rows) = (0.0, 0.0);
    for ((old, new), score) in cells(&before).iter().zip(cells(&after)).zip(cells(&scores)) {
        let is_attack = old.last() == Some(&"1");
        assert!(old.iter().zip(&new).filter(|(old, new)| old != new).count() <= if is_attack { 2 } else { 0 });
        attack_rows += f64::from(is_attack);
        alarms += f64::from(is_attack && score[2] == "1");
    }
    assert_ne!(before, after);
    assert_eq!(column(&found["each_row"], "recall"), [alarms / attack_rows]);
}

#[test]
fn the_result_does_not_depend_on_the_number_of_threads() {
    let folder = plant();
    let [one, three] = ["1", "3"].map(|threads| {
        let args = "attack ae.onnx attacks.csv --label label --signals 2,all --json".split(' ');
        Outcome::of(folder.command("levee").args(args).env("RAYON_NUM_THREADS", threads)).succeeds().stdout
    });
    assert_eq!(one, three);
}

#[test]
fn a_consistency_model_is_attacked_an_episode_at_a_time() {
    let found = levee(&Folder::with_model(), "attack plant.onnx attacks.csv --label label --signals 1 --json")
        .succeeds()
        .json();
    let level = &found["whole_episodes"][0];
    let [before, after] = ["alarms_before", "alarms_after"].map(|name| column(&level["episodes"], name));
    assert!(before.len() == 4 && before.iter().zip(&after).all(|(before, after)| after <= before), "{found}");
    assert_eq!(level["recall"].as_f64(), Some(after.iter().sum::<f64>() / found["attack_rows"].as_f64().unwrap()));
    assert!(level["episodes"][0]["method"].is_string());
}

#[test]
fn an_evasion_remains_a_valid_flow_and_a_small_budget_hides_nothing() {
    for model in ["forest", "mlp"] {
        let folder = flows(model);
        let found = levee(&folder, "attack flows.onnx flows.csv --label label --budget 0,1 --json --write out.csv")
            .succeeds()
            .json();
        assert_eq!(column(&found["each_row"], "recall"), [found["clean_recall"].as_f64().unwrap(), 0.0], "{model}");
        for (old, new) in cells(&folder.read("flows.csv")).iter().zip(cells(&folder.read("out.csv"))) {
            let whole = |row: &[&str]| [1, 2, 3, 4].map(|cell| row[cell].parse::<i64>().unwrap());
            let (old, [bytes, reply, packets, ip_bytes]) = (whole(old), whole(&new));
            assert!((0..=1000).contains(&(bytes - old[0])) && (0..=10).contains(&(packets - old[2])), "{new:?}");
            assert_eq!((reply, ip_bytes), (old[1], bytes + 40 * packets));
        }
    }
}

#[test]
fn a_reach_bounds_each_number_and_leaves_states_alone() {
    let mut csv = String::from("amount,shop,label\n");
    for row in 0..600 {
        let amount = row * 37 % 101;
        writeln!(csv, "{amount},{},{}", ["north", "south"][row % 2], u8::from(amount > 50)).unwrap();
    }
    let folder = Folder::default();
    folder.write("sales.csv", &csv);
    for model in ["forest", "mlp"] {
        levee(&folder, &format!("train sales.csv -o m.onnx --model {model}")).succeeds();
        let found = levee(&folder, "attack m.onnx sales.csv --reach 0.1 --json --write out.csv").succeeds().json();
        let recall = column(&found["each_row"], "recall");
        assert!(recall.len() == 1 && (0.75..0.85).contains(&recall[0]), "{found}");
        for (old, new) in cells(&csv).iter().zip(cells(&folder.read("out.csv"))) {
            let moved = old[0].parse::<i32>().unwrap().abs_diff(new[0].parse().unwrap());
            assert!(moved <= 10 && old[1] == new[1], "{old:?} became {new:?}");
        }
    }
    levee(&folder, "attack m.onnx sales.csv --reach 0.1 --group shop").fails(1, "all states");
}

#[test]
fn every_method_hides_some_flows_from_a_model_that_it_fits() {
    let gradient_methods = ["paper", "fgsm", "pgd", "jsma", "deepfool", "carlini-wagner", "lbfgs", "white-box"];
    for (model, methods) in [("mlp", &gradient_methods[..]), ("forest", &["tree", "black-box", "gan"][..])] {
        let folder = flows(model);
        for method in methods {
            let line =
                format!("attack flows.onnx flows.csv --label label --sample 20 --budget 1 --json --method {method}");
            assert!(column(&levee(&folder, &line).succeeds().json()["each_row"], "hidden")[0] > 0.0, "{method}");
        }
    }
}

#[test]
fn nothing_to_hide_is_said_and_not_printed_as_zeros() {
    let folder = flows("forest");
    let normal = folder.read("flows.csv").lines().filter(|line| !line.ends_with(",1")).collect::<Vec<_>>().join("\n");
    folder.write("normal.csv", &normal);
    folder.write("missed.csv", normal + "\n0.5,800,7,6,1040,1\n");
    levee(&folder, "attack flows.onnx normal.csv --label label").fails(1, "no attack rows");
    assert_eq!(levee(&folder, "attack flows.onnx missed.csv --label label").fails(1, "detects none").stdout, "");
}

#[test]
fn a_request_that_does_not_fit_is_refused_with_the_reason() {
    let folder = flows("forest");
    let attack = |options| levee(&folder, &format!("attack flows.onnx flows.csv --label label {options}"));
    attack("--method pgd").fails(1, "needs gradients");
    attack("--group duratoin").fails(1, "(nearest: duration)");
    attack("--group resp_bytes").fails(1, "cannot set dst_bytes");
    attack("--write flows.csv").fails(1, "is an input");
    attack("--write out --report ./out").fails(1, "two outputs");
    attack("--report nowhere/page.html").fails(1, "folder does not exist");
    attack("--reach 0.1").fails(1, "has a --budget");
    attack("--signals 0").fails(2, "from 1");
    folder.levee(["reproduce", PAPER, "--data", "."]).fails(1, "holds no BATADAL_dataset03.csv");
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn the_first_paper_is_reproduced_and_our_attack_beats_its_own() {
    let folder = Folder::default();
    folder.levee(["reproduce", PAPER, "--data", &data("batadal"), "--seeds", "1", "--out", "."]).succeeds();
    let results: Value = serde_json::from_slice(&folder.bytes("batadal.json")).unwrap();
    assert_eq!(folder.read("batadal.html").matches("<figure").count(), 4);
    assert_eq!(results["trials"].as_array().unwrap().len(), 3);
    for (trial, published) in results["trials"].as_array().unwrap().iter().zip([0.668, 0.678, 0.656]) {
        assert!(trial["f1"].as_f64().unwrap() >= published, "{}", trial["f1"]);
        let (hidden, detected) = (column(&trial["default"], "hidden"), column(&trial["default"], "detected"));
        assert!(hidden.is_sorted() && hidden[hidden.len() - 1] >= 0.99 * detected[0], "{hidden:?}");
        assert!(trial["duel"]["default_hardness"].as_f64() < trial["duel"]["paper_hardness"].as_f64());
        let hidden_by = |name| {
            let methods = trial["detail"]["methods"].as_array().unwrap();
            column(&methods.iter().find(|method| method[0] == name).unwrap()[1], "hidden")
        };
        assert!(hidden_by("white-box").iter().zip(hidden_by("black-box")).all(|(&white, black)| white >= black));
    }
}
