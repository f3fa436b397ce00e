//! What operators have done, and what gateways have answered.

use std::time::Duration;

use anyhow::Result;
use levee_protocol::command::{Answer, Command, Request};
use levee_shared::words::format_duration;
use levee_shared::{Priority, Time};
use rusqlite::{Row, params};

use super::{Store, rank, time, time_if_any};

pub struct Action {
    pub time: Time,
    pub operator: String,
    pub what: String,
    pub comment: String,
    /// `None` for an acknowledgement or a comment.
    pub reply: Option<Reply>,
}

pub enum Reply {
    Awaited { expires: Time },
    Obeyed,
    Refused(String),
}

impl Action {
    fn read(row: &Row<'_>) -> Result<Self> {
        let reply = match row.get("obeyed")? {
            Some(true) => Some(Reply::Obeyed),
            Some(false) => Some(Reply::Refused(row.get("answer")?)),
            None => time_if_any(row, "expires")?.map(|expires| Reply::Awaited { expires }),
        };
        let time = time(row, "time")?;
        Ok(Self { time, operator: row.get("operator")?, what: row.get("what")?, comment: row.get("comment")?, reply })
    }
}

/// The request as the audit trail shows it.
fn describe(request: &Request) -> String {
    let length = |seconds: &u64| format_duration(Duration::from_secs(*seconds));
    let subject = |group: &Option<String>| group.clone().unwrap_or_else(|| "the whole plant".into());
    match request {
        Request::Accept { .. } => "Accept as normal".into(),
        Request::Unaccept { .. } => "Take the acceptance back".into(),
        Request::Shelve { signal, seconds } => format!("Shelve {signal} for {}", length(seconds)),
        Request::Unshelve { signal } => format!("Watch {signal} again"),
        Request::Maintenance { group, seconds } => format!("Maintenance of {} for {}", subject(group), length(seconds)),
        Request::EndMaintenance { group } => format!("End the maintenance of {}", subject(group)),
    }
}

impl Store {
    /// Records only a comment, unless the alarm is unacknowledged and `seen` is still its priority.
    pub(crate) fn acknowledge(
        &self,
        alarm: i64,
        seen: Option<Priority>,
        operator: &str,
        comment: &str,
        now: Time,
    ) -> Result<()> {
        let transaction = self.0.unchecked_transaction()?;
        let sql = "UPDATE alarms SET acknowledged_by = ? WHERE id = ? AND priority = ? AND acknowledged_by IS NULL";
        let what =
            if self.run(sql, params![operator, alarm, seen.map(rank)])? > 0 { "Acknowledged" } else { "Comment" };
        let sql = "INSERT INTO actions (detector, alarm, time, operator, what, comment)
                   SELECT detector, id, ?, ?, ?, ? FROM alarms WHERE id = ?";
        self.run(sql, params![now.micros(), operator, what, comment, alarm])?;
        Ok(transaction.commit()?)
    }

    pub(crate) fn add_command(&self, detector: i64, alarm: Option<i64>, command: &Command, now: Time) -> Result<()> {
        let Command { id, expires, order, .. } = command;
        let (what, expires) = (describe(&order.request), expires.micros());
        let sql = "INSERT INTO actions (detector, alarm, time, operator, what, comment, command, expires)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![detector, alarm, now.micros(), order.by, what, order.reason, id, expires]).map(drop)
    }

    /// An agent refuses a duplicate command, and its answers may come in any order, so "obeyed" overrides "refused".
    pub(super) fn save_answer(&self, agent: &str, answer: &Answer) -> Result<()> {
        let sql = "UPDATE actions SET obeyed = ?1, answer = ?2 WHERE command = ?3 AND coalesce(obeyed, -1) < ?1
                   AND detector IN (SELECT id FROM detectors WHERE agent = ?4)";
        self.run(sql, params![answer.obeyed, answer.text, answer.id, agent]).map(drop)
    }

    /// Latest first.
    pub(crate) fn actions_on_alarm(&self, alarm: i64, limit: u32) -> Result<Vec<Action>> {
        self.all("SELECT * FROM actions WHERE alarm = ? ORDER BY id DESC LIMIT ?", params![alarm, limit], Action::read)
    }

    pub(crate) fn actions_on_detector(&self, detector: i64, limit: u32) -> Result<Vec<Action>> {
        let sql = "SELECT * FROM actions WHERE detector = ? ORDER BY id DESC LIMIT ?";
        self.all(sql, params![detector, limit], Action::read)
    }
}
