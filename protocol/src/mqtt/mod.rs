//! MQTT 3.1.1: rumqttc's packets over a blocking socket.
//!
//! rumqttc's event loop is left out on purpose. It cannot step over a message past its size limit,
//! so a retained one means reconnecting for ever; it forgets unacknowledged publishes at a
//! reconnect; and it allocates for every message. Nothing outside this module names rumqttc.

mod broker;
mod client;
mod inbox;
mod pinning;
mod routes;
mod socket;
pub mod tls;

pub use broker::{Broker, BrokerUrl};
pub use client::{Client, Delivery, Incoming, Session, Will, refusal};
pub use inbox::{Inbox, InboxPacket, Message};
pub use routes::{Routes, is_shared, validate_filter, validate_level, validate_topic, without_group};
pub use socket::dial;
