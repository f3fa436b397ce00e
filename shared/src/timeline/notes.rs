//! Notes for a detector's state about its sources' clock offsets, lateness and dropped readings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::sources::Sources;
use super::strays::Side;
use super::tuning::{Micros, NOTE_TIME, SECOND};
use crate::Signal;
use crate::words::{format_duration, list};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub text: String,
    /// Readings that may be live have gone unjudged, so the state cannot be `normal`.
    pub is_fault: bool,
}

/// A condition of one source that the detector's state reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    /// Its clock is ahead by this many seconds.
    Offset(i64),
    SentHistory,
    Late,
    FarAhead,
    FarBehind,
    Unsynced,
}

/// Each remark that applies, with the index of its source.
pub(super) fn remarks(sources: &Sources, uptime: Micros) -> impl Iterator<Item = (Remark, usize)> {
    let fed = sources.all.iter().enumerate().filter(|(_, source)| source.signals > 0);
    fed.flat_map(move |(index, source)| {
        let is_recent = |moment: Option<Micros>| moment.is_some_and(|moment| uptime - moment < NOTE_TIME);
        let (measured, correction) = (source.offset.measured, source.offset.correction);
        let offset = (if correction == 0 { measured } else { correction } + SECOND / 2).div_euclid(SECOND);
        let strays = source.strays.as_ref().filter(|run| !run.is_interrupted).and_then(|run| match run.side {
            Side::Ahead => Some(Remark::FarAhead),
            Side::Behind => (!source.habit.is_live(uptime)).then_some(Remark::FarBehind),
        });
        let is_unsynced = source.is_live(uptime) && !source.habit.is_new() && sources.is_unsynced(source);
        let remarks = [
            (offset != 0).then_some(Remark::Offset(offset)),
            is_recent(source.sent_history).then_some(Remark::SentHistory),
            is_recent(source.was_late).then_some(Remark::Late),
            strays,
            is_unsynced.then_some(Remark::Unsynced),
        ];
        remarks.into_iter().flatten().map(move |remark| (remark, index))
    })
}

/// One note for each remark, naming all the sources to which it applies.
pub(super) fn notes(remarks: &[(Remark, usize)], sources: &Sources, signals: &[Signal]) -> Vec<Note> {
    let mut subjects: BTreeMap<Remark, Vec<usize>> = BTreeMap::new();
    remarks.iter().for_each(|&(remark, source)| subjects.entry(remark).or_default().push(source));
    let note = |(remark, subjects): (Remark, Vec<usize>)| {
        let is_theirs =
            |signal| sources.source_of(signal).is_some_and(|source| subjects.binary_search(&source).is_ok());
        let names = (0..signals.len()).filter(|&signal| is_theirs(signal)).map(|signal| &signals[signal].name);
        let source = &sources[subjects[0]];
        let who = match subjects.len() {
            1 => format!("{:?} ({})", source.topic, list(names)),
            _ => list(names),
        };
        let text = match remark {
            Remark::Offset(seconds) => {
                let size = format_duration(Duration::from_secs(seconds.unsigned_abs()));
                let way = if seconds > 0 { "ahead of" } else { "behind" };
                let clock = if source.is_unstamped { "the gateway's clock, which stamps" } else { "the clock of" };
                format!("{clock} {who} is {size} {way} the other sources', and that offset is allowed for")
            }
            Remark::SentHistory => format!("a backlog of old readings from {who} was counted, and not judged"),
            Remark::Late => format!("readings from {who} came too late for their frames"),
            Remark::FarAhead => format!("readings from {who} are stamped far ahead, and are not judged on their own"),
            Remark::FarBehind => format!("readings from {who} are older than those already judged, and are not judged"),
            Remark::Unsynced => format!("the clock of {who} differs from the other sources', and is being measured"),
        };
        Note { text, is_fault: !matches!(remark, Remark::Offset(_) | Remark::SentHistory) }
    };
    subjects.into_iter().map(note).collect()
}
