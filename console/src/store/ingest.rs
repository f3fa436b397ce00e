//! Stores what agents publish. Duplicates and messages that arrive out of order are harmless.

use anyhow::{Result, anyhow, bail, ensure};
use levee_protocol::command::Answer;
use levee_protocol::event::{AlarmEvent, Channel, EventKind, State, StateReport, to_json};
use levee_shared::{Change, Time};
use rusqlite::params;

use super::{Store, rank};

/// An alarm that has ended is listed with the reason of its worst event, among this many.
const MAX_EVENTS_COMPARED: u32 = 200;
/// Also the limit on agents. It is ten times the size of a large fleet.
pub(crate) const MAX_DETECTORS: u32 = 10_000;
/// In bytes, for an agent, a detector or an alarm's id.
const MAX_NAME: usize = 500;
/// In characters. Lists show a reason or a signal's name up to here; the event itself is kept whole.
const MAX_TEXT: usize = 1000;

pub struct Update {
    agent: String,
    /// Empty for a message about the agent itself.
    detector: String,
    content: Content,
}

enum Content {
    /// The event and its original JSON.
    Event(Box<AlarmEvent>, String),
    /// `None` when the retained state is deleted, which retires the detector.
    State(Option<StateReport>),
    /// Whether it is online; `None` when the retained status is deleted.
    Status(Option<bool>),
    Answer(Answer),
}

impl Update {
    /// `None` for a channel that the database does not keep.
    pub fn read(agent: &str, channel: Channel<'_>, payload: &[u8]) -> Result<Option<Self>> {
        let (detector, content) = match (channel, payload) {
            (Channel::Events(detector), _) => {
                let event: AlarmEvent = serde_json::from_slice(payload)?;
                ensure!(event.id.len() <= MAX_NAME, "its id has more than {MAX_NAME} bytes");
                (detector, Content::Event(Box::new(event), str::from_utf8(payload)?.to_owned()))
            }
            (Channel::State(detector), b"") => (detector, Content::State(None)),
            (Channel::State(detector), _) => (detector, Content::State(Some(serde_json::from_slice(payload)?))),
            (Channel::Status, b"") => ("", Content::Status(None)),
            (Channel::Status, b"online" | b"offline") => ("", Content::Status(Some(payload == b"online"))),
            (Channel::Status, _) => bail!("it is neither online nor offline"),
            (Channel::Answer, _) => ("", Content::Answer(serde_json::from_slice(payload)?)),
            (Channel::Metrics | Channel::Check | Channel::Command, _) => return Ok(None),
        };
        ensure!(agent.len().max(detector.len()) <= MAX_NAME, "a name in it has more than {MAX_NAME} bytes");
        Ok(Some(Self { agent: agent.to_owned(), detector: detector.to_owned(), content }))
    }
}

impl Store {
    /// Stores the updates in one transaction. Returns an error for each one that was left out.
    pub fn ingest(&mut self, updates: &[Update], now: Time) -> Result<Vec<anyhow::Error>> {
        let transaction = self.0.unchecked_transaction()?;
        let mut errors = Vec::new();
        for item in updates {
            if !self.save(item, now)? {
                errors.push(anyhow!("{:?} is past the limit of {MAX_DETECTORS} agents or detectors", item.agent));
            }
        }
        transaction.commit()?;
        Ok(errors)
    }

    /// The broker publishes no last will for an agent that died while the broker was down. Live agents report again.
    pub(crate) fn reset_online_agents(&self) -> Result<()> {
        self.run("DELETE FROM agents WHERE is_online", []).map(drop)
    }

    /// Returns false if the limit on agents or detectors is reached.
    fn save(&self, update: &Update, now: Time) -> Result<bool> {
        match &update.content {
            Content::Status(status) => return self.save_status(&update.agent, *status, now),
            Content::Answer(answer) => self.save_answer(&update.agent, answer)?,
            Content::Event(event, json) => {
                let Some(detector) = self.find_or_add_detector(update)? else { return Ok(false) };
                self.save_event(update, detector, event, json, now)?;
            }
            Content::State(report) => {
                let Some(detector) = self.find_or_add_detector(update)? else { return Ok(false) };
                self.save_state(update, detector, report.as_ref(), now)?;
            }
        }
        Ok(true)
    }

