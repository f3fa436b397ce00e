//! What agents publish, taken into the database once, in whatever order and however often it comes.

use anyhow::{Result, anyhow, bail, ensure};
use levee_protocol::command::Answer;
use levee_protocol::event::{AlarmEvent, Channel, EventKind, State, StateReport, to_json};
use levee_shared::{Change, Time};
use rusqlite::params;

use super::{Store, rank};

/// For agents too. Ten times a large fleet.
pub(crate) const MAX_DETECTORS: u32 = 10_000;
/// In bytes, for an agent, a detector or an alarm's id.
const MAX_NAME: usize = 500;
/// In characters. Lists show a reason or a signal's name up to here; the event itself is kept whole.
const MAX_TEXT: usize = 1000;

pub struct News {
    agent: String,
    /// Empty for news of the agent itself.
    detector: String,
    content: Content,
}

enum Content {
    /// With its JSON as it came.
    Event(Box<AlarmEvent>, String),
    /// `None` when the retained state is deleted, which retires the detector.
    State(Option<StateReport>),
    /// Whether it is online; `None` when the retained status is deleted.
    Status(Option<bool>),
    Answer(Answer),
}

impl News {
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
    /// In one transaction. Returns why any item was left out.
    pub fn take(&mut self, news: &[News], now: Time) -> Result<Vec<anyhow::Error>> {
        let transaction = self.0.unchecked_transaction()?;
        let mut refusals = Vec::new();
        for item in news {
            if !self.take_one(item, now)? {
                refusals.push(anyhow!("{:?} is past the limit of {MAX_DETECTORS} agents or detectors", item.agent));
            }
        }
        transaction.commit()?;
        Ok(refusals)
    }

    /// An agent that died while the broker was down has left no will. Those that live say so again.
    pub(crate) fn forget_who_is_online(&self) -> Result<()> {
        self.run("DELETE FROM agents WHERE is_online", []).map(drop)
    }

    /// Whether there was room for it.
    fn take_one(&self, news: &News, now: Time) -> Result<bool> {
        match &news.content {
            Content::Status(status) => return self.take_status(&news.agent, *status, now),
            Content::Answer(answer) => self.take_answer(&news.agent, answer)?,
            Content::Event(event, json) => {
                let Some(detector) = self.find_or_add_detector(news)? else { return Ok(false) };
                self.take_event(news, detector, event, json, now)?;
            }
            Content::State(report) => {
                let Some(detector) = self.find_or_add_detector(news)? else { return Ok(false) };
                self.take_state(news, detector, report.as_ref(), now)?;
            }
        }
        Ok(true)
    }

