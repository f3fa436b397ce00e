//! `levee-agent check`: finds what `run` would refuse, without disturbing an agent that is running.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Settings;
use crate::Config;
use crate::daemon::{Fleet, state_folder};
use crate::event::Topics;
use crate::mqtt::{Client, Incoming, Session, refusal, without_group};

#[derive(clap::Args)]
pub struct Args {
    /// Also log in to the broker and subscribe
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
    if args.connect {
        try_subscribing(&config)?;
        writeln!(out, "{} accepts the login and the subscriptions", config.broker.url)?;
        let status = Topics::of(&config.id).status();
        writeln!(out, "a broker hides what its ACL forbids: once the agent runs, see that {status} arrives")?;
    }
    Ok(writeln!(out, "ok")?)
}

fn try_subscribing(config: &Config) -> Result<()> {
    let mut client = Client::connect(&config.broker, &Session::transient("check"))?;
    // To join a shared subscription would take flows away from the agents in it.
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
    client.finish()
}
