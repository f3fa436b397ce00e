//! A console for the demo's agent, with an operator key that lives as long as the demo.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use levee_agent::Config;
use levee_console::{Console, Settings};
use levee_protocol::Clock;
use minisign::{KeyAlgorithm, KeyPair};

use crate::plant::Simulation;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8470";
const WEEK: Duration = Duration::from_hours(7 * 24);

/// Starts the console with a new key pair, and puts the public key into the agent's config.
pub fn open(agent: &mut Config, folder: &Path) -> Result<Console> {
    let keys = KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519)?;
    fs::write(agent.operator_key.insert(folder.join("operator.pub")), keys.pk.to_box()?.to_bytes())?;
    let listen = if TcpListener::bind(DEFAULT_ADDRESS).is_ok() { DEFAULT_ADDRESS } else { "127.0.0.1:0" };
    let (broker, database) = (agent.broker.url.to_string(), folder.join("console.sqlite"));
    let flags = ["console", "--listen", listen, "--broker", &broker, "--database"].map(Path::new);
    Console::start(Settings::try_parse_from(flags.into_iter().chain([database.as_path()]))?, Some(keys.sk))
}

/// Shifts the simulation's times by whole weeks, so that the console lists its alarms as recent.
pub fn shift_to_this_week(plant: &mut Simulation) {
    let Some(&last) = plant.frames.times.last() else { return };
    let shift = WEEK * Clock::wall().since(last).div_duration_f64(WEEK) as u32;
    plant.frames.times.iter_mut().for_each(|time| *time = *time + shift);
}
