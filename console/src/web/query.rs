//! The filters of the list of alarms, as query parameters of its URL.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use levee_protocol::event::EventKind;
use levee_shared::{Priority, Time};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde::{Deserialize, Serialize};

use super::HttpError;
use crate::store::{Filter, Status};

/// An empty field filters nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Query {
    pub search: String,
    pub detector: String,
    pub kind: String,
    pub priority: String,
    pub status: String,
    /// Days in the console's time zone, both included.
    pub from: String,
    pub to: String,
    pub before: Option<i64>,
}

impl Query {
    pub fn filter(&self) -> Result<Filter, HttpError> {
        Ok(Filter {
            search: self.search.clone(),
            detector: non_empty(&self.detector).map(str::parse).transpose().map_err(HttpError::bad)?,
            kind: parse_enum::<EventKind>(&self.kind)?,
            priority: parse_enum::<Priority>(&self.priority)?,
            status: parse_enum::<Status>(&self.status)?,
            from: start_of_day(&self.from, Ok)?,
            until: start_of_day(&self.to, Date::tomorrow)?,
            before: self.before,
        })
    }

    /// A link to `path` with the same filters, for the page of alarms that arrived before the id `before`.
    pub fn link(&self, path: &str, before: Option<i64>) -> String {
        format!("{path}?{}", serde_urlencoded::to_string(Self { before, ..self.clone() }).unwrap_or_default())
    }
}

fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn parse_enum<T: DeserializeOwned>(text: &str) -> Result<Option<T>, HttpError> {
    let parsed: Option<Result<T, value::Error>> = non_empty(text).map(|text| T::deserialize(text.into_deserializer()));
    parsed.transpose().map_err(HttpError::bad)
}

fn start_of_day(text: &str, shift: fn(Date) -> Result<Date, jiff::Error>) -> Result<Option<Time>, HttpError> {
    let start = |text: &str| Ok(shift(text.parse()?)?.to_zoned_datetime(TimeZone::system())?.timestamp().into());
    non_empty(text).map(start).transpose().map_err(|_: jiff::Error| HttpError::bad("Write a day like 2027-01-31."))
}
