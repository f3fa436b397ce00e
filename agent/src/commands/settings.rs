//! An agent's settings on the command line: a config file, or flags for one detector.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Arg;

use crate::mqtt::Broker;
use crate::{Config, DetectorConfig, duration, payload, scada};

#[derive(clap::Args)]
#[command(mut_arg("url", |url: Arg| url.required(false).required_unless_present("config")))]
pub struct Settings {
    /// Read the broker and the detectors from this TOML file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "topic", "Broker", "payload", "scada"])]
    config: Option<PathBuf>,
    /// The model file, which is reloaded when it changes
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    model: Option<PathBuf>,
    /// Where the plant publishes; may be repeated
    #[arg(long, value_name = "FILTER", required_unless_present = "config")]
    topic: Vec<String>,
    /// This agent's name in its topics [default: the host name]
    #[arg(long, value_name = "NAME")]
    id: Option<String>,
    /// Where undelivered and open alarms are kept [default: a folder for this id and broker in ~/.local/state/levee]
    #[arg(long, value_name = "FOLDER")]
    pub state_dir: Option<PathBuf>,
    /// Load only models that are signed for this minisign public key
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// Obey a console's commands that are signed for this minisign public key
    #[arg(long, value_name = "FILE")]
    operator_key: Option<PathBuf>,
    /// Count the frames that take longer than this to decide, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    deadline: Option<Duration>,
    /// How often to publish metrics [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    metrics_interval: Option<Duration>,
    #[command(flatten, next_help_heading = "Broker")]
    broker: Option<Broker>,
    #[command(flatten, next_help_heading = "Payload")]
    payload: payload::Config,
    #[command(flatten, next_help_heading = "SCADA")]
    scada: scada::Config,
}

impl Settings {
    pub fn names_an_agent(&self) -> bool {
        self.config.is_some() || self.model.is_some()
    }

    pub fn to_config(&self) -> Result<Config> {
        let config = match (&self.config, &self.model, &self.broker) {
            (Some(path), ..) => Config::read(path)?,
            (None, Some(model), Some(broker)) => {
                let (topics, payload) = (self.topic.clone(), self.payload.clone());
                let detector = DetectorConfig { topics, payload, ..DetectorConfig::new(model, "") };
                Config { scada: self.scada.clone(), ..Config::new(broker.clone(), vec![detector]) }
            }
            _ => bail!("give --config, or --model, --broker and --topic"),
        };
        Ok(Config {
            id: self.id.clone().unwrap_or(config.id),
            state_dir: self.state_dir.clone().or(config.state_dir),
            public_key: self.public_key.clone().or(config.public_key),
            operator_key: self.operator_key.clone().or(config.operator_key),
            deadline: self.deadline.or(config.deadline),
            metrics_interval: self.metrics_interval.unwrap_or(config.metrics_interval),
            ..config
        })
    }
}

#[cfg(test)]
#[test]
fn the_command_line_is_consistent() {
    <super::Cli as clap::CommandFactory>::command().debug_assert();
}
