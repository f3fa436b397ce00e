use std::path::PathBuf;
use std::{env, fs};

use jiff::civil;
use jiff::tz::Offset;
use levee_shared::{Frame, Time};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn labelled(labels: impl IntoIterator<Item = Label>) -> Frames {
    let mut frames = Frames::new(0);
    labels.into_iter().for_each(|label| frames.push(&Frame { time: Time::EPOCH, values: &[], skipped: 0 }, label));
    frames
}

/// One character per frame: `#` is an attack or an alarm, and `?` is unknown or unjudged.
fn measure(labels: &str, alarms: &str) -> Metrics {
    let label = |mark| match mark {
        '#' => Label::Attack,
        '?' => Label::Unknown,
        _ => Label::Normal,
    };
    let mut run = Run::from_alarms(alarms.chars().map(|mark| mark == '#'));
    alarms.match_indices('?').for_each(|(frame, _)| run.scores[frame] = None);
    Metrics::measure(&labelled(labels.chars().map(label)), &run)
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 5e-4, "{found} is not {expected}");
}

#[test]
fn one_alarmed_frame_earns_one_frame_and_not_the_whole_attack() {
    let metrics = measure("..####..", "...#...#");
    let counts = metrics.counts;
    assert_eq!((counts.precision(), counts.recall(), counts.accuracy()), (0.5, 0.25, 0.5));
    assert_near(counts.macro_f1(), (1.0 / 3.0 + 0.6) / 2.0);
    assert_eq!(metrics.s(), (0.75 + 0.5) / 2.0);
    assert_near(metrics.false_alarms_per_day(HOUR), 6.0);
}

#[test]
fn the_strict_score_gives_nothing_for_an_alarm_that_was_already_open() {
    let metrics = measure("....####", "...##.##");
    assert_eq!((metrics.episodes[0].delay, metrics.episodes[0].strict_delay), (Some(0), Some(2)));
    assert_eq!((metrics.s(), metrics.strict_s()), (0.875, 0.5625));
    let always = measure("....####", "########");
    assert_eq!((always.s(), always.strict_s()), (0.75, 0.0));
}

#[test]
fn unknown_labels_and_unjudged_frames_are_never_normal() {
    let metrics = measure("???...##", ".#.?..?#");
    assert_eq!((metrics.unlabelled, metrics.unjudged, metrics.false_alarms.len()), (3, 2, 0));
    let counts = Confusion { true_positives: 1, false_positives: 0, true_negatives: 2, false_negatives: 1 };
    assert_eq!((metrics.counts, metrics.etapr.precision), (counts, 1.0));
}

#[test]
fn etapr_weighs_alarms_by_the_root_of_their_length() {
    let etapr = Etapr::measure(&[10..20, 40..50], &[9..13, 60..69]);
    assert_near(etapr.recall, (1.0 + 0.3) / 2.0 / 2.0);
    assert_near(etapr.precision, 2.0 * (1.0 + 0.75) / 2.0 / (2.0 + 3.0));
}

#[test]
fn etapr_drops_an_alarm_that_only_a_barely_covered_attack_made_correct() {
    assert_eq!(Etapr::measure(&[0..4, 10..110], &[0..14, 200..201]), Etapr::default());
}

/// The teams spell `dd/mm/yy HH` in several ways.
fn hour(text: &str) -> Time {
    let parts: Vec<i16> = text.trim().split(['/', '-', ' ']).map(|part| part.parse().unwrap()).collect();
    let time = civil::date(2000 + parts[2] % 100, parts[1] as i8, parts[0] as i8).at(parts[3] as i8, 0, 0, 0);
    Offset::UTC.to_timestamp(time).unwrap().into()
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn every_batadal_entry_gets_its_published_score() {
    let folder = PathBuf::from(env::var_os("LEVEE_DATA").expect("LEVEE_DATA names the data folder")).join("batadal");
    let rows = |file: &str| -> Vec<Vec<String>> {
        let text = String::from_utf8_lossy(&fs::read(folder.join(file)).unwrap()).into_owned();
        let lines = text.lines().filter(|line| line.starts_with(|first: char| first.is_ascii_digit()));
        lines.map(|line| line.split(',').map(String::from).collect()).collect()
    };
    let test_set = rows("labelled/test_dataset.csv");
    let is_attack = |row: &[String]| row.last().unwrap().trim().parse() == Ok(1.0);
    let frames = labelled(test_set.iter().map(|row| if is_attack(row) { Label::Attack } else { Label::Normal }));
    assert_near(Metrics::always_alarm(&frames).counts.f1(), 0.326);
    for (team, published) in [
        ("Housh_and_Ohar", 0.970),
        ("Abokifa_et_al", 0.949),
        ("Giacomoni_et_al", 0.927),
        ("Brentan_et_al", 0.894),
        ("Chandy_et_al", 0.802),
        ("Pasha_et_al", 0.773),
        ("Aghashahi_et_al", 0.534),
    ] {
        let spans: Vec<_> =
            rows(&format!("entries/{team}.csv")).iter().map(|row| hour(&row[1])..=hour(&row[2])).collect();
        let alarms = test_set.iter().map(|row| spans.iter().any(|span| span.contains(&hour(&row[0]))));
        assert_near(Metrics::measure(&frames, &Run::from_alarms(alarms)).s(), published);
    }
}
