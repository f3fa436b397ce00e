use super::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Two signals with a period of a minute. Frames are kept as `seconds: values`, after `..` if frames were skipped.
struct Rig {
    framer: Framer,
    frames: Vec<String>,
}

fn at(seconds: i64) -> Time {
    Time::from_micros(seconds * 1_000_000)
}

fn keep(frames: &mut Vec<String>) -> impl Emit {
    |frame: &Frame<'_>, _: &[f64]| {
        let gap = if frame.skipped > 0 { ".." } else { "" };
        frames.push(format!("{gap}{}: {:?}", frame.time.micros() / 1_000_000, frame.values));
    }
}

impl Rig {
    fn new(second: Signal) -> Self {
        Self { framer: Framer::new(&[signal(Kind::Analog), second], MINUTE), frames: Vec::new() }
    }

    fn send(&mut self, seconds: i64, values: &[(usize, f64)], by_exception: bool) {
        let readings = values.iter().map(|&(signal, value)| Reading { signal, value, time: None, by_exception });
        self.framer.push(at(seconds), readings, &mut keep(&mut self.frames));
    }

    fn both(&mut self, seconds: i64, value: f64) {
        self.send(seconds, &[(0, value), (1, value)], false);
    }

    fn close_due(&mut self, seconds: i64) {
        self.framer.close_due(at(seconds), &mut keep(&mut self.frames));
    }
}

fn signal(kind: Kind) -> Signal {
    Signal::new("", kind, 0.0, 4.0)
}

#[test]
fn a_complete_frame_closes_at_once_and_an_incomplete_one_when_it_is_due() {
    let mut rig = Rig::new(signal(Kind::Analog));
    rig.both(0, 1.0);
    rig.send(61, &[(0, 2.0)], false);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]"]);
    rig.close_due(600);
    assert_eq!(rig.frames[1..], ["60: [2.0, NaN]"]);
}

#[test]
fn ticks_follow_a_source_that_polls_off_the_minute() {
    let mut rig = Rig::new(signal(Kind::Analog));
    rig.both(37, 1.0);
    rig.both(97, 2.0);
    assert_eq!(rig.frames, ["..37: [1.0, 1.0]", "97: [2.0, 2.0]"]);
}

#[test]
fn a_missing_row_is_a_gap_and_not_a_held_value() {
    let mut rig = Rig::new(signal(Kind::Analog));
    rig.both(0, 1.0);
    rig.both(120, 2.0);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]", "..120: [2.0, 2.0]"]);
}

#[test]
fn values_by_exception_hold_until_their_source_is_lost() {
    let mut rig = Rig::new(signal(Kind::Analog));
    rig.send(0, &[(0, 1.0), (1, 1.0)], true);
    rig.send(100, &[(0, 2.0)], true);
    rig.close_due(190);
    rig.framer.lose_sources();
    rig.close_due(900);
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]", "60: [1.0, 1.0]", "120: [2.0, 1.0]", "180: [2.0, 1.0]"]);
}

#[test]
fn a_large_counter_is_differenced_exactly_and_a_reset_is_missing() {
    let mut rig = Rig::new(signal(Kind::Counter));
    for (step, total) in (0..).zip([1e9, 1e9 + 0.5, 3.0, 4.0]) {
        rig.send(60 * step, &[(0, 0.0), (1, total)], false);
    }
    assert_eq!(rig.frames, ["..0: [0.0, NaN]", "60: [0.0, 0.5]", "120: [0.0, NaN]", "180: [0.0, 1.0]"]);
}

#[test]
fn a_frame_carries_what_was_absurd_between_ticks_unless_training_saw_as_much() {
    let mut rig = Rig::new(Signal { raw_range: Some([0.0, 500.0]), ..signal(Kind::Analog) });
    for (seconds, value) in [(0, 1.0), (20, 500.0), (30, 400.0), (40, 1.0), (60, 2.0), (80, 5.0), (120, 3.0)] {
        rig.both(seconds, value);
    }
    assert_eq!(rig.frames, ["..0: [1.0, 1.0]", "60: [500.0, 2.0]", "120: [3.0, 3.0]"]);
}
