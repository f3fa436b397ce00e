use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Two signals with a period of a minute. Frames are kept as `seconds: values`, after `..` if frames were skipped.
struct Rig {
    framer: Framer,
    uptime: Duration,
    frames: Vec<String>,
}

fn at(seconds: i64) -> Time {
    Time::from_micros(seconds * 1_000_000)
}

fn keep(frames: &mut Vec<String>) -> impl FnMut(&Frame<'_>) {
    |frame| {
        let gap = if frame.skipped > 0 { ".." } else { "" };
        frames.push(format!("{gap}{}: {:?}", frame.time.micros() / 1_000_000, frame.values));
    }
}

impl Rig {
    fn new(second: Kind) -> Self {
        let signals = [Signal::new("a", Kind::Analog, 0.0, 1.0), Signal::new("b", second, 0.0, 1.0)];
        Self { framer: Framer::new(&signals, MINUTE), uptime: Duration::ZERO, frames: Vec::new() }
    }

    fn send(&mut self, seconds: i64, values: &[(usize, f64)], by_exception: bool) {
        let time = Some(at(seconds));
        let readings: Vec<_> =
            values.iter().map(|&(signal, value)| Reading { signal, value, time, by_exception }).collect();
        self.framer.push(&readings, Now { wall: Time::EPOCH, uptime: self.uptime }, &mut keep(&mut self.frames));
    }

    fn both(&mut self, seconds: i64, value: f64) {
        self.send(seconds, &[(0, value), (1, value)], false);
    }

    fn wait(&mut self, span: Duration) {
        self.uptime += span;
        self.framer.advance(Now { wall: Time::EPOCH, uptime: self.uptime }, &mut keep(&mut self.frames));
    }
}

#[test]
fn a_complete_frame_closes_at_once_and_an_incomplete_one_after_the_grace() {
    let mut rig = Rig::new(Kind::Analog);
    rig.both(0, 1.0);
    rig.send(61, &[(0, 2.0)], false);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]"]);
    rig.wait(Duration::from_secs(2));
    rig.wait(10 * MINUTE);
    assert_eq!(rig.frames[1..], ["60: [2.0, NaN]"]);
}

#[test]
fn ticks_follow_a_source_that_polls_off_the_minute() {
    let mut rig = Rig::new(Kind::Analog);
    rig.both(37, 1.0);
    rig.both(97, 2.0);
    assert_eq!(rig.frames, ["..37: [1.0, 1.0]", "97: [2.0, 2.0]"]);
}

#[test]
fn a_missing_row_is_a_gap_and_not_a_held_value() {
    let mut rig = Rig::new(Kind::Analog);
    rig.both(0, 1.0);
    rig.both(120, 2.0);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]", "..120: [2.0, 2.0]"]);
}

#[test]
fn values_by_exception_hold_until_their_source_is_lost() {
    let mut rig = Rig::new(Kind::Analog);
    rig.send(0, &[(0, 1.0), (1, 1.0)], true);
    rig.send(100, &[(0, 2.0)], true);
    rig.wait(MINUTE + MINUTE / 2);
    rig.framer.lose_sources();
    rig.wait(10 * MINUTE);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]", "60: [1.0, 1.0]", "120: [2.0, 1.0]", "180: [2.0, 1.0]"]);
}

#[test]
fn lone_wrong_times_are_dropped_and_counted() {
    let mut rig = Rig::new(Kind::Analog);
    rig.both(0, 1.0);
    rig.both(9_000_000, 7.0);
    rig.both(-9_000_000, 7.0);
    rig.both(60, 2.0);
    rig.both(60, 2.0);
    rig.both(0, 7.0);
    rig.both(120, 3.0);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]", "60: [2.0, 2.0]", "120: [3.0, 3.0]"]);
    assert_eq!(rig.framer.drops(), Drops { late: 2, duplicate: 2, far: 4, jumps: 0 });
}

#[test]
fn a_sustained_jump_either_way_restarts_and_loses_nothing() {
    for start in [-6_000, 6_000] {
        let mut rig = Rig::new(Kind::Analog);
        rig.both(0, 1.0);
        (0..3).for_each(|step| rig.both(start + 60 * step, 2.0));
        assert_eq!((rig.frames.len(), rig.framer.drops().jumps), (4, 1));
        assert_eq!(rig.frames[1], format!("..{start}: [2.0, 2.0]"));
    }
}

#[test]
fn a_value_by_exception_outlives_a_step_back_of_its_source_s_clock() {
    let mut rig = Rig::new(Kind::Analog);
    rig.send(6_000, &[(0, 1.0), (1, 5.0)], true);
    (0..4).for_each(|step| rig.send(60 * step, &[(0, 2.0)], true));
    assert_eq!(rig.frames[1..], ["..0: [2.0, 5.0]", "60: [2.0, 5.0]", "120: [2.0, 5.0]"]);
}

#[test]
fn a_large_counter_is_differenced_exactly_and_a_reset_is_missing() {
    let mut rig = Rig::new(Kind::Counter);
    for (step, total) in (0..).zip([1e9, 1e9 + 0.5, 3.0, 4.0]) {
        rig.send(60 * step, &[(0, 0.0), (1, total)], false);
    }
    assert_eq!(rig.frames, ["..0: [0.0, NaN]", "60: [0.0, 0.5]", "120: [0.0, NaN]", "180: [0.0, 1.0]"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_stamps_can_stall_the_stream(stamps in prop::collection::vec(prop_oneof![-900i64..900, -9_000_000_000_000i64..9_000_000_000_000], 0..20)) {
        let mut rig = Rig::new(Kind::Analog);
        stamps.iter().for_each(|&seconds| rig.both(seconds, 7.0));
        (0..12).for_each(|step| rig.both(60 * step, step as f64));
        rig.wait(2 * MINUTE);
        prop_assert!(rig.frames.last().unwrap().ends_with("[11.0, 11.0]"), "{:?}", rig.frames);
    }
}
