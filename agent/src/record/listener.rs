//! The broker subscription of a recording, which reconnects after a failure.

use std::time::Duration;

use anyhow::Result;
use levee_protocol::Backoff;
use levee_shared::Now;

use super::Args;
use crate::mqtt::{self, Client, Delivery, Incoming, Message, Session};
use crate::payload::Publication;
use crate::{Clock, Control};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// A message, or `None` where the connection broke.
pub(super) type Received<'a> = Option<Message<'a>>;

pub(super) struct Listener<'a> {
    args: &'a Args,
    client: Option<Client>,
    backoff: Backoff,
    clock: Clock,
    control: Control,
}

impl<'a> Listener<'a> {
    pub fn connect(args: &'a Args) -> Result<Self> {
        let control = Control::from_signals()?;
        let client = Some(subscribe(args)?);
        Ok(Self { args, client, backoff: Backoff::up_to(MAX_BACKOFF), clock: Clock::start(), control })
    }

    /// Polls once, passes each message to `receive`, and publishes its answers. Returns the time, or `None` to stop.
    pub fn listen(&mut self, mut receive: impl FnMut(Received<'_>, Now) -> Vec<Publication>) -> Result<Option<Now>> {
        let now = self.clock.now();
        if self.control.is_stopping() || self.args.duration.is_some_and(|duration| now.uptime >= duration) {
            return Ok(None);
        }
        let Some(client) = &mut self.client else {
            std::thread::sleep(self.backoff.after_failure());
            self.client = subscribe(self.args).ok();
            return Ok(Some(self.clock.now()));
        };
        let (mut answers, mut refusal) = (Vec::new(), None);
        let polled = client.poll(POLL_INTERVAL, |incoming| match incoming {
            Incoming::Message(message) => answers.extend(receive(Some(message), self.clock.now())),
            Incoming::Oversized { topic, bytes } => log::warn!("skipped a message of {bytes} bytes on {topic:?}"),
            Incoming::Subscribed { refused: [] } => log::info!("listening to {:?}", self.args.topics),
            Incoming::Subscribed { refused } => refusal = Some(mqtt::refusal(refused)),
            Incoming::Acknowledged(_) => {}
        });
        refusal.map_or(Ok(()), |refusal| Err(anyhow::Error::msg(refusal)))?;
        let answer =
            |answer: &Publication| client.publish(&answer.topic, &answer.payload, Delivery::AtMostOnce).map(drop);
        if let Err(error) = polled.and(answers.iter().try_for_each(answer)) {
            log::warn!("lost {}: {error:#}; the recording has a gap until it is back", self.args.broker.url);
            self.client = None;
            receive(None, now);
        }
        Ok(Some(self.clock.now()))
    }
}

fn subscribe(args: &Args) -> Result<Client> {
    let mut client = Client::connect(&args.broker, &Session::transient(&args.broker, "record"))?;
    client.subscribe(&args.topics)?;
    Ok(client)
}
