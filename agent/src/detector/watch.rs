//! From frames to events: the part of a detector that frames and flows have in common.

use std::rc::Rc;
use std::time::{Duration, Instant};

use levee_shared::words::list;
use levee_shared::{Change, Frame, Now, Time, Verdict};

use super::assessor::{Assessor, Scorer};
use super::incident::Incident;
use super::sight::{Sight, View};
use super::{Event, Outcome};
use crate::duration::{micros, spell};
use crate::event::{AlarmEvent, StateReport, Timing};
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

/// The frame that an event is about.
#[derive(Clone, Copy, Default)]
struct Occasion {
    time: Time,
    score: f32,
    timing: Timing,
}

pub(super) struct Watch {
    /// `<agent>/<detector>`, which starts the id of each alarm.
    owner: String,
    pub assessor: Assessor,
    pub sight: Sight,
    /// Flows are independent, so their alarm comes from here and not from the judge.
    incident: Option<Incident>,
    /// The latest event of the open alarm.
    open: Option<AlarmEvent>,
    last_failure: Occasion,
    last_frame: Option<Now>,
    /// The uptime at the latest reading, whether or not it went into a frame.
    pub last_reading: Duration,
    frames: u64,
}

impl Watch {
    pub fn new(owner: String, scorer: Rc<Scorer>, incident: Option<Incident>) -> Self {
        let (assessor, sight) = (Assessor::new(scorer), Sight::new());
        let (open, last_failure, last_frame, last_reading) = Default::default();
        Self { owner, assessor, sight, incident, open, last_failure, last_frame, last_reading, frames: 0 }
    }

    pub fn resume(&mut self, latest: AlarmEvent, now: Now) {
        match &mut self.incident {
            Some(incident) => incident.open(latest.count.unwrap_or(1), now.uptime),
            None => self.assessor.resume(&latest),
        }
        (self.open, self.sight.is_news) = (Some(latest), true);
    }

    /// The open alarm and the shelves carry over, and so does the window where it fits.
    pub fn swap(&mut self, scorer: Rc<Scorer>, has_same_signals: bool) {
        let old = std::mem::replace(&mut self.assessor, Assessor::new(scorer));
        if has_same_signals && old.manifest().window == self.assessor.manifest().window {
            self.assessor.window = old.window;
        } else if self.sight.has_data() {
            self.sight.set_view(View::NoDataYet);
        }
        self.shelve(self.sight.shelves().to_vec());
        if let (Some(latest), None) = (&self.open, &self.incident) {
            self.assessor.resume(latest);
        }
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
        if !matches!(frame.skipped, 0 | Frame::RESTART) {
            outcome.meter.drops.add("missed_frames", frame.skipped.into());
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

    pub fn advance(&mut self, now: Now, blind_after: Duration, outcome: &mut Outcome) {
        if let Some(last) = self.last_frame.take_if(|last| last.uptime + blind_after <= now.uptime) {
            let (since, is_stalled) = (last.wall, self.last_reading > last.uptime + blind_after / 2);
            self.sight.set_view(if is_stalled { View::Stalled { since } } else { View::Silent { since } });
            let lack = if is_stalled { "readings arrive, but no new frame" } else { "no data" };
            outcome.events.push(Event::Warning(format!("blind: {lack} for {}", spell(blind_after))));
        }
        if let Some(change) = self.incident.as_mut().and_then(|incident| incident.advance(now.uptime)) {
            self.announce(change, self.last_failure, outcome);
        }
    }

    pub fn report_news(&mut self, outcome: &mut Outcome) {
        if std::mem::take(&mut self.sight.is_news) {
            outcome.events.push(Event::State(self.report()));
        }
    }

    pub fn report(&self) -> StateReport {
        let alarm = self.open.as_ref().map(|latest| {
            let suspects: Vec<_> = latest.suspects.iter().map(|suspect| &suspect.signal).collect();
            let naming = if suspects.is_empty() { String::new() } else { format!(", suspecting {}", list(&suspects)) };
            format!("alarm since {}{naming}", latest.onset)
        });
        self.sight.report(self.assessor.manifest(), self.assessor.scorer.model().id(), alarm)
    }

    fn act_on(&mut self, verdict: Verdict, time: Time, timing: Timing, arrival: Arrival<'_>, outcome: &mut Outcome) {
        self.sight.set_view(match verdict {
            Verdict { score: None, .. } => View::NoCheck,
            Verdict { masked: 0, .. } => View::EveryCheck,
            _ => View::SomeChecks,
        });
        let occasion = Occasion { time, score: verdict.score.unwrap_or(0.0), timing };
        if occasion.score > 1.0 {
            self.last_failure = occasion;
        }
        let change = match &mut self.incident {
            Some(_) if verdict.masked > 0 && occasion.score <= 1.0 => {
                outcome.meter.drops.add("incomplete", 1);
                None
            }
            Some(incident) => incident.observe(arrival.payload, occasion.score > 1.0, arrival.now.uptime),
            None => {
                self.look_for_drift(outcome);
                verdict.change
            }
        };
        if let Some(change) = change {
            self.announce(change, occasion, outcome);
        }
    }

    fn announce(&mut self, state: Change, Occasion { time, score, timing }: Occasion, outcome: &mut Outcome) {
        let (id, sequence, onset, named) = match self.open.take() {
            Some(latest) => (latest.id, latest.sequence.saturating_add(1), latest.onset, latest.suspects),
            None => (format!("{}/{time}", self.owner), 0, time, Vec::new()),
        };
        let suspects = if state == Change::Cleared { named } else { self.assessor.suspects() };
        let (count, model) =
            (self.incident.as_ref().map(Incident::count), self.assessor.scorer.model().id().to_owned());
        let flow = self.incident.as_ref().map(Incident::flow).unwrap_or_default();
        let event =
            AlarmEvent { id, sequence, state, time, onset, score, suspects, count, flow, model, timing_us: timing };
        self.open = (state != Change::Cleared).then(|| event.clone());
        self.sight.is_news = true;
        outcome.meter.counts.events += 1;
        outcome.events.push(Event::Alarm(event));
    }

    fn look_for_drift(&mut self, outcome: &mut Outcome) {
        self.frames += 1;
        let Assessor { judge, .. } = &self.assessor;
        if self.frames.is_multiple_of(DRIFT_STRIDE) && self.sight.set_drifting(judge.drifting().next().is_some()) {
            let manifest = self.assessor.manifest();
            let targets = judge.drifting().filter_map(|check| manifest.checks[check].target);
            let mut names: Vec<_> = targets.map(|signal| &manifest.signals[signal].name).collect();
            names.sort();
            names.dedup();
            let whose = if names.is_empty() { "the model".to_owned() } else { list(&names) };
            let warning = format!("the residuals of {whose} are creeping up; retrain before false alarms follow");
            outcome.events.push(Event::Warning(warning));
        }
    }
}
