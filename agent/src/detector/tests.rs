//! Tests of a whole detector, on a simulated clock and without a broker.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use levee_onnx::checks::{Checks, Net};
use levee_onnx::{Graph, ModelFile};
use levee_shared::{Change, Check, Kind, Tap};

use super::*;
use crate::decisions::Subject;
use crate::event::State;

const START: Duration = Duration::from_secs(1_767_225_600);

/// Checks that `a` follows `b`, and that `c` stays at 0, to within `tolerance`.
fn scorer(period: Option<Duration>, tolerance: f32) -> Rc<SharedModel> {
    let signals = ["a", "b", "c"].map(|name| Signal::new(name, Kind::Analog, -10.0, 10.0)).into();
    let sums = [(vec![2], vec![1.0]), (vec![0, 1], vec![1.0, -1.0])];
    let check = |taps: &[usize]| Check {
        target: Some(taps[0]),
        support: taps.iter().copied().map(Tap::now).collect(),
        ..Check::over_all(3, tolerance)
    };
    let manifest = Manifest::new("consistency", signals, period, sums.iter().map(|(taps, _)| check(taps)).collect());
    let nets = sums.map(|(taps, linear)| Net { taps, linear, bias: 0.0, hidden: None }).into();
    let file = ModelFile { manifest, graph: Graph::Checks(Checks { shift: vec![0.0; 3], gain: vec![1.0; 3], nets }) };
    Rc::new(SharedModel::new(Model::from_bytes(&file.to_bytes().unwrap()).unwrap()).unwrap())
}

struct Bench {
    detector: Detector,
    output: DetectorOutput,
    now: Now,
}

impl Bench {
    fn new(period: Option<Duration>) -> Self {
        let detector = Detector::new("gw", &DetectorConfig::new("plant.onnx", "plant"), scorer(period, 1.0)).unwrap();
        let now = Now { wall: Time::EPOCH + START, uptime: Duration::ZERO };
        Self { detector, output: DetectorOutput::default(), now }
    }

    fn plant() -> Self {
        Self::new(Some(Duration::from_secs(1)))
    }

    fn wait(&mut self, span: Duration) {
        self.now = Now { wall: self.now.wall + span, uptime: self.now.uptime + span };
        self.detector.advance(self.now, &mut self.output);
    }

    fn receive(&mut self, json: &str) {
        let message = Message { topic: "plant", payload: json.as_bytes(), retained: false };
        self.detector.receive(message, self.now, &mut self.output);
    }

    /// Sends one message, and advances the clock by a second.
    fn send(&mut self, json: &str) -> State {
        self.receive(json);
        self.wait(Duration::from_secs(1));
        self.report().state
    }

    fn alarms(&self) -> Vec<&AlarmEvent> {
        let events = self.output.events.iter();
        events.filter_map(|event| if let Event::Alarm(alarm) = event { Some(alarm) } else { None }).collect()
    }

    fn report(&self) -> &StateReport {
        let mut events = self.output.events.iter().rev();
        events.find_map(|event| if let Event::State(report) = event { Some(report) } else { None }).unwrap()
    }
}

const CALM: &str = r#"{"a": 1, "b": 1, "c": 0}"#;
const SPOOFED: &str = r#"{"a": 5, "b": 1, "c": 0}"#;

