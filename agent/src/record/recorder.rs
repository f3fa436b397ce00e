//! Turns messages into the rows of a CSV file.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use levee_shared::words::spreadsheet_safe;
use levee_shared::{Emit, Frame, Kind, Now, Reading, Signal, Time, Timeline};

use super::Received;
use crate::payload::{Config, Intake, IntakeOutput, Publication, Refusal};

/// What a cell holds while its signal is bad, or its source is dead. An empty one would read as "unchanged".
const MISSING: &str = "NaN";

type Row = (Time, Vec<f64>);

pub(super) struct Recorder<W: Write> {
    intake: Intake,
    timeline: Timeline,
    /// The cell for a signal with no reading. It is empty for polled signals, so that training learns their hold times.
    absent: &'static str,
    /// Closed and not yet written.
    rows: Vec<Row>,
    out: csv::Writer<W>,
    written: u64,
    unread: u64,
    unmatched_names: usize,
}

impl<W: Write> Recorder<W> {
    pub fn new(config: &Config, signals: &[Signal], period: Duration, out: W) -> Result<Self> {
        let mut out = csv::Writer::from_writer(out);
        out.write_field("time")?;
        out.write_record(signals.iter().map(|signal| spreadsheet_safe(&signal.name).into_owned()))?;
        // No usual range is known yet, so no reading between ticks may be treated as an outlier.
        let unbounded = |signal: &Signal| Signal { raw_range: Some([f32::MIN, f32::MAX]), ..signal.clone() };
        Ok(Self {
            intake: Intake::new(config, signals, Some(period))?.learning_states(),
            timeline: Timeline::new(&Vec::from_iter(signals.iter().map(unbounded)), period, None),
            absent: if config.is_by_exception() { MISSING } else { "" },
            rows: Vec::new(),
            out,
            written: 0,
            unread: 0,
            unmatched_names: 0,
        })
    }

    /// Returns what to publish in answer.
    pub fn receive(&mut self, received: Received<'_>, now: Now) -> Vec<Publication> {
        let Some(message) = received else {
            self.intake.lose_sources();
            self.timeline.lose_sources(&mut keep(&mut self.rows));
            return Vec::new();
        };
        let taken = self.intake.take(message, now);
        self.unread += u64::from(!matches!(taken.refusal, None | Some(Refusal::Retained | Refusal::Repeated)));
        feed(taken, message.topic, now, &mut self.timeline, &mut self.rows);
        taken.requests.to_vec()
    }

    /// Closes the rows that are due, and writes them out.
    pub fn advance(&mut self, now: Now) -> Result<()> {
        feed(self.intake.expire(now, self.timeline.patience()), "", now, &mut self.timeline, &mut self.rows);
        self.timeline.advance(now, &mut keep(&mut self.rows));
        for note in self.timeline.news(self.intake.signals()).into_iter().flatten() {
            log::warn!("{}", note.text);
        }
        let unmatched_names = self.intake.unmatched_names();
        if std::mem::replace(&mut self.unmatched_names, unmatched_names.len()) == 0
            && let Some(name) = unmatched_names.keys().next()
        {
            log::warn!("{name:?} came after the columns were fixed, and is not recorded; pass a longer --listen");
        }
        self.write_rows().context("cannot write the recording")
    }

    pub fn finish(mut self) -> Result<()> {
        self.timeline.finish(&mut keep(&mut self.rows));
        self.write_rows().context("cannot write the recording")?;
        let (Self { written, unread, unmatched_names, .. }, drops) = (&self, self.timeline.drops());
        log::info!("recorded {written} rows");
        let mistimed = drops.late + drops.far + drops.backlog;
        if unread + mistimed > 0 || *unmatched_names > 0 {
            log::warn!(
                "left out: {unread} unusable messages, {mistimed} readings out of time, {unmatched_names} late signals"
            );
        }
        Ok(())
    }