    fn save_status(&self, agent: &str, status: Option<bool>, now: Time) -> Result<bool> {
        let Some(is_online) = status else {
            return self.run("DELETE FROM agents WHERE name = ?", [agent]).map(|_| true);
        };
        let has_room = "SELECT EXISTS (SELECT 1 FROM agents WHERE name = ?) OR (SELECT count(*) FROM agents) < ?";
        let has_room = self.one(has_room, params![agent, MAX_DETECTORS])?;
        if has_room {
            let sql = "INSERT INTO agents VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET is_online = ?2, since = ?3 WHERE is_online != ?2";
            self.run(sql, params![agent, is_online, now.micros()])?;
        }
        Ok(has_room)
    }

    fn find_or_add_detector(&self, Update { agent, detector, .. }: &Update) -> Result<Option<i64>> {
        let known = self.one("SELECT (SELECT id FROM detectors WHERE agent = ? AND name = ?)", [agent, detector])?;
        let in_service = || self.one::<u32>("SELECT count(*) FROM detectors WHERE NOT is_retired", []);
        match known {
            None if in_service()? < MAX_DETECTORS => {
                self.one("INSERT INTO detectors (agent, name) VALUES (?, ?) RETURNING id", [agent, detector])
            }
            _ => Ok(known),
        }
    }

    fn find_or_add_alarm(&self, update: &Update, detector: i64, event: &AlarmEvent, now: Time) -> Result<i64> {
        let known = "SELECT (SELECT id FROM alarms WHERE detector = ? AND name = ?)";
        if let Some(alarm) = self.one(known, params![detector, event.id])? {
            return Ok(alarm);
        }
        let signal = truncate(event.suspect_names().next().unwrap_or_default());
        let (is_advisory, onset) = (event.kind == EventKind::Advisory, event.onset.micros());
        let alarm = self.one(
            "INSERT INTO alarms (detector, name, is_advisory, onset, signal, priority, received, is_standing)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            params![detector, event.id, is_advisory, onset, signal, rank(event.priority), now.micros(), event.standing],
        )?;
        let suspects = event.suspect_names().collect::<Vec<_>>().join(" ");
        let (reason, suspects) = (truncate(&event.reason), truncate(&suspects));
        let words = format!("{} {} {} {suspects} {reason}", update.agent, update.detector, event.id);
        self.run("INSERT INTO texts (rowid, reason, words) VALUES (?, ?, ?)", params![alarm, reason, words])?;
        Ok(alarm)
    }

    fn save_event(&self, update: &Update, detector: i64, event: &AlarmEvent, json: &str, now: Time) -> Result<()> {
        let alarm = self.find_or_add_alarm(update, detector, event, now)?;
        let added = self.run(
            "INSERT OR IGNORE INTO events (alarm, sequence, priority, json)
             SELECT id, ?2, max(priority, ?3), ?4 FROM alarms WHERE id = ?1",
            params![alarm, event.sequence, rank(event.priority), json],
        )?;
        if added == 0 {
            return Ok(());
        }
        // An alarm whose priority rises has to be acknowledged again.
        let escalate = "UPDATE alarms SET priority = ?2, acknowledged_by = NULL WHERE id = ?1 AND priority < ?2";
        self.run(escalate, params![alarm, rank(event.priority)])?;
        let ended = (!event.is_open()).then_some(event.time.micros());
        let signal = event.suspect_names().next().map(truncate);
        let is_latest = self.run(
            "UPDATE alarms SET sequence = ?2, ended = ?3, is_cleared = ?3 IS NOT NULL, is_standing = ?4, received = ?5,
             signal = coalesce(?6, signal)
             WHERE id = ?1 AND sequence < ?2",
            params![alarm, event.sequence, ended, event.standing, now.micros(), signal],
        )? > 0;
        if !is_latest {
            return Ok(());
        }
        let events = if event.is_open() { Vec::new() } else { self.events_of(alarm, MAX_EVENTS_COMPARED)? };
        let reason = &AlarmEvent::worst(&events).unwrap_or(event).reason;
        if !reason.is_empty() {
            let sql = "UPDATE texts SET reason = ?2 WHERE rowid = ?1 AND reason != ?2";
            self.run(sql, params![alarm, truncate(reason)])?;
        }
        Ok(())
    }

