//! The payload formats that the agent reads.

use std::fmt;

use clap::ValueEnum;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// One JSON object with a key for each signal
    #[default]
    Json,
    /// Levee's compact wire format for sensor firmware
    Postcard,
    /// Sparkplug B
    Sparkplug,
    /// One topic for each signal, with only the value as its payload
    Bare,
    /// InfluxDB line protocol
    Influx,
    /// Kepware's IoT Gateway
    Kepware,
    /// Telegraf's JSON output
    Telegraf,
    /// OPC UA PubSub in JSON
    Opcua,
    /// EMQX Neuron
    Neuron,
    /// thin-edge.io measurements
    ThinEdge,
    /// United Manufacturing Hub
    Umh,
    /// Zeek connection records in JSON
    Zeek,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
