//! A plant that changes: one command by the operator, or one retraining, and it is quiet again and not blind.

mod operator;

use std::sync::LazyLock;

use levee_agent::decisions::{Outage, Subject};
use levee_history::{Frames, History, Label, Options};
use levee_shared::Change::Cleared;
use levee_tests::{Folder, Table, data, with_faults};
use levee_trainer::config::Config;
use levee_trainer::plant::{Change, FRAMES_PER_DAY, Simulation, simulate, simulate_changing};
use levee_trainer::training;
use operator::Operator;

const HISTORY_DAYS: u32 = 56;
/// A Saturday. The operator comes on the Monday after, and the attacks begin five weeks in.
const CHANGE_DAY: usize = 5;
const DECISION_DAY: usize = 7;
const ATTACKS_DAY: usize = 35;

static MODEL: LazyLock<Vec<u8>> = LazyLock::new(|| train(&simulate(0, HISTORY_DAYS, false)).0);

fn train(history: &Simulation) -> (Vec<u8>, String) {
    let trained = training::train(&history.training_set(), &Config::default()).unwrap();
    (trained.file.to_bytes().unwrap(), trained.summary.join("\n"))
}

/// Watches from `day` on, and asserts that it is quiet until the attacks and catches each of them.
fn assert_quiet_and_not_blind(
    operator: &mut Operator,
    plant: &Simulation,
    day: usize,
    change: Change,
    most_alarms: usize,
) {
    (operator.in_alarm.len()..plant.frames.len()).for_each(|frame| operator.watch(plant.frames.frame(frame)));
    let calm = day * FRAMES_PER_DAY..ATTACKS_DAY * FRAMES_PER_DAY;
    let in_alarm = operator.in_alarm[calm.clone()].iter().filter(|&&is| is).count() as f64 / calm.len() as f64;
    let alarms: usize = operator.raised[..calm.end].iter().sum();
    let caught =
        plant.attacks.iter().filter(|attack| operator.raised[attack.frames.clone()].iter().any(|&count| count > 0));
    let caught = caught.count();
    println!(
        "{change:?}: {alarms} alarms, then {:.2}% of the time in alarm, and {caught} attacks caught",
        100.0 * in_alarm
    );
    let reasons: Vec<_> = operator.alarms().map(|alarm| format!("{} {}", alarm.time, alarm.reason)).collect();
    assert!(alarms <= most_alarms && in_alarm <= 0.01 && caught == 4, "{change:?}: {reasons:#?}");
}

fn service(change: Change) -> Simulation {
    simulate_changing(1, ATTACKS_DAY as u32 + 12, Some(ATTACKS_DAY), Some((change, CHANGE_DAY)))
}

/// What has been raised by the Monday morning is accepted in one command.
fn accepting(change: Change, most_alarms: usize) {
    let (plant, mut operator) = (service(change), Operator::new(&MODEL));
    (0..DECISION_DAY * FRAMES_PER_DAY + FRAMES_PER_DAY / 3).for_each(|frame| operator.watch(plant.frames.frame(frame)));
    let ids: Vec<_> = operator.alarms().map(|alarm| alarm.id.clone()).collect();
    assert!(!ids.is_empty(), "{change:?} raised no alarm");
    ids.iter().for_each(|id| operator.accept(id));
    assert_quiet_and_not_blind(&mut operator, &plant, DECISION_DAY + 1, change, most_alarms);
}

#[test]
fn a_weekend_shutdown_is_maintenance() {
    let (plant, mut operator) = (service(Change::WeekendShutdown), Operator::new(&MODEL));
    for frame in 0..plant.frames.len() {
        let (since, hour_of_week) = (plant.frames.times[frame], frame % (7 * FRAMES_PER_DAY) * 24 / FRAMES_PER_DAY);
        // From Saturday until an hour after the start on Monday.
        let is_out = !(1..5 * 24).contains(&hour_of_week) && frame < ATTACKS_DAY * FRAMES_PER_DAY + 4;
        operator.detector.set_outages(
            is_out.then_some(Outage { subject: Subject::Plant, since, until: since }).into_iter().collect(),
        );
        operator.watch(plant.frames.frame(frame));
    }
    assert_quiet_and_not_blind(&mut operator, &plant, 1, Change::WeekendShutdown, 2);
}