#[test]
fn a_silent_signal_degrades_while_the_other_checks_go_on_and_silence_blinds() {
    let mut bench = Bench::plant();
    assert_eq!(bench.detector.report().state, State::Blind);
    assert_eq!(bench.send(CALM), State::Normal);
    assert_eq!(bench.send(r#"{"a": 1, "b": 1}"#), State::Degraded);
    assert_eq!(bench.report().missing, ["c"]);
    assert_eq!(bench.send(r#"{"a": 5, "b": 1}"#), State::Alarm);
    assert_eq!(bench.send(CALM), State::Normal);
    bench.wait(Duration::from_secs(5));
    assert_eq!(bench.report().state, State::Blind);
}

#[test]
fn losing_data_never_clears_an_alarm() {
    let mut bench = Bench::plant();
    for json in [SPOOFED, r#"{"a": null, "b": 1, "c": 0}"#, r#"{"c": 0}"#, "garbage"] {
        assert_eq!(bench.send(json), State::Alarm);
    }
    bench.wait(Duration::from_secs(86_400));
    assert!(bench.report().blind && bench.report().state == State::Alarm);
    assert_eq!(bench.alarms().len(), 1);
}

#[test]
fn an_alarm_keeps_its_id_and_onset_through_a_swap_and_a_restart() {
    let mut before = Bench::plant();
    before.send(SPOOFED);
    before.detector.swap(scorer(Some(Duration::from_secs(1)), 2.0)).unwrap();
    assert_eq!(before.send(r#"{"c": 0}"#), State::Alarm);
    let [raised] = before.alarms()[..] else { panic!("{:?}", before.alarms()) };

    let mut after = Bench::plant();
    after.wait(Duration::from_secs(60));
    after.detector.resume(vec![raised.clone()], None, Some(raised.time), after.now);
    assert_eq!([SPOOFED, CALM].map(|json| after.send(json)), [State::Alarm, State::Normal]);
    let [cleared] = after.alarms()[..] else { panic!("{:?}", after.alarms()) };
    assert_eq!(
        (&cleared.id, cleared.onset, cleared.sequence, cleared.state),
        (&raised.id, raised.onset, 1, Change::Cleared)
    );
}

#[test]
fn a_shelved_signal_raises_nothing_and_is_never_normal() {
    let mut bench = Bench::plant();
    let (since, until) = (bench.now.wall, bench.now.wall + Duration::from_secs(60));
    bench.detector.set_outages(vec![Outage { subject: Subject::Signal("a".into()), since, until }]);
    assert_eq!(bench.send(SPOOFED), State::Degraded);
    assert_eq!(bench.report().shelved, ["a"]);
    bench.detector.set_outages(Vec::new());
    assert_eq!(bench.detector.report().state, State::Degraded);
    assert_eq!(bench.send(SPOOFED), State::Alarm);
}

#[test]
fn a_slow_drift_asks_for_retraining_before_it_alarms() {
    let mut bench = Bench::plant();
    for step in 0..1990 {
        bench.send(&format!(r#"{{"a": 1, "b": 1, "c": {}}}"#, f64::from(step) / 2000.0));
    }
    assert!(bench.report().retrain && bench.alarms().is_empty());
}

#[test]
fn a_step_of_the_wall_clock_costs_only_a_few_frames() {
    let mut bench = Bench::plant();
    for step in [Time::EPOCH, Time::EPOCH + 2 * START] {
        bench.send(CALM);
        bench.now.wall = step;
        assert_eq!([SPOOFED; 3].map(|json| bench.send(json))[2], State::Alarm);
    }
    assert_eq!(bench.output.meter.counts.time_jumps, 2);
}

#[test]
fn frames_that_are_sent_again_do_not_clear_an_alarm() {
    let mut bench = Bench::plant();
    let frame = |second| format!(r#"{{"time": {second}, "a": {}, "b": 1, "c": 0}}"#, if second < 120 { 1 } else { 5 });
    (100..=120).chain(101..=120).for_each(|second| bench.receive(&frame(second)));
    assert_eq!((bench.alarms().len(), bench.output.meter.drops.get("repeated")), (1, 20));
    assert!(bench.output.events.iter().any(|event| matches!(event, Event::Warning(text) if text.contains("repeats"))));
}

#[test]
fn a_stopped_clock_is_told_from_silence() {
    let (mut stopped, mut silent) = (Bench::plant(), Bench::plant());
    for level in 0..8 {
        stopped.send(&format!(r#"{{"time": 100, "a": {level}, "b": {level}, "c": 0}}"#));
    }
    silent.send(CALM);
    silent.wait(Duration::from_secs(7));
    assert!(stopped.report().blind && stopped.report().reason.contains("clock"), "{:?}", stopped.report());
    assert!(silent.report().reason.starts_with("no data since"), "{:?}", silent.report());
}

#[test]
fn a_new_model_does_not_inherit_the_complaints_of_the_old() {
    let mut bench = Bench::plant();
    (0..3).for_each(|_| _ = bench.send(r#"{"a": 1, "b": 1, "d": 0}"#));
    assert!(bench.report().reason.contains("never arrived"), "{:?}", bench.report());
    bench.detector.swap(scorer(Some(Duration::from_secs(2)), 1.0)).unwrap();
    assert_eq!(bench.detector.report().reason, "no data yet");
}

#[test]
fn an_incident_says_where_its_latest_hostile_flow_came_from_and_nothing_more() {
    let mut bench = Bench::new(None);
    for (host, a) in [("10.0.0.1", 5), ("10.0.0.2", 5), ("10.0.0.3", 1)] {
        bench.receive(&format!(r#"{{"id.orig_h": "{host}", "password": "hunter2", "a": {a}, "b": 1, "c": 0}}"#));
    }
    bench.wait(Duration::from_secs(1));
    let flows: Vec<_> = bench.alarms().iter().map(|event| crate::event::to_json(&event.flow)).collect();
    assert_eq!(flows, [r#"{"id.orig_h":"10.0.0.1"}"#, r#"{"id.orig_h":"10.0.0.2"}"#]);
}

#[test]
fn a_scan_is_one_incident_with_a_count() {
    let mut bench = Bench::new(None);
    for _ in 0..10_000 {
        bench.receive(SPOOFED);
        bench.receive(CALM);
        bench.wait(Duration::from_millis(1));
    }
    bench.wait(Duration::from_secs(60));
    assert_eq!([r#"{"c": 0}"#, CALM].map(|json| bench.send(json)), [State::Alarm, State::Normal]);
    let changes: Vec<_> = bench.alarms().iter().map(|event| (event.state, event.count.unwrap())).collect();
    assert_eq!((changes[0], changes.len(), changes[5]), ((Change::Raised, 1), 6, (Change::Cleared, 10_000)));
}

#[test]
fn a_frame_allocates_nothing() {
    let mut bench = Bench::plant();
    for json in [CALM, SPOOFED, r#"{"a": 1, "b": 1, "c": null, "unknown": 4}"#] {
        (0..10).for_each(|_| _ = bench.send(json));
        assert_eq!(allocations(|| (0..100).for_each(|_| _ = bench.send(json))), 0, "{json}");
    }
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
