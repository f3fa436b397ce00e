//! Turns messages into the rows of a CSV file.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use levee_shared::words::spreadsheet_safe;
use levee_shared::{Framer, Kind, Now, Reading, Signal, Time};

use super::Heard;
use crate::payload::{Config, Intake, Publication, Refusal};

/// What a cell holds while its signal is bad, or its source is dead. An empty one would read as "unchanged".
const MISSING: &str = "NaN";
/// Frames carry `f32`, which rounds a large counter. So the framer gets a ticket for each value in place of it.
/// A ticket is reused after this many changes of its signal, long after the framer has let go of it.
const TICKETS: usize = 256;

#[derive(Clone, Default)]
struct Cloakroom {
    values: Vec<f64>,
    latest: usize,
}

impl Cloakroom {
    fn ticket(&mut self, reading: &Reading) -> f64 {
        let value = match reading.value {
            value if !value.is_nan() => value,
            // The framer must see that nothing stands any more.
            _ if reading.by_exception => return f64::NAN,
            // Any number that is not finite, so that a bad reading is told from none.
            _ => f64::INFINITY,
        };
        if self.values.get(self.latest) != Some(&value) {
            self.latest = if self.values.len() < TICKETS { self.values.len() } else { (self.latest + 1) % TICKETS };
            self.values.resize(self.values.len().max(self.latest + 1), value);
            self.values[self.latest] = value;
        }
        self.latest as f64
    }

    fn redeem(&self, ticket: f32) -> f64 {
        if ticket.is_nan() { f64::NAN } else { self.values[ticket as usize] }
    }
}

pub(super) struct Sheet<W: Write> {
    intake: Intake,
    framer: Framer,
    cloakrooms: Vec<Cloakroom>,
    /// The cell of a signal without a reading. If it is polled, empty cells let training learn how long it holds.
    absent: &'static str,
    /// Closed and not yet written.
    rows: Vec<(Time, Vec<f64>)>,
    out: csv::Writer<W>,
    written: u64,
    unread: u64,
    strangers: usize,
}

impl<W: Write> Sheet<W> {
    pub fn new(config: &Config, signals: &[Signal], period: Duration, out: W) -> Result<Self> {
        let mut out = csv::Writer::from_writer(out);
        out.write_field("time")?;
        out.write_record(signals.iter().map(|signal| spreadsheet_safe(&signal.name).into_owned()))?;
        Ok(Self {
            intake: Intake::new(config, signals, Some(period))?.learning_states(),
            framer: Framer::new(signals, period),
            cloakrooms: vec![Cloakroom::default(); signals.len()],
            absent: if config.is_by_exception() { MISSING } else { "" },
            rows: Vec::new(),
            out,
            written: 0,
            unread: 0,
            strangers: 0,
        })
    }

    /// Returns what to publish in answer.
    pub fn hear(&mut self, heard: Heard<'_>, now: Now) -> Vec<Publication> {
        let Some(message) = heard else {
            self.intake.lose_sources();
            self.framer.lose_sources();
            return Vec::new();
        };
        let taken = self.intake.take(message, now);
        self.unread += u64::from(!matches!(taken.refusal, None | Some(Refusal::Retained | Refusal::Repeated)));
        taken.lost.iter().for_each(|&signal| self.framer.lose(signal));
        for readings in taken.readings.chunk_by(|a, b| a.time == b.time) {
            let ticket =
                |reading: &Reading| Reading { value: self.cloakrooms[reading.signal].ticket(reading), ..*reading };
            let tickets: Vec<_> = readings.iter().map(ticket).collect();
            self.framer.push(&tickets, now, &mut |frame| self.rows.push(redeem(&self.cloakrooms, frame)));
        }
        taken.requests.to_vec()
    }

    /// Closes the rows that are due, and writes them out.
    pub fn advance(&mut self, now: Now) -> Result<()> {
        self.intake.expire(now).iter().for_each(|&signal| self.framer.lose(signal));
        self.framer.advance(now, &mut |frame| self.rows.push(redeem(&self.cloakrooms, frame)));
        let strangers = self.intake.strangers();
        if std::mem::replace(&mut self.strangers, strangers.len()) == 0
            && let Some(name) = strangers.keys().next()
        {
            log::warn!("{name:?} came after the columns were fixed, and is not recorded; pass a longer --listen");
        }
        self.write_rows().context("cannot write the recording")
    }

    pub fn finish(mut self) -> Result<()> {
        self.framer.finish(&mut |frame| self.rows.push(redeem(&self.cloakrooms, frame)));
        self.write_rows().context("cannot write the recording")?;
        let (Self { written, unread, strangers, .. }, drops) = (&self, self.framer.drops());
        log::info!("recorded {written} rows");
        let mistimed = drops.late + drops.far;
        if unread + mistimed > 0 || *strangers > 0 {
            log::warn!(
                "left out: {unread} unusable messages, {mistimed} readings out of time, {strangers} late signals"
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

fn redeem(cloakrooms: &[Cloakroom], frame: &levee_shared::Frame<'_>) -> (Time, Vec<f64>) {
    (frame.time, cloakrooms.iter().zip(frame.values).map(|(cloakroom, &ticket)| cloakroom.redeem(ticket)).collect())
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
        let mut sheet = Sheet::new(&Config::default(), &signals, Duration::from_secs(1), &mut csv).unwrap();
        for payload in payloads {
            sheet.hear(Some(Publication::new("plant", payload).as_message()), Now::at(Time::EPOCH));
        }
        sheet.finish().unwrap();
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
