//! The stage of a detector that judges frames or flows, and turns the verdicts into events and state reports.

use std::rc::Rc;
use std::time::{Duration, Instant};

use levee_shared::words::{format_duration, list};
use levee_shared::{Alarm, Change, Frame, Now, Time, Verdict, fails};

use super::accepted::Accepted;
use super::assessor::{Assessor, SharedModel};
use super::excerpts::ExcerptRecorder;
use super::health::{Coverage, Health};
use super::incident::Incident;
use super::{DetectorOutput, Event};
use crate::announcer::{Announcer, FrameStamp, alarm_event};
use crate::decisions::{Outage, Subject};
use crate::duration::micros;
use crate::event::{AlarmEvent, EventKind, StateReport, Timing};

/// Frames between tests for drift, which takes hundreds of frames to develop.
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
    /// For a frame that was closed by a timeout and not by a message.
    pub fn of_timeout(now: Now) -> Self {
        Self { now, payload: &[], start: Instant::now(), decode: Duration::ZERO }
    }
}

pub(super) struct Monitor {
    pub announcer: Announcer,
    pub assessor: Assessor,
    pub health: Health,
    pub accepted: Vec<Accepted>,
    pub excerpts: ExcerptRecorder,
    pub score: Option<f32>,
    /// For a classifier. Flows are independent, so its alarms come from here and not from the judge.
    incident: Option<Incident>,
    /// The judge's alarm for the latest hostile flow.
    last_hostile: Option<(Alarm, FrameStamp)>,
    last_frame: Option<Now>,
    /// The uptime at the latest reading, whether or not it went into a frame.
    pub last_reading: Duration,
    pub frames: u64,
    /// The next frame has to clear the advisories of an earlier model.
    is_new_model: bool,
}

impl Monitor {
    pub fn new(owner: String, scorer: Rc<SharedModel>, incident: Option<Incident>) -> Self {
        Self {
            announcer: Announcer::new(owner),
            assessor: Assessor::new(scorer),
            health: Health::new(),
            accepted: Vec::new(),
            excerpts: ExcerptRecorder::default(),
            score: None,
            incident,
            last_hostile: None,
            last_frame: None,
            last_reading: Duration::ZERO,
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
            self.excerpts.on_event(&latest, &self.announcer.recent, &self.assessor.manifest().signals);
            self.announcer.resume(latest);
        }
        self.health.needs_report = true;
    }

    /// Open alarms and outages carry over, and so does the window if its shape is the same.
    pub fn swap(&mut self, scorer: Rc<SharedModel>, has_same_signals: bool) {
        let old = std::mem::replace(&mut self.assessor, Assessor::new(scorer));
        let is_same_model = old.scorer.model().id() == self.assessor.scorer.model().id();
        if has_same_signals && old.manifest().window == self.assessor.manifest().window {
            self.assessor.window = old.window;
        } else if self.health.has_data() {
            self.health.set_coverage(Coverage::NoDataYet);
        }
        // Reloading the same model must not reset its baselines and evidence.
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
        self.health.needs_report = true;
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
        // Until a further frame is judged, the state must not return to normal, even if the outage ends first.
        if self.health.coverage() == Coverage::EveryCheck && !outages.is_empty() {
            self.health.set_coverage(Coverage::SomeChecks);
        }
        self.health.set_outages(outages);
    }

    pub fn apply_acceptances(&mut self) {
        let drifts: Vec<_> = self.accepted.iter().filter_map(|accepted| accepted.drift).collect();
        self.assessor.judge.allow(self.accepted.iter().flat_map(|accepted| &accepted.allowances), &drifts);
        self.health.needs_report = true;
    }

    /// Clears an alarm or advisory that has been accepted, without waiting for a frame.
    pub fn dismiss(&mut self, id: &str, by: &str, output: &mut DetectorOutput) {
        let Some(latest) = self.announcer.open().iter().find(|open| open.id == id).cloned() else { return };
        match (latest.kind, latest.suspect_names().next().and_then(|name| self.assessor.position(name))) {
            (EventKind::Alarm, _) => self.assessor.judge.dismiss_alarm(latest.onset),
            (EventKind::Advisory, Some(signal)) => self.assessor.judge.dismiss_advisory(signal),
            (EventKind::Advisory, None) => {}
        }
        let time = self.announcer.recent.frames().next_back().map_or(latest.time, |frame| frame.time.max(latest.time));
        let event = AlarmEvent { state: Change::Cleared, time, accepted_by: Some(by.to_owned()), ..latest };
        self.excerpts.on_event(&event, &self.announcer.recent, &self.assessor.manifest().signals);
        publish(self.announcer.track(event), &mut self.health, output);
    }

    pub fn judge(&mut self, frame: &Frame<'_>, arrival: Arrival<'_>, output: &mut DetectorOutput) {
        self.last_frame = Some(arrival.now);
        self.health.set_missing(frame.values.iter().map(|value| value.is_nan()));
        match frame.skipped {
            0 => {}
            Frame::RESTART => self.announcer.restart(frame.time, arrival.now.wall),
            skipped => _ = output.meter.drops.add("missed_frames", skipped.into()),
        }
        match self.assessor.assess(frame) {
            Ok((verdict, inference)) => {
                let end_to_end = arrival.start.elapsed();
                output.meter.record_frame(inference, end_to_end);
                let [decode, inference, end_to_end] = [arrival.decode, inference, end_to_end].map(micros);
                self.handle_verdict(verdict, frame, Timing { decode, inference, end_to_end }, arrival, output);
            }
            Err(_) if self.health.coverage() == Coverage::ModelFailed => {}
            Err(error) => {
                self.health.set_coverage(Coverage::ModelFailed);
                output.events.push(Event::Error(format!("the model fails to run: {error:#}")));
            }
        }
        self.report_changes(output);
    }

