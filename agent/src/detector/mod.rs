//! One model watching one stream. It takes messages and the time, and returns events: no I/O.
//!
//! ```text
//! message --Intake--> readings --Timeline--> frames --Watch--> alarm events and states
//! ```

mod accepted;
mod assessor;
mod excerpts;
mod health;
mod incident;
#[cfg(test)]
mod tests;
mod watch;

use std::rc::Rc;
use std::time::{Duration, Instant};

use accepted::Accepted;
use anyhow::{Result, ensure};
pub use assessor::Scorer;
pub use excerpts::Excerpt;
use health::View;
use incident::Incident;
use levee_onnx::Model;
use levee_shared::tuning::MAX_OPEN_ALARMS;
use levee_shared::{Frame, JudgeMemory, Manifest, Now, Signal, Time, Timeline, TimelineMemory, Window};
use serde::{Deserialize, Serialize};
use watch::{Arrival, Watch};

use crate::DetectorConfig;
use crate::decisions::{Acceptance, Outage};
use crate::event::{AlarmEvent, StateReport};
use crate::mqtt::is_shared;
use crate::payload::{Intake, Message, Publication, Refusal, Taken};
use crate::telemetry::Meter;

/// Flows come when they come, so it takes this long to miss them.
const FLOW_SILENCE: Duration = Duration::from_secs(300);
/// On top of two periods, for the network and for a frame's grace.
const FRAME_SILENCE: Duration = Duration::from_secs(3);
/// Input that falls short is examined after the first of these, and ever less often up to the second.
const DIAGNOSIS_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];
/// A check whose evidence has reached this share of its threshold may be on its way to an alarm.
const BUILDING_LEVEL: f32 = 0.5;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Alarm(AlarmEvent),
    /// An open alarm that only the broker remembered. It is to be kept, and not published.
    Recovered(AlarmEvent),
    State(StateReport),
    /// For a source, such as a request for a Sparkplug rebirth.
    Request(Publication),
    Warning(String),
    Error(String),
}

/// Where detectors leave what they decide and measure.
#[derive(Default)]
pub struct DetectorOutput {
    pub events: Vec<Event>,
    pub meter: Meter,
}

/// All that a detector needs, besides its open alarms, to go on after a restart as if there had been none.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    judge: JudgeMemory,
    window: Window,
    timeline: TimelineMemory,
}

pub struct Detector {
    name: String,
    settings: DetectorConfig,
    intake: Intake,
    /// `None` for a classifier, whose every record is a frame of its own.
    timeline: Option<Timeline>,
    row: Vec<f32>,
    watch: Watch,
    blind_after: Duration,
    counted_drops: levee_shared::Drops,
    diagnosis_due: Option<Duration>,
    diagnosis_wait: Duration,
}

impl Detector {
    pub fn new(agent: &str, settings: &DetectorConfig, scorer: Rc<Scorer>) -> Result<Self> {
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
            watch: Watch::new(format!("{agent}/{name}"), scorer, incident),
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
        self.watch.assessor.scorer.model()
    }

    pub fn report(&self) -> StateReport {
        self.watch.report()
    }

    pub fn receive(&mut self, message: Message<'_>, now: Now, outcome: &mut DetectorOutput) {
        let start = Instant::now();
        let taken = self.intake.take(message, now);
        let arrival = Arrival { now, payload: message.payload, start, decode: start.elapsed() };
        outcome.meter.decode.record(arrival.decode);
        if !taken.readings.is_empty() {
            self.watch.last_reading = now.uptime;
        }
        pass_on(taken, outcome);
        let mut refusal = taken.refusal;
        if let Some(timeline) = &mut self.timeline {
            timeline.may_rewind = !self.watch.is_in_alarm();
            let mut judge = |frame: &Frame<'_>, _: &[f64]| self.watch.judge(frame, arrival, outcome);
            refusal = taken.feed(timeline, message.topic, now, &mut judge);
        } else if let Some(first) = taken.readings.first() {
            self.row.clear();
            self.row.extend(taken.readings.iter().map(|reading| reading.value as f32));
            let frame = Frame { time: first.time.unwrap_or(now.wall), values: &self.row, skipped: Frame::RESTART };
            self.watch.judge(&frame, arrival, outcome);
        }
        if let Some(refusal) = refusal {
            count_refusal(refusal, message.topic, outcome);
        }
        self.diagnosis_due.get_or_insert(now.uptime + self.diagnosis_wait);
    }

