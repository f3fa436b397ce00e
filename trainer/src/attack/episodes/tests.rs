use std::sync::LazyLock;

use levee_history::Label;
use levee_onnx::ModelFile;
use levee_shared::{Frame, Framer, Reading, Signal};
use rand::prelude::*;

use super::*;
use crate::certificate::{Failures, MAX_CERTIFIED};
use crate::config::Config;
use crate::{plant, scoring, training};

/// The districts' pressures drift, so that checks adapt, and every check goes standing well within an attack.
static FILE: LazyLock<ModelFile> = LazyLock::new(|| {
    let mut history = plant::simulate(1, 40, false).training_set();
    history.frames = drifting(history.frames, &history.signals);
    let mut config = Config::default();
    (config.consistency.depth, config.consistency.steps) = (4, 100);
    let mut file = training::train(&history, &config).unwrap().file;
    file.manifest.checks.iter_mut().for_each(|check| check.patience = Some(20));
    file
});

fn drifting(mut frames: Frames, signals: &[Signal]) -> Frames {
    for (signal, _) in signals.iter().enumerate().filter(|(_, signal)| signal.name.starts_with("P_D")) {
        let drift = |frame: usize| 0.5 * (frame as f32 / (300 + 20 * signal) as f32).sin();
        (0..frames.len()).for_each(|frame| frames.row_mut(frame)[signal] += drift(frame));
    }
    frames
}

/// The frames that the agent would assemble if `held` signals sent anything at all, or nothing, from the start.
fn tampered(frames: &Frames, held: &[usize], rng: &mut StdRng) -> Frames {
    let mut framer = Framer::new(&FILE.manifest.signals, plant::PERIOD);
    let mut assembled = Frames::new(frames.width);
    let mut keep = |frame: &Frame<'_>, _: &[f64]| assembled.push(frame, Label::Unknown);
    let tactic = rng.random_range(0..9);
    for frame in 0..frames.len() {
        let reading = |signal: usize| {
            let honest = f64::from(frames.row(frame)[signal]);
            let value = match if tactic < 7 { tactic } else { rng.random_range(0..7) } {
                _ if !held.contains(&signal) => honest,
                0 => return None,
                1 => f64::NAN,
                2 => *[f64::INFINITY, f64::NEG_INFINITY, 1e300].choose(rng).unwrap(),
                3 => honest + rng.random_range(-1.0..1.0),
                4 => frames.row(frame % plant::FRAMES_PER_DAY)[signal].into(),
                5 => honest + frame as f64 / 1_000.0,
                _ => frames.row(0)[signal].into(),
            };
            let by_exception = held.contains(&signal) && rng.random();
            Some(Reading { signal, value, time: Some(frames.times[frame]), by_exception })
        };
        framer.push(frames.times[frame], (0..frames.width).filter_map(reading), &mut keep);
    }
    framer.finish(&mut keep);
    assembled
}

#[test]
fn nothing_that_k_signals_send_contradicts_a_certificate() {
    let (model, frames) =
        (Model::new(&FILE).unwrap(), drifting(plant::simulate(2, 12, true).frames, &FILE.manifest.signals));
    let mut relations = FILE.manifest.checks.iter().filter(|check| !check.is_on_one_signal());
    assert!(relations.any(|check| check.evidence.cusum().is_some_and(|rule| !rule.drift.is_fixed())));
    let mut has_stood = false;
    let note_standing = |judged: scoring::JudgedFrame<'_>| {
        has_stood |= !judged.standing().is_empty();
        Ok(())
    };
    scoring::Scorer::new(&model).score(&frames, note_standing).unwrap();
    assert!(has_stood);
    let failures = Failures::new(&model, &frames).unwrap();
    let needed: Vec<_> = (0..frames.len())
        .map(|frame| failures.cheapest(frame..frame + 1).unwrap_or((0..=MAX_CERTIFIED).collect()))
        .collect();
    let mut rng = StdRng::seed_from_u64(1);
    let mut tested = 0;
    for _ in 0..120 {
        // All but one of a frame's cheapest set is the most that the certificate claims to withstand.
        let mut held = needed.iter().filter(|set| set.len() > 1).choose(&mut rng).unwrap().clone();
        held.swap_remove(rng.random_range(0..held.len()));
        let alarms = scoring::judge(&model, &tampered(&frames, &held, &mut rng)).unwrap().alarms;
        assert_eq!(alarms.len(), frames.len());
        for frame in (0..frames.len()).filter(|&frame| needed[frame].len() > held.len()) {
            assert!(alarms[frame], "{held:?} hid frame {frame}");
            tested += 1;
        }
    }
    assert!(tested > 1_000, "{tested}");
}

#[test]
fn more_signals_hide_more_but_never_what_is_certified_and_all_hide_everything() {
    let (file, frames) = (&*FILE, drifting(plant::simulate(2, 6, true).frames, &FILE.manifest.signals));
    let attackers = [1, 2, 3, frames.width].map(Attacker::Best);
    let model = Model::new(file).unwrap();
    let (failures, before) = (Failures::new(&model, &frames).unwrap(), scoring::judge(&model, &frames).unwrap());
    let mut alarms = Vec::new();
    for concealed in attack(&model, &file.graph, &frames, &attackers, 0).unwrap() {
        let after = scoring::judge(&model, &concealed.frames).unwrap();
        for episode in &concealed.episodes {
            let certified = episode.frames.clone().filter(|&frame| failures.is_certified(frame, &episode.signals));
            assert!(before.credited(&episode.frames) > 0 && after.credited(&episode.frames) >= certified.count());
        }
        alarms.push(concealed.episodes.iter().map(|episode| after.credited(&episode.frames)).sum::<usize>());
    }
    assert!(alarms.is_sorted_by(|a, b| a >= b) && alarms[3] == 0, "{alarms:?}");
}
