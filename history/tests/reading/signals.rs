//! The kind of signal that each column becomes, and how missing values are treated.

use std::time::Duration;

use levee_history::{Options, Values};
use levee_shared::{Kind, Signal};

use crate::{Files, at, column, lines};

/// Never the same twice.
fn noise(row: usize) -> f64 {
    (row as f64).sin() + 2.0
}

#[test]
fn each_column_gets_its_kind_or_a_reason_to_be_left_out() {
    let text = lines(",time,level,pump,mode,total,note,spare,anomaly,changepoint", 300, |row| {
        let (pump, mode) = (["Stopped", "Running"][row / 9 % 2], ["Hand", "Auto", "Off"][row / 50 % 3]);
        format!("{row},{},{},{pump},{mode},{},entry {row},,0,0", at(row), noise(row), 90_000_000 + row * 3 + row % 2)
    });
    let (survey, frames) = Files::of(text).read();
    let kinds: Vec<_> = survey.signals.iter().map(|signal| (signal.name.as_str(), signal.kind)).collect();
    assert_eq!(
        kinds,
        [("level", Kind::Analog), ("pump", Kind::Switch), ("mode", Kind::Category), ("total", Kind::Counter)]
    );
    assert_eq!((survey.signals[3].min, survey.signals[3].max, &frames.row(51)[1..]), (2.0, 4.0, &[1.0, 0.0, 4.0][..]));
    let dropped: Vec<_> = survey.dropped.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(dropped, ["time", "anomaly", "changepoint", "column_1", "note", "spare"]);
}

#[test]
fn status_text_and_bad_quality_are_missing_and_counted() {
    let cells = ["1.5", "I/O Timeout", "NaN", "-9999", "2.5"];
    let wide = Files::of(lines("time,level", 5, |row| format!("{},{}", at(row), cells[row])))
        .with(Options { missing: vec!["-9999".into()], ..Options::default() });
    let long = Files::of(lines("tag,time,value,quality", 5, |row| {
        format!("level,{},{},{}", at(row), ["1.5", "0", "0", "", "2.5"][row], [192, 0, 64, 192, 192][row])
    }));
    for files in [wide, long] {
        let (survey, frames) = files.read();
        assert_eq!((column(&frames, 0).as_str(), survey.missing[0]), ("1.5 NaN NaN NaN 2.5", 0.6));
        let history = files.open().unwrap();
        history.survey().unwrap();
        assert!(history.notes().iter().any(|(_, note)| note.ends_with("missing: level 3")));
    }
}

#[test]
fn scoring_without_a_survey_reads_and_reports_the_same() {
    let level = |row| if row == 9000 { "Bad Input".into() } else { noise(row).to_string() };
    let in_order = lines("time,level,note", 10_000, |row| format!("{},{},\"a\nb\"", at(row), level(row)));
    let late_row = format!("{in_order}# added by hand\n{},7,\n", at(9500));
    for text in [in_order.replace("\"a\nb\"", "c"), in_order, late_row] {
        let files = Files::of(text);
        let ((survey, frames), history) = (files.read(), files.open().unwrap());
        assert_eq!(column(&history.frames(&survey.signals, Some(survey.period)).unwrap(), 0), column(&frames, 0));
        assert!(history.notes().iter().any(|(_, note)| note.ends_with("missing: level 1")));
    }
}

#[test]
fn a_sensor_that_drops_out_of_a_dense_file_stays_missing() {
    let outages: [fn(usize) -> bool; 3] = [|row| (100..280).contains(&row), |row| row > 2, |row| row * 7919 % 13 == 1];
    for is_out in outages {
        let level = |row| if is_out(row) { String::new() } else { noise(row).to_string() };
        let (_, frames) =
            Files::of(lines("time,level,flow", 300, |row| format!("{},{},{}", at(row), level(row), noise(row + 1))))
                .read();
        assert!((0..300).all(|row| frames.row(row)[0].is_nan() == is_out(row)));
    }
}

#[test]
fn a_slow_sensor_is_held_until_it_misses_a_reading() {
    let slow = |row: usize| if row.is_multiple_of(10) && row != 100 { noise(row).to_string() } else { String::new() };
    let (survey, frames) =
        Files::of(lines("time,fast,slow", 200, |row| format!("{},{},{}", at(row), noise(row), slow(row)))).read();
    assert_eq!((survey.signals[0].hold, survey.signals[1].hold), (None, Some(Duration::from_millis(12_750))));
    let missing: Vec<_> = (0..200).filter(|&row| frames.row(row)[1].is_nan()).collect();
    assert_eq!(missing, (103..110).collect::<Vec<_>>());
}

#[test]
fn an_outage_in_an_export_on_change_is_a_gap_that_values_outlast() {
    let text = lines("time,level,spare", 200, |row| {
        format!("{},{},{}", at(if row < 100 { row } else { row + 500 }), noise(row), if row == 0 { "7" } else { "" })
    });
    let (survey, frames) = Files::of(text).read();
    assert_eq!((survey.gaps, frames.len(), frames.row(199)[1]), (1, 200, 7.0));
    assert_ne!(frames.skipped[100], 0);
}

#[test]
fn flows_keep_their_order_and_their_unset_fields() {
    let log = "#separator \\x09\n#fields\tts\tservice\torig_bytes\n#types\ttime\tstring\tcount\n\
               1767225609.5\tdns\t-\n1767225601.5\t-\t40\n1767225601.5\tssh\t7\n#close\t2026-01-01\n";
    let files = Files::of(log);
    let history = files.open().unwrap();
    let service =
        Signal { states: vec!["dns".into()], unset: Some(1.0), ..Signal::new("service", Kind::Category, 0.0, 1.0) };
    let bytes = Signal { unset: Some(0.0), ..Signal::new("src_bytes", Kind::Analog, 0.0, 1.0) };
    assert_eq!(history.frames(&[bytes, service], None).unwrap().values, [0.0, 0.0, 40.0, 1.0, 7.0, -1.0]);
    let words = ["dns", "-", "ssh"].map(String::from).into();
    assert_eq!(history.table().unwrap().columns[1].values, Values::Texts { words, codes: vec![0, 1, 2] });
}

#[test]
fn whole_numbers_between_commas_stay_apart_where_others_have_a_quoted_decimal_comma() {
    let (_, frames) = Files::of(lines("level,pump,valve", 2, |row| format!("\"{row},25\",{row},1"))).read();
    assert_eq!(frames.values, [0.25, 0.0, 1.0, 1.25, 1.0, 1.0]);
}

#[test]
fn quoted_cells_may_hold_anything_even_across_blocks() {
    let text = lines("time,note,level", 20_000, |row| format!("{},\"a \"\"b\"\",\nc {row}\",{}", at(row), row % 5));
    assert_eq!(Files::of(&text).read().1.values, (0..20_000).map(|row| (row % 5) as f32).collect::<Vec<_>>());
    Files::of(text + &at(20_000) + ",,o0ps").is_refused(&["line 40002,"]);
}
