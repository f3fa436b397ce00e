//! `levee console`: the fleet's alarms in a browser.

use std::path::PathBuf;

use anyhow::Result;
use levee_console::{Console, Settings};

use super::keygen::Secret;

#[derive(clap::Args)]
pub struct Args {
    /// Sign commands for gateways with this secret key, from `levee keygen`. It is not the key that signs models
    #[arg(long, value_name = "FILE")]
    operator_key: Option<PathBuf>,
    /// A file whose first line is that key's password
    #[arg(long, value_name = "FILE", requires = "operator_key")]
    operator_password_file: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Args { operator_key, operator_password_file: password_file, settings }: Args) -> Result<()> {
    let key = operator_key.map(|secret_key| Secret { secret_key, password_file }.unlock()).transpose()?;
    let console = Console::start(settings, key)?;
    log::info!("the console is at {}", console.url);
    console.wait()
}
