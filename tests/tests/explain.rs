//! What a model says of itself and of its alarms, and what the engineer can tell it.

use levee_tests::{Folder, Table, data};
use serde_json::Value;

const PLANT_FILE: &str = r#"
rules = ["S_PU3 is never on while L_T3 > 3.9 m", "F_PU1 + F_PU2 < 1000", "L_T1 is never below 4"]

[groups]
booster = ["L_T3", "S_PU3", "F_PU3", "I_PU3"]

[signals.L_T3]
unit = "m"
description = "<b>Hill</b> tank"
max = 4.5

[signals.L_T2]
unit = "m"
priority = "low"
"#;

fn train_with(folder: &Folder, plant_file: &str) -> levee_tests::Outcome {
    folder.write("plant.toml", plant_file);
    folder.levee(["train", "history.csv", "-o", "plant.onnx", "--plant", "plant.toml"])
}

#[test]
fn the_plant_file_reaches_the_reasons_the_explanation_and_the_certificate() {
    let folder = Folder::with_plant();
    let summary = train_with(&folder, &PLANT_FILE.replace("below 4", "below 3")).succeeds().stdout;
    assert!(!summary.contains("breaks the rule \"S_PU3"), "{summary}");

    let events = folder.events("attacks.csv");
    let has = |phrase: &str| events.iter().find(|event| event["reason"].as_str().unwrap().contains(phrase));
    let broken = has("breaks the rule").unwrap_or_else(|| panic!("{events:#?}"));
    assert_eq!(broken["priority"], "high");
    assert!(has("L_T3 (<b>Hill</b> tank) is").is_some());
    let spoofed = &events[0];
    assert_eq!((&spoofed["suspects"][0]["signal"], &spoofed["priority"]), (&"L_T2".into(), &"low".into()));
    assert!(spoofed["scope"] == "instrument" && spoofed["reason"].as_str().unwrap().contains(" m"), "{spoofed}");
    let series = &spoofed["trend"]["signals"][0];
    assert_eq!(series["observed"].as_array().unwrap().last(), Some(&spoofed["suspects"][0]["observed"]));
    assert!(series["expected"].as_array().unwrap().iter().all(Value::is_number));
    for suspect in events.iter().flat_map(|event| event["suspects"].as_array().unwrap()) {
        assert_ne!(suspect["observed"], suspect["expected"]);
    }

    let text = folder.levee(["explain", "plant.onnx", "--report", "model.html"]).succeeds().stdout;
    for phrase in
        ["S_PU3 is never on while L_T3 > 3.9 m", "L_T3 is at most 4.5 m", "S_V1 starts when L_T2 reaches 2.4", "≈"]
    {
        assert!(text.contains(phrase), "no {phrase:?} in {text}");
    }
    assert!(folder.read("model.html").contains("&lt;b&gt;Hill"));
    folder.levee(["explain", "plant.onnx", "LT3"]).fails(1, "nearest: L_T3");

    let certified = folder.levee(["certify", "plant.onnx", "attacks.csv", "--json"]).succeeds().json();
    let attacked = folder.levee(["attack", "plant.onnx", "attacks.csv", "--signals", "1", "--json"]).succeeds().json();
    let [certified, left] = [&certified["groups"]["booster"]["certified_recall"], &attacked["groups"][0]["recall"]];
    assert!(certified.as_f64() > Some(0.0) && certified.as_f64() <= left.as_f64(), "{certified} {left}");
    assert!(left.as_f64() < attacked["clean_recall"].as_f64());
}

#[test]
fn training_says_where_the_history_breaks_a_rule_and_a_faulty_file_gets_its_line() {
    let folder = Folder::with_plant();
    train_with(&folder, &PLANT_FILE.replace("\"S_PU3 is", "\"PU3 is"))
        .fails(1, "line 2: there is no signal \"PU3\" (nearest:");
    train_with(&folder, &PLANT_FILE.replace("< 1000", "< $(reboot)")).fails(1, "line 2");
    train_with(&folder, &PLANT_FILE.replace("signals.L_T2", "signals.LT2")).fails(1, "line 12");
    train_with(&folder, &PLANT_FILE.replace("max =", "most =")).fails(1, "line 10");
    assert!(!folder.path("plant.onnx").exists());
    assert!(train_with(&folder, PLANT_FILE).succeeds().stdout.contains("breaks the rule \"L_T1 is never below 4\" in"));
}

