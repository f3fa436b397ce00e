//! `levee-agent shelve`, `unshelve` and `maintenance`: checks are set aside for a time.

use std::time::Duration;

use anyhow::Result;
use levee_protocol::command::Request;

use super::location::{AgentLocation, Author};
use crate::duration;

const NO_REASON: &str = "no reason given";

#[derive(clap::Args)]
struct Common {
    /// Only in this detector [default: every one that it applies to]
    #[arg(long, value_name = "NAME")]
    detector: Option<String>,
    #[command(flatten)]
    author: Author,
    #[command(flatten)]
    location: AgentLocation,
}

#[derive(clap::Args)]
pub struct Unshelve {
    /// As the model names it
    signal: String,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", default_value = NO_REASON)]
    reason: String,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Shelve {
    /// How long, such as 90m or 2d; at most 30 days
    #[arg(long = "for", value_name = "TIME", value_parser = duration::parse)]
    length: Duration,
    #[command(flatten)]
    rest: Unshelve,
}

#[derive(clap::Args)]
pub struct Maintenance {
    /// How long, such as 90m or 2d; at most 30 days
    #[arg(long = "for", value_name = "TIME", value_parser = duration::parse, required_unless_present = "end")]
    length: Option<Duration>,
    /// End it early
    #[arg(long, conflicts_with = "length")]
    end: bool,
    /// Why, for the log
    #[arg(long, value_name = "TEXT", required_unless_present = "end")]
    reason: Option<String>,
    /// A group of the plant file [default: the whole plant]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn shelve(Shelve { length, rest: Unshelve { signal, reason, common } }: Shelve) -> Result<()> {
    common.submit(&reason, Request::Shelve { signal, seconds: length.as_secs() })
}

pub fn unshelve(Unshelve { signal, reason, common }: Unshelve) -> Result<()> {
    common.submit(&reason, Request::Unshelve { signal })
}

pub fn maintenance(Maintenance { length, reason, group, common, .. }: Maintenance) -> Result<()> {
    let request = match length {
        Some(length) => Request::Maintenance { group, seconds: length.as_secs() },
        None => Request::EndMaintenance { group },
    };
    common.submit(reason.as_deref().unwrap_or(NO_REASON), request)
}

impl Common {
    fn submit(self, reason: &str, request: Request) -> Result<()> {
        self.location.submit(vec![self.author.order(self.detector, reason, request)])
    }
}
