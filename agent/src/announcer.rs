//! Turns what a judge decides into events. The agent and `levee score --events` both publish through it.

use levee_onnx::Model;
use levee_shared::{Advisory, Alarm, Change, Frame, Judge, Manifest, Priority, Suspect, Time};

use crate::event::{AlarmEvent, EventKind, NamedSuspect, Timing};
use crate::recent::Recent;

/// The frame that an event is about.
#[derive(Clone, Copy, Default)]
pub struct Occasion {
    pub time: Time,
    pub timing: Timing,
}

pub struct Announcer {
    /// `<agent>/<detector>`, which starts the id of each alarm.
    owner: String,
    /// The latest event of each open alarm and advisory, oldest first.
    open: Vec<AlarmEvent>,
    /// The latest time of any event.
    latest: Time,
    /// Where the stream has gone back over times that have had events: the last of those, and when it did so.
    rerun: Option<(Time, Time)>,
    pub(crate) recent: Recent,
}

impl Announcer {
    pub fn new(owner: String) -> Self {
        Self { owner, open: Vec::new(), latest: Time::MIN, rerun: None, recent: Recent::default() }
    }

    pub fn owns(&self, id: &str) -> bool {
        id.strip_prefix(&self.owner).is_some_and(|rest| rest.starts_with('/'))
    }

    /// An earlier run has published an event with this time.
    pub fn resume_after(&mut self, time: Time) {
        self.latest = self.latest.max(time);
    }

    /// The stream starts again from `time`. If that has had its events, new ones get `now` in their ids.
    pub fn restart(&mut self, time: Time, now: Time) {
        if time <= self.latest {
            self.rerun = Some((self.latest, now));
        }
    }

    pub fn open(&self) -> &[AlarmEvent] {
        &self.open
    }

    /// Carries on from the latest event of an alarm or advisory that is still open.
    pub fn resume(&mut self, latest: AlarmEvent) {
        self.resume_after(latest.time);
        self.open.push(AlarmEvent { trend: None, ..latest });
    }

    /// The events of the frame that `judge` has just judged.
    pub fn announce(
        &mut self,
        frame: &Frame<'_>,
        timing: Timing,
        judge: &Judge,
        model: &Model,
        mut emit: impl FnMut(AlarmEvent),
    ) {
        let occasion = Occasion { time: frame.time, timing };
        self.recent.push(frame);
        for alarm in judge.alarms() {
            if let Some(change) = alarm.change {
                let trend = (change == Change::Raised).then(|| self.recent.trend(&alarm.suspects, judge, model));
                emit(AlarmEvent { trend: trend.flatten(), ..self.follow(of_alarm(alarm, change, model, occasion)) });
            }
        }
        for advisory in judge.advisories() {
            if let Some(change) = advisory.change {
                emit(self.follow(of_advisory(advisory, change, model, occasion)));
            }
        }
    }

    /// Ends the advisories of any model but this one, which has its own idea of drift.
    pub fn clear_advisories(&mut self, model: &Model, occasion: Occasion, mut emit: impl FnMut(AlarmEvent)) {
        let is_stale = |latest: &&AlarmEvent| latest.kind == EventKind::Advisory && latest.model != model.id();
        for latest in self.open.iter().filter(is_stale).cloned().collect::<Vec<_>>() {
            let (time, model) = (occasion.time, model.id().to_owned());
            emit(self.follow(AlarmEvent { state: Change::Cleared, time, model, score: 0.0, ..latest }));
        }
    }

    /// Gives an event its id and its place in the sequence of its alarm.
    pub fn follow(&mut self, mut event: AlarmEvent) -> AlarmEvent {
        let position = self.open.iter().position(|latest| latest.is_about_the_same(&event));
        if let Some(latest) = position.map(|position| &self.open[position]) {
            event.id.clone_from(&latest.id);
            (event.sequence, event.slot) = (latest.sequence.saturating_add(1), latest.slot);
            if !event.standing {
                event.priority = event.priority.max(latest.priority);
            }
            // An end says what has ended, and a resumed alarm may have found nothing yet.
            if event.state == Change::Cleared || event.reason.is_empty() {
                (event.suspects, event.reason) = (latest.suspects.clone(), latest.reason.clone());
                (event.size, event.scope) = (latest.size, latest.scope);
            }
        } else {
            event.id = match (event.kind, event.suspects.first()) {
                (EventKind::Advisory, Some(suspect)) => format!("{}/{}/{}", self.owner, event.onset, suspect.signal),
                _ => format!("{}/{}", self.owner, event.onset),
            };
            if let Some((_, since)) = self.rerun.filter(|&(until, _)| event.onset <= until) {
                event.id += &format!("/{since}");
            }
            let is_taken = |slot| self.open.iter().any(|open| open.kind == event.kind && open.slot == slot);
            event.slot = (0..).find(|&slot| !is_taken(slot)).unwrap_or_default();
        }
        self.resume_after(event.time);
        match (position, event.state) {
            (Some(position), Change::Cleared) => _ = self.open.remove(position),
            (Some(position), _) => self.open[position] = event.clone(),
            (None, Change::Cleared) => {}
            (None, _) => self.open.push(event.clone()),
        }
        event
    }
}

fn blank(state: Change, onset: Time, model: &Model, occasion: Occasion) -> AlarmEvent {
    let Occasion { time, timing } = occasion;
    AlarmEvent { time, model: model.id().to_owned(), timing_us: timing, ..AlarmEvent::new(state, onset) }
}

pub(crate) fn of_alarm(alarm: &Alarm, state: Change, model: &Model, occasion: Occasion) -> AlarmEvent {
    let manifest = model.manifest();
    AlarmEvent {
        standing: alarm.is_standing,
        priority: alarm.priority(manifest),
        reason: alarm.reason(manifest).unwrap_or_default(),
        size: alarm.finding.map_or(alarm.score, |finding| finding.size),
        scope: alarm.scope,
        score: alarm.score,
        suspects: alarm.suspects.iter().map(|&suspect| named(suspect, manifest)).collect(),
        ..blank(state, alarm.onset, model, occasion)
    }
}

fn of_advisory(advisory: &Advisory, state: Change, model: &Model, occasion: Occasion) -> AlarmEvent {
    let manifest = model.manifest();
    AlarmEvent {
        kind: EventKind::Advisory,
        priority: Priority::Low,
        reason: advisory.reason(manifest),
        size: advisory.score,
        score: advisory.score,
        suspects: vec![named(advisory.suspect(), manifest)],
        ..blank(state, advisory.onset, model, occasion)
    }
}

fn named(Suspect { signal, observed, expected, .. }: Suspect, manifest: &Manifest) -> NamedSuspect {
    /// In spans of the signal: nearer than this, an expected value is the observed one to an operator.
    const MIN_DIFFERENCE: f32 = 0.005;
    let signal = &manifest.signals[signal];
    let expected = expected.map(|value| if signal.is_discrete() { value.round() + 0.0 } else { value });
    let differs = |&expected: &f32| {
        observed.is_none_or(|observed| {
            (observed - expected).abs() > MIN_DIFFERENCE * signal.span()
                && signal.spell(observed) != signal.spell(expected)
        })
    };
    let expected = expected.filter(differs);
    let mut text = observed.map_or("missing".into(), |value| signal.spell(value));
    text.extend(expected.map(|value| format!(", expected {}", signal.spell(value))));
    NamedSuspect { signal: signal.name.clone(), observed, expected, text }
}
