mod formats;
mod hostile;
mod sources;
mod sparkplug;

use std::time::Duration;

use levee_shared::{Kind, Now, Signal, Time};

use super::*;

/// 2026-01-01T00:00:00Z.
const START: i64 = 1_767_225_600;

fn at(second: i64) -> Time {
    Time::from_micros((START + second) * 1_000_000)
}

/// An intake for a plant with a frame each second, and a clock to move.
struct Plant {
    intake: Intake,
    names: Vec<String>,
    second: i64,
}

impl Plant {
    fn new(config: impl Into<Config>, names: &[&str]) -> Self {
        let signals: Vec<_> = names.iter().map(|&name| Signal::new(name, Kind::Analog, 0.0, 1.0)).collect();
        let intake = Intake::new(&config.into(), &signals, Some(Duration::from_secs(1))).unwrap();
        Self { intake, names: signals.into_iter().map(|signal| signal.name).collect(), second: 0 }
    }

    fn send(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> String {
        self.take(Message { topic, payload: payload.as_ref(), retained: false })
    }

    /// Describes the message's result, such as `lost:level flow=2@5`, where 5 is the reading's second.
    fn take(&mut self, message: Message<'_>) -> String {
        Self::spell(self.intake.take(message, Now::at(at(self.second))), &self.names)
    }

    fn spell(taken: IntakeOutput<'_>, names: &[String]) -> String {
        let lost = taken.lost.iter().map(|&signal| format!("lost:{}", names[signal]));
        let readings = taken.readings.iter().map(|reading| {
            let time = reading.time.map(|time| format!("@{}", time.micros() / 1_000_000 - START));
            format!("{}={}{}", names[reading.signal], reading.value, time.unwrap_or_default())
        });
        let requests = taken.requests.iter().map(|request| request.topic.clone());
        let refusal = taken.refusal.map(|refusal| refusal.reason().to_owned());
        lost.chain(readings).chain(requests).chain(refusal).collect::<Vec<_>>().join(" ")
    }

    fn expire(&mut self) -> String {
        Self::spell(self.intake.expire(Now::at(at(self.second)), Duration::ZERO), &self.names)
    }

    #[track_caller]
    fn assert_diagnosed(&self, phrases: &[&str]) {
        let diagnosis = self.intake.diagnosis().unwrap();
        phrases.iter().for_each(|phrase| assert!(diagnosis.contains(phrase), "no {phrase:?} in: {diagnosis}"));
    }
}
