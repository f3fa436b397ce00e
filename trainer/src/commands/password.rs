//! `levee password`: adds a user of the console, or changes their password.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use levee_console::users::Users;
use levee_protocol::write_atomically;

use super::keygen;

#[derive(clap::Args)]
pub struct Args {
    /// As it will stand in the record of who did what
    name: String,
    /// The file for `levee console --users`. To remove a user, delete their line
    #[arg(long, value_name = "FILE")]
    users: PathBuf,
}

pub fn run(Args { name, users: path }: Args) -> Result<()> {
    let mut users = if path.exists() { Users::read(&path)? } else { Users::default() };
    users.set(&name, &ask()?)?;
    if path.exists() {
        write_atomically(&path, users.to_text().as_bytes())?;
    } else {
        keygen::create(&path, users.to_text().as_bytes(), 0o600)?;
    }
    log::info!("{name} can sign in to a console that has --users {}", path.display());
    Ok(())
}

/// Reads the password from the terminal, or else from the first line of standard input.
fn ask() -> Result<String> {
    if !io::stdin().is_terminal() {
        return Ok(io::stdin().lines().next().transpose()?.unwrap_or_default());
    }
    let password = rpassword::prompt_password("Password: ")?;
    ensure!(rpassword::prompt_password("Again: ")? == password, "the two differ");
    Ok(password)
}
