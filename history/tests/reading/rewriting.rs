//! A rewritten file differs from the original only in the changed cells, and reads back as the changed frames.

use levee_history::{Frames, History, Options};

use crate::{Files, at, lines};

/// Rewrites the file, checks that it reads back as the changed frames, and returns its text.
fn rewritten(text: &str, is_timed: bool, change: impl Fn(&mut Frames)) -> String {
    let files = Files::of(text);
    let history = files.open().unwrap();
    let survey = history.survey().unwrap();
    let (signals, period, out) = (&survey.signals, is_timed.then_some(survey.period), files.path("out"));
    let original = history.frames(signals, period).unwrap();
    let mut changed = original.clone();
    change(&mut changed);
    history.rewrite(signals, period, &original, &changed, &out).unwrap();
    let read_back =
        History::open(std::slice::from_ref(&out), &Options::default()).unwrap().frames(signals, period).unwrap();
    assert_eq!(format!("{read_back:?}"), format!("{changed:?}"));
    std::fs::read_to_string(out).unwrap()
}

#[test]
fn only_the_changed_cells_differ() {
    let text = "Title\r\nZeit;a;b\r\n13.01.2026 10:00;1,50;2,50\r\n13.01.2026 12:00;1,70;2,70\r\n13.01.2026 11:00;1,60;2,60\r\n";
    assert_eq!(rewritten(text, true, |frames| frames.row_mut(1)[1] = -9.25), text.replace("2,60", "-9,25"));
    assert_eq!(rewritten(text, false, |frames| frames.row_mut(1)[1] = -9.25), text.replace("2,70", "-9,25"));
}

#[test]
fn long_files_counters_and_exports_on_change_read_back_too() {
    let long = lines("tag,time,value", 60, |row| format!("{},{},{}.5", ["a", "b"][row % 2], at(row / 2), row % 7));
    let counter = lines("time,a,total", 30, |row| format!("{},{}.5,{}", at(row), row % 7, row * 3));
    let on_change =
        lines("time,a,b", 30, |row| format!("{},{}.5,{}", at(row), row % 7, if row == 0 { "4" } else { "" }));
    for text in [long, counter, on_change] {
        assert_ne!(rewritten(&text, true, |frames| frames.row_mut(10)[1] = 8.0), text);
    }
}
