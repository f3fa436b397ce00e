//! Re-encodes a training set for a model that has a different list of signals.

use levee_history::Frames;
use levee_shared::{Kind, Signal, Value};

use super::TrainingSet;

impl TrainingSet {
    /// Signals are matched by name and states by their words. Calendar terms come from the frames' times.
    pub fn as_signals(&self, signals: Vec<Signal>) -> Self {
        let mut values = vec![f32::NAN; self.frames.len() * signals.len()];
        for (column, signal) in signals.iter().enumerate() {
            let source = self.signals.iter().position(|own| own.name == signal.name);
            let states = source.map_or(&[][..], |source| &self.signals[source].states);
            let codes: Vec<_> = states.iter().map(|state| signal.encode(Value::Text(state)) as f32).collect();
            for (frame, row) in values.chunks_exact_mut(signals.len()).enumerate() {
                let value = source.map_or(f32::NAN, |source| self.frames.row(frame)[source]);
                row[column] = match signal.kind {
                    Kind::Calendar(term) => term.at(self.frames.times[frame]) as f32,
                    Kind::Category if value >= 0.0 => codes.get(value as usize).copied().unwrap_or(value),
                    _ => value,
                };
            }
        }
        let Frames { times, skipped, labels, .. } = &self.frames;
        let (times, skipped, labels) = (times.clone(), skipped.clone(), labels.clone());
        let frames = Frames { width: signals.len(), values, times, skipped, labels };
        Self { signals, period: self.period, frames, hosts: self.hosts.clone() }
    }
}
