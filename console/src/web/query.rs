//! The filters of the list of alarms, as they stand in its URL.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use levee_protocol::event::EventKind;
use levee_shared::{Priority, Time};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde::{Deserialize, Serialize};

use super::Refusal;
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
    pub fn filter(&self) -> Result<Filter, Refusal> {
        Ok(Filter {
            search: self.search.clone(),
            detector: given(&self.detector).map(str::parse).transpose().map_err(Refusal::bad)?,
            kind: word::<EventKind>(&self.kind)?,
            priority: word::<Priority>(&self.priority)?,
            status: word::<Status>(&self.status)?,
            from: start_of_day(&self.from, Ok)?,
            until: start_of_day(&self.to, Date::tomorrow)?,
            before: self.before,
        })
    }

    /// The same filters on `path`, from another alarm on.
    pub fn link(&self, path: &str, before: Option<i64>) -> String {
        format!("{path}?{}", serde_urlencoded::to_string(Self { before, ..self.clone() }).unwrap_or_default())
    }
}

fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn word<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Refusal> {
    given(text)
        .map(|text| T::deserialize(text.into_deserializer()))
        .transpose()
        .map_err(|error: value::Error| Refusal::bad(error))
}

fn start_of_day(text: &str, shift: fn(Date) -> Result<Date, jiff::Error>) -> Result<Option<Time>, Refusal> {
    let start = |text: &str| Ok(shift(text.parse()?)?.to_zoned_datetime(TimeZone::system())?.timestamp().into());
    given(text).map(start).transpose().map_err(|_: jiff::Error| Refusal::bad("Write a day like 2027-01-31."))
}
