//! Tests of name matching, stale values and their diagnoses.

use super::*;

fn kepware(values: &[(&str, f64, i64)]) -> String {
    let entry =
        |&(id, v, second): &(&str, f64, i64)| serde_json::json!({"id": id, "v": v, "q": true, "t": START + second});
    serde_json::json!({"values": values.iter().map(entry).collect::<Vec<_>>()}).to_string()
}

#[test]
fn a_wrong_format_is_named() {
    let mut plant = Plant::new(Format::Json, &["a"]);
    assert_eq!(plant.intake.diagnosis(), None);
    assert_eq!(plant.send("plant", kepware(&[("a", 1.0, 0)])), "unmatched");
    plant.assert_diagnosed(&["--format kepware", r#"`{"values":"#]);
    plant.send("spBv1.0/g/NDATA/n", [8, 200]);
    plant.assert_diagnosed(&["--format sparkplug"]);
    plant.second = 61;
    plant.send("plant", r#"{"a": 1}"#);
    assert_eq!(plant.intake.diagnosis(), None);
}

#[test]
fn a_wrong_name_is_shown_beside_its_nearest_and_a_mapping_cures_it() {
    let message = r#"{"LIT_101": 1, "P101": 0}"#;
    let mut plant = Plant::new(Format::Json, &["LIT101", "P101"]);
    plant.send("plant", message);
    plant.assert_diagnosed(&["1 of the model's 2", r#""LIT101" (nearest: "LIT_101")"#, "--map"]);

    let mapped = Config { names: vec![("LIT101".into(), "LIT_101".into())], ..Config::default() };
    assert_eq!(Plant::new(mapped.clone(), &["LIT101", "P101"]).send("plant", message), "LIT101=1 P101=0");
    let error = Intake::new(&mapped, &[Signal::new("LIT102", Kind::Analog, 0.0, 1.0)], None).err().unwrap();
    assert!(error.to_string().contains("LIT102"), "{error}");
}

#[test]
fn two_sources_are_never_mixed_into_one_signal() {
    let mut plant = Plant::new(Format::Json, &["level"]);
    assert_eq!(plant.send("tank1", r#"{"level": 1, "limits": {"level": 9}}"#), "level=1");
    assert_eq!(plant.send("tank2", r#"{"level": 2}"#), "level=NaN");
    assert_eq!(plant.send("tank1", r#"{"level": 1}"#), "level=NaN");
    plant.assert_diagnosed(&["tank1/level", "tank2/level"]);
    plant.second = 11;
    assert_eq!(plant.send("tank2", r#"{"level": 2}"#), "level=2");
}

#[test]
fn a_retained_value_counts_only_by_exception_and_once_its_source_is_alive() {
    let retained = Message { topic: "plant/a", payload: b"1", retained: true };
    for (by_exception, expected) in [(false, "b=2"), (true, "b=2 a=1")] {
        let mut plant = Plant::new(Config { by_exception: Some(by_exception), ..Format::Bare.into() }, &["a", "b"]);
        assert_eq!(plant.take(retained), "retained");
        assert_eq!(plant.send("elsewhere/c", "3"), "unmatched");
        assert_eq!(plant.send("plant/b", "2"), expected);
    }
}

#[test]
fn a_value_by_exception_holds_only_while_its_source_is_heard() {
    let mut plant = Plant::new(Format::Kepware, &["a", "b", "c"]);
    plant.send("one", kepware(&[("a", 1.0, 0), ("b", 2.0, 0)]));
    plant.send("two", kepware(&[("c", 3.0, 0)]));
    plant.second = 11;
    plant.send("two", kepware(&[]));
    assert_eq!(plant.expire(), "lost:a lost:b");
    assert_eq!(plant.send("one", kepware(&[("a", 5.0, 11)])), "a=5@11 b=2@11");

    plant.intake.lose_sources();
    assert_eq!(plant.send("one", kepware(&[("a", 6.0, 12)])), "a=6@12");
}

#[test]
fn the_stamp_of_an_old_change_does_not_drag_the_stream_back() {
    let mut plant = Plant::new(Format::Kepware, &["a", "b"]);
    assert_eq!(plant.send("plant", kepware(&[("a", 1.0, -9000), ("b", 2.0, 0)])), "a=1@0 b=2@0");
    assert_eq!(plant.send("plant", kepware(&[("a", 1.0, -9000), ("b", 3.0, 1)])), "a=1@1 b=3@1");
}

#[test]
fn by_exception_a_name_conflict_outlasts_silence() {
    let mut plant = Plant::new(Format::Kepware, &["a"]);
    plant.send("plant", kepware(&[("PLC1.a", 1.0, 0), ("PLC2.a", 2.0, 0)]));
    plant.second = 100;
    assert_eq!(plant.send("plant", kepware(&[("PLC2.a", 3.0, 100)])), "a=NaN@100");
}

#[test]
fn a_historians_backslash_is_a_separator_like_the_others() {
    let mut plant = Plant::new(Format::Json, &[r"Tank1\Level", "Flow"]);
    assert_eq!(plant.send("plant/Tank1", r#"{"Level": 1, "Pump\\Flow": 2}"#), r"Tank1\Level=1 Flow=2");
}

#[test]
fn a_stray_message_conflicts_only_for_a_few_frames_and_not_at_all_if_its_case_differs() {
    let mut plant = Plant::new(Format::Json, &["a"]);
    let mut send = |topic, name, second| plant.send(topic, format!(r#"{{"time": "{}", "{name}": 1}}"#, at(second)));
    assert_eq!(send("plant", "a", 0), "a=1@0");
    assert_eq!(send("plant", "A", 0), "");
    assert_eq!(send("test", "a", 0), "a=NaN@0");
    assert_eq!(send("plant", "a", 1), "a=NaN@1");
    assert_eq!(send("plant", "a", 12), "a=1@12");
}
