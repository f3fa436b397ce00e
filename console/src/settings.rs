//! The flags of `levee console`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use levee_protocol::mqtt::Broker;

use crate::forward::Forwarding;
use crate::store::Retention;
use crate::web::Access;

#[derive(clap::Parser)]
pub struct Settings {
    /// The SQLite file [default: console.sqlite in ~/.local/state/levee]
    #[arg(long, value_name = "FILE")]
    database: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) retention: Retention,
    #[command(flatten, next_help_heading = "Broker")]
    pub(crate) broker: Broker,
    #[command(flatten, next_help_heading = "Pages")]
    pub(crate) access: Access,
    #[command(flatten, next_help_heading = "Forwarding")]
    pub(crate) forwarding: Forwarding,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        self.access.validate()?;
        self.broker.validate()
    }

    pub(crate) fn database(&self) -> Result<PathBuf> {
        let usual = || Some(levee_protocol::state_home()?.join("console.sqlite"));
        self.database.clone().or_else(usual).context("there is no home folder; give --database")
    }
}
