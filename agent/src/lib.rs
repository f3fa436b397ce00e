//! The agent, which runs on a gateway: it reads plant data from MQTT and publishes alarms.
//!
//! ```text
//! broker --mqtt--> messages --detector--> events --outbox--> broker
//! ```
//!
//! Every decision is made in [`detector`] and [`payload`], which do no I/O. [`run`] is the loop around them.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

pub mod announcer;
pub mod commands;
mod config;
mod daemon;
pub mod decisions;
pub mod detector;
pub mod journal;
pub mod manual;
mod orders;
mod outbox;
pub mod payload;
pub mod program;
mod recent;
pub mod record;
pub mod scada;
pub mod telemetry;

pub use config::{Config, DetectorConfig, PrometheusConfig};
pub use daemon::{Control, run};
use levee_protocol::{Clock, duration, event, mqtt};
