//! From frames to events: the part of a detector that frames and flows have in common.

use std::rc::Rc;
use std::time::{Duration, Instant};

use levee_shared::words::{list, spell_duration};
use levee_shared::{Alarm, Change, Frame, Now, Time, Verdict, fails};

use super::accepted::Accepted;
use super::assessor::{Assessor, Scorer};
use super::excerpts::Excerpts;
use super::health::{Health, View};
use super::incident::Incident;
use super::{DetectorOutput, Event};
use crate::announcer::{Announcer, Occasion, of_alarm};
use crate::decisions::{Outage, Subject};
use crate::duration::micros;
use crate::event::{AlarmEvent, EventKind, StateReport, Timing};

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
    pub health: Health,
    pub accepted: Vec<Accepted>,
    pub excerpts: Excerpts,
    pub score: Option<f32>,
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
        let (assessor, health) = (Assessor::new(scorer), Health::new());
        let (last_hostile, last_frame, last_reading) = Default::default();
        let announcer = Announcer::new(owner);
        Self {
            announcer,
            assessor,
            health,
            accepted: Vec::new(),
            excerpts: Excerpts::default(),
            score: None,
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
            self.excerpts.follow(&latest, &self.announcer.recent, &self.assessor.manifest().signals);
            self.announcer.resume(latest);
        }
        self.health.is_news = true;
    }

    /// Open alarms and the shelves carry over, and so does the window where it fits.
    pub fn swap(&mut self, scorer: Rc<Scorer>, has_same_signals: bool) {
        let old = std::mem::replace(&mut self.assessor, Assessor::new(scorer));
        let is_same_model = old.scorer.model().id() == self.assessor.scorer.model().id();
        if has_same_signals && old.manifest().window == self.assessor.manifest().window {
            self.assessor.window = old.window;
        } else if self.health.has_data() {
            self.health.set_view(View::NoDataYet);
        }
        // Loading the same file again must not undo what it has learnt.
        if is_same_model {
            self.assessor.judge = old.judge;
        }
        if !has_same_signals {
            self.excerpts.stop();
        }
        self.accepted.clear();
        self.apply_acceptances();
        self.set_outages(self.health.outages().to_vec());
        if self.incident.is_none() {
            let alarms = self.announcer.open().iter().filter(|latest| latest.kind == EventKind::Alarm);
            alarms.for_each(|latest| self.assessor.resume(latest));
        }
        (self.last_hostile, self.is_new_model) = (None, true);
        self.health.set_drifting(false);
        self.health.set_problem(None);
        self.health.is_news = true;
    }

    pub fn set_outages(&mut self, mut outages: Vec<Outage>) {
        let manifest = self.assessor.manifest();
        let mut is_out = vec![false; manifest.signals.len()];
        outages.retain(|outage| {
            let signals = match &outage.subject {
                Subject::Signal(name) => Vec::from_iter(self.assessor.position(name)),
                Subject::Group(name) => manifest.groups.get(name).cloned().unwrap_or_default(),
                Subject::Plant => (0..is_out.len()).collect(),
            };
            signals.iter().for_each(|&signal| is_out[signal] = true);
            !signals.is_empty()
        });
        is_out.into_iter().enumerate().for_each(|(signal, is_out)| self.assessor.judge.shelve(signal, is_out));
        // The latest frame does not vouch for checks that are set aside now and put back before the next.
        if self.health.view() == View::EveryCheck && !outages.is_empty() {
            self.health.set_view(View::SomeChecks);
        }
        self.health.set_outages(outages);
    }

    pub fn apply_acceptances(&mut self) {
        let drifts: Vec<_> = self.accepted.iter().filter_map(|accepted| accepted.drift).collect();
        self.assessor.judge.allow(self.accepted.iter().flat_map(|accepted| &accepted.allowances), &drifts);
        self.health.is_news = true;
    }

    /// Clears an alarm or advisory that has been accepted, without waiting for a frame.
    pub fn dismiss(&mut self, id: &str, by: &str, outcome: &mut DetectorOutput) {
        let Some(latest) = self.announcer.open().iter().find(|open| open.id == id).cloned() else { return };
        match (latest.kind, latest.suspect_names().next().and_then(|name| self.assessor.position(name))) {
            (EventKind::Alarm, _) => self.assessor.judge.dismiss_alarm(latest.onset),
            (EventKind::Advisory, Some(signal)) => self.assessor.judge.dismiss_advisory(signal),
            (EventKind::Advisory, None) => {}
        }
        let time = self.announcer.recent.frames().next_back().map_or(latest.time, |frame| frame.time.max(latest.time));
        let event = AlarmEvent { state: Change::Cleared, time, accepted_by: Some(by.to_owned()), ..latest };
        self.excerpts.follow(&event, &self.announcer.recent, &self.assessor.manifest().signals);
        publish(self.announcer.follow(event), &mut self.health, outcome);
    }

    pub fn judge(&mut self, frame: &Frame<'_>, arrival: Arrival<'_>, outcome: &mut DetectorOutput) {
        self.last_frame = Some(arrival.now);
        self.health.set_missing(frame.values.iter().map(|value| value.is_nan()));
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
                self.act_on(verdict, frame, Timing { decode, inference, end_to_end }, arrival, outcome);
            }
            Err(_) if self.health.view() == View::ModelFailed => {}
            Err(error) => {
                self.health.set_view(View::ModelFailed);
                outcome.events.push(Event::Error(format!("the model fails to run: {error:#}")));
            }
        }
        self.report_news(outcome);
    }

    /// `patience` is how long readings may wait for their frame.
    pub fn advance(&mut self, now: Now, blind_after: Duration, patience: Duration, outcome: &mut DetectorOutput) {
        if let Some(last) = self.last_frame.take_if(|last| last.uptime + blind_after <= now.uptime) {
            let (since, is_stalled) = (last.wall, self.last_reading > last.uptime + (blind_after + patience) / 2);
            self.health.set_view(if is_stalled { View::Stalled { since } } else { View::Silent { since } });
            let lack = if is_stalled { "readings arrive, but no new frame" } else { "no data" };
            outcome.events.push(Event::Warning(format!("blind: {lack} for {}", spell_duration(blind_after))));
        }
        if let Some(change) = self.incident.as_mut().and_then(|incident| incident.advance(now.uptime)) {
            self.announce_incident(change, None, outcome);
        }
    }

    pub fn report_news(&mut self, outcome: &mut DetectorOutput) {
        if std::mem::take(&mut self.health.is_news) {
            outcome.events.push(Event::State(self.report()));
        }
    }

    pub fn report(&self) -> StateReport {
        let report =
            self.health.report(self.assessor.manifest(), self.assessor.scorer.model().id(), self.announcer.open());
        StateReport { accepted: self.accepted.iter().map(|accepted| accepted.id.clone()).collect(), ..report }
    }

    fn act_on(
        &mut self,
        verdict: Verdict,
        frame: &Frame<'_>,
        timing: Timing,
        arrival: Arrival<'_>,
        outcome: &mut DetectorOutput,
    ) {
        self.health.set_view(match verdict {
            Verdict { score: None, .. } => View::NoCheck,
            Verdict { masked: 0, .. } => View::EveryCheck,
            _ => View::SomeChecks,
        });
        let (occasion, is_failing) = (Occasion { time: frame.time, timing }, verdict.score.is_some_and(fails));
        self.score = verdict.score;
        let Some(incident) = &mut self.incident else {
            self.look_for_drift(outcome);
            return self.announce(frame, occasion, outcome);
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

    fn announce(&mut self, frame: &Frame<'_>, occasion: Occasion, outcome: &mut DetectorOutput) {
        let (Assessor { judge, scorer, .. }, mut events) = (&self.assessor, Vec::new());
        if std::mem::take(&mut self.is_new_model) {
            self.announcer.clear_advisories(scorer.model(), occasion, |event| events.push(event));
        }
        self.announcer.announce(frame, occasion.timing, judge, scorer.model(), |event| events.push(event));
        let signals = &scorer.model().manifest().signals;
        self.excerpts.add(frame, signals);
        for event in events {
            self.excerpts.follow(&event, &self.announcer.recent, signals);
            publish(event, &mut self.health, outcome);
        }
    }

    /// `flow` is the frame and score that caused the change, unless only time did.
    fn announce_incident(&mut self, state: Change, flow: Option<(Occasion, f32)>, outcome: &mut DetectorOutput) {
        let Some(incident) = &self.incident else { return };
        let (alarm, hostile) = self.last_hostile.clone().unwrap_or((Alarm::new(Time::EPOCH), Occasion::default()));
        let (occasion, score) = flow.unwrap_or((hostile, alarm.score));
        let event = AlarmEvent {
            onset: self.announcer.open().first().map_or(occasion.time, |latest| latest.onset),
            score,
            reason: format!("hostile flows: {}", incident.count()),
            count: Some(incident.count()),
            flow: incident.flow(),
            ..of_alarm(&alarm, state, self.assessor.scorer.model(), occasion)
        };
        publish(self.announcer.follow(event), &mut self.health, outcome);
    }

    fn look_for_drift(&mut self, outcome: &mut DetectorOutput) {
        self.frames += 1;
        let Assessor { judge, .. } = &self.assessor;
        if self.frames.is_multiple_of(DRIFT_STRIDE) && self.health.set_drifting(judge.creeping().next().is_some()) {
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

fn publish(event: AlarmEvent, health: &mut Health, outcome: &mut DetectorOutput) {
    health.is_news = true;
    outcome.meter.counts.events += 1;
    outcome.events.push(Event::Alarm(event));
}
