//! Turns a judge's alarms and advisories into events, for both the agent and `levee score --events`.

use levee_onnx::Model;
use levee_shared::{Advisory, Alarm, Change, Frame, Judge, Manifest, Priority, Suspect, Time};

use crate::event::{AlarmEvent, EventKind, NamedSuspect, Timing};
use crate::recent::RecentFrames;

/// The time of the frame that an event is about, and the latencies of scoring it.
#[derive(Clone, Copy, Default)]
pub struct FrameStamp {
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
    /// If the stream has rewound over times that had events: the last such time, and the wall time of the rewind.
    rewind: Option<(Time, Time)>,
    pub(crate) recent: RecentFrames,
}

impl Announcer {
    pub fn new(owner: String) -> Self {
        Self { owner, open: Vec::new(), latest: Time::MIN, rewind: None, recent: RecentFrames::default() }
    }

    pub fn owns(&self, id: &str) -> bool {
        id.strip_prefix(&self.owner).is_some_and(|rest| rest.starts_with('/'))
    }

    /// An earlier run has published an event with this time.
    pub fn resume_after(&mut self, time: Time) {
        self.latest = self.latest.max(time);
    }

    /// The stream restarts at `time`. If that period already had events, new ones get `now` in their ids.
    pub fn restart(&mut self, time: Time, now: Time) {
        if time <= self.latest {
            self.rewind = Some((self.latest, now));
        }
    }

    pub fn open(&self) -> &[AlarmEvent] {
        &self.open
    }

    /// Reopens an alarm or advisory from its latest event.
    pub fn resume(&mut self, latest: AlarmEvent) {
        self.resume_after(latest.time);
        self.open.push(AlarmEvent { trend: None, ..latest });
    }

    /// Emits the events of the frame that `judge` has just judged.
    pub fn announce(
        &mut self,
        frame: &Frame<'_>,
        timing: Timing,
        judge: &Judge,
        model: &Model,
        mut emit: impl FnMut(AlarmEvent),
    ) {
        let stamp = FrameStamp { time: frame.time, timing };
        self.recent.push(frame);
        for alarm in judge.alarms() {
            if let Some(change) = alarm.change {
                let trend = (change == Change::Raised).then(|| self.recent.trend(&alarm.suspects, judge, model));
                emit(AlarmEvent { trend: trend.flatten(), ..self.track(alarm_event(alarm, change, model, stamp)) });
            }
        }
        for advisory in judge.advisories() {
            if let Some(change) = advisory.change {
                emit(self.track(advisory_event(advisory, change, model, stamp)));
            }
        }
    }

    /// Clears the advisories of other models, since drift is measured against a model's own training.
    pub fn clear_advisories(&mut self, model: &Model, stamp: FrameStamp, mut emit: impl FnMut(AlarmEvent)) {
        let is_stale = |latest: &&AlarmEvent| latest.kind == EventKind::Advisory && latest.model != model.id();
        for latest in self.open.iter().filter(is_stale).cloned().collect::<Vec<_>>() {
            let (time, model) = (stamp.time, model.id().to_owned());
            emit(self.track(AlarmEvent { state: Change::Cleared, time, model, score: 0.0, ..latest }));
        }
    }

    /// Gives an event its id, sequence number and slot, and updates the list of open alarms.
    pub fn track(&mut self, mut event: AlarmEvent) -> AlarmEvent {
        let position = self.open.iter().position(|latest| latest.is_same_alarm(&event));
        if let Some(latest) = position.map(|position| &self.open[position]) {
            event.id.clone_from(&latest.id);
            (event.sequence, event.slot) = (latest.sequence.saturating_add(1), latest.slot);
            if !event.standing {
                event.priority = event.priority.max(latest.priority);
            }
            // Keep the previous description when the alarm clears, or when a resumed alarm has no finding yet.
            if event.state == Change::Cleared || event.reason.is_empty() {
                (event.suspects, event.reason) = (latest.suspects.clone(), latest.reason.clone());
                (event.size, event.scope) = (latest.size, latest.scope);
            }
        } else {
            event.id = match (event.kind, event.suspects.first()) {
                (EventKind::Advisory, Some(suspect)) => format!("{}/{}/{}", self.owner, event.onset, suspect.signal),
                _ => format!("{}/{}", self.owner, event.onset),
            };
            if let Some((_, since)) = self.rewind.filter(|&(until, _)| event.onset <= until) {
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

fn base_event(state: Change, onset: Time, model: &Model, stamp: FrameStamp) -> AlarmEvent {
    let FrameStamp { time, timing } = stamp;
    AlarmEvent { time, model: model.id().to_owned(), timing_us: timing, ..AlarmEvent::new(state, onset) }
}

pub(crate) fn alarm_event(alarm: &Alarm, state: Change, model: &Model, stamp: FrameStamp) -> AlarmEvent {
    let manifest = model.manifest();
    AlarmEvent {
        standing: alarm.is_standing,
        priority: alarm.priority(manifest),
        reason: alarm.reason(manifest).unwrap_or_default(),
        size: alarm.finding.map_or(alarm.score, |finding| finding.size),
        scope: alarm.scope,
        score: alarm.score,
        suspects: alarm.suspects.iter().map(|&suspect| named(suspect, manifest)).collect(),
        ..base_event(state, alarm.onset, model, stamp)
    }
}

fn advisory_event(advisory: &Advisory, state: Change, model: &Model, stamp: FrameStamp) -> AlarmEvent {
    let manifest = model.manifest();
    AlarmEvent {
        kind: EventKind::Advisory,
        priority: Priority::Low,
        reason: advisory.reason(manifest),
        size: advisory.score,
        score: advisory.score,
        suspects: vec![named(advisory.suspect(), manifest)],
        ..base_event(state, advisory.onset, model, stamp)
    }
}

fn named(Suspect { signal, observed, expected, .. }: Suspect, manifest: &Manifest) -> NamedSuspect {
    /// As a share of the signal's span. An expected value that is closer than this to the observed one is not shown.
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
