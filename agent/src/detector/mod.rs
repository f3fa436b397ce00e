//! A detector runs one model on one stream. It takes messages and the time, returns events, and does no I/O.
//!
//! ```text
//! message --Intake--> readings --Timeline--> frames --Monitor--> alarm events and states
//! ```

mod accepted;
mod assessor;
mod excerpts;
mod health;
mod incident;
mod monitor;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::{Duration, Instant};

use accepted::Accepted;
use anyhow::{Result, ensure};
pub use assessor::SharedModel;
pub use excerpts::AlarmExcerpt;
use health::Coverage;
use incident::Incident;
use levee_onnx::Model;
use levee_shared::tuning::MAX_OPEN_ALARMS;
use levee_shared::{Frame, JudgeSnapshot, Manifest, Now, Signal, Time, Timeline, TimelineSnapshot, Window};
use monitor::{Arrival, Monitor};
use serde::{Deserialize, Serialize};

use crate::DetectorConfig;
use crate::decisions::{Acceptance, Outage};
use crate::event::{AlarmEvent, StateReport};
use crate::mqtt::is_shared;
use crate::payload::{Intake, IntakeOutput, Message, Publication, Refusal};
use crate::telemetry::Meter;

/// Flows arrive irregularly, so a classifier counts as blind only after this long without one.
const FLOW_SILENCE: Duration = Duration::from_secs(300);
/// Added to two periods before a detector counts as blind, to allow for the network and a frame's grace time.
const FRAME_SILENCE: Duration = Duration::from_secs(3);
/// The first and the longest wait of the exponential backoff between diagnoses of incomplete input.
const DIAGNOSIS_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];
/// From this many time jumps on, a warning is logged only when the count doubles.
const FREQUENT_JUMPS: u64 = 16;
/// Evidence above this share of its threshold may lead to an alarm, so it is checkpointed sooner.
const RISING_EVIDENCE: f32 = 0.5;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Alarm(AlarmEvent),
    /// An open alarm read back from the broker's retained state. It is stored, but not published again.
    Recovered(AlarmEvent),
    State(StateReport),
    /// A message to publish to a source, such as a Sparkplug rebirth request.
    Request(Publication),
    Warning(String),
    Error(String),
}

/// Collects the events and measurements of one or more detectors.
#[derive(Default)]
pub struct DetectorOutput {
    pub events: Vec<Event>,
    pub meter: Meter,
}

/// The state that a detector needs, besides its open alarms, to resume exactly after a restart.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    judge: JudgeSnapshot,
    window: Window,
    timeline: TimelineSnapshot,
}

pub struct Detector {
    name: String,
    settings: DetectorConfig,
    intake: Intake,
    /// `None` for a classifier, which treats each record as a frame.
    timeline: Option<Timeline>,
    row: Vec<f32>,
    monitor: Monitor,
    blind_after: Duration,
    counted_drops: levee_shared::Drops,
    diagnosis_due: Option<Duration>,
    diagnosis_wait: Duration,
}

