//! Dates, zones, gaps and the ends of files.

use jiff::tz::TimeZone;
use levee_history::{DateOrder, Label, Options};
use levee_shared::Frame;

use crate::{Files, at, column, lines};

const RESTART: u32 = Frame::RESTART;

fn first_time(files: &Files) -> String {
    files.read().1.times[0].to_string()
}

#[test]
fn the_order_of_a_date_is_settled_by_the_rows_around_it() {
    for (rows, first) in [
        ("03/04/26 23,1\n04/04/26 00,2", "2026-04-03T23:00:00Z"),
        ("03/04/26 23,1\n03/05/26 00,2", "2026-03-04T23:00:00Z"),
        ("26/03/04 23,1\n26/03/05 00,2", "2026-03-04T23:00:00Z"),
        ("03/04/26,1\n03/13/26,2", "2026-03-04T00:00:00Z"),
    ] {
        assert_eq!(first_time(&Files::of(format!("time,level\n{rows}"))), first);
    }
}

#[test]
fn a_date_that_nothing_settles_needs_a_flag_or_another_file() {
    let one_day = || Files::of("time,level\n03/04/26 10,1\n03/04/26 11,2");
    one_day().is_refused(&["history.csv", "line 2", "03/04/26", "--date-order"]);
    let told = one_day().with(Options { date_order: Some(DateOrder::Mdy), ..Options::default() });
    assert_eq!(first_time(&told), "2026-03-04T10:00:00Z");
    assert_eq!(first_time(&one_day().and("later.csv", "time,level\n13/04/26 10,3")), "2026-04-03T10:00:00Z");
    assert_eq!(one_day().open().unwrap().table().unwrap().labels.len(), 2, "independent rows need no dates");
}

#[test]
fn the_repeated_hour_of_autumn_needs_a_zone_and_then_has_no_gap() {
    let clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"];
    let in_order = lines("time,level", 6, |row| format!("2026-10-25 {},{row}.5", clocks[row]));
    let reversed = lines("time,level", 6, |row| format!("2026-10-25 {},{}.5", clocks[5 - row], 5 - row));
    Files::of(&in_order).is_refused(&["line 5", "--time-zone"]);
    for text in [in_order, reversed] {
        let (_, frames) = Files::of(text)
            .with(Options { time_zone: TimeZone::get("Europe/Berlin").ok(), ..Options::default() })
            .read();
        assert_eq!(column(&frames, 0), "0.5 1.5 2.5 3.5 4.5 5.5");
        assert_eq!((frames.times[0].to_string().as_str(), &frames.skipped[1..]), ("2026-10-24T23:30:00Z", &[0; 5][..]));
    }
}

#[test]
fn numbers_and_clocks_are_times_too() {
    for (name, times, seconds, first) in [
        ("Date", ["46085.5", "46085.5416666667", "46085.5833333333"], 3600, "2026-03-04T12:00:00Z"),
        ("Time (min)", ["0", "3", "6"], 180, "1970-01-01T00:00:00Z"),
        ("ts", ["20260304120000", "20260304120100", "20260304120200"], 60, "2026-03-04T12:00:00Z"),
        ("Sample time", ["1767225600", "1767225605", "1767225610"], 5, "2026-01-01T00:00:00Z"),
        ("clock", ["23:59:50", "00:00:00", "00:00:10"], 10, "1970-01-01T23:59:50Z"),
    ] {
        let files = Files::of(lines(&format!("{name},level"), 3, |row| format!("{},{row}.5", times[row])));
        assert_eq!((files.read().0.period.as_secs(), first_time(&files).as_str()), (seconds, first));
    }
}

#[test]
fn jittered_stamps_give_a_round_period_and_a_frame_each() {
    let stamp = |row: usize| 1_767_225_600_000 + row * 10_000 + row * 7919 % 300;
    let (survey, frames) = Files::of(lines("timestamp,level", 200, |row| format!("{},{}", stamp(row), row % 7))).read();
    assert_eq!((survey.period.as_millis(), survey.gaps, survey.signals[0].hold, frames.len()), (10_000, 0, None, 200));
}

#[test]
fn gaps_and_the_ends_of_files_are_never_steps() {
    let file = |seconds: &[usize]| {
        lines("time,level", seconds.len(), |row| format!("{},{}.5", at(seconds[row]), seconds[row]))
    };
    let (survey, frames) = Files::of(file(&[0, 1, 2, 6, 7])).and("a.csv", file(&[8, 9])).read();
    assert_eq!((survey.gaps, frames.skipped), (1, vec![RESTART, 0, 0, 3, 0, RESTART, 0]));
}

#[test]
fn files_without_times_never_run_into_each_other() {
    let (survey, frames) = Files::of("1.5 2.5\n1.6 2.6\n").and("the_next_one.dat", "1.7 2.7\n1.8 2.8\n").read();
    assert_eq!((survey.signals[1].name.as_str(), column(&frames, 0).as_str()), ("column_2", "1.5 1.6 1.7 1.8"));
    assert_eq!((frames.times[3].micros(), frames.skipped), (3_000_000, vec![RESTART, 0, RESTART, 0]));
}

#[test]
fn an_excluded_range_leaves_no_frame_no_step_and_no_mark_on_the_range() {
    let text = lines("time,level", 6, |row| format!("{},{}", at(row), ["2", "3", "900", "broken", "4", "2"][row]));
    let exclude = vec![format!("{}..{}", at(2), at(3)).parse().unwrap()];
    let (survey, frames) = Files::of(text).with(Options { exclude, ..Options::default() }).read();
    assert_eq!((survey.signals[0].max, column(&frames, 0).as_str()), (4.0, "2 3 4 2"));
    assert_eq!(frames.skipped, [RESTART, 0, RESTART, 0]);
}

#[test]
fn a_file_of_intervals_labels_frames_with_both_ends_included() {
    let files = Files::of(lines("time,level", 6, |row| format!("{},{}", at(row), row % 3)))
        .and("attacks.csv", format!("id;start;end\n1;{};{}\n", at(2), at(4)));
    let labels = Some(files.path("attacks.csv"));
    let (_, frames) = files.with(Options { labels, ..Options::default() }).read();
    assert_eq!((frames.episodes().pop(), frames.labels[5]), (Some(2..5), Label::Normal));
}
