//! The same readings give the same alarms, however they travel.

mod gateway;
mod journey;

use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use gateway::Gateway;
use journey::{Journey, Recording, Source, Step};
use levee_agent::detector::SharedModel;
use levee_agent::payload::Format;
use levee_onnx::Model;
use levee_protocol::event::State;
use levee_shared::Change;
use levee_tests::{Agent, Folder, Mosquitto, Subscriber, Table};
use serde_json::Value;

const START: i64 = 1_767_225_600;
const PROMPT: Source = Source { batch: 1, phase: 0, offset: Some(0), delay: 0 };

/// The built-in plant's history, with a row a second. The models have not seen its last 600 rows.
static PLANT: LazyLock<(Table, [Vec<u8>; 2])> = LazyLock::new(|| {
    let folder = Folder::with_plant();
    let history = Table::parse(&folder.read("history.csv"));
    let (split, end) = (history.row_count() - 600, history.row_count());
    let train = |rows: Range<usize>| {
        folder.write("seconds.csv", stamped(history.part(rows), START - 86_400).text());
        folder.levee(["train", "seconds.csv", "-o", "plant.onnx"]).succeeds();
        folder.bytes("plant.onnx")
    };
    (history.part(split..end), [0..split, 100..split].map(train))
});

fn stamped(mut table: Table, start: i64) -> Table {
    table.change("time", 0..table.row_count(), |row, _| (start + row as i64) as f64);
    table
}

fn recording(rows: usize, start: i64, faults: &[(&str, Range<usize>, f64)]) -> Recording {
    let mut table = stamped(PLANT.0.part(0..rows), start);
    faults.iter().for_each(|(name, rows, shift)| table.change(name, rows.clone(), |_, value| value + shift));
    Recording { table, start }
}

fn scorer(which: usize) -> Rc<SharedModel> {
    Rc::new(SharedModel::new(Model::from_bytes(&PLANT.1[which]).unwrap()).unwrap())
}

fn folder() -> Folder {
    let folder = Folder::default();
    folder.write("plant.onnx", &PLANT.1[0]);
    folder
}

/// All of an event that does not depend on who made it.
fn gist(event: &Value) -> String {
    ["kind", "state", "time", "onset", "sequence", "standing", "reason"].map(|key| event[key].to_string()).join(" ")
}

fn expected(folder: &Folder, recording: &Recording, outage: &Range<usize>) -> Vec<String> {
    let text = recording.table.text();
    let kept =
        text.lines().zip(0_usize..).filter(|(_, line)| !line.checked_sub(1).is_some_and(|row| outage.contains(&row)));
    folder.write("recording.csv", kept.map(|(line, _)| format!("{line}\n")).collect::<String>());
    folder.events("recording.csv").iter().map(gist).collect()
}

fn direct(format: Format) -> Journey {
    Journey { seed: 0, format, sources: vec![PROMPT], outage: 0..0, repeats: Vec::new(), restarts: Vec::new() }
}

#[test]
fn any_journey_gives_the_events_of_the_file_or_a_state_that_names_the_cause() {
    const ROWS: usize = 500;
    /// In frames: a source's first batch, or two batches while its clock is measured.
    const MAX_LAG: u64 = 30;
    let faults = [("P_D1", 90..130, 6.0), ("P_D3", 200..204, 500.0), ("L_T2", 300..380, 1.0)];
    let (folder, recording, scorer) = (folder(), recording(ROWS, START, &faults), scorer(0));
    let whole = expected(&folder, &recording, &(0..0));
    assert!(whole.len() >= 6, "{whole:#?}");
    for seed in 0..std::env::var("LEVEE_JOURNEYS").map_or(150, |count| count.parse().unwrap()) {
        let journey = Journey::random(seed, ROWS);
        let mut gateway = Gateway::new(scorer.clone(), journey.format, START);
        for (millis, step) in journey.steps(&recording) {
            gateway.wait_until(millis);
            gateway.take(&step);
            let due = (0..millis as usize / 1000).filter(|row| !journey.outage.contains(row)).count() as u64;
            let is_normal = gateway.reports.last().is_some_and(|report| report.state == State::Normal);
            let lost = if journey.is_by_exception() { journey.restarts.len() as u64 * MAX_LAG } else { 0 };
            assert!(!is_normal || gateway.frames() + MAX_LAG + lost >= due, "at {millis} ms of {journey:?}");
        }
        gateway.wait_until(gateway.millis + 1000);
        // What had not changed by the restart is not sent again.
        if journey.is_by_exception() && !journey.restarts.is_empty() {
            let names_it = |reason: &str| reason.contains("no good value of") || reason.contains("birth");
            assert!(gateway.reports.iter().any(|report| names_it(&report.reason)), "{journey:?}");
            continue;
        }
        let found: Vec<_> = gateway.events.iter().map(|event| gist(&serde_json::to_value(event).unwrap())).collect();
        let wanted =
            if journey.outage.is_empty() { whole.clone() } else { expected(&folder, &recording, &journey.outage) };
        assert_eq!(found, wanted, "{journey:?}");
    }
}

#[test]
fn a_batching_source_is_never_blind_or_degraded() {
    for format in [Format::Telegraf, Format::Kepware, Format::Sparkplug] {
        let journey = Journey { sources: vec![Source { batch: 10, ..PROMPT }], ..direct(format) };
        let mut gateway = Gateway::new(scorer(0), format, START);
        for (millis, step) in journey.steps(&recording(300, START, &[])) {
            gateway.wait_until(millis);
            gateway.take(&step);
        }
        let mut later = gateway.reports.iter().skip_while(|report| report.state != State::Normal).peekable();
        assert!(later.peek().is_some() && later.all(|report| report.state == State::Normal), "{:#?}", gateway.reports);
    }
}

