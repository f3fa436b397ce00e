//! Forecasts false alarms from the forward replay, and says whether the model is fit to go live.

use std::time::Duration;

use levee_history::counted;
use levee_shared::Signal;
use levee_shared::words::list;

use super::forward_replay::ReplayAlarms;
use crate::models::budget::MONTH;

const DAY: Duration = Duration::from_hours(24);
/// A plant has a daily rhythm, so a replay has to span one.
const MIN_REPLAY: Duration = DAY;
const MIN_REPLAY_FRAMES: usize = 200;
/// The final model's alarm rate over that of the replayed model, which saw only two thirds of the history.
/// Tuned on the scorecard's plants.
const FINAL_MODEL_SHARE: f64 = 0.55;
/// The forecast's upper end over its lower. Tuned on the scorecard's plants: alarms come in bunches.
const RANGE_RATIO: f64 = 5.0;
/// Alarms a month. Any fewer cannot be told from none.
const FEW_ALARMS: f64 = 4.0;
/// The limits for being fit to go live: one alarm a day, and the share of time that it takes to look into one.
const MAX_ALARMS_A_MONTH: f64 = 30.0;
const MAX_TIME_IN_ALARM: f64 = 0.03;
const WORST_SIGNALS: usize = 3;
const FIT: &str = "Fit to go live: yes.";

pub fn lines(replay: Option<&ReplayAlarms>, signals: &[Signal], period: Duration) -> Vec<String> {
    let too_short =
        "False alarms to expect: too short to tell. Train on at least three days and 600 frames before going live.";
    let Some(replay) = replay.filter(|replay| replay.frames > 0) else { return vec![too_short.into()] };
    let (length, in_alarm) =
        (period.mul_f64(replay.frames as f64), replay.frames_in_alarm as f64 / replay.frames as f64);
    let mut lines = vec![format!(
        "Replayed the last {:.2} days on a model of the history before them: {}, and {:.1}% of the time in alarm.",
        length.div_duration_f64(DAY),
        counted(replay.alarms, "alarm"),
        100.0 * in_alarm
    )];
    lines.extend(worst_signals(replay, signals));
    if length < MIN_REPLAY || replay.frames < MIN_REPLAY_FRAMES {
        lines.push(too_short.into());
        return lines;
    }
    let [least, most] = alarms_a_month(replay.alarms, length);
    lines.push(format!("False alarms to expect: {least} to {most} a month."));
    let is_noisy = replay.alarms > 1 && most > MAX_ALARMS_A_MONTH * RANGE_RATIO.sqrt();
    lines.push(if is_noisy || in_alarm > MAX_TIME_IN_ALARM {
        "Fit to go live: no. Look into those signals: mend or --ignore them, --exclude their incidents, or train on a \
         longer history."
            .into()
    } else {
        FIT.into()
    });
    lines
}

/// Withdraws "fit" if the history breaks the plant file's rules too often: for the share `in_breach` of its time.
/// The forward replay does not include those rules.
pub fn allow_for_rules(summary: &mut [String], in_breach: f64) {
    if let Some(verdict) = summary.iter_mut().find(|line| *line == FIT && in_breach > MAX_TIME_IN_ALARM) {
        *verdict = "Fit to go live: no. The rules that the history breaks would keep it in alarm: mend them, or \
                    --exclude those times."
            .into();
    }
}

/// In whole numbers, no more than [`RANGE_RATIO`] apart unless both are few.
fn alarms_a_month(alarms: usize, replayed: Duration) -> [f64; 2] {
    // Add-one smoothing: the next alarm may have been just about to come.
    let rate = FINAL_MODEL_SHARE * (alarms + 1) as f64 * MONTH.div_duration_f64(replayed);
    let least = (rate / RANGE_RATIO.sqrt()).round().max(1.0);
    if rate * RANGE_RATIO.sqrt() <= FEW_ALARMS { [0.0, FEW_ALARMS] } else { [least, least * RANGE_RATIO] }
}

fn worst_signals(replay: &ReplayAlarms, signals: &[Signal]) -> Option<String> {
    let mut blamed: Vec<_> = signals.iter().zip(&replay.alarms_by_signal).filter(|&(_, &alarms)| alarms > 0).collect();
    blamed.sort_by_key(|&(_, &alarms)| std::cmp::Reverse(alarms));
    let worst = blamed.iter().take(WORST_SIGNALS).map(|(signal, alarms)| format!("{} ({alarms})", signal.name));
    (!blamed.is_empty()).then(|| format!("Worst signals: {}.", list(worst)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_fivefold_or_from_none_to_four() {
        assert_eq!(alarms_a_month(0, 60 * DAY), [0.0, 4.0]);
        assert_eq!(alarms_a_month(11, MONTH), [3.0, 15.0]);
    }
}
