//! The public data sets, as they are published.

use std::path::PathBuf;

use levee_history::{History, Label, Options, Values};

use crate::forms::Plant;

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("LEVEE_DATA").expect("LEVEE_DATA names the folder of public data")).join(name)
}

fn open(name: &str) -> History {
    History::open(&[data(name)], &Options::default()).unwrap()
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn batadal_gives_the_same_frames_in_every_form() {
    // The test set runs through the start of summer time, and dataset04 through its end.
    for name in ["batadal/labelled/test_dataset.csv", "batadal/labelled/dataset04.csv"] {
        Plant::new(&std::fs::read(data(name)).unwrap()).assert_every_form_is_the_same();
    }
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn every_file_of_measurements_is_read_whole() {
    for (name, signals, seconds, rows) in [
        ("batadal/official", 43, 3600, 8761 + 4177 + 2089),
        ("batadal/labelled", 43, 3600, 4177 + 2089),
        ("skab/anomaly-free.csv", 8, 1, 9405),
        ("skab/valve1", 8, 1, 18_160),
        ("skab/valve2", 8, 1, 4312),
        ("tep", 52, 1, 12 * 960),
    ] {
        let history = open(name);
        let survey = history.survey().unwrap();
        let frames = history.frames(&survey.signals, Some(survey.period)).unwrap();
        assert_eq!((survey.signals.len(), survey.period.as_secs(), frames.len()), (signals, seconds, rows), "{name}");
        assert!(frames.values.iter().all(|value| value.is_finite()), "{name}");
    }
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn the_list_of_attacks_labels_batadal_as_its_organisers_did() {
    let options = Options { labels: Some(data("batadal/attacks.csv")), ..Options::default() };
    let listed = History::open(&[data("batadal/official/BATADAL_test_dataset.csv")], &options).unwrap();
    let survey = listed.survey().unwrap();
    let frames = |history: &History| history.frames(&survey.signals, Some(survey.period)).unwrap();
    assert!(frames(&listed) == frames(&open("batadal/labelled/test_dataset.csv")));
    assert_eq!(survey.attacks, Some(407));
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn flow_logs_have_the_same_columns_whoever_wrote_them() {
    let ton_iot = open("ton_iot").table().unwrap();
    let normal = ton_iot.labels.iter().filter(|&&label| label == Label::Normal).count();
    assert_eq!((ton_iot.labels.len(), normal, ton_iot.columns.len()), (211_043, 50_000, 43));
    for name in ["ton_iot", "zeek/conn-docs.jsonl", "zeek/conn-modbus.log", "zeek/conn-wikipedia.log"] {
        let history = open(name);
        let table = history.table().unwrap();
        let is_numeric = |name: &str| {
            table
                .columns
                .iter()
                .find(|column| column.name == name)
                .map(|column| matches!(column.values, Values::Numbers(_)))
        };
        assert_eq!(
            ["src_bytes", "dst_pkts", "conn_state"].map(is_numeric),
            [Some(true), Some(true), Some(false)],
            "{name}"
        );
        history.survey().unwrap();
    }
}
