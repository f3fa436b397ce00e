//! Trains on the earlier part of the history and replays the later part, with nothing set aside.
//!
//! Blocks that are held out from the middle of a history flatter a check, since their neighbours were in training.
//! Only judging the future by the past shows what going live will be like.

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::{Model, ModelFile};
use levee_shared::Change;

use super::calibrate::Margin;
use super::columns::Columns;
use super::context::FitContext;
use super::grow::Grower;
use super::screening::Screening;
use super::tuning::{MIN_FRAMES, REHEARSAL_DEPTH, REHEARSAL_SHARE};
use crate::models::TrainingSet;
use crate::scoring::Scorer;

/// What a model of the earlier history made of the later.
pub struct Replay {
    /// The frames that were replayed and could be judged, not counting those labelled as attacks.
    pub frames: usize,
    pub frames_in_alarm: usize,
    pub alarms: usize,
    /// For each signal, the alarms in which it was the first suspect.
    pub alarms_by_signal: Vec<usize>,
}

/// The least margin from `least` up that keeps the replay within the budget, and the replay at that margin.
/// `None` if the history is too short to split.
pub fn rehearse(whole: &FitContext<'_>, screening: &Screening, least: Margin) -> Result<Option<(Margin, Replay)>> {
    let FitContext { data, columns, period, config, .. } = *whole;
    let earlier_rows = (columns.known_rows.len() as f32 * (1.0 - REHEARSAL_SHARE)) as usize;
    if earlier_rows < MIN_FRAMES {
        return Ok(None);
    }
    log::info!("Replaying the last third of the history on a model of the rest");
    let split = columns.frames[columns.known_rows[earlier_rows]];
    let earlier =
        TrainingSet { frames: data.frames.select(0..split), signals: data.signals.clone(), period: data.period };
    // The final model will know of a lasting change, so it says nothing of that model's false alarms.
    let change = screening.change_start().map(|row| columns.frames[row]);
    let end = change.filter(|&change| change > split.midpoint(data.frames.len())).unwrap_or(data.frames.len());
    let later = data.frames.select(split..end);
    let mut earlier_columns = Columns::new(&earlier.signals, &earlier.frames, config.seed);
    let rows = earlier_columns.rows();
    screening
        .incidents
        .iter()
        .for_each(|incident| earlier_columns.set_aside(&(incident.start.min(rows)..incident.end.min(rows))));

    let context = FitContext::new(&earlier, &earlier_columns, period, config);
    let mut grower = Grower::new(&earlier_columns, &context.sample.fitted);
    let checks = context.learn(&mut grower, context.depth().min(REHEARSAL_DEPTH))?;
    if checks.is_empty() {
        return Ok(None);
    }
    let replay_at = |margin| replay(&context.export(&checks, margin), &later);
    choose_margin(least, replay_at, |frames| config.consistency.false_alarms.allowed(frames, period)).map(Some)
}

fn choose_margin(
    least: Margin,
    replay_at: impl Fn(Margin) -> Result<Replay>,
    allowed: impl Fn(usize) -> f64,
) -> Result<(Margin, Replay)> {
    let first = replay_at(least)?;
    let allowed = allowed(first.frames);
    if least == Margin::WIDEST || first.alarms as f64 <= allowed {
        return Ok((least, first));
    }
    // What the widest margin still alarms on is real, and widening for it would only blind the rest.
    let widest = replay_at(Margin::WIDEST)?;
    if first.alarms as f64 <= widest.alarms as f64 + allowed {
        return Ok((least, first));
    }
    for margin in least.up_to_widest().skip(1) {
        let replay = replay_at(margin)?;
        if replay.alarms as f64 <= widest.alarms as f64 + allowed {
            return Ok((margin, replay));
        }
    }
    Ok((Margin::WIDEST, widest))
}

fn replay(file: &ModelFile, frames: &Frames) -> Result<Replay> {
    let model = Model::new(file)?;
    let mut replay = Replay { frames: 0, frames_in_alarm: 0, alarms: 0, alarms_by_signal: vec![0; frames.width] };
    let mut labels = frames.labels.iter();
    Scorer::new(&model).score(frames, |judged| {
        if labels.next() == Some(&Label::Attack) || judged.score.is_none() {
            return Ok(());
        }
        replay.frames += 1;
        replay.frames_in_alarm += usize::from(judged.alarm);
        for raised in judged.judge.alarms().filter(|alarm| alarm.change == Some(Change::Raised)) {
            replay.alarms += 1;
            raised.suspects.iter().take(1).for_each(|suspect| replay.alarms_by_signal[suspect.signal] += 1);
        }
        Ok(())
    })?;
    Ok(replay)
}
