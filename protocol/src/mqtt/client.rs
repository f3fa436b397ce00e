//! One connection to a broker. After any error it is spent: connect again.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::BytesMut;
use rumqttc::{ConnectReturnCode, Packet, QoS, SubscribeReasonCode};

use super::inbox::{Inbox, Parcel};
use super::socket::{Socket, dial};
use super::{Broker, Message, tls};

/// Brokers drop what a subscriber cannot take, so a publisher should not run far ahead of them.
const MAX_IN_FLIGHT: usize = 16;
/// Some brokers take no more in one request.
const FILTERS_AT_ONCE: usize = 8;
const SHORT_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub client_id: String,
    pub will: Option<Will>,
    /// Subscribe at QoS 1, and have the broker queue messages while we are away.
    /// Otherwise acknowledgements would add nothing to TCP, and only slow a burst down.
    pub is_persistent: bool,
}

impl Session {
    /// For a short-lived command, of which several may run at once.
    pub fn transient(broker: &Broker, purpose: &str) -> Self {
        let nonce = jiff::Timestamp::now().subsec_nanosecond();
        Self { client_id: broker.client_id_of(&format!("{purpose}-{nonce:x}")), ..Self::default() }
    }
}

/// What the broker publishes, at QoS 1, if the connection ends without a goodbye.
#[derive(Clone, Debug)]
pub struct Will {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    AtMostOnce,
    AtLeastOnce,
    /// At least once, and kept by the broker for later subscribers.
    Retained,
}

#[derive(Clone, Copy, Debug)]
pub enum Incoming<'a> {
    Message(Message<'a>),
    /// A message past [`Broker::largest_message`], which was skipped.
    Oversized {
        topic: &'a str,
        bytes: usize,
    },
    /// The broker has taken the publish that got this number.
    Acknowledged(u16),
    /// The broker has answered for every filter.
    Subscribed {
        refused: &'a [String],
    },
}

/// A socket, perhaps with TLS on top.
trait Stream: Read + Write + Send {
    fn socket(&mut self) -> &mut Socket;
}

impl Stream for Socket {
    fn socket(&mut self) -> &mut Socket {
        self
    }
}

impl Stream for tls::Stream {
    fn socket(&mut self) -> &mut Socket {
        &mut self.sock
    }
}

pub struct Client {
    stream: Box<dyn Stream>,
    read_timeout: Duration,
    inbox: Inbox,
    unsent: BytesMut,
    subscription_qos: QoS,
    last_id: u16,
    in_flight: usize,
    unanswered: VecDeque<(u16, Vec<String>)>,
    refused: Vec<String>,
    keep_alive: Duration,
    heard: Instant,
    pinged: Instant,
    is_ping_open: bool,
}

impl Client {
    /// Returns once the broker has accepted the session.
    pub fn connect(broker: &Broker, session: &Session) -> Result<Self> {
        broker.validate()?;
        let connect = || Self::open(broker, session)?.greet(broker, session);
        connect().with_context(|| format!("cannot connect to {}", broker.url))
    }

    fn open(broker: &Broker, session: &Session) -> Result<Self> {
        let plain = Socket::new(dial(&broker.url.host, broker.url.port, broker.keep_alive)?);
        Ok(Self {
            stream: if broker.url.is_tls { Box::new(tls::wrap(broker, plain)?) } else { Box::new(plain) },
            read_timeout: broker.keep_alive,
            inbox: Inbox::new(broker.largest_message),
            unsent: BytesMut::new(),
            subscription_qos: if session.is_persistent { QoS::AtLeastOnce } else { QoS::AtMostOnce },
            last_id: 0,
            in_flight: 0,
            unanswered: VecDeque::new(),
            refused: Vec::new(),
            keep_alive: broker.keep_alive,
            heard: Instant::now(),
            pinged: Instant::now(),
            is_ping_open: false,
        })
    }

