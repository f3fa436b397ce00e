//! One plant, as many kinds of logger and historian export it. Each gives the frames of the plain file.

use std::fs;
use std::time::Duration;

use jiff::tz::TimeZone;
use levee_history::{Frames, Label, Options};
use levee_shared::{Kind, Time};

use crate::{Files, assert_says, column, fixture, lines};

const ROWS: usize = 400;

/// Day, hour and minute: every 10 minutes from 22:00 on 17 March 2026, which is day 76.
fn clock(row: usize) -> [usize; 3] {
    let minutes = 22 * 60 + 10 * row;
    [17 + minutes / 1440, minutes / 60 % 24, minutes % 60]
}

fn at(row: usize) -> String {
    let [day, hour, minute] = clock(row);
    format!("2026-03-{day} {hour:02}:{minute:02}:00")
}

/// Of the level (0), the flow (1), and so on.
fn value(signal: usize, row: usize) -> f64 {
    ((1000.0 * (signal as f64 + (row as f64 / 3.0 + signal as f64).sin())).round() + 0.5) / 100.0
}

fn plain(signals: usize) -> Frames {
    let header = (0..signals).fold("time".to_owned(), |header, signal| format!("{header},s{signal}"));
    let row = |row| (0..signals).fold(at(row), |line, signal| format!("{line},{}", value(signal, row)));
    Files::of(lines(&header, ROWS, row)).read().1
}

#[track_caller]
fn assert_reads(files: Files, names: &[&str]) {
    let ((survey, frames), wanted) = (files.read(), plain(names.len()));
    assert_eq!(Vec::from_iter(survey.signals.iter().map(|signal| signal.name.as_str())), names);
    assert_eq!((frames.times, frames.values), (wanted.times, wanted.values));
}

fn wide(header: &str, time: impl Fn(usize) -> String) -> Files {
    Files::of(lines(header, ROWS, |row| format!("{},{},{}", time(row), value(0, row), value(1, row))))
}

/// The lines of `count` series, either taking turns or one series after the other.
fn keyed(header: &str, count: usize, is_sorted: bool, line: impl Fn(usize, usize) -> String) -> Files {
    let place = |number| if is_sorted { (number / ROWS, number % ROWS) } else { (number % count, number / count) };
    Files::of(lines(header, count * ROWS, |number| line(place(number).0, place(number).1)))
}

#[test]
fn series_are_told_apart_by_their_keys_whatever_those_are_called() {
    for is_sorted in [false, true] {
        let narrow = |key: usize, row| format!("{},{},{}", ["level", "flow"][key], value(key, row), at(row));
        assert_reads(keyed("what,how much,when", 2, is_sorted, narrow), &["level", "flow"]);

        let values = |key, row| format!("{},{},{}", at(row), value(2 * key, row), value(2 * key + 1, row));
        let named = |key: usize, row| format!("{},{}", ["A", "B"][key], values(key, row));
        assert_reads(keyed("pump,time,p,q", 2, is_sorted, named), &["A.p", "A.q", "B.p", "B.q"]);
        let numbered = |key: usize, row| format!("{},{}", key + 7, values(key, row));
        assert_reads(keyed("pump id,time,p,q", 2, is_sorted, numbered), &["7.p", "7.q", "8.p", "8.q"]);
    }
    let two =
        |key: usize, row| format!("{},{},{},{}", ["N", "S"][key / 2], ["a", "b"][key % 2], at(row), value(key, row));
    assert_reads(keyed("site,tag,time,value", 4, false, two), &["N.a", "N.b", "S.a", "S.b"]);
}

#[test]
fn more_keys_than_the_first_rows_hold_are_found() {
    let line = |number: usize| format!("meter{},{},1.{},2.{}", number % 700, at(number / 700), number % 9, number % 7);
    assert_eq!(Files::of(lines("meter,time,p,q", 700 * 8, line)).read().0.signals.len(), 1400);
}

#[test]
fn an_unclear_key_is_asked_for() {
    for is_sorted in [false, true] {
        let line =
            |key: usize, row| format!("{},{},{},{}", key + 7, at(row), value(2 * key, row), value(2 * key + 1, row));
        let files = keyed("well,time,p,q", 2, is_sorted, line);
        files.is_refused(&["--key", "candidates: well"]);
        assert_reads(
            files.with(Options { key: vec!["well".into()], ..Options::default() }),
            &["7.p", "7.q", "8.p", "8.q"],
        );
    }
}

