//! The judge and its alarms, on outputs that are written by hand.

use std::sync::Arc;
use std::time::Duration;

use levee_shared::*;

const OFF_DELAY: u32 = 3;

/// Two signals, each with a check whose output is the signal itself, and whose band is from -1 to 1.
fn judge() -> Judge {
    let rule = Cusum {
        bands: [Band { centre: 0.0, edges: [-1.0, 1.0], gains: [1.0; 2] }; 2],
        threshold: 1.5,
        outlier_limit: 50.0,
        outlier_step: 10.0,
        usual: 0.0,
        smoothing: 0.0,
        ewma_limit: 1.0,
        drift: Drift::default(),
    };
    let check = |signal| Check {
        form: Form::Range,
        target: Some(signal),
        support: vec![Tap::now(signal)],
        evidence: Evidence::Cumulative(rule),
        patience: Some(40),
        ..Check::over_all(1, 1.0)
    };
    let signals = ["level", "flow"].map(|name| Signal::new(name, Kind::Analog, -1.0, 1.0)).into();
    let mut manifest = Manifest::new("test", signals, Some(Duration::from_secs(1)), vec![check(0), check(1)]);
    manifest.alarm = AlarmRule { off_delay: OFF_DELAY, coincidence: 1, settling: 1, ..AlarmRule::default() };
    Judge::new(Arc::new(manifest))
}

fn run(judge: &mut Judge, first: usize, rows: impl IntoIterator<Item = [f32; 2]>) -> Vec<Verdict> {
    let step = |(second, values): (usize, [f32; 2])| {
        let frame = Frame { time: Time::EPOCH + Duration::from_secs(second as u64), values: &values, skipped: 0 };
        judge.step(&frame, &values, Outputs { checks: &values, expected: &[] })
    };
    (first..).zip(rows).map(step).collect()
}

#[test]
fn an_alarm_ends_where_the_certificate_counts_on_it_ending() {
    let verdicts = run(&mut judge(), 0, (0..40).map(|frame| [if (5..9).contains(&frame) { 2.0 } else { 0.0 }, 0.0]));
    let failing = Vec::from_iter((0..40).filter(|&frame| verdicts[frame].score.is_some_and(fails)));
    let alarmed = Vec::from_iter((0..40).filter(|&frame| verdicts[frame].alarm));
    assert_eq!(failing[0], 6, "one frame of this size is not enough");
    assert_eq!(alarmed, Vec::from_iter(6..end_of_alarm(failing[failing.len() - 1], OFF_DELAY)));
}

#[test]
fn a_missing_value_masks_only_its_own_check_and_nothing_to_judge_is_not_normal() {
    let verdicts = run(&mut judge(), 0, [[f32::NAN; 2], [f32::NAN, 100.0]]);
    assert_eq!(verdicts[0].score, None);
    assert!(verdicts[1].alarm && verdicts[1].masked == 1);
}

#[test]
fn a_second_cause_has_its_own_alarm_and_a_lasting_one_goes_standing() {
    let mut judge = judge();
    run(&mut judge, 0, [[0.0; 2]; 100]);
    run(&mut judge, 100, (0..20).map(|frame| [5.0, if frame < 15 { 0.0 } else { 5.0 }]));
    assert_eq!(Vec::from_iter(judge.alarms().flat_map(Alarm::causes)), [0, 1]);
    let verdicts = run(&mut judge, 120, [[5.0; 2]; 80]);
    assert!(!verdicts[79].alarm && judge.alarms().filter(|alarm| alarm.is_open() && alarm.is_standing).count() == 2);
    assert!(run(&mut judge, 200, [[40.0, 5.0]; 4])[3].alarm, "a further change alarms again");
}