impl Detector {
    pub fn new(agent: &str, settings: &DetectorConfig, scorer: Rc<SharedModel>) -> Result<Self> {
        let (name, manifest) = (settings.name(), scorer.model().manifest().clone());
        let is_split = !manifest.is_classifier() && settings.topics.iter().any(|filter| is_shared(filter));
        ensure!(
            !is_split,
            "a shared subscription would split this plant's frames among agents; it suits only classifiers"
        );
        let incident = manifest.is_classifier().then(|| Incident::new(settings.quiet));
        Ok(Self {
            intake: Intake::new(&settings.payload, &manifest.signals, manifest.period)?,
            timeline: timeline(settings, &manifest),
            row: Vec::new(),
            monitor: Monitor::new(format!("{agent}/{name}"), scorer, incident),
            blind_after: blind_after(&manifest),
            counted_drops: Default::default(),
            diagnosis_due: None,
            diagnosis_wait: DIAGNOSIS_WAITS[0],
            settings: settings.clone(),
            name,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn settings(&self) -> &DetectorConfig {
        &self.settings
    }

    pub fn model(&self) -> &Model {
        self.monitor.assessor.scorer.model()
    }

    pub fn report(&self) -> StateReport {
        self.monitor.report()
    }

    pub fn receive(&mut self, message: Message<'_>, now: Now, output: &mut DetectorOutput) {
        let start = Instant::now();
        let taken = self.intake.take(message, now);
        let arrival = Arrival { now, payload: message.payload, start, decode: start.elapsed() };
        output.meter.decode.record(arrival.decode);
        if !taken.readings.is_empty() {
            self.monitor.last_reading = now.uptime;
        }
        forward_requests_and_warnings(taken, output);
        let mut refusal = taken.refusal;
        if let Some(timeline) = &mut self.timeline {
            timeline.may_rewind = !self.monitor.is_in_alarm();
            let mut judge = |frame: &Frame<'_>, _: &[f64]| self.monitor.judge(frame, arrival, output);
            refusal = taken.feed(timeline, message.topic, now, &mut judge);
        } else if let Some(first) = taken.readings.first() {
            self.row.clear();
            self.row.extend(taken.readings.iter().map(|reading| reading.value as f32));
            let frame = Frame { time: first.time.unwrap_or(now.wall), values: &self.row, skipped: Frame::RESTART };
            self.monitor.judge(&frame, arrival, output);
        }
        if let Some(refusal) = refusal {
            count_refusal(refusal, message.topic, output);
        }
        self.diagnosis_due.get_or_insert(now.uptime + self.diagnosis_wait);
    }

    /// Closes overdue frames and runs the timers. Call it several times a second.
    pub fn advance(&mut self, now: Now, output: &mut DetectorOutput) {
        let mut patience = Duration::ZERO;
        if let Some(timeline) = &mut self.timeline {
            patience = timeline.patience();
            timeline.may_rewind = !self.monitor.is_in_alarm();
            let taken = self.intake.expire(now, patience);
            forward_requests_and_warnings(taken, output);
            let mut judge = |frame: &Frame<'_>, _: &[f64]| self.monitor.judge(frame, Arrival::of_timeout(now), output);
            taken.feed(timeline, "", now, &mut judge);
            timeline.advance(now, &mut judge);
            if let Some(notes) = timeline.news(&self.monitor.assessor.manifest().signals) {
                output.events.extend(self.monitor.health.set_notes(notes).into_iter().map(Event::Warning));
            }
        }
        self.count_drops(output);
        self.monitor.advance(now, self.settings.blind_after.unwrap_or(self.blind_after + patience), patience, output);
        if self.diagnosis_due.take_if(|due| *due <= now.uptime || self.monitor.health.has_full_coverage()).is_some() {
            self.diagnose(output);
        }
        self.monitor.report_changes(output);
    }

    /// Resumes after a restart. `open` has the last event of each open alarm and advisory, and `latest` is the time of
    /// the last event of any kind.
    pub fn resume(&mut self, open: Vec<AlarmEvent>, checkpoint: Option<Checkpoint>, latest: Option<Time>, now: Now) {
        if let Some((Checkpoint { judge, window, timeline }, own)) = checkpoint.zip(self.timeline.as_mut()) {
            self.monitor.assessor.judge.recall(judge, |onset| open.iter().any(|latest| latest.onset == onset));
            self.monitor.assessor.window = window;
            own.recall(timeline);
        }
        if let Some(latest) = latest {
            self.timeline.iter_mut().for_each(|timeline| timeline.resume_after(latest));
            self.monitor.announcer.resume_after(latest);
        }
        self.monitor.resume(open, now);
    }

    /// Reopens the alarms and advisories that an earlier run's state report lists and this run does not know of.
    pub fn recover(&mut self, report: StateReport, now: Now, output: &mut DetectorOutput) {
        for listed in report.open.into_iter().take(MAX_OPEN_ALARMS) {
            let mut event = AlarmEvent { model: report.model.clone(), ..listed.into() };
            let announcer = &self.monitor.announcer;
            if announcer.owns(&event.id) && !announcer.open().iter().any(|open| open.is_same_alarm(&event)) {
                event.skip_lost_sequences(now.wall);
                output.events.push(Event::Recovered(event.clone()));
                self.monitor.resume(vec![event], now);
            }
        }
        self.monitor.report_changes(output);
    }

    pub fn has_checkpoint(&self) -> bool {
        self.timeline.is_some()
    }

    pub fn memory(&self) -> Option<Checkpoint> {
        let (timeline, assessor) = (self.timeline.as_ref()?.memory(), &self.monitor.assessor);
        Some(Checkpoint { judge: assessor.judge.memory(), window: assessor.window.clone(), timeline })
    }

    /// Changes whenever the checkpoint may have changed.
    pub fn revision(&self) -> (u64, usize) {
        (self.monitor.frames, self.monitor.accepted.len())
    }

    pub fn has_evidence(&self) -> bool {
        self.monitor.assessor.judge.levels().iter().any(|&level| level > RISING_EVIDENCE)
    }

    /// Replaces the model between two frames. An error leaves the detector unchanged.
    pub fn swap(&mut self, scorer: Rc<SharedModel>) -> Result<()> {
        let (old, new) = (self.model().manifest(), scorer.model().manifest());
        ensure!(
            old.is_classifier() == new.is_classifier(),
            "only one of the two models is a classifier; restart to change"
        );
        let has_same_frames =
            old.period == new.period && old.signals.iter().map(framing).eq(new.signals.iter().map(framing));
        if !has_same_frames {
            let intake = Intake::new(&self.settings.payload, &new.signals, new.period)?;
            let old_intake = std::mem::replace(&mut self.intake, intake);
            self.intake.inherit(old_intake);
            (self.timeline, self.counted_drops) = (timeline(&self.settings, new), Default::default());
            self.blind_after = blind_after(new);
            self.monitor.health.set_notes(Vec::new());
        }
        self.timeline.iter_mut().for_each(|timeline| timeline.retrain(&new.signals));
        self.monitor.swap(scorer, has_same_frames);
        (self.diagnosis_due, self.diagnosis_wait) = (None, DIAGNOSIS_WAITS[0]);
        Ok(())
    }

    /// Replaces the outages that are in force.
    pub fn set_outages(&mut self, outages: Vec<Outage>) {
        self.monitor.set_outages(outages);
    }

    /// Acceptance relaxes individual checks, so it needs a model of many small checks.
    pub fn can_accept(&self) -> bool {
        self.model().manifest().checks.iter().any(|check| check.evidence.cusum().is_some())
    }

    pub fn has_accepted(&self, id: &str) -> bool {
        self.monitor.accepted.iter().any(|accepted| accepted.id == id)
    }

    /// Treats the alarm's `frames` as normal, and clears the alarm if it is open. A model swap undoes this.
    pub fn accept(
        &mut self,
        acceptance: &Acceptance,
        by: &str,
        frames: &[u8],
        output: &mut DetectorOutput,
    ) -> Result<()> {
        self.monitor.accepted.push(Accepted::learn(acceptance, frames, self.model())?);
        self.monitor.apply_acceptances();
        self.monitor.dismiss(&acceptance.id, by, output);
        self.monitor.report_changes(output);
        Ok(())
    }

    pub fn retain_accepted(&mut self, is_kept: impl Fn(&str) -> bool) {
        if self.monitor.accepted.extract_if(.., |accepted| !is_kept(&accepted.id)).count() > 0 {
            self.monitor.assessor.judge.forget_accepted_levels();
            self.monitor.apply_acceptances();
        }
    }

    /// Starts recording the frames around each alarm, for [`Self::take_excerpts`].
    pub fn keep_excerpts(&mut self) {
        self.monitor.excerpts.is_enabled = self.timeline.is_some();
    }

    pub fn take_excerpts(&mut self) -> Vec<AlarmExcerpt> {
        let manifest = self.model().manifest().clone();
        let Monitor { excerpts, announcer, .. } = &mut self.monitor;
        excerpts.take(&manifest, |id| announcer.open().iter().any(|open| open.id == id))
    }

    /// The latest frame's score, or `None` if no check could run.
    pub fn score(&self) -> Option<f32> {
        self.monitor.score.filter(|_| self.monitor.health.has_data())
    }

    /// Call when the connection breaks, since changes may then be missed.
    pub fn lose_sources(&mut self, now: Now, output: &mut DetectorOutput) {
        self.intake.lose_sources();
        if let Some(timeline) = &mut self.timeline {
            timeline.lose_sources(&mut |frame, _| self.monitor.judge(frame, Arrival::of_timeout(now), output));
        }
    }

    pub fn subscribed(&mut self, refused: &[String], output: &mut DetectorOutput) {
        if self.settings.topics.iter().all(|filter| refused.contains(filter)) {
            self.monitor.health.set_coverage(Coverage::SubscriptionRefused);
        } else if self.monitor.health.coverage() == Coverage::SubscriptionRefused {
            self.monitor.health.set_coverage(Coverage::NoDataYet);
        }
        self.monitor.report_changes(output);
    }

    /// Reports the stop, so that the broker does not retain `normal` for a plant that is no longer watched.
    pub fn stop(&mut self, output: &mut DetectorOutput) {
        self.monitor.health.set_coverage(Coverage::Stopped);
        self.monitor.report_changes(output);
    }

    fn count_drops(&mut self, output: &mut DetectorOutput) {
        let drops = self.timeline.as_ref().map(Timeline::drops);
        let Some(drops) = drops.filter(|&drops| drops != self.counted_drops) else { return };
        let before = std::mem::replace(&mut self.counted_drops, drops);
        output.meter.drops.add("late", drops.late - before.late);
        output.meter.drops.add("duplicate", drops.duplicate - before.duplicate);
        output.meter.drops.add("far", drops.far - before.far);
        output.meter.drops.add("backlog", drops.backlog - before.backlog);
        output.meter.counts.time_jumps += drops.jumps - before.jumps;
        if drops.jumps > before.jumps && (drops.jumps < FREQUENT_JUMPS || drops.jumps.is_power_of_two()) {
            let warning = format!("the time of the readings has jumped ({} so far); following it", drops.jumps);
            output.events.push(Event::Warning(warning));
        }
    }

    fn diagnose(&mut self, output: &mut DetectorOutput) {
        let diagnosis = if self.monitor.health.has_full_coverage() { None } else { self.intake.diagnosis() };
        let [first, longest] = DIAGNOSIS_WAITS;
        self.diagnosis_wait = if diagnosis.is_some() { longest.min(2 * self.diagnosis_wait) } else { first };
        if self.monitor.health.set_problem(diagnosis.clone()) {
            output.events.extend(diagnosis.map(Event::Error));
        }
    }
}

/// Each reason has its own count, so that a flood of one does not keep another out of the log.
fn count_refusal(refusal: Refusal, topic: &str, output: &mut DetectorOutput) {
    let count = output.meter.drops.add(refusal.reason(), 1);
    if count.is_power_of_two() && !matches!(refusal, Refusal::Unmatched) {
        output.events.push(Event::Warning(format!("skipped a message on {topic:?}: {refusal} ({count} so far)")));
    }
}

fn forward_requests_and_warnings(taken: IntakeOutput<'_>, output: &mut DetectorOutput) {
    output.events.extend(taken.requests.iter().cloned().map(Event::Request));
    output.events.extend(taken.warnings.iter().cloned().map(Event::Warning));
}

fn timeline(settings: &DetectorConfig, manifest: &Manifest) -> Option<Timeline> {
    Some(Timeline::new(&manifest.signals, manifest.period?, settings.grace))
}

/// The time without a frame after which a detector is blind, before any allowance for late sources.
fn blind_after(manifest: &Manifest) -> Duration {
    manifest.period.map_or(FLOW_SILENCE, |period| {
        let waits = manifest.signals.iter().filter(|signal| signal.is_measured()).map(|signal| signal.hold);
        2 * waits.min().flatten().unwrap_or(period).max(period) + FRAME_SILENCE
    })
}

/// The properties that decide how a signal is framed. Retraining seldom changes them.
fn framing(signal: &Signal) -> impl PartialEq {
    (&signal.name, signal.kind, signal.hold, &signal.states, signal.unset)
}
