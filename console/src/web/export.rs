//! The list of alarms as CSV, streamed so that its length costs no memory.

use anyhow::Result;
use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, extract};
use levee_shared::words::spreadsheet_safe;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::query::Query;
use super::{Visit, Visitor};
use crate::store::{Alarm, Filter, Store};

const ROWS_AT_ONCE: u32 = 2000;
/// Starts with a byte order mark, by which Excel recognises UTF-8.
const HEADER: &str =
    "\u{feff}onset,ended,agent,detector,kind,priority,signal,reason,standing,accepted,acknowledged_by,id\n";

pub(super) async fn download(Extension(visit): Visitor, extract::Query(query): extract::Query<Query>) -> Response {
    let mut filter = match query.filter() {
        Ok(filter) => filter,
        Err(refusal) => return visit.answer(|_, _| Err::<(), _>(refusal.into())).await,
    };
    let (chunks, stream) = mpsc::channel(1);
    // A worker is held for one chunk only, so a slow download keeps no page waiting.
    tokio::spawn(async move {
        let mut pending: Result<Vec<u8>> = Ok(HEADER.as_bytes().to_vec());
        filter.before = Some(filter.before.unwrap_or(i64::MAX));
        while chunks.send(pending).await.is_ok() && filter.before.is_some() {
            let (visit, page) = (visit.clone(), filter.clone());
            let task = tokio::task::spawn_blocking(move || chunk(&visit, &page));
            let next = task.await.unwrap_or_else(|error| Err(error.into()));
            filter.before = next.as_ref().ok().and_then(|(_, last_id)| *last_id);
            pending = next.map(|(bytes, _)| bytes);
        }
    });
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment; filename=alarms.csv")];
    (headers, Body::from_stream(ReceiverStream::new(stream))).into_response()
}

/// The next rows as CSV, and the id of the last alarm among them, if there is any.
fn chunk(visit: &Visit, filter: &Filter) -> Result<(Vec<u8>, Option<i64>)> {
    let alarms = Store::open(&visit.app.database)?.find_alarms(filter, ROWS_AT_ONCE)?;
    let mut writer = csv::Writer::from_writer(Vec::new());
    for alarm in &alarms {
        write_row(&mut writer, alarm)?;
    }
    Ok((writer.into_inner()?, alarms.last().map(|alarm| alarm.id)))
}

fn write_row(writer: &mut csv::Writer<Vec<u8>>, alarm: &Alarm) -> csv::Result<()> {
    let (onset, ended) = (alarm.onset.to_string(), alarm.ended.map(|time| time.to_string()).unwrap_or_default());
    let flag = |is_set| if is_set { "1" } else { "0" };
    let cells = [
        onset.as_str(),
        &ended,
        &alarm.agent,
        &alarm.detector_name,
        alarm.kind.name(),
        alarm.priority.name(),
        &alarm.signal,
        &alarm.reason,
        flag(alarm.is_standing),
        flag(alarm.is_accepted),
        alarm.acknowledged_by.as_deref().unwrap_or_default(),
        &alarm.name,
    ];
    writer.write_record(cells.map(|cell| spreadsheet_safe(cell).into_owned()))
}