    /// Does what has fallen due. Call it several times a second.
    pub fn advance(&mut self, now: Now, outcome: &mut DetectorOutput) {
        let mut patience = Duration::ZERO;
        if let Some(timeline) = &mut self.timeline {
            (patience, timeline.may_rewind) = (timeline.patience(), !self.watch.is_in_alarm());
            let taken = self.intake.expire(now, patience);
            pass_on(taken, outcome);
            let mut judge = |frame: &Frame<'_>, _: &[f64]| self.watch.judge(frame, Arrival::of_time(now), outcome);
            taken.feed(timeline, "", now, &mut judge);
            timeline.advance(now, &mut judge);
            if let Some(notes) = timeline.news(&self.watch.assessor.manifest().signals) {
                outcome.events.extend(self.watch.health.set_notes(notes).into_iter().map(Event::Warning));
            }
        }
        self.count_drops(outcome);
        self.watch.advance(now, self.settings.blind_after.unwrap_or(self.blind_after + patience), patience, outcome);
        if self.diagnosis_due.take_if(|due| *due <= now.uptime || self.watch.health.sees_all()).is_some() {
            self.diagnose(outcome);
        }
        self.watch.report_news(outcome);
    }

    /// Carries on with the alarms and advisories whose latest events are `open`, after an event at `latest`.
    pub fn resume(&mut self, open: Vec<AlarmEvent>, memory: Option<Memory>, latest: Option<Time>, now: Now) {
        if let Some((Memory { judge, window, timeline }, own)) = memory.zip(self.timeline.as_mut()) {
            self.watch.assessor.judge.recall(judge, |onset| open.iter().any(|latest| latest.onset == onset));
            self.watch.assessor.window = window;
            own.recall(timeline);
        }
        if let Some(latest) = latest {
            self.timeline.iter_mut().for_each(|timeline| timeline.resume_after(latest));
            self.watch.announcer.resume_after(latest);
        }
        self.watch.resume(open, now);
    }

    /// Carries on with what an earlier run's state lists as open, and this run does not know of.
    pub fn recover(&mut self, report: StateReport, now: Now, outcome: &mut DetectorOutput) {
        for listed in report.open.into_iter().take(MAX_OPEN_ALARMS) {
            let mut event = AlarmEvent { model: report.model.clone(), ..listed.into() };
            let announcer = &self.watch.announcer;
            if announcer.owns(&event.id) && !announcer.open().iter().any(|open| open.is_about_the_same(&event)) {
                event.skip_ahead(now.wall);
                outcome.events.push(Event::Recovered(event.clone()));
                self.watch.resume(vec![event], now);
            }
        }
        self.watch.report_news(outcome);
    }

    /// A classifier has none.
    pub fn has_memory(&self) -> bool {
        self.timeline.is_some()
    }

    pub fn memory(&self) -> Option<Memory> {
        let (timeline, assessor) = (self.timeline.as_ref()?.memory(), &self.watch.assessor);
        Some(Memory { judge: assessor.judge.memory(), window: assessor.window.clone(), timeline })
    }

    /// It differs whenever the memory may.
    pub fn revision(&self) -> (u64, usize) {
        (self.watch.frames, self.watch.accepted.len())
    }

    pub fn has_evidence(&self) -> bool {
        self.watch.assessor.judge.levels().iter().any(|&level| level > BUILDING_LEVEL)
    }

    /// Changes the model between two frames. On an error nothing has changed.
    pub fn swap(&mut self, scorer: Rc<Scorer>) -> Result<()> {
        let (old, new) = (self.model().manifest(), scorer.model().manifest());
        ensure!(
            old.is_classifier() == new.is_classifier(),
            "only one of the two models is a classifier; restart to change"
        );
        let has_same_frames =
            old.period == new.period && old.signals.iter().map(shape).eq(new.signals.iter().map(shape));
        if !has_same_frames {
            let intake = Intake::new(&self.settings.payload, &new.signals, new.period)?;
            let old_intake = std::mem::replace(&mut self.intake, intake);
            self.intake.inherit(old_intake);
            (self.timeline, self.counted_drops) = (timeline(&self.settings, new), Default::default());
            self.blind_after = blind_after(new);
            self.watch.health.set_notes(Vec::new());
        }
        self.timeline.iter_mut().for_each(|timeline| timeline.retrain(&new.signals));
        self.watch.swap(scorer, has_same_frames);
        (self.diagnosis_due, self.diagnosis_wait) = (None, DIAGNOSIS_WAITS[0]);
        Ok(())
    }

    /// Replaces the outages that are in force.
    pub fn set_outages(&mut self, outages: Vec<Outage>) {
        self.watch.set_outages(outages);
    }

    /// Only a model of many small checks can move a few of them.
    pub fn can_accept(&self) -> bool {
        self.model().manifest().checks.iter().any(|check| check.evidence.cusum().is_some())
    }

    pub fn has_accepted(&self, id: &str) -> bool {
        self.watch.accepted.iter().any(|accepted| accepted.id == id)
    }

    /// Takes what the alarm's `frames` show as normal, and clears the alarm if it is open. A new model forgets it.
    pub fn accept(
        &mut self,
        acceptance: &Acceptance,
        by: &str,
        frames: &[u8],
        outcome: &mut DetectorOutput,
    ) -> Result<()> {
        self.watch.accepted.push(Accepted::learn(acceptance, frames, self.model())?);
        self.watch.apply_acceptances();
        self.watch.dismiss(&acceptance.id, by, outcome);
        self.watch.report_news(outcome);
        Ok(())
    }

