//! The error for bad input says what is wrong, where, and what to do.

use std::time::Duration;

use levee_history::{DecimalMark, Options};
use levee_shared::{Kind, Signal};

use crate::{Files, assert_says, at, column, fixture, gzip, lines};

const SECOND: Option<Duration> = Some(Duration::from_secs(1));

fn with_row(row: &str) -> Files {
    Files::of(lines("time,level,flow,label", 30, |number| {
        if number == 20 { row.into() } else { format!("{},1.5,2.5,0", at(number)) }
    }))
}

fn analog(name: &str) -> [Signal; 1] {
    [Signal::new(name, Kind::Analog, 0.0, 1.0)]
}

#[test]
fn a_bad_row_is_named_by_file_line_and_column() {
    for (row, saying) in [
        ("2026-01-01T00:00:20Z,about 3,2.5,0", "column level: \"about 3\" is not a number"),
        ("2026-01-01T00:00:20Z,1.5,2.5,maybe", "column label: \"maybe\" is not a known label"),
        ("Total,1.5,2.5,0", "column time: \"Total\" is not a time"),
        ("2026-01-01T00:00:20Z,1.5", "2 cells where the table has 4"),
        ("2026-01-01T00:00:20Z,1,5,2.5,0", "5 cells where the table has 4"),
    ] {
        with_row(row).is_refused(&["history.csv, line 22", saying]);
    }
}

#[test]
fn a_bad_first_row_is_not_taken_for_a_row_of_units() {
    for first in ["2026-01-01T00:00:00Z,o0ps", "yesterday,1.5"] {
        let text = lines("time,level", 9, |row| if row == 0 { first.into() } else { format!("{},1.5", at(row)) });
        Files::of(text).is_refused(&["line 2,"]);
    }
}

#[test]
fn a_measurement_in_another_unit_than_its_column_is_refused() {
    Files::of(lines("flow,pressure", 50, |row| {
        format!("{},{row}.5 {}", row % 7, if row == 3 { "mbar" } else { "bar" })
    }))
    .is_refused(&["line 5", "3.5 mbar"]);
}

#[test]
fn a_bad_cell_matters_only_in_a_column_that_is_used() {
    let files = with_row("2026-01-01T00:00:20Z,o0ps,2.5,0");
    let history = files.open().unwrap();
    for period in [SECOND, None] {
        assert_eq!(history.frames(&analog("FLOW"), period).unwrap().len(), 30);
        assert_says(history.frames(&analog("level"), period), &["line 22", "o0ps"]);
    }
    assert_says(history.table(), &["line 22", "o0ps"]);
}

#[test]
fn a_missing_signal_or_label_comes_with_the_nearest_names() {
    assert_says(
        with_row("").open().unwrap().frames(&analog("levels"), SECOND),
        &["history.csv", "levels (nearest: level)"],
    );
    with_row("")
        .with(Options { label: Some("lable".into()), ..Options::default() })
        .is_refused(&["lable (nearest: label"]);
}

#[test]
fn a_zeek_log_is_told_of_its_faults_in_zeeks_own_names() {
    let files = Files::of(
        "#fields\tts\torig_bytes\tresp_pkts\n1767225601.5\t40\t1\n1767225602.5\t7\t2\n1767225603.5\t2or3\t2\n",
    );
    let history = files.open().unwrap();
    for (signal, saying) in [
        ("dst_bytes", "signals: resp_bytes"),
        ("src_port", "signals: id.orig_p"),
        ("src_ip_bytes", "signals: orig_ip_bytes"),
        ("src_colour", "signals: src_colour"),
        ("src_bytes", "column orig_bytes"),
    ] {
        assert_says(history.frames(&analog(signal), None), &[saying]);
    }
    assert_says(with_row("").open().unwrap().frames(&analog("dst_bytes"), None), &["signals: dst_bytes"]);
}

#[test]
fn a_comma_that_could_mark_thousands_needs_a_flag() {
    let files = Files::of("a;b\n1,234;5\n2,345;6\n");
    files.is_refused(&["line 2", "1,234", "--decimal"]);
    let (_, frames) = files.with(Options { decimal: Some(DecimalMark::Comma), ..Options::default() }).read();
    assert_eq!(column(&frames, 0), "1.234 2.345");
}

#[test]
fn files_that_are_empty_cut_short_or_not_tables_say_so() {
    let half = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let read = |name| std::fs::read(fixture(name)).unwrap();
    for (content, saying) in [
        (Vec::new(), "empty"),
        (b"time,level\n".into(), "no rows"),
        (b"\x7fELF\x02\x01\x00\x00".into(), "not text"),
        (b"{\"a\":1}\n{\"a\":".into(), "line 2"),
        (half(gzip(&read("plant.csv"))), "cut short"),
        (half(read("plant.parquet")), "damaged"),
        (half(read("plant.xlsx")), "workbook"),
    ] {
        Files::of(content).is_refused(&["history.csv", saying]);
    }
}

#[test]
fn each_limit_refuses_by_name() {
    Files::of("1,".repeat(30_000)).is_refused(&["more than 20000 columns"]);
    Files::of("x".repeat(5 << 20)).is_refused(&["line longer than 4 MB"]);
    let padding = gzip(format!("{}\n", " ".repeat(1 << 16)).repeat(64).as_bytes());
    Files::of([gzip(lines("a,b", 400, |_| "1,2".into()).as_bytes()), padding.repeat(100)].concat())
        .is_refused(&["250 times its size"]);
    let hourly = Files::of(lines("time,level", 99, |row| format!("{},{}", at(row * 3600), row % 7)));
    hourly
        .with(Options { period: Some(Duration::from_micros(1)), ..Options::default() })
        .is_refused(&["frames", "--period"]);
}
