//! One kind of delivery per test, with the expected frames spelled out. The end-to-end tests mix them at random.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tuning::SECOND;
use super::*;
use crate::{Frame, Kind};

const START: i64 = 1_767_225_600;
const A: usize = 0;
const B: usize = 1;

/// Two signals with a frame a second. The value of a reading is the second at which it was really taken.
struct Rig {
    timeline: Timeline,
    signals: [Signal; 2],
    by_exception: bool,
    millis: i64,
    /// The second of each frame, and its values.
    frames: Vec<(i64, [f32; 2])>,
    notes: Vec<Note>,
}

fn keep(frames: &mut Vec<(i64, [f32; 2])>) -> impl Emit {
    |frame: &Frame<'_>, _: &[f64]| {
        frames.push((frame.time.micros() / SECOND - START, [frame.values[A], frame.values[B]]))
    }
}

impl Rig {
    fn new(by_exception: bool) -> Self {
        let signals = ["a", "b"].map(|name| Signal::new(name, Kind::Analog, -1e6, 1e6));
        let timeline = Timeline::new(&signals, Duration::from_secs(1), None);
        Self { timeline, signals, by_exception, millis: 0, frames: Vec::new(), notes: Vec::new() }
    }

    fn now(&self) -> Now {
        let uptime = Duration::from_millis(self.millis as u64);
        Now { wall: Time::from_micros(START * SECOND) + uptime, uptime }
    }

    /// One message, from a clock that is `offset` seconds ahead or from none.
    fn send(&mut self, signals: &[usize], seconds: impl IntoIterator<Item = i64>, offset: Option<i64>) -> bool {
        let by_exception = self.by_exception;
        let reading = |second: i64, signal| {
            let time = offset.map(|offset| Time::from_micros((START + second + offset).saturating_mul(SECOND)));
            Reading { signal, value: second as f64, time, by_exception }
        };
        let rows = seconds.into_iter().flat_map(|second| signals.iter().map(move |&signal| reading(second, signal)));
        self.timeline.receive("plant", &Vec::from_iter(rows), self.now(), &mut keep(&mut self.frames))
    }

    fn both(&mut self, second: i64) -> bool {
        self.send(&[A, B], [second], Some(0))
    }

    fn wait_until(&mut self, second: i64) {
        while self.millis < second * 1000 {
            self.millis += 50;
            self.timeline.advance(self.now(), &mut keep(&mut self.frames));
            self.notes = self.timeline.news(&self.signals).unwrap_or_else(|| self.notes.clone());
        }
    }

    fn live(&mut self, seconds: impl IntoIterator<Item = i64>) {
        for second in seconds {
            self.wait_until(second);
            self.both(second);
        }
    }

    #[track_caller]
    fn assert_frames(&self, seconds: impl IntoIterator<Item = i64>) {
        assert_eq!(self.frames, Vec::from_iter(seconds.into_iter().map(|second| (second, [second as f32; 2]))));
    }

    #[track_caller]
    fn assert_noted(&self, phrase: &str, is_fault: bool) {
        let is_it = |note: &Note| note.text.contains(phrase) && note.is_fault == is_fault;
        assert!(self.notes.iter().any(is_it), "{:?}", self.notes);
    }
}

#[test]
fn prompt_sources_are_judged_at_once_and_a_missing_one_after_the_grace() {
    let mut rig = Rig::new(false);
    for second in 0..5 {
        rig.wait_until(second);
        [A, B].into_iter().for_each(|signal| _ = rig.send(&[signal], [second], Some(0)));
        rig.assert_frames(0..=second);
    }
    rig.wait_until(5);
    rig.send(&[A], [5], Some(0));
    rig.millis += 500;
    rig.wait_until(6);
    assert!(matches!(rig.frames[5..], [(5, [5.0, b])] if b.is_nan()), "{:?}", rig.frames);
}

#[test]
fn batches_that_come_out_of_step_make_whole_frames() {
    for by_exception in [false, true] {
        let mut rig = Rig::new(by_exception);
        for second in 9..60 {
            rig.wait_until(second);
            match second % 10 {
                9 => _ = rig.send(&[A], second - 9..=second, Some(0)),
                3 => _ = rig.send(&[B], if second == 13 { 0 } else { second - 9 }..=second, Some(0)),
                _ => {}
            }
        }
        rig.wait_until(60);
        rig.assert_frames(0..=53);
    }
}

#[test]
fn the_first_batch_after_a_birth_is_waited_for() {
    let mut rig = Rig::new(true);
    rig.both(0);
    rig.wait_until(10);
    rig.send(&[A, B], 1..=10, Some(0));
    rig.assert_frames(0..=10);
}

#[test]
fn a_backlog_between_live_messages_is_counted_and_delays_nothing() {
    let mut rig = Rig::new(false);
    rig.live(0..5);
    for second in 100..110 {
        rig.live([second]);
        assert_eq!(rig.frames.last().unwrap().0, second);
        (0..9).for_each(|step| _ = rig.both(5 + 9 * (second - 100) + step));
    }
    rig.live(110..112);
    rig.assert_frames((0..5).chain(100..112));
    assert_eq!(rig.timeline.drops().backlog, 180);
    rig.assert_noted("backlog", false);
}

