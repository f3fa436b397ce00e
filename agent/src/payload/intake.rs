//! Turns a detector's messages into readings, by running the decoder, the name matching and the feeds in turn.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use levee_shared::{Emit, Now, Reading, Signal, Timeline};

use super::diagnosis::{self, FailedMessage};
use super::feeds::Feeds;
use super::names::Names;
use super::records::{self, Records};
use super::{Config, Decoder, Format, MAX_PAYLOAD_BYTES, Message, Publication, Refusal, Sink, UnmatchedName, decoder};

/// The result of one message, to be used in the order of the fields.
#[derive(Clone, Copy, Debug)]
pub struct IntakeOutput<'a> {
    /// Signals whose source has died, or whose changes may have been missed.
    pub lost: &'a [usize],
    /// In order of time. For a model of independent rows: none, or one for each signal in order.
    pub readings: &'a [Reading],
    /// To be published at QoS 0.
    pub requests: &'a [Publication],
    /// Why there are no readings, unless the message was not meant to have any.
    pub refusal: Option<Refusal>,
    pub warnings: &'a [String],
}

impl IntakeOutput<'_> {
    /// Passes the losses and readings to a timeline. Returns why the message was refused, if it was.
    pub fn feed(&self, timeline: &mut Timeline, topic: &str, now: Now, emit: &mut impl Emit) -> Option<Refusal> {
        self.lost.iter().for_each(|&signal| timeline.lose(signal));
        let is_repeat = !self.readings.is_empty() && timeline.receive(topic, self.readings, now, emit);
        self.refusal.or(is_repeat.then_some(Refusal::Repeated))
    }
}

pub struct Intake {
    format: Format,
    decoder: Box<dyn Decoder>,
    sink: Sink,
    feeds: Feeds,
    records: Option<Records>,
    /// The latest message that could not be read.
    unread: Option<FailedMessage>,
    /// The latest message that named no signal, if none has named one since.
    unmatched: Option<FailedMessage>,
}

impl Intake {
    /// Without a period, each message is one independent record.
    pub fn new(config: &Config, signals: &[Signal], period: Option<Duration>) -> Result<Self> {
        config.validate()?;
        let silence = config.longest_silence(period.unwrap_or_default());
        let by_exception = config.is_by_exception() && period.is_some();
        Ok(Self {
            format: config.format,
            decoder: decoder(config),
            sink: Sink::new(signals.to_vec(), Names::new(signals, &config.names)?),
            feeds: Feeds::new(signals.len(), by_exception, config.format == Format::Sparkplug, silence),
            records: period.is_none().then(|| Records::new(signals)),
            unread: None,
            unmatched: None,
        })
    }

    /// Carries over what sources have declared, from the intake of the model that this one replaces.
    pub fn inherit(&mut self, old: Self) {
        self.decoder = old.decoder;
    }

    pub fn take(&mut self, message: Message<'_>, now: Now) -> IntakeOutput<'_> {
        self.sink.start_message(now.uptime);
        self.feeds.start(now.uptime);
        let refusal = self.read(message).err();
        match refusal {
            None if self.feeds.readings.is_empty() => {}
            None => {
                self.unread.take_if(|failed| failed.is_outdated_by(message, now.uptime));
                self.unmatched = None;
            }
            Some(Refusal::Retained | Refusal::Repeated) => {}
            Some(refusal @ Refusal::Unmatched) => {
                self.unmatched.get_or_insert_default().keep(message, refusal, now.uptime)
            }
            Some(refusal) => self.unread.get_or_insert_default().keep(message, refusal, now.uptime),
        }
        self.taken(refusal)
    }

    fn taken(&self, refusal: Option<Refusal>) -> IntakeOutput<'_> {
        let (Feeds { lost, readings, .. }, Sink { requests, warnings, .. }) = (&self.feeds, &self.sink);
        IntakeOutput { lost, readings, requests, refusal, warnings }
    }

    fn read(&mut self, message: Message<'_>) -> Result<(), Refusal> {
        if message.payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Refusal::Limit("1 MiB in a message"));
        }
        let decoded = self.decoder.decode(message, &mut self.sink);
        self.feeds.end(&self.sink.ended);
        decoded?;
        if message.retained {
            self.feeds.keep_retained(&self.sink.candidates);
            return Err(Refusal::Retained);
        }
        match &mut self.records {
            Some(records) => records.complete(&self.sink, &mut self.feeds.readings)?,
            None => self.feeds.accept(&self.sink),
        }
        if self.feeds.readings.is_empty() && self.sink.has_unmatched { Err(Refusal::Unmatched) } else { Ok(()) }
    }

    /// Handles timeouts: loses the signals of sources that have been silent for too long, given their usual `lateness`,
    /// and releases the readings that waited for a message which never came.
    pub fn expire(&mut self, now: Now, lateness: Duration) -> IntakeOutput<'_> {
        self.sink.start_message(now.uptime);
        self.feeds.start(now.uptime);
        self.decoder.expire(&mut self.sink);
        self.feeds.end(&self.sink.ended);
        self.feeds.suspend(&self.sink.suspended);
        self.feeds.accept(&self.sink);
        self.feeds.expire(lateness);
        self.taken(None)
    }

    /// The connection to the broker broke, so changes, births and deaths may have been missed.
    pub fn lose_sources(&mut self) {
        self.decoder.forget();
        self.feeds.forget();
    }

    /// Why signals are not arriving: what came, what the model needs, and what to change.
    pub fn diagnosis(&self) -> Option<String> {
        let (signals, names) = (&self.sink.signals, &self.sink.names);
        let is_needed = |signal: &Signal| {
            signal.is_measured()
                && !(self.records.is_some() && signal.unset.is_some() && records::is_optional(&signal.name))
        };
        let is_absent = |&signal: &usize| is_needed(&signals[signal]) && names.matched[signal].is_empty();
        let absent: Vec<_> = (0..signals.len()).filter(is_absent).collect();
        let conflict = (0..signals.len()).find(|&signal| self.feeds.has_conflict(signal));
        let failed = self.unread.as_ref().or(self.unmatched.as_ref().filter(|_| !absent.is_empty()));
        let has_heard = !names.unmatched_names.is_empty() || names.matched.iter().any(|matched| !matched.is_empty());
        let findings = [
            failed.map(|failed| failed.explain(self.format)),
            diagnosis::rejected(&self.sink.rejection, signals, self.sink.uptime),
            conflict.map(|signal| diagnosis::conflict(&signals[signal].name, &names.matched[signal])),
            (has_heard && !absent.is_empty()).then(|| diagnosis::absent(&absent, signals, names)),
        ];
        findings.into_iter().flatten().reduce(|all, finding| format!("{all}. Also, {finding}"))
    }

    /// The full names that have arrived and match no signal.
    pub(crate) fn unmatched_names(&self) -> &BTreeMap<String, UnmatchedName> {
        &self.sink.names.unmatched_names
    }

    /// Learns each category's states from the data, as a recording must, since it has no model.
    pub(crate) fn learning_states(mut self) -> Self {
        self.sink.learns_states = true;
        self
    }

    pub(crate) fn signals(&self) -> &[Signal] {
        &self.sink.signals
    }
}
