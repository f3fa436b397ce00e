use std::ops::Range;
use std::time::Duration;

use levee_history::{Frames, Label};
use levee_onnx::Model;
use levee_shared::{Frame, Kind, Signal, Time};
use rand_distr::StandardNormal;

use super::*;
use crate::config::Config;
use crate::training::train;
use crate::{plant, scoring};

const LEVEL: usize = 0;
const PUMP: usize = 1;
const PRESSURE: usize = 2;
const SPARE: usize = 3;
const TEMPERATURE: usize = 4;

/// A tank that a pump fills from 1 m to 4 m, a pressure below it, an idle spare pump, and a drifting temperature.
fn tank(frames: usize, seed: u64) -> TrainingSet {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut noise = |deviation: f32| deviation * rng.sample::<f32, _>(StandardNormal);
    let (mut history, mut level, mut pump, mut temperature) = (Frames::new(5), 2.0, 0.0, 20.0);
    for hour in 0..frames {
        level += 0.5 * pump - 0.2 + noise(0.03);
        if !(1.0..=4.0).contains(&level) {
            pump = f32::from(level < 1.0);
        }
        temperature += noise(0.05);
        let values =
            [level + noise(0.01), pump, 30.0 + level + 2.0 * pump * level.sqrt() + noise(0.02), 0.0, temperature];
        let time = Time::EPOCH + Duration::from_hours(hour as u64);
        history
            .push(&Frame { time, values: &values, skipped: if hour == 0 { Frame::RESTART } else { 0 } }, Label::Normal);
    }
    let kind = |name: &str| if matches!(name, "pump" | "spare") { Kind::Switch } else { Kind::Analog };
    let names = ["level", "pump", "pressure", "spare", "temperature"];
    let signals = names.map(|name| Signal::new(name, kind(name), 0.0, 1.0)).into();
    TrainingSet { signals, period: Some(Duration::from_hours(1)), frames: history, ..TrainingSet::default() }
}

fn shift(frames: &mut Frames, signal: usize, rows: Range<usize>, by: f32) {
    rows.for_each(|row| frames.row_mut(row)[signal] += by);
}

fn alarms(trained: &Trained, frames: &Frames) -> Vec<usize> {
    let run = scoring::judge(&Model::new(&trained.file).unwrap(), frames).unwrap();
    (0..frames.len()).filter(|&frame| run.alarms[frame]).collect()
}

#[test]
fn a_fault_in_any_signal_alarms_soon_and_normal_running_does_not() {
    let trained = train(&tank(4_000, 1), &Config::default()).unwrap();
    assert_eq!(alarms(&trained, &tank(2_000, 2).frames), [0usize; 0]);
    for (signal, by) in [(LEVEL, 0.3), (PUMP, 0.6), (PRESSURE, -0.4), (SPARE, 1.0), (LEVEL, 1e15)] {
        let mut frames = tank(300, 2).frames;
        shift(&mut frames, signal, 100..150, by);
        let alarms = alarms(&trained, &frames);
        assert!(alarms.len() > 44 && alarms.iter().all(|frame| (100..160).contains(frame)), "{signal}: {alarms:?}");
    }
}

#[test]
fn an_unlabelled_incident_is_set_aside_and_not_learnt() {
    let mut history = tank(4_000, 1);
    shift(&mut history.frames, PRESSURE, 2_400..2_720, 1.0);
    let trained = train(&history, &Config::default()).unwrap();
    assert!(
        trained.summary.iter().any(|line| line.starts_with("Set aside as an incident: 1970-04-10")),
        "{:#?}",
        trained.summary
    );
    assert!(alarms(&trained, &history.frames).starts_with(&Vec::from_iter(2_401..2_450)));
}

#[test]
fn a_moderate_incident_that_lasts_is_set_aside_too() {
    let mut history = tank(4_000, 1);
    shift(&mut history.frames, PRESSURE, 2_400..2_500, 0.12);
    let summary = train(&history, &Config::default()).unwrap().summary.join("\n");
    assert!(summary.contains("Set aside as an incident: 1970-04-1"), "{summary}");
}

#[test]
fn a_gap_or_a_placeholder_value_does_not_blunt_the_checks() {
    let mut history = tank(4_000, 1);
    history.frames = history.frames.select((0..4_000).filter(|row| row % 200 > 6));
    history.frames.row_mut(77)[PRESSURE] = -9_999.0;
    let mut frames = tank(300, 2).frames;
    shift(&mut frames, LEVEL, 100..150, 0.3);
    assert!(alarms(&train(&history, &Config::default()).unwrap(), &frames).len() > 44);
}