    /// `patience` is how long readings may wait for their frame.
    pub fn advance(&mut self, now: Now, blind_after: Duration, patience: Duration, output: &mut DetectorOutput) {
        if let Some(last) = self.last_frame.take_if(|last| last.uptime + blind_after <= now.uptime) {
            let (since, is_stalled) = (last.wall, self.last_reading > last.uptime + (blind_after + patience) / 2);
            self.health.set_coverage(if is_stalled { Coverage::Stalled { since } } else { Coverage::Silent { since } });
            let lack = if is_stalled { "readings arrive, but no new frame" } else { "no data" };
            output.events.push(Event::Warning(format!("blind: {lack} for {}", format_duration(blind_after))));
        }
        if let Some(change) = self.incident.as_mut().and_then(|incident| incident.advance(now.uptime)) {
            self.announce_incident(change, None, output);
        }
    }

    pub fn report_changes(&mut self, output: &mut DetectorOutput) {
        if std::mem::take(&mut self.health.needs_report) {
            output.events.push(Event::State(self.report()));
        }
    }

    pub fn report(&self) -> StateReport {
        let report =
            self.health.report(self.assessor.manifest(), self.assessor.scorer.model().id(), self.announcer.open());
        StateReport { accepted: self.accepted.iter().map(|accepted| accepted.id.clone()).collect(), ..report }
    }

    fn handle_verdict(
        &mut self,
        verdict: Verdict,
        frame: &Frame<'_>,
        timing: Timing,
        arrival: Arrival<'_>,
        output: &mut DetectorOutput,
    ) {
        self.health.set_coverage(match verdict {
            Verdict { score: None, .. } => Coverage::NoCheck,
            Verdict { masked: 0, .. } => Coverage::EveryCheck,
            _ => Coverage::SomeChecks,
        });
        let (stamp, is_failing) = (FrameStamp { time: frame.time, timing }, verdict.score.is_some_and(fails));
        self.score = verdict.score;
        let Some(incident) = &mut self.incident else {
            self.look_for_drift(output);
            return self.announce(frame, stamp, output);
        };
        if verdict.masked > 0 && !is_failing {
            output.meter.drops.add("incomplete", 1);
            return;
        }
        if let Some(alarm) = self.assessor.judge.alarms().last().filter(|_| is_failing) {
            self.last_hostile = Some((alarm.clone(), stamp));
        }
        if let Some(change) = incident.observe(arrival.payload, is_failing, arrival.now.uptime) {
            self.announce_incident(change, Some((stamp, verdict.score.unwrap_or(0.0))), output);
        }
    }

    fn announce(&mut self, frame: &Frame<'_>, stamp: FrameStamp, output: &mut DetectorOutput) {
        let (Assessor { judge, scorer, .. }, mut events) = (&self.assessor, Vec::new());
        if std::mem::take(&mut self.is_new_model) {
            self.announcer.clear_advisories(scorer.model(), stamp, |event| events.push(event));
        }
        self.announcer.announce(frame, stamp.timing, judge, scorer.model(), |event| events.push(event));
        let signals = &scorer.model().manifest().signals;
        self.excerpts.add(frame, signals);
        for event in events {
            self.excerpts.on_event(&event, &self.announcer.recent, signals);
            publish(event, &mut self.health, output);
        }
    }

    /// `flow` is the stamp and score of the flow that caused the change, or `None` if a timer caused it.
    fn announce_incident(&mut self, state: Change, flow: Option<(FrameStamp, f32)>, output: &mut DetectorOutput) {
        let Some(incident) = &self.incident else { return };
        let (alarm, hostile) = self.last_hostile.clone().unwrap_or((Alarm::new(Time::EPOCH), FrameStamp::default()));
        let (stamp, score) = flow.unwrap_or((hostile, alarm.score));
        let event = AlarmEvent {
            onset: self.announcer.open().first().map_or(stamp.time, |latest| latest.onset),
            score,
            reason: format!("hostile flows: {}", incident.count()),
            count: Some(incident.count()),
            flow: incident.flow(),
            ..alarm_event(&alarm, state, self.assessor.scorer.model(), stamp)
        };
        publish(self.announcer.track(event), &mut self.health, output);
    }

    fn look_for_drift(&mut self, output: &mut DetectorOutput) {
        self.frames += 1;
        let Assessor { judge, .. } = &self.assessor;
        if self.frames.is_multiple_of(DRIFT_STRIDE) && self.health.set_drifting(judge.unusual_checks().next().is_some())
        {
            let manifest = self.assessor.manifest();
            let targets = judge.unusual_checks().filter_map(|check| manifest.checks[check].target);
            let mut names: Vec<_> = targets.map(|signal| &manifest.signals[signal].name).collect();
            names.sort();
            names.dedup();
            let whose = if names.is_empty() { "the model".to_owned() } else { list(&names) };
            let warning = format!("the residuals of {whose} are creeping up; retrain before false alarms follow");
            output.events.push(Event::Warning(warning));
        }
    }
}

fn publish(event: AlarmEvent, health: &mut Health, output: &mut DetectorOutput) {
    health.needs_report = true;
    output.meter.counts.events += 1;
    output.events.push(Event::Alarm(event));
}
