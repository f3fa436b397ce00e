//! Sets the threshold of a model with one check, whether it was trained here or imported.

use anyhow::{Context, Result, ensure};
use levee_history::Frames;
use levee_onnx::{Model, ModelFile};
use levee_shared::Evidence;

use super::threshold::{self, Scored};
use super::{Settings, Threshold, days, normal_frames};

/// Sets the threshold and off-delay of any model with one check, and returns what the user should know of them.
/// `held_out` numbers, in order, the complete normal frames that the model did not learn from.
pub fn calibrate(
    file: &mut ModelFile,
    frames: &Frames,
    held_out: &[usize],
    settings: &Settings,
) -> Result<Vec<String>> {
    file.manifest.alarm.off_delay = settings.off_delay;
    let (reason, warnings) = if settings.threshold == Threshold::BestF1 {
        (format!("an F1 of {:.3} on the labelled frames", set_best_f1_threshold(file, frames)?), Vec::new())
    } else {
        (format!("false alarms at {}", settings.false_alarms), set_budget_threshold(file, frames, held_out, settings)?)
    };
    let line = format!("threshold {:.2e}, set for {reason}", file.manifest.checks[0].evidence.threshold());
    Ok([vec![line], warnings].concat())
}

/// Moves the threshold to where F1 is highest on `frames`, which hold the model's signals, and returns that F1.
pub fn set_best_f1_threshold(file: &mut ModelFile, frames: &Frames) -> Result<f64> {
    ensure!(frames.width == file.manifest.inputs(), "the frames do not hold the model's signals");
    let (threshold, f1) = threshold::from_best_f1(&scores(file, &frames.values)?, &frames.labels)?;
    set_threshold(file, threshold);
    Ok(f1)
}

/// Returns a line for each reason to doubt that the budget will hold.
fn set_budget_threshold(
    file: &mut ModelFile,
    frames: &Frames,
    held_out: &[usize],
    settings: &Settings,
) -> Result<Vec<String>> {
    let period = file.manifest.period.context("a false-alarm budget needs timed data; use the best-F1 threshold")?;
    let scores = scores(file, &frames.values)?;
    let calibrate_on = |normal: &[usize]| {
        let scored: Vec<_> = normal.iter().map(|&frame| Scored { frame, score: scores[frame] }).collect();
        threshold::from_budget(&scored, settings.false_alarms.allowed(scored.len(), period), settings.off_delay)
    };
    // A short held-out part can miss a whole operating mode, so the budget must hold on the learned frames too.
    let normal = normal_frames(frames)?;
    let (unseen, whole) = (calibrate_on(held_out), calibrate_on(&normal));
    set_threshold(file, unseen.threshold.max(whole.threshold));

    let abnormal = |&frame: &usize| {
        format!("the history looks abnormal at {}; if that was an incident, --exclude it", frames.times[frame])
    };
    let mut warnings: Vec<_> = whole.incidents.iter().map(abnormal).collect();
    let (budget, allowed) = (settings.false_alarms, settings.false_alarms.allowed(normal.len(), period));
    if allowed < 1.0 {
        let needed = days(normal.len(), period) / allowed;
        warnings
            .push(format!("the history is too short to promise the budget of {budget}, which takes {needed:.0} days"));
    } else if whole.is_capped {
        warnings.push(format!("the history's errors vary too much to promise the budget of {budget}; expect more"));
    }
    Ok(warnings)
}

fn scores(file: &ModelFile, rows: &[f32]) -> Result<Vec<f32>> {
    Ok(Model::new(file)?.runner()?.run(rows)?.checks.to_vec())
}

fn set_threshold(file: &mut ModelFile, threshold: f32) {
    file.manifest.checks[0].evidence = Evidence::Instant { threshold };
}