#[test]
fn devices_whose_times_differ_by_seconds_are_told_apart_with_the_newest_row_first() {
    let line = |key: usize, row| {
        let (row, seconds) = (ROWS - 1 - row, ["07", "00"][key]);
        let time = at(row)[..17].to_owned() + seconds;
        format!("{time};Pump {};{};{}", ["B", "A"][key], value(2 - 2 * key, row), value(3 - 2 * key, row))
    };
    let (survey, frames) = keyed("time;entity;p;q", 2, false, line).read();
    assert_eq!(
        Vec::from_iter(survey.signals.iter().map(|it| &*it.name)),
        ["Pump A.p", "Pump A.q", "Pump B.p", "Pump B.q"]
    );
    assert_eq!(frames.values, plain(4).values);
}

#[test]
fn a_switch_that_is_logged_on_change_shares_a_column_with_polled_sensors() {
    let line = |key: usize, row| format!("sensor.{key},{},{}.{}00Z", value(key, row), at(row), key + 1);
    let text = fs::read_to_string(keyed("entity,state,changed", 2, true, line).path("history.csv")).unwrap();
    let (survey, frames) = Files::of(format!("{text}switch.pump,off,{}\nswitch.pump,on,{}\n", at(0), at(4))).read();
    let pump = survey.signals.iter().position(|signal| signal.name == "switch.pump").unwrap();
    assert_eq!((survey.signals.len(), survey.period), (3, Duration::from_mins(10)));
    assert!(column(&frames, pump).starts_with("0 0 0 0 1 1 1"), "{}", column(&frames, pump));
}

#[test]
fn a_key_that_was_not_found_is_never_settled_by_keeping_the_last_value() {
    let line = |key: usize, row| format!("{},{},{},{}", at(row), ["on", "off"][key], value(key, row), value(2, row));
    keyed("time,side,p,q", 2, false, line).is_refused(&["--key", "side"]);
}

#[test]
fn a_file_sorted_by_key_is_merged_from_several_runs() {
    let count = 200_000;
    let line = |number: usize| {
        format!("{},{},{}", ["a", "b", "c"][number / count], crate::at(number % count), number * 371 % 1013)
    };
    let frames = Files::of(lines("tag,time,value", 3 * count, line)).read().1;
    let wanted = (0..count).flat_map(|row| (0..3).map(move |key| ((key * count + row) * 371 % 1013) as f32));
    assert!(frames.values.iter().copied().eq(wanted));
}

#[test]
fn series_with_jitter_lost_rows_or_other_rates_are_not_merged() {
    let noise = |number: usize| number * number * 7919 % 201;
    let machines = |header: &str, keys: [&str; 3], offset: &dyn Fn(usize) -> Option<usize>| {
        let line = |number: usize| {
            let (key, row) = (number % 3, number / 3);
            Some(format!(
                "{},{},{},{}",
                crate::at(600 * row + offset(number)?),
                keys[key],
                value(key, row),
                value(3, row)
            ))
        };
        Files::of(lines(header, 3 * ROWS, |number| line(number).unwrap_or_default()))
    };
    let count = |files: Files| files.read().0.signals.len();
    let (header, named, in_turn) = ("time,plant,p,q", ["A", "B", "C"], |number: usize| 7 * (number % 3));
    assert_eq!(count(machines(header, named, &|number| Some(noise(number)))), 6);
    assert_eq!(count(machines(header, named, &|number| (noise(number) > 60).then(|| in_turn(number)))), 6);
    assert_eq!(
        count(machines(header, named, &|number| (number % 3 == 0 || number % 36 == 1).then(|| in_turn(number)))),
        4
    );
    machines(header, ["1", "2", "3"], &|number| Some(in_turn(number))).is_refused(&["--key", "plant"]);

    let remarked =
        |row: usize| format!("{},{},{}", at(row), if row % 12 == 5 { "spike" } else { "fine" }, value(0, row));
    assert_eq!(Files::of(lines("time,remark,level", ROWS, remarked)).read().0.signals[1].name, "level");
}

#[test]
fn a_mode_or_a_site_that_never_changes_is_no_key() {
    let line = |row: usize| format!("{},north,{},{}", at(row), ["Auto", "Hand"][row / 7 % 2], value(0, row));
    assert_eq!(Files::of(lines("time,site,mode,level", ROWS, line)).read().0.signals[2].name, "level");
}

