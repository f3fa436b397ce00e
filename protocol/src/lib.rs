//! What agents and consoles say to each other, the MQTT client that carries it, and the clock and files that they share.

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
