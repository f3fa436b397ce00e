//! `levee-agent run` against a real Mosquitto.
//!
//! The long runs are short by default. `LEVEE_FAULTS=200` and `LEVEE_MESSAGES=10000000` give them their full size.
#![cfg(unix)]

mod abuse;
mod commands;
mod decisions;
mod faults;
mod flows;
mod operations;
mod proxy;
mod rig;
mod scale;
mod security;