fn retraining(change: Change) {
    let (model, summary) = train(&simulate_changing(0, HISTORY_DAYS, None, Some((change, HISTORY_DAYS as usize - 5))));
    println!("{}", summary.split("\n\n").next().unwrap());
    assert!(summary.contains("Learnt as the new normal") && summary.contains("--exclude"));
    let plant = simulate_changing(1, ATTACKS_DAY as u32 + 12, Some(ATTACKS_DAY), Some((change, 0)));
    assert_quiet_and_not_blind(&mut Operator::new(&model), &plant, 1, change, 2);
}

macro_rules! changes {
    ($($module:ident $change:ident $most_alarms:literal)*) => {$(
        mod $module {
            #[test]
            fn is_accepted() {
                super::accepting(super::Change::$change, $most_alarms);
            }

            #[test]
            fn is_learnt_by_retraining() {
                super::retraining(super::Change::$change);
            }
        }
    )*};
}

changes! {
    a_recalibration Recalibration 2
    a_duty_swap DutySwap 3
    a_new_set_point NewSetPoint 2
}

/// The false alarms that are raised, and the faults that raise an alarm. Each false one is accepted as it clears or stands.
fn watch(model: &[u8], frames: &Frames, is_accepting: bool) -> [usize; 2] {
    let (mut operator, faults) = (Operator::new(model), frames.episodes());
    let near_fault = |frame: usize| frames.labels[frame.saturating_sub(3)..=frame].contains(&Label::Attack);
    let (mut false_ones, mut seen) = (Vec::new(), 0);
    for frame in 0..frames.len() {
        operator.watch(frames.frame(frame));
        let unseen = operator.events[seen..].to_vec();
        for event in unseen {
            if operator.alarms().last() == Some(&event) && !near_fault(frame) {
                false_ones.push(event.id.clone());
            }
            // No operator accepts an alarm during which a fault was put in.
            let is_clean = faults.iter().all(|fault| frames.times[fault.end - 1] < event.onset || frame < fault.start);
            let is_due = (event.state == Cleared || event.standing) && !operator.detector.has_accepted(&event.id);
            if is_accepting && is_due && is_clean && false_ones.contains(&event.id) {
                operator.accept(&event.id);
            }
        }
        seen = operator.events.len();
    }
    let is_caught =
        |fault: &&std::ops::Range<usize>| operator.raised[fault.start..fault.end + 3].iter().any(|&count| count > 0);
    [false_ones.len(), faults.iter().filter(is_caught).count()]
}

#[test]
#[ignore = "needs LEVEE_DATA"]
fn accepting_each_false_alarm_leaves_fewer_and_blinds_nothing() {
    let mut totals = [0; 4];
    for plant in ["flotation", "oil-well", "sewage-works", "water-districts", "water-station"] {
        let [history, test] = ["train", "test"].map(|name| data(&format!("plants/{plant}/{name}.csv.gz")));
        let folder = Folder::default();
        folder.levee(["train", &history, "-o", "plant.onnx"]).succeeds();
        folder.write("faulty.csv", with_faults(Table::read_gzip(&test), &Table::read_gzip(&history)).text());
        let model = folder.bytes("plant.onnx");
        let manifest = operator::scorer(&model).model().manifest().clone();
        let [plain, faulty] = [test.into(), folder.path("faulty.csv")].map(|path| {
            History::open(&[path], &Options::default()).unwrap().frames(&manifest.signals, manifest.period).unwrap()
        });
        let [before, after] = [false, true].map(|is_accepting| watch(&model, &plain, is_accepting)[0]);
        let [caught, still_caught] = [false, true].map(|is_accepting| watch(&model, &faulty, is_accepting)[1]);
        println!("{plant}: false alarms {before} -> {after}, faults caught {caught} -> {still_caught}");
        totals.iter_mut().zip([before, after, caught, still_caught]).for_each(|(total, count)| *total += count);
    }
    let [before, after, caught, still_caught] = totals;
    assert!(5 * after <= 4 * before && still_caught >= caught, "{totals:?}");
}
