//! The gateway's side of Levee: plant data in over MQTT, alarms out.
//!
//! ```text
//! broker --mqtt--> messages --detector--> events --outbox--> broker
//! ```
//!
//! Every decision is made in [`detector`] and [`payload`], which do no I/O. [`run`] is the loop around them.

pub mod announcer;
pub mod commands;
mod config;
pub mod console;
mod daemon;
pub mod decisions;
pub mod detector;
pub mod duration;
pub mod event;
pub mod journal;
pub mod manual;
pub mod mqtt;
mod outbox;
pub mod payload;
mod recent;
pub mod record;
pub mod scada;
pub mod telemetry;

pub use config::{Config, DetectorConfig, PrometheusConfig};
pub use daemon::{Clock, Control, run};
