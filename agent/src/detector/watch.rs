//! From frames to events: the part of a detector that frames and flows have in common.

use std::rc::Rc;
use std::time::{Duration, Instant};

use levee_shared::words::{list, spell_duration};
use levee_shared::{Alarm, Change, Frame, Now, Time, Verdict};

use super::assessor::{Assessor, Scorer};
use super::incident::Incident;
use super::sight::{Sight, View};
use super::{Event, Outcome};
use crate::announcer::{Announcer, Occasion, of_alarm};
use crate::duration::micros;
use crate::event::{AlarmEvent, EventKind, StateReport, Timing};
use crate::shelves::Shelf;

/// Drift takes hundreds of frames, so it is looked for once in this many.
const DRIFT_STRIDE: u64 = 32;

/// The message that closed a frame: when the work on it began, and how long decoding it took.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    pub now: Now,
    pub payload: &'a [u8],
    pub start: Instant,
    pub decode: Duration,
}

impl Arrival<'_> {
    /// For a frame that only the passing of time has closed.
    pub fn of_time(now: Now) -> Self {
        Self { now, payload: &[], start: Instant::now(), decode: Duration::ZERO }
    }
}

pub(super) struct Watch {
    pub announcer: Announcer,
    pub assessor: Assessor,
    pub sight: Sight,
    /// Flows are independent, so their alarm comes from here and not from the judge.
    incident: Option<Incident>,
    /// What the judge made of the latest hostile flow.
    last_hostile: Option<(Alarm, Occasion)>,
    last_frame: Option<Now>,
    /// The uptime at the latest reading, whether or not it went into a frame.
    pub last_reading: Duration,
    pub frames: u64,
    /// Advisories were about another model, and end with the next frame.
    is_new_model: bool,
}

impl Watch {
    pub fn new(owner: String, scorer: Rc<Scorer>, incident: Option<Incident>) -> Self {
        let (assessor, sight) = (Assessor::new(scorer), Sight::new());
        let (last_hostile, last_frame, last_reading) = Default::default();
        let announcer = Announcer::new(owner);
        Self {
            announcer,
            assessor,
            sight,
            incident,
            last_hostile,
            last_frame,
            last_reading,
            frames: 0,
            is_new_model: false,
        }
    }

    pub fn is_in_alarm(&self) -> bool {
        self.announcer.open().iter().any(AlarmEvent::is_active)
    }

    pub fn resume(&mut self, open: Vec<AlarmEvent>, now: Now) {
        for latest in open {
            match &mut self.incident {
                Some(incident) => incident.open(latest.count.unwrap_or(1), now.uptime),
                None if latest.kind == EventKind::Advisory && latest.model != self.assessor.scorer.model().id() => {
                    self.is_new_model = true;
                }
                None => self.assessor.resume(&latest),
            }
            self.announcer.resume(latest);
        }
        self.sight.is_news = true;
    }

    /// Open alarms and the shelves carry over, and so does the window where it fits.
    pub fn swap(&mut self, scorer: Rc<Scorer>, has_same_signals: bool) {
        let old = std::mem::replace(&mut self.assessor, Assessor::new(scorer));
        let is_same_model = old.scorer.model().id() == self.assessor.scorer.model().id();
        if has_same_signals && old.manifest().window == self.assessor.manifest().window {
            self.assessor.window = old.window;
        } else if self.sight.has_data() {
            self.sight.set_view(View::NoDataYet);
        }
        // Loading the same file again must not undo what it has learnt.
        if is_same_model {
            self.assessor.judge = old.judge;
        }
        self.shelve(self.sight.shelves().to_vec());
        if self.incident.is_none() {
            let alarms = self.announcer.open().iter().filter(|latest| latest.kind == EventKind::Alarm);
            alarms.for_each(|latest| self.assessor.resume(latest));
        }
        (self.last_hostile, self.is_new_model) = (None, true);
        self.sight.set_drifting(false);
        self.sight.set_problem(None);
        self.sight.is_news = true;
    }

    pub fn shelve(&mut self, mut shelves: Vec<Shelf>) {
        shelves.retain(|shelf| self.assessor.position(&shelf.signal).is_some());
        for (shelves, is_shelved) in [(self.sight.shelves(), false), (shelves.as_slice(), true)] {
            for shelf in shelves {
                let signal = self.assessor.position(&shelf.signal);
                signal.into_iter().for_each(|signal| self.assessor.judge.shelve(signal, is_shelved));
            }
        }
        // The latest frame does not vouch for checks that are set aside now and put back before the next.
        if self.sight.view() == View::EveryCheck && !shelves.is_empty() {
            self.sight.set_view(View::SomeChecks);
        }
        self.sight.set_shelves(shelves);
    }

