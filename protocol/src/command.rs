//! How an operator's order reaches a gateway, and how it is answered. These payloads are a contract.

use std::time::Duration;

use levee_shared::Time;
use serde::{Deserialize, Serialize};

/// How long a command is good for: enough for a slow link and a clock that is a little off.
pub const LIFETIME: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Request {
    Accept {
        alarm: String,
    },
    Unaccept {
        alarm: String,
    },
    Shelve {
        signal: String,
        seconds: u64,
    },
    Unshelve {
        signal: String,
    },
    /// Without a group it is for the whole plant.
    Maintenance {
        group: Option<String>,
        seconds: u64,
    },
    EndMaintenance {
        group: Option<String>,
    },
}

/// What an operator asks for, whether at the gateway or from a console.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub by: String,
    pub reason: String,
    /// `None` addresses every detector that the request applies to.
    pub detector: Option<String>,
    #[serde(flatten)]
    pub request: Request,
}

/// An order for one agent, to be obeyed once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// Random, and never used again.
    pub id: String,
    pub agent: String,
    pub expires: Time,
    #[serde(flatten)]
    pub order: Order,
}

/// The payload of `levee/<agent>/command`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedCommand {
    /// A [`Command`] in JSON. It travels as text, so that the very bytes that were signed arrive.
    pub command: String,
    /// As in a `.minisig` file.
    pub signature: String,
}

/// The payload of `levee/<agent>/answer`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The [`Command::id`] that this answers.
    pub id: String,
    pub obeyed: bool,
    /// What was done, or why not.
    pub text: String,
}

/// The user's login name, which is the default author of an order.
pub fn login_name() -> Option<String> {
    ["SUDO_USER", "USER", "LOGNAME", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok())
}
