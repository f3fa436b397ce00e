//! Reads the stored events as a queue for forwarding, with a cursor for each destination.

use anyhow::Result;
use levee_shared::Priority;
use rusqlite::params;

use super::{Store, priority};

pub struct Queued {
    pub position: i64,
    pub agent: String,
    pub detector: String,
    /// The alarm's highest priority so far, so that a destination that got an alarm also gets its end.
    pub priority: Priority,
    pub json: String,
}

impl Store {
    /// A new destination starts with the next event.
    pub(crate) fn cursor(&self, destination: &[u8]) -> Result<i64> {
        self.run("INSERT OR IGNORE INTO cursors SELECT ?, coalesce(max(id), 0) FROM events", [destination])?;
        self.one("SELECT event FROM cursors WHERE destination = ?", [destination])
    }

    pub(crate) fn move_cursor(&self, destination: &[u8], position: i64) -> Result<()> {
        self.run("UPDATE cursors SET event = ? WHERE destination = ?", params![position, destination]).map(drop)
    }

    pub(crate) fn events_after(&self, position: i64, limit: u32) -> Result<Vec<Queued>> {
        let sql = "SELECT e.id, e.priority, json, agent, d.name FROM events e
                   CROSS JOIN alarms a ON a.id = e.alarm CROSS JOIN detectors d ON d.id = a.detector
                   WHERE e.id > ? ORDER BY e.id LIMIT ?";
        self.all(sql, params![position, limit], |row| {
            Ok(Queued {
                position: row.get("id")?,
                agent: row.get("agent")?,
                detector: row.get("name")?,
                priority: priority(row)?,
                json: row.get("json")?,
            })
        })
    }
}
