//! The pages' queries on detectors and their health.

use std::time::Duration;

use anyhow::Result;
use levee_protocol::event::StateReport;
use levee_shared::Time;
use rusqlite::{Row, params};

use super::{Store, time, time_if_any};

/// Alarm rates look back this far.
pub const RATE_DAYS: u32 = 30;
const DAY: Duration = Duration::from_hours(24);

const DETECTORS: &str = "SELECT d.*, is_online, since FROM detectors d LEFT JOIN agents ON agents.name = d.agent";

pub struct Detector {
    pub id: i64,
    pub agent: String,
    pub name: String,
    /// `None` if its agent's status is unknown.
    pub is_online: Option<bool>,
    /// Since when it has been online or offline.
    pub since: Option<Time>,
    pub report: Option<StateReport>,
}

pub struct StateChange {
    pub received: Time,
    pub state: String,
    pub reason: String,
}

impl Detector {
    fn read(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            agent: row.get("agent")?,
            name: row.get("name")?,
            is_online: row.get("is_online")?,
            since: time_if_any(row, "since")?,
            report: row.get_ref("report")?.as_str_or_null()?.map(serde_json::from_str).transpose()?,
        })
    }
}

impl Store {
    /// The detectors that are not retired, sorted by name.
    pub(crate) fn detectors(&self) -> Result<Vec<Detector>> {
        self.all(&format!("{DETECTORS} WHERE NOT is_retired ORDER BY agent, d.name"), [], Detector::read)
    }

    pub(crate) fn detector(&self, id: i64) -> Result<Option<Detector>> {
        Ok(self.all(&format!("{DETECTORS} WHERE id = ?"), [id], Detector::read)?.pop())
    }

    /// The number of alarms in each of the last [`RATE_DAYS`] periods of 24 hours, latest first.
    pub(crate) fn alarms_by_day(&self, detector: i64, now: Time) -> Result<Vec<u32>> {
        let sql = "SELECT max(0, ?1 - onset) / ?2 AS day, count(*) FROM alarms
                   WHERE detector = ?3 AND is_advisory = 0 AND onset > ?4 GROUP BY day";
        let params = params![now.micros(), DAY.as_micros() as i64, detector, rate_start(now)];
        let mut days = vec![0; RATE_DAYS as usize];
        for (day, count) in self.all(sql, params, |row| Ok((row.get::<_, u32>(0)?, row.get(1)?)))? {
            days[day as usize] = count;
        }
        Ok(days)
    }

    /// The mean over the last [`RATE_DAYS`], or since the detector's first state or alarm if that is later.
    pub(crate) fn alarms_a_day(&self, detector: i64, now: Time) -> Result<f64> {
        let sql =
            "SELECT (SELECT count(*) FROM alarms WHERE detector = ?1 AND is_advisory = 0 AND onset > ?2) AS count,
                   min(coalesce((SELECT min(onset) FROM alarms WHERE detector = ?1 AND is_advisory = 0), ?3),
                       coalesce((SELECT received FROM states WHERE detector = ?1 ORDER BY id LIMIT 1), ?3)) AS first";
        let read = |row: &Row<'_>| {
            let days = now.since(time(row, "first")?).div_duration_f64(DAY).clamp(1.0, RATE_DAYS.into());
            Ok(row.get::<_, f64>("count")? / days)
        };
        Ok(self.all(sql, params![detector, rate_start(now), now.micros()], read)?[0])
    }

    /// The signals that were most often an alarm's first suspect in the last [`RATE_DAYS`], with their counts.
    pub(crate) fn worst_signals(&self, detector: i64, now: Time, limit: u32) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT signal, count(*) AS count FROM alarms
                   WHERE detector = ? AND is_advisory = 0 AND onset > ? AND signal != ''
                   GROUP BY signal ORDER BY count DESC, signal LIMIT ?";
        self.all(sql, params![detector, rate_start(now), limit], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Latest first.
    pub(crate) fn state_changes(&self, detector: i64, limit: u32) -> Result<Vec<StateChange>> {
        self.all("SELECT * FROM states WHERE detector = ? ORDER BY id DESC LIMIT ?", params![detector, limit], |row| {
            Ok(StateChange { received: time(row, "received")?, state: row.get("state")?, reason: row.get("reason")? })
        })
    }
}

fn rate_start(now: Time) -> i64 {
    (now - DAY * RATE_DAYS).micros()
}