#[test]
fn a_pair_may_change_places_and_a_set_point_may_step() {
    let folder = Folder::with_plant();
    let mut plant = Table::parse(&folder.read("history.csv"));
    plant.add("TARGET", |row| 40.0 + (row / 700 % 3) as f64 * 5.5);
    let rows = plant.row_count();
    folder.write("history.csv", plant.part(0..rows - 500).text());
    folder.levee(["inspect", "history.csv", "--draft-plant", "draft.toml"]).succeeds();
    let draft = folder.read("draft.toml").replace(
        "#[[pairs]]\n#duty = [\"S_P1\", \"F_P1\"]\n#standby = [\"S_P2\", \"F_P2\"]",
        "[[pairs]]\nduty = ['S_PU1', 'F_PU1']\nstandby = ['S_PU2', 'F_PU2']",
    );
    train_with(&folder, &(draft + "role = 'set-point'\n")).succeeds();

    plant.change("TARGET", 0..rows, |row, _| 42.0 + (row / 50 % 2) as f64 * 7.0);
    let swapped = plant.part(rows - 500..rows).text().replacen("S_PU1,S_PU2", "S_PU2,S_PU1", 1).replacen(
        "F_PU1,F_PU2",
        "F_PU2,F_PU1",
        1,
    );
    folder.write("service.csv", swapped);
    assert_eq!(folder.events("service.csv"), [Value::Null; 0]);
}

#[test]
fn size_tells_a_recalibration_from_an_absurdity_and_a_renamed_tag_can_be_mapped() {
    let folder = Folder::with_model();
    let [small, large] = [0.5, 50.0].map(|shift| {
        let mut plant = Table::parse(&folder.read("history.csv")).part(0..200);
        plant.change("P_D3", 100..120, |_, value| value + shift);
        folder.write("service.csv", plant.text());
        folder.events("service.csv").remove(0)
    });
    assert!(large["size"].as_f64().unwrap() > 5.0 * small["size"].as_f64().unwrap(), "{small} {large}");
    assert_eq!([&small["priority"], &large["priority"]], ["medium", "high"]);

    folder.write("renamed.csv", folder.read("service.csv").replacen("P_D3", "=cmd|PT303", 1));
    folder.levee(["score", "plant.onnx", "renamed.csv"]).fails(1, "--map");
    let mapped = folder.levee(["score", "plant.onnx", "renamed.csv", "--map", "P_D3==cmd|PT303"]).succeeds().stdout;
    assert_eq!(mapped, folder.levee(["score", "plant.onnx", "service.csv"]).succeeds().stdout);
}

#[test]
fn another_detector_s_alarms_get_the_same_figures_and_a_written_file_runs_no_formula() {
    let folder = Folder::with_model();
    folder.write("theirs.csv", folder.levee(["score", "plant.onnx", "attacks.csv"]).succeeds().stdout);
    let ours = folder.levee(["evaluate", "plant.onnx", "attacks.csv", "--json"]).succeeds().json();
    let theirs = folder.levee(["evaluate", "--alarms", "theirs.csv", "attacks.csv", "--json"]).succeeds().json();
    ["f1", "s", "in_alarm", "attacks_caught"].iter().for_each(|key| assert_eq!(theirs[key], ours[key], "{key}"));

    let mut attacks = Table::parse(&folder.read("attacks.csv"));
    attacks.add("=cmd|x", |row| -(row as f64));
    folder.write("attacks.csv", attacks.text());
    folder.levee(["attack", "plant.onnx", "attacks.csv", "--signals", "1", "--write", "hidden.csv"]).succeeds();
    let written = folder.read("hidden.csv");
    assert!(written.contains(",'=cmd|x\n") && written.contains(",-7\n"));
}

