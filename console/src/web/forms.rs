//! Handles the forms that the pages post: acknowledgements, and orders for a gateway.

use anyhow::{Result, ensure};
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use levee_protocol::command::{Order, Request};
use levee_protocol::{Clock, duration};
use levee_shared::Priority;
use serde::Deserialize;

use super::{HttpError, MAX_TEXT, Visit, Visitor, pages};
use crate::live::BrokerStatus;
use crate::orders::{self, Signer};
use crate::store::{Alarm, Detector, Store};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fields {
    /// The operator's name, which is asked for only on a console without sign-in.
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
        ensure!(!name.is_empty(), HttpError::bad("Give your name."));
        let is_short = name.len().max(self.comment.len()) <= MAX_TEXT;
        ensure!(is_short, HttpError::bad(format!("A name or a comment may have up to {MAX_TEXT} bytes.")));
        visit.app.live.state().last_operator = Some(name.to_owned());
        Ok(name.to_owned())
    }

    fn request(&self, alarm: Option<&Alarm>) -> Result<Request, HttpError> {
        let alarm = || alarm.map(|alarm| alarm.name.clone()).ok_or_else(|| HttpError::missing("alarm"));
        let seconds = || duration::parse(self.length.trim()).map(|length| length.as_secs()).map_err(HttpError::bad);
        let (signal, group) = (self.signal.clone(), (!self.group.is_empty()).then(|| self.group.clone()));
        Ok(match self.action.as_str() {
            "accept" => Request::Accept { alarm: alarm()? },
            "unaccept" => Request::Unaccept { alarm: alarm()? },
            "shelve" => Request::Shelve { signal, seconds: seconds()? },
            "unshelve" => Request::Unshelve { signal },
            "maintenance" => Request::Maintenance { group, seconds: seconds()? },
            "end-maintenance" => Request::EndMaintenance { group },
            _ => return Err(HttpError::bad("There is no such action.")),
        })
    }
}

pub(super) async fn acknowledge(
    Extension(visit): Visitor,
    Path(id): Path<i64>,
    Form(fields): Form<Fields>,
) -> Response {
    let work = move |visit: &Visit, store: &Store| {
        store.alarm(id)?.ok_or_else(|| HttpError::missing("alarm"))?;
        store.acknowledge(id, fields.seen, &fields.operator(visit)?, fields.comment.trim(), Clock::wall())?;
        visit.app.live.refresh_pages();
        Ok(Redirect::to(&format!("/alarms/{id}")))
    };
    visit.answer(work).await
}

pub(super) async fn order(Extension(visit): Visitor, Path(id): Path<i64>, Form(fields): Form<Fields>) -> Response {
    let work = move |visit: &Visit, store: &Store| {
        let detector = store.detector(id)?.ok_or_else(|| HttpError::missing("detector"))?;
        let alarm = fields.alarm.map(|alarm| store.alarm(alarm)).transpose()?.flatten().filter(|it| it.detector == id);
        let (by, reason) = (fields.operator(visit)?, fields.comment.trim().to_owned());
        ensure!(!reason.is_empty(), HttpError::bad("Give a reason, for the gateway's log."));
        let order =
            Order { by, reason, detector: Some(detector.name.clone()), request: fields.request(alarm.as_ref())? };
        let back = alarm.as_ref().map_or(format!("/detectors/{id}"), |alarm| format!("/alarms/{}", alarm.id));
        match usable_signer(visit, &detector) {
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

/// The signer, or the reason why a signed command would not be obeyed.
fn usable_signer<'a>(visit: &'a Visit, detector: &Detector) -> Result<&'a Signer, &'static str> {
    let signer = visit.app.signer.as_ref().ok_or("This console has no operator key")?;
    if !detector.report.as_ref().is_some_and(|report| report.takes_commands) {
        Err("That agent's config names no operator key")
    } else if !matches!(visit.app.live.state().broker, BrokerStatus::Up) {
        Err("The broker cannot be reached")
    } else {
        (detector.is_online == Some(true)).then_some(signer).ok_or("That agent is offline")
    }
}
