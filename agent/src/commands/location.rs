//! Locates the agent that a command is about, and submits decisions to it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Arg;
use clap::builder::Resettable::Reset;
use levee_protocol::Clock;
use levee_protocol::command::{Order, Request, login_name};

use super::Settings;
use crate::daemon::{Fleet, state_folder};
use crate::{Config, decisions};

/// Where the installed package keeps its config.
const PACKAGED_CONFIG: &str = "/etc/levee/agent.toml";

/// The settings that the agent runs with; or only its state folder; or nothing, for the packaged agent.
#[derive(clap::Args)]
#[command(mut_args(|arg: Arg| arg.required_unless_present(Reset)))]
pub struct AgentLocation {
    #[command(flatten)]
    settings: Settings,
}

impl AgentLocation {
    pub fn config(&self) -> Result<Config> {
        let is_packaged = !self.settings.names_an_agent() && Path::new(PACKAGED_CONFIG).exists();
        if is_packaged { Config::read(Path::new(PACKAGED_CONFIG)) } else { self.settings.to_config() }
    }

    pub fn state_folder(&self) -> Result<PathBuf> {
        let folder = match self.settings.state_dir.clone() {
            Some(folder) => folder,
            None => state_folder::locate(
                &self.config().context("the agent's folder is not known without --state-dir or its settings")?,
            )?,
        };
        ensure!(folder.is_dir(), "no agent has run in {}; give the settings that it runs with", folder.display());
        Ok(folder)
    }

    /// Logs the decisions, and returns once a running agent has acted on them.
    pub fn submit(&self, orders: Vec<Order>) -> Result<()> {
        let folder = self.state_folder()?;
        let detectors = if orders.iter().any(needs_models) {
            Fleet::load(&self.config().context("the name has to be checked against the models")?)?.detectors
        } else {
            Vec::new()
        };
        let decide = |order| crate::orders::decide(order, &folder, &detectors, Clock::wall());
        let decisions = orders.into_iter().map(decide).collect::<Result<Vec<_>>>()?;
        decisions::append(&folder, &decisions)?;
        if !state_folder::is_claimed(&folder) {
            log::info!("the agent is not running, and will act on this when it starts");
        } else if !decisions::wait_until_applied(&folder)? {
            log::warn!("the agent has not acted on this yet; see its log");
        }
        decisions.iter().try_for_each(|decision| Ok(writeln!(io::stdout(), "{}", decision.describe())?))
    }
}

/// Whether the order has a name that must be validated against the models.
fn needs_models(order: &Order) -> bool {
    match &order.request {
        Request::Shelve { .. } => true,
        Request::Maintenance { group, .. } => group.is_some() || order.detector.is_some(),
        _ => false,
    }
}

#[derive(clap::Args)]
pub struct Author {
    /// Who decides, for the log [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Author {
    pub fn order(&self, detector: Option<String>, reason: &str, request: Request) -> Order {
        let by = self.by.clone().or_else(login_name).unwrap_or_else(|| "unknown".into());
        Order { by, reason: reason.to_owned(), detector, request }
    }
}