#[test]
fn a_value_never_seen_alarms_at_once_and_a_broken_relation_in_its_second_frame() {
    let trained = train(&tank(4_000, 1), &Config::default()).unwrap();
    let calm = tank(300, 2).frames;
    let start = (100..).find(|&row| (2.0..3.0).contains(&calm.row(row)[LEVEL])).unwrap();
    for (signal, by, delay) in [(SPARE, 1.0, 0), (PRESSURE, 0.8, 1)] {
        let mut frames = calm.clone();
        shift(&mut frames, signal, start..start + 20, by);
        assert_eq!(alarms(&trained, &frames).first(), Some(&(start + delay)));
    }
}

#[test]
fn a_sensor_that_drifts_all_through_a_short_history_may_go_on_drifting() {
    let drifting = |frames, seed| {
        let mut set = tank(frames, seed);
        (0..frames).for_each(|row| set.frames.row_mut(row)[TEMPERATURE] += 0.02 * row as f32);
        set
    };
    let trained = train(&drifting(400, 1), &Config::default()).unwrap();
    assert_eq!(alarms(&trained, &drifting(1_600, 1).frames), [0usize; 0]);
}

#[test]
fn drills_add_checks_that_leave_an_attacker_fewer_faults_to_hide() {
    let history = plant::simulate(1, 40, false).training_set();
    let [before, after] = [0, 3].map(|drills| {
        let mut config = Config::default();
        (config.consistency.depth, config.consistency.steps, config.consistency.drills) = (1, 0, drills);
        let (file, signals) = (train(&history, &config).unwrap().file, Vec::from_iter(0..history.signals.len()));
        let fresh = plant::simulate(2, 10, false).frames;
        let outcomes = drill::drill(&file, &fresh, &signals, &mut rng(7, 0)).unwrap();
        outcomes.iter().map(|fault| fault.as_ref().map_or(9, |fault| fault.signals.len())).sum::<usize>()
    });
    assert!(after > before, "the attacker needs {after} signals in all, and needed {before}");
}

#[test]
fn a_short_history_says_so_and_a_tiny_one_is_refused() {
    let summary = train(&tank(300, 1), &Config::default()).unwrap().summary.join("\n");
    assert!(summary.contains("too short to tell"), "{summary}");
    assert!(train(&tank(50, 1), &Config::default()).unwrap_err().to_string().contains("at least 100"));
}

#[test]
fn sixteen_placeholders_do_not_blind_a_signal() {
    let mut history = tank(5_376, 1);
    (0..16).for_each(|cell| history.frames.row_mut(100 + 300 * cell)[TEMPERATURE] = -9_999.0);
    let trained = train(&history, &Config::default()).unwrap();
    assert!(trained.summary.contains(&"Left out as absurd: 16 of the values of temperature.".to_owned()));
    let mut frames = tank(300, 2).frames;
    shift(&mut frames, TEMPERATURE, 100..130, 20.0);
    assert!(alarms(&trained, &frames).len() > 24);
}

#[test]
fn tags_that_never_overlap_in_the_history_raise_nothing_when_they_do() {
    let mut history = tank(4_000, 1);
    (0..4_000).for_each(|row| history.frames.row_mut(row)[if row < 2_000 { LEVEL } else { PRESSURE }] = f32::NAN);
    assert_eq!(alarms(&train(&history, &Config::default()).unwrap(), &tank(500, 2).frames), [0usize; 0]);
}

#[test]
fn a_standby_pump_that_has_run_twice_is_learnt() {
    let running = |frames, seed, runs: &[Range<usize>]| {
        let mut set = tank(frames, seed);
        for rows in runs {
            shift(&mut set.frames, SPARE, rows.clone(), 1.0);
            shift(&mut set.frames, PRESSURE, rows.clone(), 3.0);
        }
        set
    };
    let trained = train(&running(4_000, 1, &[900..940, 2_900..2_940]), &Config::default()).unwrap();
    assert!(!trained.summary.iter().any(|line| line.starts_with("Set aside")), "{:#?}", trained.summary);
    assert_eq!(alarms(&trained, &running(400, 2, &[100..140, 300..330]).frames), [0usize; 0]);
}