    pub fn retain_accepted(&mut self, is_kept: impl Fn(&str) -> bool) {
        if self.watch.accepted.extract_if(.., |accepted| !is_kept(&accepted.id)).count() > 0 {
            self.watch.assessor.judge.forget_accepted_levels();
            self.watch.apply_acceptances();
        }
    }

    /// From now on it gathers the frames around each alarm, for [`Self::take_excerpts`].
    pub fn keep_excerpts(&mut self) {
        self.watch.excerpts.is_wanted = self.timeline.is_some();
    }

    pub fn take_excerpts(&mut self) -> Vec<Excerpt> {
        let Watch { excerpts, assessor, announcer, .. } = &mut self.watch;
        excerpts.take(&assessor.manifest().signals, |id| announcer.open().iter().any(|open| open.id == id))
    }

    /// Of the latest frame; `None` if no check could run.
    pub fn score(&self) -> Option<f32> {
        self.watch.score.filter(|_| self.watch.health.has_data())
    }

    /// The connection has broken, so changes may have gone unheard.
    pub fn lose_sources(&mut self, now: Now, outcome: &mut DetectorOutput) {
        self.intake.lose_sources();
        if let Some(timeline) = &mut self.timeline {
            timeline.lose_sources(&mut |frame, _| self.watch.judge(frame, Arrival::of_time(now), outcome));
        }
    }

    pub fn subscribed(&mut self, refused: &[String], outcome: &mut DetectorOutput) {
        if self.settings.topics.iter().all(|filter| refused.contains(filter)) {
            self.watch.health.set_view(View::SubscriptionRefused);
        } else if self.watch.health.view() == View::SubscriptionRefused {
            self.watch.health.set_view(View::NoDataYet);
        }
        self.watch.report_news(outcome);
    }

    /// So that the broker is not left holding `normal` for a plant that nobody watches.
    pub fn stop(&mut self, outcome: &mut DetectorOutput) {
        self.watch.health.set_view(View::Stopped);
        self.watch.report_news(outcome);
    }

    fn count_drops(&mut self, outcome: &mut DetectorOutput) {
        let drops = self.timeline.as_ref().map(Timeline::drops);
        let Some(drops) = drops.filter(|&drops| drops != self.counted_drops) else { return };
        let before = std::mem::replace(&mut self.counted_drops, drops);
        outcome.meter.drops.add("late", drops.late - before.late);
        outcome.meter.drops.add("duplicate", drops.duplicate - before.duplicate);
        outcome.meter.drops.add("far", drops.far - before.far);
        outcome.meter.drops.add("backlog", drops.backlog - before.backlog);
        outcome.meter.counts.time_jumps += drops.jumps - before.jumps;
        if drops.jumps > before.jumps && (drops.jumps < 16 || drops.jumps.is_power_of_two()) {
            let warning = format!("the time of the readings has jumped ({} so far); following it", drops.jumps);
            outcome.events.push(Event::Warning(warning));
        }
    }

    fn diagnose(&mut self, outcome: &mut DetectorOutput) {
        let diagnosis = if self.watch.health.sees_all() { None } else { self.intake.diagnosis() };
        let [first, longest] = DIAGNOSIS_WAITS;
        self.diagnosis_wait = if diagnosis.is_some() { longest.min(2 * self.diagnosis_wait) } else { first };
        if self.watch.health.set_problem(diagnosis.clone()) {
            outcome.events.extend(diagnosis.map(Event::Error));
        }
    }
}

/// Each reason has its own count, so that a flood of one does not keep another out of the log.
fn count_refusal(refusal: Refusal, topic: &str, outcome: &mut DetectorOutput) {
    let count = outcome.meter.drops.add(refusal.reason(), 1);
    if count.is_power_of_two() && !matches!(refusal, Refusal::Unmatched) {
        outcome.events.push(Event::Warning(format!("skipped a message on {topic:?}: {refusal} ({count} so far)")));
    }
}

fn pass_on(taken: Taken<'_>, outcome: &mut DetectorOutput) {
    outcome.events.extend(taken.requests.iter().cloned().map(Event::Request));
    outcome.events.extend(taken.warnings.iter().cloned().map(Event::Warning));
}

fn timeline(settings: &DetectorConfig, manifest: &Manifest) -> Option<Timeline> {
    Some(Timeline::new(&manifest.signals, manifest.period?, settings.grace))
}

/// For sources that send promptly.
fn blind_after(manifest: &Manifest) -> Duration {
    manifest.period.map_or(FLOW_SILENCE, |period| {
        let waits = manifest.signals.iter().filter(|signal| signal.is_measured()).map(|signal| signal.hold);
        2 * waits.min().flatten().unwrap_or(period).max(period) + FRAME_SILENCE
    })
}

/// What decides how a signal gets into a frame, which retraining seldom changes.
fn shape(signal: &Signal) -> impl PartialEq {
    (&signal.name, signal.kind, signal.hold, &signal.states, signal.unset)
}
