//! What the pages post: acknowledgements, and orders for a gateway.

use anyhow::{Result, ensure};
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use levee_protocol::command::{Order, Request};
use levee_protocol::{Clock, duration};
use levee_shared::Priority;
use serde::Deserialize;

use super::{MAX_TEXT, Refusal, Visit, Visitor, pages};
use crate::live::Connection;
use crate::orders;
use crate::store::{Alarm, Detector, Store};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    /// Only asked for where nobody signs in.
    by: String,
    comment: String,
    action: String,
    /// The priority that the operator acknowledges.
    seen: Option<Priority>,
    /// The alarm on whose page the form was.
    alarm: Option<i64>,
    signal: String,
    group: String,
    length: String,
}

impl Fields {
    fn operator(&self, visit: &Visit) -> Result<String> {
        let name = visit.user.as_deref().unwrap_or(self.by.trim());
        ensure!(!name.is_empty(), Refusal::bad("Give your name."));
        let is_short = name.len().max(self.comment.len()) <= MAX_TEXT;
        ensure!(is_short, Refusal::bad(format!("A name or a comment may have up to {MAX_TEXT} bytes.")));
        visit.app.live.facts().last_operator = Some(name.to_owned());
        Ok(name.to_owned())
    }

    fn request(&self, alarm: Option<&Alarm>) -> Result<Request, Refusal> {
        let alarm = || alarm.map(|alarm| alarm.name.clone()).ok_or_else(|| Refusal::missing("alarm"));
        let seconds = || duration::parse(self.length.trim()).map(|length| length.as_secs()).map_err(Refusal::bad);
        let (signal, group) = (self.signal.clone(), (!self.group.is_empty()).then(|| self.group.clone()));
        Ok(match self.action.as_str() {
            "accept" => Request::Accept { alarm: alarm()? },
            "unaccept" => Request::Unaccept { alarm: alarm()? },
            "shelve" => Request::Shelve { signal, seconds: seconds()? },
            "unshelve" => Request::Unshelve { signal },
            "maintenance" => Request::Maintenance { group, seconds: seconds()? },
            "end-maintenance" => Request::EndMaintenance { group },
            _ => return Err(Refusal::bad("There is no such action.")),
        })
    }
}

pub(super) async fn acknowledge(
    Extension(visit): Visitor,
    Path(id): Path<i64>,
    Form(fields): Form<Fields>,
) -> Response {
    let work = move |visit: &Visit, store: &Store| {
        store.alarm(id)?.ok_or_else(|| Refusal::missing("alarm"))?;
        store.acknowledge(id, fields.seen, &fields.operator(visit)?, fields.comment.trim(), Clock::wall())?;
        visit.app.live.refresh_pages();
        Ok(Redirect::to(&format!("/alarms/{id}")))
    };
    visit.answer(work).await
}

pub(super) async fn order(Extension(visit): Visitor, Path(id): Path<i64>, Form(fields): Form<Fields>) -> Response {
    let work = move |visit: &Visit, store: &Store| {
        let detector = store.detector(id)?.ok_or_else(|| Refusal::missing("detector"))?;
        let alarm = fields.alarm.map(|alarm| store.alarm(alarm)).transpose()?.flatten().filter(|it| it.detector == id);
        let (by, reason) = (fields.operator(visit)?, fields.comment.trim().to_owned());
        ensure!(!reason.is_empty(), Refusal::bad("Give a reason, for the gateway's log."));
        let order =
            Order { by, reason, detector: Some(detector.name.clone()), request: fields.request(alarm.as_ref())? };
        let back = alarm.as_ref().map_or(format!("/detectors/{id}"), |alarm| format!("/alarms/{}", alarm.id));
        let signer = match visit.app.signer.as_ref().ok_or("This console has no operator key") {
            Ok(signer) => obstacle(visit, &detector).map_or(Ok(signer), Err),
            Err(obstacle) => Err(obstacle),
        };
        match signer {
            Ok(signer) => {
                let command = orders::command(&detector.agent, order);
                store.add_command(id, alarm.map(|alarm| alarm.id), &command, Clock::wall())?;
                signer.send(&command)?;
                visit.app.live.refresh_pages();
                Ok(Redirect::to(&back).into_response())
            }
            Err(obstacle) => {
                let line = orders::command_line(&order)?;
                Ok(pages::run_on_gateway(visit, obstacle, &detector.agent, &line, &back).into_response())
            }
        }
    };
    visit.answer(work).await
}

/// Why a signed command would not be obeyed.
fn obstacle(visit: &Visit, detector: &Detector) -> Option<&'static str> {
    if !detector.report.as_ref().is_some_and(|report| report.takes_commands) {
        Some("That agent's config names no operator key")
    } else if !matches!(visit.app.live.facts().broker, Connection::Up) {
        Some("The broker cannot be reached")
    } else {
        (detector.is_online != Some(true)).then_some("That agent is offline")
    }
}
