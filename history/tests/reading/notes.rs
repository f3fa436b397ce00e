//! Whatever is left out, counted twice or out of range gets a note.

use std::time::Duration;

use levee_history::Options;
use levee_shared::{Kind, Signal};

use crate::{Files, at, lines};

/// The notes from scoring the files with a model of `level`.
fn notes(files: &Files) -> String {
    let history = files.open().unwrap();
    history.frames(&[Signal::new("level", Kind::Analog, 0.0, 1.0)], Some(Duration::from_secs(1))).unwrap();
    history.notes().into_iter().map(|(_, note)| note + "\n").collect()
}

fn ten_seconds_from(start: usize) -> String {
    lines("time,level", 10, |row| format!("{},1.{row}", at(start + row)))
}

#[test]
fn exports_that_overlap_are_named() {
    let with_next_from = |start| notes(&Files::of(ten_seconds_from(0)).and("next.csv", ten_seconds_from(start)));
    assert!(with_next_from(5).contains("separate runs"));
    assert_eq!(with_next_from(10), "");
}

#[test]
fn an_absurd_value_is_named_when_scoring() {
    assert!(notes(&Files::of(ten_seconds_from(0).replace("1.5", "1e30"))).contains("beyond 1e15: level 1"));
}

#[test]
fn ignored_tags_are_listed_and_a_mistyped_one_is_named() {
    let tag = |row: usize| ["level", "flow", "spare"][row % 3];
    let files = Files::of(lines("tag,time,value", 30, |row| format!("{},{},1.{}", tag(row), at(row / 3), row % 7)))
        .with(Options { ignore: vec!["spare".into(), "flow1".into()], ..Options::default() });
    assert!(files.read().0.dropped.contains(&("spare".into(), "--ignore names it")));
    let notes = notes(&files);
    assert!(notes.contains("no column or tag flow1 (nearest: flow") && !notes.contains("tag spare"), "{notes}");
}

#[test]
fn a_file_without_signals_says_why_each_column_is_none() {
    Files::of(lines("time,level", 10, |row| format!("{},Bad Input", at(row)))).is_refused(&["measurements", "level ("]);
}
