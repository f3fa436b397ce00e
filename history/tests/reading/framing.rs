//! A file gives the same frames as its readings do when they are pushed to the framer directly.

use std::time::Duration;

use levee_history::Options;
use levee_shared::{Frame, Framer, Kind, Reading, Signal, Time};

use crate::{Files, at, lines};

/// Mostly whole rows a minute apart, with holes, bad and absurd values, jitter, gaps and repeated times among them.
fn untidy_rows(seed: u64) -> Vec<(usize, [Option<f64>; 3])> {
    let (mut state, mut tick, mut second) = (seed, seed as usize * 7, 0);
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % limit
    };
    let row = |_| {
        tick += [0, 20, 120, 6000].get(below(60) as usize).unwrap_or(&60);
        second = (tick + usize::from(below(20) == 0)).max(second);
        let mut cell = |()| {
            [None, Some(f64::NAN), Some(1e30)]
                .get(below(150) as usize)
                .copied()
                .unwrap_or(Some(below(999) as f64 / 8.0))
        };
        (second, [(); 3].map(&mut cell))
    };
    (0..400).map(row).collect()
}

fn spelled(frame: &Frame<'_>) -> String {
    format!("{frame:?}")
}

#[test]
fn a_file_gives_the_frames_that_its_readings_give_the_framer() {
    let period = Duration::from_secs(60);
    let mut signals = ["a", "b", "c"].map(|name| Signal::new(name, Kind::Analog, 0.0, 1.0));
    signals[1].hold = Some(period * 4);
    for seed in 0..40 {
        let rows = untidy_rows(seed);
        let (mut framer, mut expected) = (Framer::new(&signals, period), Vec::new());
        for rows in rows.chunk_by(|one, next| one.0 == next.0) {
            let time: Time = at(rows[0].0).parse().unwrap();
            let reading = |(signal, value): (usize, &Option<f64>)| {
                Some(Reading { signal, value: (*value)?, time: Some(time), by_exception: false })
            };
            let readings: Vec<_> = rows.iter().flat_map(|row| row.1.iter().enumerate().filter_map(reading)).collect();
            framer.push(time, readings, &mut |frame, _| expected.push(spelled(frame)));
        }
        framer.finish(&mut |frame, _| expected.push(spelled(frame)));

        let text = lines("time,a,b,c", rows.len(), |row| {
            let cells = rows[row].1.map(|cell| cell.map_or(String::new(), |value| value.to_string()));
            format!("{},{}", at(rows[row].0), cells.join(","))
        });
        let files = Files::of(text).with(Options { on_change: Some(false), ..Options::default() });
        let frames = files.open().unwrap().frames(&signals, Some(period)).unwrap();
        assert_eq!(
            Vec::from_iter((0..frames.len()).map(|frame| spelled(&frames.frame(frame)))),
            expected,
            "seed {seed}"
        );
    }
}
