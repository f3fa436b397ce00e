//! Passes every stored event on, at least once and in order, to a SIEM or a webhook.

mod cef;
mod syslog;
mod webhook;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use levee_protocol::Backoff;
use levee_shared::Priority;
use sha2::{Digest, Sha256};
use url::Url;

use self::syslog::Syslog;
use self::webhook::Webhook;
use crate::live::{Failure, Live};
use crate::store::{Queued, Store};

/// For connecting, and for each answer.
const TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_PAUSE: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Forwarding {
    /// Send events as CEF to tcp://HOST:PORT or tls://HOST:PORT; may be repeated
    #[arg(long, value_name = "URL")]
    syslog: Vec<String>,
    /// The lowest priority that goes to syslog
    #[arg(long, value_name = "PRIORITY", value_parser = parse_priority, default_value = "low")]
    syslog_priority: Priority,
    /// POST events as JSON to this URL; may be repeated
    #[arg(long, value_name = "URL", env = "LEVEE_WEBHOOK", hide_env_values = true)]
    webhook: Vec<String>,
    /// The lowest priority that goes to webhooks
    #[arg(long, value_name = "PRIORITY", value_parser = parse_priority, default_value = "low")]
    webhook_priority: Priority,
    /// For both, trust this certificate authority (PEM) instead of the system's
    #[arg(long, value_name = "FILE")]
    forward_ca_file: Option<PathBuf>,
}

fn parse_priority(text: &str) -> Result<Priority, &'static str> {
    Priority::ALL.into_iter().find(|priority| priority.name() == text).ok_or("write high, medium or low")
}

trait Destination: Send {
    fn batch_size(&self) -> u32;

    /// Succeeds only if the receiver has every event.
    fn deliver(&self, events: &[Queued]) -> Result<()>;
}

pub struct Forwarder {
    /// The URL without its path and login, which may be secret.
    label: String,
    url_hash: Vec<u8>,
    min_priority: Priority,
    destination: Box<dyn Destination>,
}

impl Forwarder {
    pub fn all(settings: &Forwarding) -> Result<Vec<Self>> {
        let (ca_file, mut all) = (settings.forward_ca_file.as_deref(), Vec::new());
        for text in &settings.syslog {
            let url = Url::parse(text).context("--syslog takes tcp://HOST:PORT or tls://HOST:PORT")?;
            all.push(Self::new(&url, settings.syslog_priority, Syslog::new(&url, ca_file)?));
        }
        for text in &settings.webhook {
            let url = Url::parse(text).context("--webhook takes a URL that starts with https:// or http://")?;
            all.push(Self::new(&url, settings.webhook_priority, Webhook::new(&url, ca_file)?));
        }
        Ok(all)
    }

    fn new(url: &Url, min_priority: Priority, destination: impl Destination + 'static) -> Self {
        let label = format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort]);
        let url_hash = Sha256::digest(url.as_str()).to_vec();
        Self { label, url_hash, min_priority, destination: Box::new(destination) }
    }

    pub fn spawn(self, store: Store, live: Arc<Live>) -> Result<()> {
        let mut position = store.cursor(&self.url_hash)?;
        let (mut backoff, mut failure) = (Backoff::up_to(MAX_BACKOFF), None);
        thread::spawn(move || {
            loop {
                let sent = self.forward(&store, position).with_context(|| format!("cannot forward to {}", self.label));
                let pause = match sent {
                    Ok(next) => {
                        if failure.take().is_some() {
                            log::info!("forwarding to {} again", self.label);
                            live.change().forwarding.remove(&self.url_hash);
                        }
                        backoff.reset();
                        if std::mem::replace(&mut position, next) == next { IDLE_PAUSE } else { Duration::ZERO }
                    }
                    Err(error) => {
                        let latest = Failure::after(failure.as_ref(), &error);
                        live.change().forwarding.insert(self.url_hash.clone(), latest.clone());
                        failure = Some(latest);
                        backoff.after_failure()
                    }
                };
                thread::sleep(pause);
            }
        });
        Ok(())
    }

    /// Forwards one batch, and returns the new position in the queue.
    fn forward(&self, store: &Store, position: i64) -> Result<i64> {
        let mut events = store.events_after(position, self.destination.batch_size())?;
        let Some(next) = events.last().map(|last| last.position) else { return Ok(position) };
        events.retain(|event| event.priority >= self.min_priority);
        if !events.is_empty() {
            self.destination.deliver(&events)?;
        }
        store.move_cursor(&self.url_hash, next)?;
        Ok(next)
    }
}