#[test]
fn an_alarm_clears_after_a_restart_or_a_swap_while_another_sensor_is_dead() {
    for is_swap in [false, true] {
        let mut recording = recording(300, START, &[("L_T1", 100..130, 3.0)]);
        let pumps: Vec<_> = recording.table.names.iter().filter(|name| name.starts_with("F_")).cloned().collect();
        pumps.iter().for_each(|name| recording.table.change(name, 50..300, |_, _| f64::NAN));
        let mut gateway = Gateway::new(scorer(0), Format::Json, START);
        for (millis, step) in direct(Format::Json).steps(&recording) {
            gateway.wait_until(millis);
            gateway.take(&step);
            match millis {
                115_000 if is_swap => gateway.swap(scorer(1)),
                115_000 => gateway.take(&Step::Restart),
                _ => {}
            }
        }
        let first = &gateway.events[0];
        let is_its_end =
            |event: &&levee_protocol::event::AlarmEvent| event.id == first.id && event.state == Change::Cleared;
        let cleared = gateway.events.iter().find(is_its_end).unwrap_or_else(|| panic!("{:#?}", gateway.events));
        assert!(cleared.time.since(first.time) >= Duration::from_secs(29), "{:#?}", gateway.events);
    }
}

#[test]
fn what_is_absurd_between_two_ticks_is_an_alarm_in_a_file_too() {
    let folder = Folder::with_model();
    let history = Table::parse(&folder.read("history.csv")).text();
    let mut lines = history.lines();
    let mut text = format!("{}\n", lines.next().unwrap());
    for (row, line) in lines.take(60).enumerate() {
        let values = line.split_once(',').unwrap().1;
        (0..90).for_each(|step| text += &format!("{},{values}\n", START + 900 * row as i64 - 50 + 10 * step));
    }
    let mut table = Table::parse(&text);
    folder.write("calm.csv", table.text());
    table.change("P_D3", 40 * 90 + 15..40 * 90 + 75, |_, _| 500.0);
    folder.write("absurd.csv", table.text());
    let events = folder.events("absurd.csv");
    assert!(folder.events("calm.csv").is_empty());
    assert_eq!((&events[0]["state"], &events[0]["suspects"][0]["signal"]), (&"raised".into(), &"P_D3".into()));
}

const SHORT_ROWS: usize = 95;
const SHORT_FAULTS: [(&str, Range<usize>, f64); 1] = [("P_D3", 38..50, 500.0)];

fn short_journeys() -> [Journey; 4] {
    let sources = |batch, offset| vec![PROMPT, Source { batch, phase: 1 % batch, offset, delay: 100 }];
    [
        Journey { sources: sources(10, Some(3600)), repeats: vec![44], ..direct(Format::Kepware) },
        Journey { sources: sources(5, Some(-5)), repeats: vec![44], ..direct(Format::Sparkplug) },
        Journey { sources: sources(10, Some(0)), outage: 20..28, ..direct(Format::Telegraf) },
        Journey { sources: sources(1, None), outage: 42..47, restarts: vec![42], ..direct(Format::Json) },
    ]
}

#[test]
fn journeys_that_break_in_the_middle_of_an_alarm_give_the_events_of_the_file() {
    let (folder, recording) = (folder(), recording(SHORT_ROWS, START, &SHORT_FAULTS));
    for journey in short_journeys() {
        let mut gateway = Gateway::new(scorer(0), journey.format, START);
        for (millis, step) in journey.steps(&recording) {
            gateway.wait_until(millis);
            gateway.take(&step);
        }
        gateway.wait_until(gateway.millis + 1000);
        let found: Vec<_> = gateway.events.iter().map(|event| gist(&serde_json::to_value(event).unwrap())).collect();
        let states = Vec::from_iter(gateway.reports.iter().map(|report| &report.reason));
        let frames = gateway.frames();
        assert_eq!(found, expected(&folder, &recording, &journey.outage), "{journey:?}, {frames} frames, {states:#?}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn journeys_through_mosquitto_in_real_time_give_the_events_of_the_file() {
    let journeys = short_journeys();
    let travel = |journey: &Journey| {
        let (folder, broker) = (folder(), Mosquitto::start());
        let (heard, format) = (Subscriber::start(&broker, "levee/test/#"), journey.format.to_string());
        let filter = if journey.format == Format::Sparkplug { "spBv1.0/#" } else { "plant/#" };
        let start_agent =
            || Agent::start(&folder, &broker, &["--model", "plant.onnx", "--topic", filter, "--format", &format]);
        let mut agent = start_agent();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        let begins = Instant::now() + Duration::from_secs(2) - Duration::from_nanos(since_1970.subsec_nanos().into());
        let recording = recording(SHORT_ROWS, since_1970.as_secs() as i64 + 2, &SHORT_FAULTS);
        let wanted = expected(&folder, &recording, &journey.outage);
        assert!(wanted.len() >= 2, "{wanted:#?}");
        for (millis, step) in journey.steps(&recording) {
            thread::sleep((begins + Duration::from_millis(millis)).saturating_duration_since(Instant::now()));
            match step {
                Step::Message(message) => heard.publish(&message.topic, message.payload, false),
                Step::Restart => {
                    agent.signal("TERM");
                    agent.wait();
                    agent = start_agent();
                }
            }
        }
        assert_eq!(Vec::from_iter(heard.events(wanted.len()).iter().map(gist)), wanted, "{journey:?}");
    };
    LazyLock::force(&PLANT);
    thread::scope(|scope| journeys.iter().for_each(|journey| _ = scope.spawn(|| travel(journey))));
}
