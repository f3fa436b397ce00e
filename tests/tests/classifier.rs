//! Classifiers of labelled rows, from the command line.

use std::fmt::Write;
use std::fs;

use levee_tests::{Folder, data};
use serde_json::Value;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const TON_IOT: &str = "ton_iot/train_test_network.csv.gz";

/// Every third flow is a scan, which gets little back. Rows in `mislabelled`, counted from 1, have the wrong label.
fn flows(mislabelled: &[usize]) -> String {
    let mut csv = String::from("ts,src_ip,dst_port,service,duration,src_bytes,dst_bytes,label,type\n");
    for row in 1..=900 {
        let (is_scan, spread) = (row % 3 == 0, row * 7919 % 1000);
        let (kind, answer) = if is_scan { ("scanning", spread / 10) } else { ("normal", 500 + spread * spread) };
        let (service, duration) = if row % 5 == 0 { ("-", "-") } else { ("modbus", "0.25") };
        let label = u8::from(is_scan != mislabelled.contains(&row));
        let (time, host, sent) = (1_700_000_000 + row, row % 9, row * 31 % 200);
        writeln!(csv, "{time},10.0.0.{host},502,{service},{duration},{sent},{answer},{label},{kind}").unwrap();
    }
    csv
}

fn alarms(folder: &Folder, file: &str) -> Vec<bool> {
    let scores = folder.levee(["score", "m.onnx", file]).succeeds().stdout;
    let verdict = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        assert!(cells[1].parse::<f32>().is_ok_and(f32::is_finite), "not judged: {line}");
        cells[2] == "1"
    };
    scores.lines().skip(1).map(verdict).collect()
}

#[test]
fn each_model_learns_a_flow_log_and_says_what_it_left_out() {
    let folder = Folder::default();
    folder.write("flows.csv", flows(&[]));
    folder.write(
        "new.csv",
        "service,duration,src_bytes,dst_bytes\nmodbus,0.25,40,9000\n-,-,40,0\nnever-seen,0.25,40,3\n",
    );
    for model in ["forest", "mlp", "lstm"] {
        let output = folder.levee(["train", "flows.csv", "--model", model, "-o", "m.onnx"]).succeeds();
        for note in
            ["addresses: src_ip", "ports: dst_port", "times: ts", "second labels: type", "dst_bytes alone gives"]
        {
            assert!(output.stderr.contains(note), "no {note:?} in {}", output.stderr);
        }
        assert_eq!(alarms(&folder, "new.csv"), [false, true, true], "{model}");
    }
}

#[test]
fn suspect_rows_are_listed_by_their_place_in_the_file() {
    let folder = Folder::default();
    folder.write("flows.csv", flows(&[30, 301, 633]));
    folder
        .write("defend.toml", "model = 'forest'\n[classifier]\ndrop_suspects = true\nsuspects_file = 'suspects.csv'\n");
    folder.levee(["train", "flows.csv", "--config", "defend.toml", "-o", "m.onnx"]).succeeds();
    let suspects = folder.read("suspects.csv");
    let rows: Vec<_> = suspects.lines().skip(1).map(|line| line.split(',').next().unwrap()).collect();
    assert!(["30", "301", "633"].iter().all(|row| rows.contains(row)) && rows.len() < 9, "{suspects}");
    let alarms = alarms(&folder, "flows.csv");
    assert_eq!([30, 301, 633].map(|row| alarms[row - 1]), [true, false, true]);
}

#[test]
fn a_table_that_cannot_teach_is_refused_with_the_reason() {
    let folder = Folder::default();
    for (csv, reason) in [
        ("bytes,label\n1,0\n2,0\n", "needs both classes"),
        ("bytes,packets\n1,0\n2,5\n", "--label"),
        ("src_ip,label\n10.0.0.1,0\n10.0.0.2,1\n", "every column is an identifier"),
    ] {
        folder.write("flows.csv", csv);
        folder.levee(["train", "flows.csv", "--model", "forest", "-o", "m.onnx"]).fails(1, reason);
    }
    assert!(!folder.path("m.onnx").exists());
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn a_model_of_ton_iots_connection_fields_judges_every_record_of_zeeks_own_logs() {
    let folder = Folder::default();
    let config = format!("{REPOSITORY}/configs/zeek-conn.toml");
    folder.levee(["train", &data(TON_IOT), "--config", &config, "-o", "m.onnx"]).succeeds();
    for log in ["zeek/conn-modbus.log", "zeek/conn-wikipedia.log"] {
        let records = fs::read_to_string(data(log)).unwrap().lines().filter(|line| !line.starts_with('#')).count();
        assert_eq!(alarms(&folder, &data(log)).len(), records);
    }
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn a_small_reproduction_of_the_second_paper_has_every_study() {
    let folder = Folder::default();
    let config = fs::read_to_string(format!("{REPOSITORY}/configs/papers/ton-iot.toml")).unwrap();
    let smaller = [
        ("\nsample = 1.0", "\nsample = 0.04"),
        ("400000, epochs = 100", "5000, epochs = 10"),
        ("rows = 2000", "rows = 100"),
    ];
    folder.write("small.toml", smaller.iter().fold(config, |config, (full, small)| config.replace(full, small)));
    folder.levee(["reproduce", "small.toml", "--data", &data("."), "--out", "."]).succeeds();

    let results: Value = serde_json::from_str(&folder.read("ton-iot.json")).unwrap();
    let studies = [&results["cases"]["outcomes"], &results["protocols"], &results["evasion"], &results["poisoning"]];
    assert_eq!(studies.map(|study| study.as_array().unwrap().len()), [5, 3, 12, 4]);
    for trial in results["cases"]["outcomes"][0]["ours"].as_array().unwrap() {
        assert!(trial["accuracy"].as_f64().unwrap() > 0.95, "{trial}");
    }
    let page = folder.read("ton-iot.html");
    assert!(["Table 3", "Figure 6", "Figure 7", "Figure 8"].iter().all(|name| page.contains(name)));
}