    fn greet(mut self, broker: &Broker, session: &Session) -> Result<Self> {
        let will = |will: Will| rumqttc::LastWill::new(will.topic, will.payload, QoS::AtLeastOnce, will.retained);
        let connect = rumqttc::Connect {
            keep_alive: broker.keep_alive.as_secs() as u16,
            clean_session: !session.is_persistent,
            last_will: session.will.clone().map(will),
            login: broker.login()?,
            ..rumqttc::Connect::new(&session.client_id)
        };
        connect.write(&mut self.unsent)?;
        let hint = |error: anyhow::Error| match error.is::<TlsFailure>() {
            true => error,
            false => anyhow!("{error}; check the port, and whether it expects TLS"),
        };
        self.flush().map_err(hint)?;
        let code = loop {
            match self.inbox.take()? {
                Some(Parcel::Other(Packet::ConnAck(answer))) => break answer.code,
                Some(_) => bail!("the broker does not speak MQTT"),
                None => ensure!(self.read().map_err(hint)?, "it does not answer"),
            }
        };
        match code {
            ConnectReturnCode::Success => Ok(self),
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
                bail!("the broker refuses the login; check the username, the password and the broker's access list")
            }
            ConnectReturnCode::BadClientId => bail!("the broker refuses the client id; set client_id to one it allows"),
            code => bail!("the broker refuses the connection ({code:?})"),
        }
    }

    /// Asks for messages. [`Incoming::Subscribed`] follows.
    pub fn subscribe(&mut self, filters: &[String]) -> Result<()> {
        for filters in filters.chunks(FILTERS_AT_ONCE) {
            let id = self.ask_for(filters, self.subscription_qos)?;
            self.unanswered.push_back((id, filters.to_vec()));
        }
        Ok(())
    }

    /// Asks for messages at QoS 1, and makes do without them if the broker refuses.
    pub fn subscribe_aside(&mut self, filter: String) -> Result<()> {
        self.ask_for(&[filter], QoS::AtLeastOnce).map(drop)
    }

    fn ask_for(&mut self, filters: &[String], qos: QoS) -> Result<u16> {
        let pkid = self.next_id();
        let filters = filters.iter().map(|filter| rumqttc::SubscribeFilter::new(filter.clone(), qos)).collect();
        rumqttc::Subscribe { pkid, filters }.write(&mut self.unsent)?;
        Ok(pkid)
    }

    /// Queues a message for the next flush or poll, and returns the number that will acknowledge it.
    pub fn publish(&mut self, topic: &str, payload: &[u8], delivery: Delivery) -> Result<u16> {
        let (qos, pkid) = match delivery {
            Delivery::AtMostOnce => (QoS::AtMostOnce, 0),
            Delivery::AtLeastOnce | Delivery::Retained => (QoS::AtLeastOnce, self.next_id()),
        };
        let retain = delivery == Delivery::Retained;
        rumqttc::Publish { pkid, retain, ..rumqttc::Publish::new(topic, qos, payload) }.write(&mut self.unsent)?;
        self.in_flight += usize::from(pkid != 0);
        Ok(pkid)
    }

    /// Whether few enough publishes await their acknowledgement to send another.
    pub fn has_room(&self) -> bool {
        self.in_flight < MAX_IN_FLIGHT
    }

    pub fn is_settled(&self) -> bool {
        self.in_flight == 0
    }

    /// Waits for room, and publishes at once. For clients that only publish: whatever comes in is discarded.
    pub fn send(&mut self, topic: &str, payload: &[u8], delivery: Delivery) -> Result<()> {
        while !self.has_room() {
            self.poll(SHORT_WAIT, |_| {})?;
        }
        self.publish(topic, payload, delivery)?;
        self.flush()
    }

    /// Waits until every publish is acknowledged, and says goodbye, so that the will is not published.
    pub fn finish(mut self) -> Result<()> {
        let start = Instant::now();
        while !self.is_settled() {
            ensure!(start.elapsed() < self.keep_alive, "the broker has not acknowledged {} messages", self.in_flight);
            self.poll(SHORT_WAIT, |_| {})?;
        }
        rumqttc::Disconnect.write(&mut self.unsent)?;
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.stream.write_all(&self.unsent).and_then(|()| self.stream.flush()).map_err(explained)?;
            self.unsent.clear();
            // Having sent, Linux delays its TCP acknowledgements, and a broker that
            // waits for them (Mosquitto, by default) would hold the next message for 40 ms.
            #[cfg(target_os = "linux")]
            let _ = std::os::linux::net::TcpStreamExt::set_quickack(&self.stream.socket().tcp, true);
        }
        Ok(())
    }

    /// Sends what is queued, waits up to `timeout` for something to come in, and hands over all that has.
    /// Call it at least every few seconds: it also keeps the connection alive.
    pub fn poll(&mut self, timeout: Duration, mut handle: impl FnMut(Incoming<'_>)) -> Result<()> {
        self.ping_if_due()?;
        self.flush()?;
        if !self.deliver(&mut handle)? {
            let timeout = timeout.clamp(Duration::from_micros(1), self.keep_alive / 4);
            if std::mem::replace(&mut self.read_timeout, timeout) != timeout {
                self.stream.socket().tcp.set_read_timeout(Some(timeout))?;
            }
            if self.read()? {
                self.deliver(&mut handle)?;
            } else {
                // Under overload the answer to a ping waits behind messages, so any byte counts as one.
                let is_dead = self.is_ping_open && self.pinged.elapsed() > self.keep_alive / 2;
                ensure!(!is_dead, "the broker has been silent for {:.0?}", self.heard.elapsed());
            }
        }
        Ok(())
    }

    fn ping_if_due(&mut self) -> Result<()> {
        if !self.is_ping_open && self.pinged.elapsed() >= self.keep_alive / 2 {
            rumqttc::PingReq.write(&mut self.unsent)?;
            (self.pinged, self.is_ping_open) = (Instant::now(), true);
        }
        Ok(())
    }

    /// Whether anything came before the timeout.
    fn read(&mut self) -> Result<bool> {
        match self.inbox.fill(&mut self.stream) {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(_) => (self.heard, self.is_ping_open) = (Instant::now(), false),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                return Ok(false);
            }
            Err(error) => return Err(explained(error)),
        }
        Ok(true)
    }

    /// Whether the inbox held any packet.
    fn deliver(&mut self, handle: &mut impl FnMut(Incoming<'_>)) -> Result<bool> {
        let mut any = false;
        while let Some(parcel) = self.inbox.take()? {
            any = true;
            match parcel {
                Parcel::Publish { message, oversized, id } => {
                    self.stream.socket().count_message();
                    let skipped = |bytes| Incoming::Oversized { topic: message.topic, bytes };
                    handle(oversized.map_or(Incoming::Message(message), skipped));
                    id.map(|id| rumqttc::PubAck::new(id).write(&mut self.unsent)).transpose()?;
                }
                Parcel::Other(Packet::PubAck(answer)) => {
                    self.in_flight = self.in_flight.saturating_sub(1);
                    handle(Incoming::Acknowledged(answer.pkid));
                }
                Parcel::Other(Packet::SubAck(answer)) => self.note_answer(&answer, handle),
                Parcel::Other(_) => {}
            }
        }
        Ok(any)
    }

    fn note_answer(&mut self, answer: &rumqttc::SubAck, handle: &mut impl FnMut(Incoming<'_>)) {
        let position = self.unanswered.iter().position(|&(id, _)| id == answer.pkid);
        let Some((_, filters)) = position.and_then(|position| self.unanswered.remove(position)) else { return };
        let answers = filters.into_iter().zip(&answer.return_codes);
        self.refused
            .extend(answers.filter(|(_, code)| **code == SubscribeReasonCode::Failure).map(|(filter, _)| filter));
        if self.unanswered.is_empty() {
            handle(Incoming::Subscribed { refused: &std::mem::take(&mut self.refused) });
        }
    }

    fn next_id(&mut self) -> u16 {
        self.last_id = self.last_id % u16::MAX + 1;
        self.last_id
    }
}

/// What to tell the user about [`Incoming::Subscribed`] with refused filters.
pub fn refusal(filters: &[String]) -> String {
    format!("the broker refuses the subscription to {}; check its access list", filters.join(", "))
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TlsFailure(String);

fn explained(error: io::Error) -> anyhow::Error {
    match tls::explain(&error) {
        Some(meaning) => TlsFailure(format!("{meaning} ({error})")).into(),
        // As text, so that a broken connection is never taken for a closed standard output.
        None => anyhow!("{error}"),
    }
}