    fn save_state(&self, update: &Update, detector: i64, report: Option<&StateReport>, now: Time) -> Result<()> {
        let before: Option<String> = self.one("SELECT report FROM detectors WHERE id = ?", [detector])?;
        let before: Option<StateReport> = before.and_then(|json| serde_json::from_str(&json).ok());
        let sql = "UPDATE detectors SET report = ?2, is_retired = ?2 IS NULL WHERE id = ?1";
        self.run(sql, params![detector, report.map(to_json)])?;
        let Some(report) = report else { return self.retire(update, detector, now) };

        if before.as_ref().is_none_or(|before| before.state != report.state) {
            let sql = "INSERT INTO states (detector, received, state, reason) VALUES (?, ?, ?, ?)";
            self.run(sql, params![detector, now.micros(), report.state.name(), truncate(&report.reason)])?;
        }
        // A state that says `alarm` and lists none is no proof that any has ended.
        if report.state != State::Alarm || !report.open.is_empty() {
            let open: Vec<_> = report.open.iter().map(|open| open.id.as_str()).collect();
            self.end_alarms_except(detector, &open, now)?;
        }
        for open in report.open.iter().filter(|open| open.id.len() <= MAX_NAME) {
            let reason = "It was open before this console heard of it; `levee-agent alarms` on the gateway says why";
            let event = AlarmEvent { reason: reason.into(), ..open.clone().into() };
            let alarm = self.find_or_add_alarm(update, detector, &event, now)?;
            self.run("UPDATE alarms SET ended = NULL WHERE id = ? AND NOT is_cleared", [alarm])?;
        }
        if before.is_none_or(|before| before.accepted != report.accepted) {
            let sql = "UPDATE alarms SET is_accepted = NOT is_accepted
                       WHERE detector = ? AND is_accepted != (name IN (SELECT value FROM json_each(?)))";
            self.run(sql, params![detector, to_json(&report.accepted)])?;
        }
        Ok(())
    }

    /// Clears a retired detector's alarms with events, since no agent will, and destinations need to see them end.
    fn retire(&self, update: &Update, detector: i64, now: Time) -> Result<()> {
        log::warn!("{:?} of {:?} is retired, since its retained state was deleted", update.detector, update.agent);
        let open = "SELECT id FROM alarms WHERE detector = ? AND ended IS NULL";
        for alarm in self.all(open, [detector], |row| Ok(row.get(0)?))? {
            let Some(latest) = self.events_of(alarm, 1)?.pop() else { continue };
            let reason = format!("Its detector was retired while it was open: {}", latest.reason);
            let (state, sequence) = (Change::Cleared, latest.sequence.saturating_add(1));
            let last = AlarmEvent { state, sequence, reason, time: now, trend: None, ..latest };
            self.save_event(update, detector, &last, &to_json(&last), now)?;
        }
        self.end_alarms_except(detector, &[], now)
    }

    fn end_alarms_except(&self, detector: i64, open: &[&str], now: Time) -> Result<()> {
        let sql = "UPDATE alarms INDEXED BY alarms_open SET ended = ?1, received = ?1
                   WHERE detector = ?2 AND ended IS NULL AND name NOT IN (SELECT value FROM json_each(?3))";
        self.run(sql, params![now.micros(), detector, to_json(&open)]).map(drop)
    }
}

fn truncate(text: &str) -> &str {
    text.char_indices().nth(MAX_TEXT).map_or(text, |(end, _)| &text[..end])
}