#[test]
fn a_stream_that_began_with_a_backlog_goes_over_to_the_live_messages() {
    let mut rig = Rig::new(false);
    for second in 0..10 {
        rig.wait_until(second);
        rig.both(second - 600);
        rig.both(second);
    }
    rig.assert_frames([-600].into_iter().chain(0..10));
}

#[test]
fn messages_that_come_again_change_nothing_even_if_no_more_follow() {
    for by_exception in [false, true] {
        let mut rig = Rig::new(by_exception);
        rig.live(0..200);
        assert!((100..199).all(|second| rig.both(second)));
        rig.timeline.lose_sources(&mut keep(&mut rig.frames));
        rig.wait_until(300);
        rig.assert_frames(0..200);
    }
}

#[test]
fn a_steady_offset_is_allowed_for_and_named_whichever_source_speaks_first() {
    for (offset, phrase) in [(5, "5s ahead"), (-5, "5s behind"), (3600, "1h ahead"), (-3600, "1h behind")] {
        for order in [[A, B], [B, A]] {
            let mut rig = Rig::new(false);
            for second in 0..20 {
                rig.wait_until(second);
                order.into_iter().for_each(|signal| _ = rig.send(&[signal], [second], Some(signal as i64 * offset)));
            }
            rig.assert_frames(0..20);
            rig.assert_noted(phrase, false);
        }
    }
}

#[test]
fn a_source_without_a_clock_joins_one_whose_clock_is_wrong() {
    let mut rig = Rig::new(false);
    for second in 0..20 {
        rig.wait_until(second);
        rig.send(&[A], [second], None);
        rig.send(&[B], [second], Some(100));
    }
    rig.frames.iter_mut().for_each(|frame| frame.0 -= 100);
    rig.assert_frames(0..20);
}

#[test]
fn one_clock_that_is_set_costs_a_few_of_its_readings() {
    for (signal, step) in [(A, 3600), (A, -3600), (B, 3600), (B, -3600)] {
        let mut rig = Rig::new(false);
        for second in 0..40 {
            rig.wait_until(second);
            let offset = |one| Some(if one == signal && second >= 20 { step } else { 0 });
            [A, B].into_iter().for_each(|one| _ = rig.send(&[one], [second], offset(one)));
        }
        assert!(rig.frames.iter().all(|&(second, values)| values[1 - signal] == second as f32), "{:?}", rig.frames);
        rig.frames.drain(..25);
        rig.assert_frames(25..40);
    }
}

#[test]
fn lone_wrong_stamps_are_dropped_and_counted() {
    let mut rig = Rig::new(false);
    for second in 0..50 {
        rig.live([second]);
        if second % 10 == 1 {
            rig.send(&[A, B], [second], Some(86_400));
        }
    }
    rig.live(50..70);
    rig.assert_frames(0..70);
    assert_eq!((rig.timeline.drops().far, rig.timeline.drops().jumps), (10, 0));
}

#[test]
fn a_second_replay_is_judged_unless_it_would_end_an_alarm() {
    for may_rewind in [true, false] {
        let mut rig = Rig::new(false);
        rig.timeline.may_rewind = may_rewind;
        for run in 1..=2 {
            (-9000..-8000).for_each(|second| _ = rig.both(second));
            rig.wait_until(10 * run);
        }
        rig.assert_frames((-9000..-8000).cycle().take(if may_rewind { 2000 } else { 1000 }));
        if !may_rewind {
            rig.assert_noted("older than those already judged", true);
        }
    }
}

#[test]
fn a_value_by_exception_outlives_a_step_back_of_its_source_s_clock() {
    let mut rig = Rig::new(true);
    rig.timeline.may_rewind = false;
    rig.live(0..5);
    for second in 5..15 {
        rig.wait_until(second);
        rig.send(&[A], [second], Some(-3600));
    }
    rig.wait_until(15);
    assert_eq!(rig.frames.last(), Some(&(14 - 3600, [14.0, 4.0])));
}

#[test]
fn a_source_that_never_speaks_again_holds_up_no_more_than_a_bounded_queue() {
    let mut rig = Rig::new(false);
    rig.send(&[B], [0], Some(0));
    (0..300_000).for_each(|second| _ = rig.send(&[A], [second], Some(0)));
    assert!(rig.frames.len() >= 200_000);
    rig.wait_until(15);
    assert_eq!(rig.frames.len(), 300_000);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_stamps_can_stall_the_stream(
        by_exception: bool,
        junk in prop::collection::vec(
            (0..3usize, prop_oneof![-20i64..20, -900i64..900, -9_000_000_000_000i64..9_000_000_000_000]), 0..20
        ),
    ) {
        let mut rig = Rig::new(by_exception);
        for (second, (which, stamp)) in (0..).zip(junk) {
            rig.wait_until(second);
            rig.send([&[A][..], &[B], &[A, B]][which], [stamp], Some(0));
        }
        rig.live(20..80);
        prop_assert_eq!(rig.frames.last().map(|frame| frame.1), Some([79.0; 2]));
    }
}