    pub fn judge(&mut self, frame: &Frame<'_>, arrival: Arrival<'_>, outcome: &mut Outcome) {
        self.last_frame = Some(arrival.now);
        self.sight.set_missing(frame.values.iter().map(|value| value.is_nan()));
        match frame.skipped {
            0 => {}
            Frame::RESTART => self.announcer.restart(frame.time, arrival.now.wall),
            skipped => _ = outcome.meter.drops.add("missed_frames", skipped.into()),
        }
        match self.assessor.assess(frame) {
            Ok((verdict, inference)) => {
                let end_to_end = arrival.start.elapsed();
                outcome.meter.record_frame(inference, end_to_end);
                let [decode, inference, end_to_end] = [arrival.decode, inference, end_to_end].map(micros);
                self.act_on(verdict, frame.time, Timing { decode, inference, end_to_end }, arrival, outcome);
            }
            Err(_) if self.sight.view() == View::ModelFailed => {}
            Err(error) => {
                self.sight.set_view(View::ModelFailed);
                outcome.events.push(Event::Error(format!("the model fails to run: {error:#}")));
            }
        }
        self.report_news(outcome);
    }

    /// `patience` is how long readings may wait for their frame.
    pub fn advance(&mut self, now: Now, blind_after: Duration, patience: Duration, outcome: &mut Outcome) {
        if let Some(last) = self.last_frame.take_if(|last| last.uptime + blind_after <= now.uptime) {
            let (since, is_stalled) = (last.wall, self.last_reading > last.uptime + (blind_after + patience) / 2);
            self.sight.set_view(if is_stalled { View::Stalled { since } } else { View::Silent { since } });
            let lack = if is_stalled { "readings arrive, but no new frame" } else { "no data" };
            outcome.events.push(Event::Warning(format!("blind: {lack} for {}", spell_duration(blind_after))));
        }
        if let Some(change) = self.incident.as_mut().and_then(|incident| incident.advance(now.uptime)) {
            self.announce_incident(change, None, outcome);
        }
    }

    pub fn report_news(&mut self, outcome: &mut Outcome) {
        if std::mem::take(&mut self.sight.is_news) {
            outcome.events.push(Event::State(self.report()));
        }
    }

    pub fn report(&self) -> StateReport {
        self.sight.report(self.assessor.manifest(), self.assessor.scorer.model().id(), self.announcer.open())
    }

    fn act_on(&mut self, verdict: Verdict, time: Time, timing: Timing, arrival: Arrival<'_>, outcome: &mut Outcome) {
        self.sight.set_view(match verdict {
            Verdict { score: None, .. } => View::NoCheck,
            Verdict { masked: 0, .. } => View::EveryCheck,
            _ => View::SomeChecks,
        });
        let (occasion, is_failing) = (Occasion { time, timing }, verdict.score.is_some_and(|score| score > 1.0));
        let Some(incident) = &mut self.incident else {
            self.look_for_drift(outcome);
            let Assessor { judge, scorer, .. } = &self.assessor;
            let mut emit = |event| publish(event, &mut self.sight, outcome);
            if std::mem::take(&mut self.is_new_model) {
                self.announcer.clear_advisories(scorer.model(), occasion, &mut emit);
            }
            return self.announcer.announce(judge, scorer.model(), occasion, emit);
        };
        if verdict.masked > 0 && !is_failing {
            outcome.meter.drops.add("incomplete", 1);
            return;
        }
        if let Some(alarm) = self.assessor.judge.alarms().last().filter(|_| is_failing) {
            self.last_hostile = Some((alarm.clone(), occasion));
        }
        if let Some(change) = incident.observe(arrival.payload, is_failing, arrival.now.uptime) {
            self.announce_incident(change, Some((occasion, verdict.score.unwrap_or(0.0))), outcome);
        }
    }

    /// `flow` is the frame and score that caused the change, unless only time did.
    fn announce_incident(&mut self, state: Change, flow: Option<(Occasion, f32)>, outcome: &mut Outcome) {
        let Some(incident) = &self.incident else { return };
        let (alarm, hostile) = self.last_hostile.clone().unwrap_or((Alarm::new(Time::EPOCH), Occasion::default()));
        let (occasion, score) = flow.unwrap_or((hostile, alarm.score));
        let event = AlarmEvent {
            onset: self.announcer.open().first().map_or(occasion.time, |latest| latest.onset),
            score,
            reason: format!("hostile flows: {}", incident.count()),
            count: Some(incident.count()),
            flow: incident.flow(),
            ..of_alarm(&Alarm { finding: None, ..alarm }, state, self.assessor.scorer.model(), occasion)
        };
        publish(self.announcer.follow(event), &mut self.sight, outcome);
    }

    fn look_for_drift(&mut self, outcome: &mut Outcome) {
        self.frames += 1;
        let Assessor { judge, .. } = &self.assessor;
        if self.frames.is_multiple_of(DRIFT_STRIDE) && self.sight.set_drifting(judge.creeping().next().is_some()) {
            let manifest = self.assessor.manifest();
            let targets = judge.creeping().filter_map(|check| manifest.checks[check].target);
            let mut names: Vec<_> = targets.map(|signal| &manifest.signals[signal].name).collect();
            names.sort();
            names.dedup();
            let whose = if names.is_empty() { "the model".to_owned() } else { list(&names) };
            let warning = format!("the residuals of {whose} are creeping up; retrain before false alarms follow");
            outcome.events.push(Event::Warning(warning));
        }
    }
}

fn publish(event: AlarmEvent, sight: &mut Sight, outcome: &mut Outcome) {
    sight.is_news = true;
    outcome.meter.counts.events += 1;
    outcome.events.push(Event::Alarm(event));
}