    fn write_rows(&mut self) -> Result<()> {
        for (time, values) in self.rows.drain(..) {
            self.out.write_field(time.to_string())?;
            let cells = self.intake.signals().iter().zip(values);
            self.out.write_record(cells.map(|(signal, value)| cell(signal, value, self.absent)))?;
            self.written += 1;
        }
        Ok(self.out.flush()?)
    }
}

fn feed(taken: IntakeOutput<'_>, topic: &str, now: Now, timeline: &mut Timeline, rows: &mut Vec<Row>) {
    taken.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    // Infinity marks a bad reading, as distinct from none. By exception it stays NaN, which ends the held value.
    let marked = |&reading: &Reading| match reading.value.is_nan() && !reading.by_exception {
        true => Reading { value: f64::INFINITY, ..reading },
        false => reading,
    };
    let readings: Vec<_> = taken.readings.iter().map(marked).collect();
    IntakeOutput { readings: &readings, ..taken }.feed(timeline, topic, now, &mut keep(rows));
}

/// Collects the `f64` values of each frame, since its `f32` values would round a large counter.
fn keep(rows: &mut Vec<Row>) -> impl Emit {
    |frame: &Frame<'_>, exact: &[f64]| rows.push((frame.time, exact.to_vec()))
}

fn cell(signal: &Signal, value: f64, absent: &str) -> String {
    match signal.kind {
        _ if value.is_nan() => absent.into(),
        _ if value.is_infinite() => MISSING.into(),
        Kind::Category if value == Signal::UNSEEN => MISSING.into(),
        Kind::Category => {
            let state = &signal.states[value as usize];
            if state.parse::<f64>().is_ok() { state.clone() } else { spreadsheet_safe(state).into_owned() }
        }
        // A source's 32-bit float would otherwise show nine digits of noise.
        _ if f64::from(value as f32) == value && value.fract() != 0.0 && value.to_string().len() > 15 => {
            (value as f32).to_string()
        }
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(signals: [(&str, Kind); 2], payloads: [&str; 3]) -> String {
        let signals = signals.map(|(name, kind)| Signal::new(name, kind, 0.0, 0.0));
        let mut csv = Vec::new();
        let mut recorder = Recorder::new(&Config::default(), &signals, Duration::from_secs(1), &mut csv).unwrap();
        for payload in payloads {
            recorder.receive(Some(Publication::new("plant", payload).as_message()), Now::at(Time::EPOCH));
        }
        recorder.finish().unwrap();
        String::from_utf8(csv).unwrap()
    }

    #[test]
    fn counters_stay_exact_words_stay_words_and_no_cell_is_a_formula() {
        let payloads = [
            r#"{"time": "2026-01-01T00:00:00Z", "=total": 123456789012, "mode": "Auto"}"#,
            r#"{"time": "2026-01-01T00:00:01Z", "=total": 123456789013, "mode": "@SUM(A1)"}"#,
            r#"{"time": "2026-01-01T00:00:02Z", "=total": null, "mode": "Auto"}"#,
        ];
        let expected = "time,'=total,mode\n\
            2026-01-01T00:00:00Z,123456789012,Auto\n\
            2026-01-01T00:00:01Z,123456789013,'@SUM(A1)\n\
            2026-01-01T00:00:02Z,NaN,Auto\n";
        assert_eq!(recorded([("=total", Kind::Analog), ("mode", Kind::Category)], payloads), expected);
    }

    #[test]
    fn a_wait_between_polls_is_empty_and_a_bad_reading_is_not() {
        let payloads = [
            r#"{"time": "2026-01-01T00:00:00Z", "flow": 1, "heat": 50}"#,
            r#"{"time": "2026-01-01T00:00:01Z", "flow": 2}"#,
            r#"{"time": "2026-01-01T00:00:02Z", "flow": 3, "heat": "Bad Input"}"#,
        ];
        let expected = "time,flow,heat\n\
            2026-01-01T00:00:00Z,1,50\n\
            2026-01-01T00:00:01Z,2,\n\
            2026-01-01T00:00:02Z,3,NaN\n";
        assert_eq!(recorded([("flow", Kind::Analog), ("heat", Kind::Analog)], payloads), expected);
    }
}
