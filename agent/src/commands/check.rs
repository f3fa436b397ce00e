//! `levee-agent check`: finds what `run` would refuse, without disturbing an agent that is running.

use std::io::{self, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Settings;
use crate::Config;
use crate::daemon::{Fleet, state_folder};
use crate::event::Topics;
use crate::mqtt::{Client, Delivery, Incoming, Session, Will, refusal, without_group};

#[derive(clap::Args)]
pub struct Args {
    /// Also connect to the broker, subscribe and publish as the agent would
    #[arg(long)]
    connect: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.settings.to_config()?;
    config.validate()?;
    let mut out = io::stdout();
    for detector in Fleet::load(&config)?.detectors {
        let (name, model, topics) = (detector.name(), detector.model(), detector.settings().topics.join(", "));
        let (kind, signals) = (&model.manifest().kind, model.manifest().signals.len());
        writeln!(out, "{name}: {kind} model {} with {signals} signals, reading {topics}", model.id())?;
    }
    let folder = state_folder::locate(&config).and_then(|folder| state_folder::try_writing(&folder).map(|()| folder));
    let folder = folder.context("alarms would not survive a restart; check as the agent's user, or set state_dir")?;
    writeln!(out, "state is kept in {}", folder.display())?;
    let is_running = state_folder::is_claimed(&folder);
    if let Some(prometheus) = config.prometheus.as_ref().filter(|_| !is_running) {
        let address = prometheus.listen;
        TcpListener::bind(address).with_context(|| format!("cannot serve Prometheus's metrics on {address}"))?;
    }
    if args.connect {
        try_broker(&config, is_running)?;
        writeln!(out, "{} accepts the login, the subscriptions and retained messages at QoS 1", config.broker.url)?;
        let status = Topics::of(&config.id).status();
        writeln!(out, "a broker hides what its ACL forbids: once the agent runs, see that {status} arrives")?;
    }
    Ok(writeln!(out, "ok")?)
}

fn try_broker(config: &Config, is_running: bool) -> Result<()> {
    const NEEDS: &str = "the broker takes the login, but not a retained message at QoS 1, which the agent needs; \
                         in Mosquitto, see retain_available and max_qos";
    let mut session = Session::transient(&config.broker, "check");
    // Under the agent's own id, this would cut a running agent off or wipe its session.
    if config.broker.client_id.is_some() && (is_running || config.persistent_session) {
        session.client_id += "-check";
    }
    let mut client = Client::connect(&config.broker, &session)?;
    try_subscribing(config, &mut client)?;
    client.finish()?;
    // An empty retained message leaves nothing behind.
    let topic = Topics::of(&config.id).check();
    session.will = Some(Will { topic: topic.clone(), payload: Vec::new(), retained: true });
    let mut client = Client::connect(&config.broker, &session).ok().context(NEEDS)?;
    client.send(&topic, b"", Delivery::Retained).and_then(|()| client.finish()).context(NEEDS)
}

fn try_subscribing(config: &Config, client: &mut Client) -> Result<()> {
    // Joining a shared subscription would take flows away from the agents in it.
    let filters: Vec<_> = config.filters().iter().map(|filter| without_group(filter).to_owned()).collect();
    client.subscribe(&filters)?;
    let (mut answer, start) = (None, Instant::now());
    while answer.is_none() {
        ensure!(start.elapsed() < config.broker.keep_alive, "the broker does not answer the subscriptions");
        client.poll(Duration::from_millis(50), |incoming| {
            if let Incoming::Subscribed { refused } = incoming {
                answer = Some(refused.to_vec());
            }
        })?;
    }
    let refused = answer.unwrap_or_default();
    ensure!(refused.is_empty(), refusal(&refused));
    Ok(())
}