#[test]
fn each_tag_may_have_a_time_column_of_its_own() {
    let line = |row| format!("{};{};{};{}", at(row), value(0, row), at(ROWS - 1 - row), value(1, ROWS - 1 - row));
    assert_reads(Files::of(lines("a Time;a;b Time;b", ROWS, line)), &["a", "b"]);

    type Pair = fn(String, f64) -> String;
    let forms: [(&str, Pair); 3] = [
        ("a,,b,", |time, value| format!("{time},{value}")),
        ("a,a time,b,b time", |time, value| format!("{value},{time}")),
        ("Date,Time,a,Date,Time,b", |time, value| format!("{},{value}", time.replace(' ', ","))),
    ];
    for (header, pair) in forms {
        let empty = pair(at(0), 0.0).replace(|letter| letter != ',', "");
        let slower = |row: usize| if row < 8 { pair(at(3 * row), value(1, row)) } else { empty.clone() };
        let files = Files::of(lines(header, 24, |row| format!("{},{}", pair(at(row), value(0, row)), slower(row))));
        let (survey, frames) = files.read();
        assert_eq!((&*survey.signals[1].name, frames.row(3)[1]), ("b", value(1, 1) as f32), "{header}");
    }
}

#[test]
fn time_that_the_file_states_is_used() {
    let local = |row: usize| {
        let minutes = 18 * 60 + 10 * row;
        format!("2026-03-{} {:02}:{:02}:00", 17 + minutes / 1440, minutes / 60 % 24, minutes % 60)
    };
    let parts = |spell: fn([usize; 3]) -> String| move |row| spell(clock(row));
    let of_old_day =
        |row: usize| if clock(row)[1..] == [0, 0] { at(row - 144.min(row)).replace("22:", "00:") } else { at(row) };
    for files in [
        wide("\"Date Time, GMT-04:00\",a,b", local),
        wide("time,a,b", |row| local(row) + " EDT"),
        wide("Year,DOY,HHMM,a,b", parts(|[day, hour, minute]| format!("2026,{},{}", day + 59, 100 * hour + minute))),
        wide("year,month,day,hour,minute,a,b", parts(|[day, hour, minute]| format!("2026,3,{day},{hour},{minute}"))),
        wide("logged,start,a,b", |row| format!("{},{}", if row < 3 { String::new() } else { at(row + 1) }, at(row))),
        wide("time,a,b", of_old_day),
        wide("Time (America/New_York),a,b", local),
        wide("Time (-04:00),a,b", local),
        wide("Time_EDT,a,b", local),
        wide("Time zone: UTC-04:00\ntime,a,b", local),
        wide("time,a,b\nUTC-4,m,bar", local),
        wide("time,tz,a,b", |row| local(row) + ",EDT"),
        wide("time,a,b", parts(|[day, hour, minute]| format!("Tue Mar {day} {hour:02}:{minute:02}:00 UTC 2026"))),
        wide("Jahr,Monat,Tag,Std,Min,a,b", parts(|[day, hour, minute]| format!("2026,3,{day},{hour},{minute}"))),
        wide("Y_RTM,D_RTM,HM_RTM,a,b", parts(|[day, hour, minute]| format!("2026,{},{hour}{minute:02}", day + 59))),
        wide("DATE,TIME,a,b", parts(|[day, hour, minute]| format!("202603{day},{hour}{minute:02}00"))),
        wide("Date,Hour,Minute,a,b", parts(|[day, hour, minute]| format!("2026-03-{day},{hour},{minute}"))),
    ] {
        assert_reads(files, &["a", "b"]);
    }
    wide("time,a,b", |row| local(row) + " CST").is_refused(&["--time-zone"]);

    let wincc = "VarName,TimeString,VarValue,Time_ms\na,2/10/2026 5:00:00 PM,3.5,46063708333.3\n";
    assert_eq!(Files::of(wincc).read().1.times[0].to_string(), "2026-02-10T17:00:00Z");
    Files::of("Date,Time,a\n2026-03-17,59:50.0,1.5\n2026-03-17,59:51.0,2.5\n").is_refused(&["column Time", "59:50.0"]);
}

