//! The pages' queries on alarms and advisories.

use anyhow::Result;
use levee_protocol::event::{AlarmEvent, EventKind};
use levee_shared::{Priority, Time};
use rusqlite::{Row, named_params, params};
use serde::{Deserialize, Serialize};

use super::{Store, priority, rank, time, time_if_any};

const COLUMNS: &str = "a.*, d.agent, d.name AS detector_name, texts.reason";
const JOINS: &str = "CROSS JOIN detectors d ON d.id = a.detector CROSS JOIN texts ON texts.rowid = a.id";
/// More would only slow a search down.
const MAX_SEARCH_WORDS: usize = 8;

pub struct Alarm {
    pub id: i64,
    /// The `id` of its events.
    pub name: String,
    pub agent: String,
    pub detector: i64,
    pub detector_name: String,
    pub kind: EventKind,
    pub priority: Priority,
    pub onset: Time,
    pub ended: Option<Time>,
    pub signal: String,
    pub reason: String,
    pub is_standing: bool,
    pub is_accepted: bool,
    pub acknowledged_by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Open,
    Ended,
    Unacknowledged,
    Accepted,
}

#[derive(Clone, Default)]
pub struct Filter {
    /// Words, or their beginnings, which must all occur.
    pub search: String,
    pub detector: Option<i64>,
    pub kind: Option<EventKind>,
    pub priority: Option<Priority>,
    pub status: Option<Status>,
    /// Bounds on the onset. `until` is exclusive.
    pub from: Option<Time>,
    pub until: Option<Time>,
    /// The id of the last alarm on the page before.
    pub before: Option<i64>,
}

impl Alarm {
    pub fn is_open(&self) -> bool {
        self.ended.is_none()
    }

    /// Whether the alarm needs an operator's attention now.
    pub fn is_active(&self) -> bool {
        self.kind == EventKind::Alarm && self.is_open() && !self.is_standing
    }

    fn read(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            agent: row.get("agent")?,
            detector: row.get("detector")?,
            detector_name: row.get("detector_name")?,
            kind: if row.get("is_advisory")? { EventKind::Advisory } else { EventKind::Alarm },
            priority: priority(row)?,
            onset: time(row, "onset")?,
            ended: time_if_any(row, "ended")?,
            signal: row.get("signal")?,
            reason: row.get("reason")?,
            is_standing: row.get("is_standing")?,
            is_accepted: row.get("is_accepted")?,
            acknowledged_by: row.get("acknowledged_by")?,
        })
    }
}

impl Store {
    pub(crate) fn alarm(&self, id: i64) -> Result<Option<Alarm>> {
        Ok(self.all(&format!("SELECT {COLUMNS} FROM alarms a {JOINS} WHERE a.id = ?"), [id], Alarm::read)?.pop())
    }

    /// The active alarms, or else the standing alarms and advisories, most urgent first, and their total count.
    pub(crate) fn open_alarms(&self, active: bool, limit: u32) -> Result<(Vec<Alarm>, u32)> {
        let open = "FROM alarms INDEXED BY alarms_open WHERE ended IS NULL AND (is_advisory OR is_standing) != ?1";
        let order = "ORDER BY is_advisory, priority DESC, acknowledged_by IS NOT NULL, onset DESC";
        let sql = format!("SELECT {COLUMNS} FROM (SELECT * {open} {order} LIMIT ?2) a {JOINS} {order}");
        let alarms = self.all(&sql, params![active, limit], Alarm::read)?;
        Ok((alarms, self.one(&format!("SELECT count(*) {open}"), [active])?))
    }

    /// Unacknowledged alarms that ended after `since`, latest first.
    pub(crate) fn missed_alarms(&self, since: Time, limit: u32) -> Result<Vec<Alarm>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM alarms a INDEXED BY alarms_ended {JOINS}
             WHERE ended IS NOT NULL AND received > ? AND acknowledged_by IS NULL AND NOT is_advisory AND NOT is_accepted
             ORDER BY received DESC LIMIT ?"
        );
        self.all(&sql, params![since.micros(), limit], Alarm::read)
    }

    /// The latest to arrive first.
    pub(crate) fn find_alarms(&self, filter: &Filter, limit: u32) -> Result<Vec<Alarm>> {
        let search = search_expression(&filter.search);
        // The outer table of the join yields rows in id order, so the query stops as soon as the page is full.
        let (source, id) = match search.is_empty() {
            true => (format!("alarms a NOT INDEXED {JOINS} WHERE :search = ''"), "a.id"),
            false => (
                "texts CROSS JOIN alarms a ON a.id = texts.rowid CROSS JOIN detectors d ON d.id = a.detector
                 WHERE texts MATCH :search"
                    .into(),
                "texts.rowid",
            ),
        };
        let status = match filter.status {
            None => "TRUE",
            Some(Status::Open) => "ended IS NULL",
            Some(Status::Ended) => "ended IS NOT NULL",
            Some(Status::Unacknowledged) => "acknowledged_by IS NULL",
            Some(Status::Accepted) => "is_accepted",
        };
        let sql = format!(
            "SELECT {COLUMNS} FROM {source} AND {id} < :before AND (:detector IS NULL OR a.detector = :detector)
             AND onset >= :from AND onset < :until AND {status} AND priority >= :priority
             AND (:is_advisory IS NULL OR is_advisory = :is_advisory) ORDER BY {id} DESC LIMIT :limit"
        );
        let params = named_params! {
            ":search": search,
            ":before": filter.before.unwrap_or(i64::MAX),
            ":detector": filter.detector,
            ":from": filter.from.map_or(i64::MIN, Time::micros),
            ":until": filter.until.map_or(i64::MAX, Time::micros),
            ":priority": rank(filter.priority.unwrap_or(Priority::Low)),
            ":is_advisory": filter.kind.map(|kind| kind == EventKind::Advisory),
            ":limit": limit,
        };
        self.all(&sql, params, Alarm::read)
    }

    /// The alarm's first event and up to `limit` of its latest, in order.
    pub(crate) fn events_of(&self, alarm: i64, limit: u32) -> Result<Vec<AlarmEvent>> {
        let sql = "SELECT * FROM (SELECT sequence, json FROM events WHERE alarm = ?1 ORDER BY sequence LIMIT 1)
                   UNION SELECT * FROM (SELECT sequence, json FROM events WHERE alarm = ?1 ORDER BY sequence DESC LIMIT ?2)
                   ORDER BY sequence";
        self.all(sql, params![alarm, limit], |row| Ok(serde_json::from_str(row.get_ref("json")?.as_str()?)?))
    }
}

/// Each word is quoted, so that nothing in it is taken for an FTS5 operator.
fn search_expression(search: &str) -> String {
    let words = search.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).take(MAX_SEARCH_WORDS);
    let phrase =
        |word: &str| format!("\"{}\"*", word.replace(|letter: char| letter == '"' || letter.is_control(), " "));
    words.map(phrase).collect::<Vec<_>>().join(" ")
}
