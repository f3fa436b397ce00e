//! The messages between agents and consoles, the MQTT client that carries them, and shared clock and file helpers.

mod backoff;
mod clock;
pub mod command;
pub mod duration;
pub mod event;
mod files;
pub mod mqtt;

pub use backoff::Backoff;
pub use clock::Clock;
pub use files::{state_home, write_atomically};