#[test]
fn workbooks_and_parquet_may_hold_elapsed_times_or_those_of_int96() {
    let options = Options { time_zone: TimeZone::get("Asia/Tokyo").ok(), ..Options::default() };
    let read = |name| Files::of(fs::read(fixture(name)).unwrap()).with(options.clone()).read().1;
    let hours_from = |start: Time| Vec::from_iter((0..72).map(|hour| start + Duration::from_hours(hour)));
    assert_eq!(read("elapsed.xlsx").times, hours_from(Time::EPOCH));
    assert_eq!(read("elapsed.parquet").times, hours_from(Time::EPOCH));
    assert_eq!(read("int96.parquet").times, hours_from("2026-03-04T00:00:00Z".parse().unwrap()));
}

#[test]
fn rows_of_totals_under_the_table_are_skipped_but_not_within_it() {
    let line = |row| format!("{},{},{}", at(row), value(0, row), value(1, row));
    let (table, totals) = (lines("time,a,b", ROWS, line), "Total,912.5,3310.5\nAverage,2.5,8.5\n");
    assert_reads(Files::of(format!("{table}{totals}Rows:,400\n")), &["a", "b"]);
    Files::of(format!("{table}{totals}{}\n", line(ROWS))).is_refused(&["line 402", "time"]);
}

#[test]
fn flows_may_repeat_the_name_of_a_column() {
    let line = |row: usize| format!("flow {row},{},{row},20,20,{}", at(row / 3), ["DoS", "BENIGN"][(row % 4).min(1)]);
    let files = Files::of(lines("Flow ID, Timestamp, Bytes, Length, Length, Label", 240, line));
    let table = files.with(Options::default().as_records_if(true)).open().unwrap().table().unwrap();
    assert_eq!((table.labels.len(), table.labels.iter().filter(|&&label| label == Label::Attack).count()), (240, 60));
    assert_eq!(table.columns[4].name, "Length.1");
}

#[test]
fn a_model_needs_no_column_of_events_in_the_next_file() {
    let event = |row| format!("{},{},{}", at(row), value(0, row), if row == 390 { "Logged" } else { "" });
    let survey = Files::of(lines("time,level,End Of File", ROWS, event)).read().0;
    let next = Files::of(lines("time,level", 24, |row| format!("{},{}", at(row), value(0, row))));
    assert_eq!(next.open().unwrap().frames(&survey.signals, Some(survey.period)).unwrap().len(), 24);
}

#[test]
fn a_flag_that_changed_nothing_is_refused() {
    let line = |key: usize, row| format!("{},{},{},{}", ["A", "B"][key], at(row), value(key, row), value(2, row));
    let refusal = |options: Options| {
        let files = keyed("pump,time,p,q", 2, false, line).with(options.clone());
        let history = files.open().unwrap();
        history.survey().unwrap();
        history.refuse_unmatched_flags(&options)
    };
    let ignoring = |name: &str| Options { ignore: vec![name.into()], ..Options::default() };
    let excluding = |range: &str| Options { exclude: vec![range.parse().unwrap()], ..Options::default() };
    for options in [ignoring("q"), ignoring("B"), ignoring("B.q"), excluding("2026-03-18..2026-03-18")] {
        refusal(options).unwrap();
    }
    assert_says(refusal(ignoring("B.r")), &["--ignore", "B.r"]);
    assert_says(refusal(excluding("2025-03-18..2025-03-18")), &["--exclude"]);
}

#[test]
fn exports_that_overlap_are_merged() {
    let part =
        |from: usize, count| lines("time,a", count, |row| format!("{},{}", at(from + row), value(0, from + row)));
    assert_reads(Files::of(part(0, 200)).and("second.csv", part(150, 150)).and("third.csv", part(250, 150)), &["a"]);
}

#[test]
fn units_apostrophes_legends_footers_events_and_repeated_names_are_read() {
    let dressed = |row| format!("{},{} m,'{}", at(row), value(0, row), value(1, row));
    let files = Files::of(lines("time,a,a", ROWS, dressed) + "*** End of Report ***\n");
    assert_eq!(files.read().0.signals[0].about.unit, "m");
    assert_reads(files, &["a", "a.1"]);

    let event = |row| format!("{},{},{}", at(row), value(0, row), if row == 390 { "Logged" } else { "" });
    assert_reads(Files::of(lines("Point_1:,level\ntime,Point_1,Coupler", ROWS, event)), &["level"]);
}

#[test]
fn a_quality_of_zero_is_good_where_most_values_have_it() {
    let line = |row| format!("a,{},{},{}", at(row), value(0, row), u8::from(row == 5));
    let frames = Files::of(lines("tag,time,value,quality", ROWS, line)).read().1;
    assert_eq!(Vec::from_iter((0..ROWS).filter(|&row| frames.values[row].is_nan())), [5]);
}