    fn take_status(&self, agent: &str, status: Option<bool>, now: Time) -> Result<bool> {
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

    fn find_or_add_detector(&self, News { agent, detector, .. }: &News) -> Result<Option<i64>> {
        let known = self.one("SELECT (SELECT id FROM detectors WHERE agent = ? AND name = ?)", [agent, detector])?;
        let in_service = || self.one::<u32>("SELECT count(*) FROM detectors WHERE NOT is_retired", []);
        match known {
            None if in_service()? < MAX_DETECTORS => {
                self.one("INSERT INTO detectors (agent, name) VALUES (?, ?) RETURNING id", [agent, detector])
            }
            _ => Ok(known),
        }
    }

    fn find_or_add_alarm(&self, news: &News, detector: i64, event: &AlarmEvent, now: Time) -> Result<i64> {
        let known = "SELECT (SELECT id FROM alarms WHERE detector = ? AND name = ?)";
        if let Some(alarm) = self.one(known, params![detector, event.id])? {
            return Ok(alarm);
        }
        let signal = clip(event.suspect_names().next().unwrap_or_default());
        let (is_advisory, onset) = (event.kind == EventKind::Advisory, event.onset.micros());
        let alarm = self.one(
            "INSERT INTO alarms (detector, name, is_advisory, onset, signal, priority, received, is_standing)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            params![detector, event.id, is_advisory, onset, signal, rank(event.priority), now.micros(), event.standing],
        )?;
        let suspects = event.suspect_names().collect::<Vec<_>>().join(" ");
        let (reason, suspects) = (clip(&event.reason), clip(&suspects));
        let words = format!("{} {} {} {suspects} {reason}", news.agent, news.detector, event.id);
        self.run("INSERT INTO texts (rowid, reason, words) VALUES (?, ?, ?)", params![alarm, reason, words])?;
        Ok(alarm)
    }

    fn take_event(&self, news: &News, detector: i64, event: &AlarmEvent, json: &str, now: Time) -> Result<()> {
        let alarm = self.find_or_add_alarm(news, detector, event, now)?;
        let added = self.run(
            "INSERT OR IGNORE INTO events (alarm, sequence, priority, json)
             SELECT id, ?2, max(priority, ?3), ?4 FROM alarms WHERE id = ?1",
            params![alarm, event.sequence, rank(event.priority), json],
        )?;
        if added == 0 {
            return Ok(());
        }
        // An alarm that has grown worse wants acknowledging again.
        let escalate = "UPDATE alarms SET priority = ?2, acknowledged_by = NULL WHERE id = ?1 AND priority < ?2";
        self.run(escalate, params![alarm, rank(event.priority)])?;
        let ended = (!event.is_open()).then_some(event.time.micros());
        let is_latest = self.run(
            "UPDATE alarms SET sequence = ?2, ended = ?3, is_cleared = ?3 IS NOT NULL, is_standing = ?4, received = ?5,
             signal = coalesce(?6, signal)
             WHERE id = ?1 AND sequence < ?2",
            params![alarm, event.sequence, ended, event.standing, now.micros(), event.suspect_names().next().map(clip)],
        )? > 0;
        if is_latest && !event.reason.is_empty() {
            let sql = "UPDATE texts SET reason = ?2 WHERE rowid = ?1 AND reason != ?2";
            self.run(sql, params![alarm, clip(&event.reason)])?;
        }
        Ok(())
    }

    fn take_state(&self, news: &News, detector: i64, report: Option<&StateReport>, now: Time) -> Result<()> {
        let before: Option<String> = self.one("SELECT report FROM detectors WHERE id = ?", [detector])?;
        let before: Option<StateReport> = before.and_then(|json| serde_json::from_str(&json).ok());
        let sql = "UPDATE detectors SET report = ?2, is_retired = ?2 IS NULL WHERE id = ?1";
        self.run(sql, params![detector, report.map(to_json)])?;
        let Some(report) = report else { return self.retire(news, detector, now) };

        if before.as_ref().is_none_or(|before| before.state != report.state) {
            let sql = "INSERT INTO states (detector, received, state, reason) VALUES (?, ?, ?, ?)";
            self.run(sql, params![detector, now.micros(), report.state.name(), clip(&report.reason)])?;
        }
        // A state that says `alarm` and lists none is no proof that any has ended.
        if report.state != State::Alarm || !report.open.is_empty() {
            self.end_alarms_but(detector, &report.open.iter().map(|open| open.id.as_str()).collect::<Vec<_>>(), now)?;
        }
        for open in report.open.iter().filter(|open| open.id.len() <= MAX_NAME) {
            let reason = "It was open before this console heard of it; `levee-agent alarms` on the gateway says why";
            let event = AlarmEvent { reason: reason.into(), ..open.clone().into() };
            let alarm = self.find_or_add_alarm(news, detector, &event, now)?;
            self.run("UPDATE alarms SET ended = NULL WHERE id = ? AND NOT is_cleared", [alarm])?;
        }
        if before.is_none_or(|before| before.accepted != report.accepted) {
            let sql = "UPDATE alarms SET is_accepted = NOT is_accepted
                       WHERE detector = ? AND is_accepted != (name IN (SELECT value FROM json_each(?)))";
            self.run(sql, params![detector, to_json(&report.accepted)])?;
        }
        Ok(())
    }

    /// No agent will ever clear its alarms, and whoever was told of them has to hear that they are over.
    fn retire(&self, news: &News, detector: i64, now: Time) -> Result<()> {
        log::warn!("{:?} of {:?} is retired, since its retained state was deleted", news.detector, news.agent);
        for alarm in
            self.all("SELECT id FROM alarms WHERE detector = ? AND ended IS NULL", [detector], |row| Ok(row.get(0)?))?
        {
            let Some(latest) = self.events_of(alarm, 1)?.pop() else { continue };
            let reason = format!("Its detector was retired while it was open: {}", latest.reason);
            let (state, sequence) = (Change::Cleared, latest.sequence.saturating_add(1));
            let last = AlarmEvent { state, sequence, reason, time: now, trend: None, ..latest };
            self.take_event(news, detector, &last, &to_json(&last), now)?;
        }
        self.end_alarms_but(detector, &[], now)
    }

    fn end_alarms_but(&self, detector: i64, open: &[&str], now: Time) -> Result<()> {
        let sql = "UPDATE alarms INDEXED BY alarms_open SET ended = ?1, received = ?1
                   WHERE detector = ?2 AND ended IS NULL AND name NOT IN (SELECT value FROM json_each(?3))";
        self.run(sql, params![now.micros(), detector, to_json(&open)]).map(drop)
    }
}

fn clip(text: &str) -> &str {
    text.char_indices().nth(MAX_TEXT).map_or(text, |(end, _)| &text[..end])
}
