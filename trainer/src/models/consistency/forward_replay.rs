//! Trains on the earlier part of the history and replays the later part, incidents included.
//!
//! Cross-validation is optimistic, since a held-out block's neighbours were in training. This test is not.

use anyhow::Result;
use levee_history::{Frames, Label};
use levee_onnx::{Model, ModelFile};
use levee_shared::{Change, Time};

use super::calibrate::Margin;
use super::columns::Columns;
use super::context::FitContext;
use super::generate::SpecGenerator;
use super::screening::Screening;
use super::tuning::{MIN_FRAMES, REPLAY_DEPTH, REPLAY_SHARE};
use crate::models::TrainingSet;
use crate::scoring::Scorer;

/// An alarm that is open at the end of the history is_counted as a lasting change if it is this many frames old.
const MIN_CHANGE_FRAMES: usize = 32;

/// The alarms that a model of the earlier history raised on the later.
pub struct ReplayAlarms {
    /// The frames that were replayed and could be judged, not counting those labelled as attacks.
    pub frames: usize,
    pub frames_in_alarm: usize,
    pub alarms: usize,
    /// `alarms` plus those of lasting changes.
    all_alarms: usize,
    /// For each signal, the alarms in which it was the first suspect.
    pub alarms_by_signal: Vec<usize>,
    /// The onset and the first reason of the oldest alarm that had lasted, and was still open when the history ended.
    /// The final model has learnt such changes, so the figures leave their alarms out.
    pub lasting: Option<(Time, String)>,
}

/// The least margin from `least` up that keeps the replay within the budget, and the replay at that margin.
/// `None` if the history is too short to split.
pub fn run(whole: &FitContext<'_>, screening: &Screening, least: Margin) -> Result<Option<(Margin, ReplayAlarms)>> {
    let FitContext { data, columns, period, setup, .. } = *whole;
    let earlier_rows = (columns.known_rows.len() as f32 * (1.0 - REPLAY_SHARE)) as usize;
    if earlier_rows < MIN_FRAMES {
        return Ok(None);
    }
    log::info!("Replaying the last third of the history on a model of the rest");
    let split = columns.frames[columns.known_rows[earlier_rows]];
    let earlier = TrainingSet {
        frames: data.frames.select(0..split),
        signals: data.signals.clone(),
        period: data.period,
        ..TrainingSet::default()
    };
    let later = data.frames.select(split..data.frames.len());
    let mut earlier_columns = Columns::new(&earlier.signals, &earlier.frames, setup.seed);
    let rows = earlier_columns.rows();
    for incident in &screening.incidents {
        earlier_columns.set_aside(&(incident.start.min(rows)..incident.end.min(rows)));
    }

    let context = FitContext::new(&earlier, &earlier_columns, period, setup);
    let mut generator = SpecGenerator::new(&earlier_columns, &context.sample.fitted);
    let checks = context.learn(&mut generator, context.depth().min(REPLAY_DEPTH))?;
    if checks.is_empty() {
        return Ok(None);
    }
    let replay_at = |margin| replay(&context.export(&checks, margin), &later);
    choose_margin(least, replay_at, |frames| setup.settings.false_alarms.allowed(frames, period)).map(Some)
}

fn choose_margin(
    least: Margin,
    replay_at: impl Fn(Margin) -> Result<ReplayAlarms>,
    allowed: impl Fn(usize) -> f64,
) -> Result<(Margin, ReplayAlarms)> {
    let first = replay_at(least)?;
    let allowed = allowed(first.frames);
    if least == Margin::WIDEST || first.all_alarms as f64 <= allowed {
        return Ok((least, first));
    }
    // Alarms that remain at the widest margin are real events, so they do not count against the budget.
    let widest = replay_at(Margin::WIDEST)?;
    if first.all_alarms as f64 <= widest.all_alarms as f64 + allowed {
        return Ok((least, first));
    }
    for margin in least.up_to_widest().skip(1) {
        let replay = replay_at(margin)?;
        if replay.all_alarms as f64 <= widest.all_alarms as f64 + allowed {
            return Ok((margin, replay));
        }
    }
    Ok((Margin::WIDEST, widest))
}

struct RaisedAlarm {
    onset: Time,
    reason: String,
    suspect: Option<usize>,
    frame: usize,
    /// The frames for which it was the newest active alarm.
    frames_in_alarm: usize,
    is_open: bool,
}

fn replay(file: &ModelFile, frames: &Frames) -> Result<ReplayAlarms> {
    let (model, mut labels) = (Model::new(file)?, frames.labels.iter());
    let (mut raised, mut judged_frames): (Vec<RaisedAlarm>, _) = (Vec::new(), 0);
    Scorer::new(&model).score(frames, |judged| {
        let is_counted = labels.next() != Some(&Label::Attack) && judged.score.is_some();
        judged_frames += usize::from(is_counted);
        let newest = judged.judge.alarms().rfind(|alarm| alarm.is_active()).map(|alarm| alarm.onset);
        for alarm in judged.judge.alarms() {
            if is_counted && alarm.change == Some(Change::Raised) {
                let reason = alarm.finding.map(|finding| finding.describe(&file.manifest)).unwrap_or_default();
                let (onset, suspect) = (alarm.onset, alarm.causes().next());
                let frame = judged_frames;
                raised.push(RaisedAlarm { onset, reason, suspect, frame, frames_in_alarm: 0, is_open: true });
            }
            if let Some(known) = raised.iter_mut().rfind(|known| known.onset == alarm.onset) {
                known.frames_in_alarm += usize::from(is_counted && newest == Some(alarm.onset));
                known.is_open = alarm.is_open();
            }
        }
        Ok(())
    })?;
    let is_lasting = |alarm: &RaisedAlarm| alarm.is_open && judged_frames - alarm.frame >= MIN_CHANGE_FRAMES;
    let (lasting, passing): (Vec<_>, Vec<_>) = raised.into_iter().partition(is_lasting);
    let mut alarms_by_signal = vec![0; frames.width];
    passing.iter().filter_map(|alarm| alarm.suspect).for_each(|signal| alarms_by_signal[signal] += 1);
    Ok(ReplayAlarms {
        frames: judged_frames,
        frames_in_alarm: passing.iter().map(|alarm| alarm.frames_in_alarm).sum(),
        alarms: passing.len(),
        all_alarms: passing.len() + lasting.len(),
        alarms_by_signal,
        lasting: lasting.into_iter().next().map(|alarm| (alarm.onset, alarm.reason)),
    })
}