#[test]
fn a_quality_is_known_by_its_codes_in_long_files_and_wide_ones() {
    for [good, bad] in [["192", "0"], ["0xC0", "0x00"], ["Good", "Bad"]] {
        let cells = |row| format!("{},{},{}", at(row), value(0, row), if row == 5 { bad } else { good });
        let long = lines("tag,time,value,integrity", ROWS, |row| format!("a,{}", cells(row)));
        for text in [long, lines("time,a,a Q", ROWS, cells)] {
            let frames = Files::of(text).read().1;
            assert_eq!(Vec::from_iter((0..frames.values.len()).filter(|&at| frames.values[at].is_nan())), [5]);
        }
    }
}

#[test]
fn one_odd_cell_leaves_a_switch_a_switch() {
    for [off, on, odd] in [["0", "1", "255"], ["Off", "On", "???"]] {
        let line = |row: usize| format!("{},{}", at(row), if row == 61 { odd } else { [off, on][row / 9 % 2] });
        let signal = Files::of(lines("time,pump", ROWS, line)).read().0.signals.remove(0);
        assert_eq!((signal.kind, signal.max), (Kind::Switch, 1.0), "{odd}");
    }
}

#[test]
fn words_for_normal_and_attack_make_a_label_or_at_least_a_warning() {
    let from = |onset| {
        let line = |row| format!("{},{},{}", at(row), value(0, row), if row < onset { "Natural" } else { "Attack" });
        Files::of(lines("time,a,Zustand", ROWS, line))
    };
    assert_eq!(from(100).read().0.attacks, Some(300));
    let late = from(390);
    let history = late.open().unwrap();
    history.survey().unwrap();
    assert!(history.notes().iter().any(|(_, note)| note.contains("--label Zustand")));
}

#[test]
fn one_odd_cell_does_not_change_what_a_column_is() {
    for odd in ["0", "999999", "40118.9", "Ice", "[-11059] No Good Data"] {
        let line =
            |row: usize| format!("{},{}", at(row), if row == 61 { odd.into() } else { (40000 + 2 * row).to_string() });
        let signal = Files::of(lines("time,total", ROWS, line)).read().0.signals.remove(0);
        assert_eq!((signal.kind, signal.min, signal.max), (Kind::Counter, 2.0, 2.0), "{odd}");
    }
}

#[test]
fn a_label_with_a_long_name_is_no_signal_and_a_flag_for_none_is_an_error() {
    let options = Options { normal_labels: vec!["1".into()], ..Options::default() };
    let file = |name: &str| {
        let line = |row| format!("{},{},{}", at(row), value(0, row), if row < 4 { -1 } else { 1 });
        Files::of(lines(&format!("time,a,{name}"), ROWS, line)).with(options.clone())
    };
    assert_eq!(file("\"Attack LABLE (1:No Attack, -1:Attack)\"").read().0.attacks, Some(4));
    assert_says(file("verdict").open(), &["--normal-labels", "--label"]);
}

#[test]
fn rows_with_no_value_are_reported_as_an_outage() {
    let line = |row| {
        if row < ROWS - 30 {
            format!("{},{},{}", at(row), value(0, row), value(1, row))
        } else {
            format!("{},,", at(row))
        }
    };
    let history = Files::of(lines("time,a,b", ROWS, line));
    let history = history.open().unwrap();
    history.survey().unwrap();
    assert!(matches!(&history.notes()[..], [(_, note)] if note.contains("30 rows with a time and no value")));
}

#[test]
fn what_to_look_at_is_listed() {
    let line = |row: usize| {
        let (level, odd) = (value(0, row), if row == 9 { -9999.0 } else { value(1, row) });
        let rare = if row.is_multiple_of(3) { value(2, row).to_string() } else { "NaN".into() };
        format!("{},{level},{level},4.5,{},{odd},{rare}", at(row), value(3, row.min(300)))
    };
    let files = Files::of(lines("time,sound,copy,dead,stuck,odd,rare", ROWS, line));
    let concerns = files.read().0.concerns;
    let found = Vec::from_iter(concerns.iter().map(|concern| format!("{} {}", concern.signal, concern.kind)));
    assert_eq!(found, ["copy duplicate", "dead dead", "stuck frozen", "odd placeholder", "rare missing"]);
}
