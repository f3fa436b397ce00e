//! `levee train --model autoencoder` and `levee tune`, as a user runs them.

use levee_tests::{Folder, Output};

const QUICK: &str = "model = 'autoencoder'\n[autoencoder]\nepochs = 6\nlearning_rate = 0.01\n";

fn plant_with_config(config: &str) -> Folder {
    let folder = Folder::with_plant();
    folder.write("config.toml", config);
    folder
}

fn tune(folder: &Folder, args: &[&str]) -> Output {
    let command = ["tune", "history.csv", "--validation", "attacks.csv", "--config", "config.toml"];
    folder.levee([&command, args].concat()).succeeds()
}

#[test]
fn its_alarms_name_measured_signals_as_suspects() {
    let folder = plant_with_config(&format!("{QUICK}calendar = true"));
    folder.levee(["train", "history.csv", "--config", "config.toml", "-o", "model.onnx"]).succeeds();
    let scores = folder.levee(["score", "model.onnx", "attacks.csv"]).succeeds().stdout;
    let rows = scores.lines().skip(1).map(|row| row.splitn(4, ',').collect::<Vec<_>>());
    let suspects: Vec<_> = rows.filter(|cells| cells[2] == "1").map(|cells| cells[3]).collect();
    assert!(!suspects.is_empty());
    assert!(suspects.iter().all(|named| !named.is_empty() && !named.contains("_sin") && !named.contains("_cos")));
}

#[test]
fn the_same_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let folder = plant_with_config(&format!("{QUICK}batch = 1024"));
    for harden in ["none", "adversarial", "sensitivity"] {
        let [alone, shared] = ["1", "3"].map(|threads| {
            let args = ["train", "history.csv", "--config", "config.toml", "--harden", harden, "-o", "model.onnx"];
            assert!(
                folder.command("levee").env("RAYON_NUM_THREADS", threads).args(args).output().unwrap().status.success()
            );
            folder.bytes("model.onnx")
        });
        assert!(alone == shared, "{harden}");
    }
}

#[test]
fn a_run_that_diverges_leaves_the_old_model_untouched() {
    let folder = plant_with_config(&QUICK.replace("0.01", "1000.0"));
    folder.write("model.onnx", "the old model");
    folder.levee(["train", "history.csv", "--config", "config.toml", "-o", "model.onnx"]).fails(1, "diverged");
    assert_eq!(folder.read("model.onnx"), "the old model");
}

#[test]
fn a_best_f1_threshold_needs_labelled_attacks() {
    let folder = plant_with_config(&format!("{QUICK}threshold = 'best_f1'"));
    let train = |data| folder.levee(["train", data, "--config", "config.toml", "-o", "model.onnx"]);
    train("history.csv").fails(1, "labelled as attacks");
    train("attacks.csv").succeeds();
}

#[test]
fn a_resumed_search_ends_where_an_unbroken_one_does_and_train_reads_its_config() {
    let folder = plant_with_config(&QUICK.replace("epochs = 6", "epochs = 2"));
    let unbroken = tune(&folder, &["--trials", "11", "-o", "unbroken.toml"]);
    tune(&folder, &["--trials", "5"]);
    let resumed = tune(&folder, &["--trials", "11"]);
    assert!(resumed.stderr.contains("resuming after 5") && !resumed.stderr.contains("trial 5 of"));
    assert_eq!(folder.read("config.tuned.trials.json"), folder.read("unbroken.trials.json"));
    assert_eq!(folder.read("config.tuned.toml"), unbroken.stdout);
    assert!(unbroken.stdout.contains("[autoencoder]") && !unbroken.stdout.contains("classifier"));
    folder.levee(["train", "history.csv", "--config", "config.tuned.toml", "-o", "model.onnx"]).succeeds();
}

#[test]
fn a_tune_table_makes_no_difference_to_training() {
    let [plain, searched] = ["", "[tune]\ntrials = 2\n[tune.space]\n'autoencoder.batch' = [8]"].map(|table| {
        let folder = plant_with_config(&format!("{QUICK}{table}"));
        folder.levee(["train", "history.csv", "--config", "config.toml", "-o", "model.onnx"]).succeeds();
        folder.bytes("model.onnx")
    });
    assert!(plain == searched);
}

#[test]
fn a_search_goes_on_past_settings_that_diverge() {
    let folder = plant_with_config(&format!("{QUICK}[tune.space]\n'autoencoder.learning_rate' = [1000.0]"));
    let output = tune(&folder, &["--trials", "2"]);
    assert!(output.stderr.contains("diverged") && output.stdout.contains("learning_rate = 0.01"));
}

#[test]
fn robustness_scores_below_detection() {
    let folder = plant_with_config(&format!("{QUICK}[tune]\ntrials = 1\nsignals = 21"));
    let [detection, robustness] = ["detection", "robustness"].map(|objective| {
        tune(&folder, &["--objective", objective, "-o", &format!("{objective}.toml")]);
        let journal: serde_json::Value = folder.read(&format!("{objective}.trials.json")).parse().unwrap();
        journal["trials"][0]["outcome"]["scored"].as_f64().unwrap()
    });
    assert!(robustness < detection, "{robustness} {detection}");
}

#[test]
fn a_search_that_cannot_work_is_refused_before_any_training() {
    let folder = plant_with_config(QUICK);
    let refuses = |args: &[&str], message| {
        folder.levee([&["tune", "history.csv", "--config", "config.toml"], args].concat()).fails(1, message);
    };
    refuses(&[], "labelled an attack");
    refuses(&["-o", "config.toml"], "is an input");
    tune(&folder, &["--trials", "1"]);
    refuses(&["--validation", "attacks.csv", "--objective", "robustness"], "delete it to start afresh");
    for (line, message) in [
        ("'autoencoder.latnet' = [1]", "unknown field `latnet`"),
        ("'autoencoder.batch' = { low = 0.5, high = 9.5 }", "cannot search autoencoder.batch"),
        ("'autoencoder.batch' = { low = 9, high = 1 }", "from low up to high"),
        ("'autoencoder.batch' = { low = 0, high = 9, log = true }", "above 0"),
        ("autoencoder.batch = [1]", "quoted key"),
        ("'forest.trees' = [5]", "the autoencoder model does not read it"),
        ("seed = [1, 2]", "same in every trial"),
    ] {
        folder.write("config.toml", format!("{QUICK}[tune.space]\n{line}"));
        refuses(&[], message);
    }
}
