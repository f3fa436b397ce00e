//! What agents and consoles say to each other, and the MQTT client that carries it.

pub mod command;
pub mod duration;
pub mod event;
pub mod mqtt;

use std::env;
use std::path::PathBuf;

/// Where Levee keeps state unless it is told: the folder that systemd gives a service, or else the user's own.
pub fn state_home() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let of_user = || {
        let base = variable("XDG_STATE_HOME").or_else(|| variable("LOCALAPPDATA"));
        Some(base.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("levee"))
    };
    variable("STATE_DIRECTORY").or_else(of_user)
}
