//! Completes a flow record, in which a field that does not apply is left out.

use levee_shared::{Reading, Signal, words};

use super::Refusal;
use super::sink::Sink;

/// Whether Zeek normally omits this field from some connection records.
pub(super) fn is_optional(name: &str) -> bool {
    const OPTIONAL: [&str; 8] =
        ["service", "duration", "orig_bytes", "resp_bytes", "history", "local_orig", "local_resp", "tunnel_parents"];
    OPTIONAL.iter().any(|optional| words::flow_field(optional) == words::flow_field(name))
}

pub(super) struct Records {
    /// For each signal, whether leaving it out means "unset". A field that has never arrived is missing instead.
    may_be_absent: Vec<bool>,
    /// For each signal, the distance of the name that gave its value in this record.
    distances: Vec<usize>,
}

impl Records {
    pub fn new(signals: &[Signal]) -> Self {
        let may_be_absent = signals.iter().map(|signal| is_optional(&signal.name)).collect();
        Self { may_be_absent, distances: vec![usize::MAX; signals.len()] }
    }

    /// Writes one reading for each signal, in their order.
    pub fn complete(&mut self, sink: &Sink, readings: &mut Vec<Reading>) -> Result<(), Refusal> {
        let Some(first) = sink.candidates.first() else { return Ok(()) };
        if sink.heard.len() > 1 {
            return Err(Refusal::Limit("one flow record in a message"));
        }
        readings.extend(sink.signals.iter().zip(&self.may_be_absent).enumerate().map(|(signal, (about, &may))| {
            let value = about.unset.filter(|_| may).map_or(f64::NAN, f64::from);
            Reading { signal, value, time: first.time, by_exception: false }
        }));
        self.distances.fill(usize::MAX);
        for candidate in &sink.candidates {
            let signal = candidate.found.signal;
            if candidate.found.distance < self.distances[signal] {
                (readings[signal].value, self.distances[signal]) = (candidate.value, candidate.found.distance);
                self.may_be_absent[signal] = true;
            }
        }
        Ok(())
    }
}