/// The signals of each attacked component, its own sensors included.
fn own_signals(kind: &str, target: &str) -> Vec<String> {
    let town = [("PU2", "T1 J269 J280"), ("V2", "T2 J14 J422"), ("PU4", "T3 J256 J300"), ("PU7", "T4 J415 J289")];
    let town = town.into_iter().chain([("PU8", "T5 J306 J302"), ("PU10", "T7 J317 J307")]);
    let treatment = [
        ("filter pressure", "PDT1 XV4 P_WASH"),
        ("backwash", "PDT1 XV4 P_WASH"),
        ("standby", "P2"),
        ("feed flow", "FT4 P4"),
        ("pH", "AT1 P_ACID"),
        ("acid", "AT1 P_ACID"),
        ("filter pump", "P3 FT3 XV3"),
        ("transfer", "P1 FT2 XV2 LT2"),
        ("level 1", "LT1"),
        ("level 2", "LT2"),
        ("level 3", "LT3"),
        ("inlet", "XV1 FT1 LT1"),
    ];
    let mut known = town
        .filter(|(pump, _)| *pump == target)
        .chain(treatment.into_iter().filter(|(start, _)| target.is_empty() && kind.starts_with(start)));
    known.next().unwrap().1.split(' ').chain(Some(target).filter(|it| !it.is_empty())).map(String::from).collect()
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn the_first_reason_names_the_attacked_component_and_the_town_s_rules_are_stated() {
    for (plant, file, least_share) in [("sim-treatment", "test", 0.9), ("sim-town", "test-attacks", 0.9)] {
        let (folder, path) = (Folder::default(), |name: &str| data(&format!("plants/{plant}/{name}")));
        folder.levee(["train", &path("train.csv.gz"), "-o", "plant.onnx"]).succeeds();
        let events = folder.events(&path(&format!("{file}.csv.gz")));
        let (mut caught, mut named) = (0, 0);
        for line in std::fs::read_to_string(path("kinds.csv")).unwrap().lines().skip(1) {
            let [start, end, rest] = line.splitn(3, ',').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (kind, target) = if plant == "sim-town" { rest.rsplit_once(',').unwrap() } else { (rest, "") };
            let is_during = |event: &&Value| (start..=end).contains(&event["time"].as_str().unwrap());
            let raised = events.iter().filter(|event| event["kind"] == "alarm" && event["state"] == "raised");
            let Some(first) = raised.into_iter().find(is_during) else { continue };
            let (reason, own) = (first["reason"].as_str().unwrap(), own_signals(kind.trim_matches('"'), target));
            let mut words =
                reason.split([' ', ',', '.', ';']).flat_map(|word| [word, word.split_once('_').map_or("", |it| it.1)]);
            let is_named = words.any(|word| own.iter().any(|name| name == word));
            (caught, named) = (caught + 1, named + usize::from(is_named));
            println!("{is_named} {kind} {target}: {reason}");
        }
        println!("{plant}: {named} of {caught}");
        assert!(named as f64 >= least_share * caught as f64);
        if plant == "sim-town" {
            let text = folder.levee(["explain", "plant.onnx"]).succeeds().stdout;
            let rules =
                [("PU2", "T1", 1.0, 4.5), ("V2", "T2", 0.5, 5.5), ("PU4", "T3", 3.0, 5.3), ("PU7", "T4", 3.0, 4.5)];
            for (pump, tank, start, stop) in
                rules.into_iter().chain([("PU8", "T5", 1.5, 4.0), ("PU10", "T7", 2.5, 4.8)])
            {
                let rule =
                    text.lines().find_map(|line| line.split_once(&format!("_{pump} starts when L_{tank} reaches ")));
                let levels =
                    rule.unwrap_or_else(|| panic!("no rule for {pump}")).1.split(", and stops when it reaches ");
                let levels: Vec<f64> = levels.map(|level| level.parse().unwrap()).collect();
                println!("{pump}: {levels:?}");
                assert!((levels[0] - start).abs() <= 0.2 && (levels[1] - stop).abs() <= 0.2);
            }
        }
    }
}

#[test]
fn a_limit_that_the_history_keeps_breaking_makes_the_model_unfit_also_from_a_file_in_utf16() {
    let folder = Folder::with_plant();
    let text = "\u{feff}[signals.L_T1]\r\nmax = 0.1\r\npriority = 'High'\r\n";
    folder.write("plant.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let summary = folder.levee(["train", "history.csv", "-o", "plant.onnx", "--plant", "plant.toml"]).succeeds().stdout;
    assert!(summary.contains("Fit to go live: no. The rules"), "{summary}");
}
