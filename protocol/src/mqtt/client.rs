//! A blocking MQTT connection to a broker. After any error it is unusable: connect again.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::BytesMut;
use rumqttc::{ConnectReturnCode, Packet, QoS, SubscribeReasonCode};

use super::inbox::{Inbox, InboxPacket};
use super::socket::{Socket, dial};
use super::{Broker, Message, tls};

/// Brokers drop what a subscriber cannot take, so a publisher should not run far ahead of them.
const MAX_IN_FLIGHT: usize = 16;
/// Some brokers accept no more filters in one SUBSCRIBE.
const MAX_FILTERS_PER_REQUEST: usize = 8;
const POLL_TIMEOUT: Duration = Duration::from_millis(50);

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

/// The last will: what the broker publishes, at QoS 1, if the connection ends without a DISCONNECT.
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
    /// The broker has acknowledged the publish with this packet id.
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
    awaiting_suback: VecDeque<(u16, Vec<String>)>,
    refused: Vec<String>,
    keep_alive: Duration,
    last_received: Instant,
    last_ping: Instant,
    is_ping_pending: bool,
}

impl Client {
    /// Returns once the broker has accepted the session.
    pub fn connect(broker: &Broker, session: &Session) -> Result<Self> {
        broker.validate()?;
        let connect = || Self::open(broker, session)?.handshake(broker, session);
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
            awaiting_suback: VecDeque::new(),
            refused: Vec::new(),
            keep_alive: broker.keep_alive,
            last_received: Instant::now(),
            last_ping: Instant::now(),
            is_ping_pending: false,
        })
    }

    fn handshake(mut self, broker: &Broker, session: &Session) -> Result<Self> {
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
                Some(InboxPacket::Other(Packet::ConnAck(answer))) => break answer.code,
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

    /// Subscribes to `filters`. [`Incoming::Subscribed`] follows.
    pub fn subscribe(&mut self, filters: &[String]) -> Result<()> {
        for filters in filters.chunks(MAX_FILTERS_PER_REQUEST) {
            let id = self.queue_subscribe(filters, self.subscription_qos)?;
            self.awaiting_suback.push_back((id, filters.to_vec()));
        }
        Ok(())
    }

    /// Subscribes at QoS 1, and ignores the broker's answer, even a refusal.
    pub fn subscribe_optional(&mut self, filter: String) -> Result<()> {
        self.queue_subscribe(&[filter], QoS::AtLeastOnce).map(drop)
    }

    fn queue_subscribe(&mut self, filters: &[String], qos: QoS) -> Result<u16> {
        let pkid = self.next_id();
        let filters = filters.iter().map(|filter| rumqttc::SubscribeFilter::new(filter.clone(), qos)).collect();
        rumqttc::Subscribe { pkid, filters }.write(&mut self.unsent)?;
        Ok(pkid)
    }

    /// Queues a message for the next flush or poll, and returns its packet id, which is 0 at QoS 0.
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

    /// Waits for [`Self::has_room`], and publishes at once. For clients that only publish: incoming messages are lost.
    pub fn send(&mut self, topic: &str, payload: &[u8], delivery: Delivery) -> Result<()> {
        while !self.has_room() {
            self.poll(POLL_TIMEOUT, |_| {})?;
        }
        self.publish(topic, payload, delivery)?;
        self.flush()
    }

    /// Waits until every publish is acknowledged, and sends DISCONNECT, so that the will is not published.
    pub fn finish(mut self) -> Result<()> {
        let start = Instant::now();
        while !self.is_settled() {
            ensure!(start.elapsed() < self.keep_alive, "the broker has not acknowledged {} messages", self.in_flight);
            self.poll(POLL_TIMEOUT, |_| {})?;
        }
        rumqttc::Disconnect.write(&mut self.unsent)?;
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.stream.write_all(&self.unsent).and_then(|()| self.stream.flush()).map_err(explain_io_error)?;
            self.unsent.clear();
            // Having sent, Linux delays its TCP acknowledgements, and a broker that
            // waits for them (Mosquitto, by default) would hold the next message for 40 ms.
            #[cfg(target_os = "linux")]
            let _ = std::os::linux::net::TcpStreamExt::set_quickack(&self.stream.socket().tcp, true);
        }
        Ok(())
    }

    /// Sends what is queued, waits up to `timeout` for input, and passes each packet received to `handle`.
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
                let is_dead = self.is_ping_pending && self.last_ping.elapsed() > self.keep_alive / 2;
                ensure!(!is_dead, "the broker has been silent for {:.0?}", self.last_received.elapsed());
            }
        }
        Ok(())
    }

    fn ping_if_due(&mut self) -> Result<()> {
        if !self.is_ping_pending && self.last_ping.elapsed() >= self.keep_alive / 2 {
            rumqttc::PingReq.write(&mut self.unsent)?;
            (self.last_ping, self.is_ping_pending) = (Instant::now(), true);
        }
        Ok(())
    }

    /// Whether anything came before the timeout.
    fn read(&mut self) -> Result<bool> {
        match self.inbox.fill(&mut self.stream) {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(_) => (self.last_received, self.is_ping_pending) = (Instant::now(), false),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) =>
            {
                return Ok(false);
            }
            Err(error) => return Err(explain_io_error(error)),
        }
        Ok(true)
    }

    /// Whether the inbox held any packet.
    fn deliver(&mut self, handle: &mut impl FnMut(Incoming<'_>)) -> Result<bool> {
        let mut any = false;
        while let Some(parcel) = self.inbox.take()? {
            any = true;
            match parcel {
                InboxPacket::Publish { message, oversized, id } => {
                    self.stream.socket().count_message();
                    let skipped = |bytes| Incoming::Oversized { topic: message.topic, bytes };
                    handle(oversized.map_or(Incoming::Message(message), skipped));
                    id.map(|id| rumqttc::PubAck::new(id).write(&mut self.unsent)).transpose()?;
                }
                InboxPacket::Other(Packet::PubAck(answer)) => {
                    self.in_flight = self.in_flight.saturating_sub(1);
                    handle(Incoming::Acknowledged(answer.pkid));
                }
                InboxPacket::Other(Packet::SubAck(answer)) => self.handle_suback(&answer, handle),
                InboxPacket::Other(_) => {}
            }
        }
        Ok(any)
    }

    fn handle_suback(&mut self, answer: &rumqttc::SubAck, handle: &mut impl FnMut(Incoming<'_>)) {
        let position = self.awaiting_suback.iter().position(|&(id, _)| id == answer.pkid);
        let Some((_, filters)) = position.and_then(|position| self.awaiting_suback.remove(position)) else { return };
        let answers = filters.into_iter().zip(&answer.return_codes);
        let refused = answers.filter(|(_, code)| **code == SubscribeReasonCode::Failure);
        self.refused.extend(refused.map(|(filter, _)| filter));
        if self.awaiting_suback.is_empty() {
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

fn explain_io_error(error: io::Error) -> anyhow::Error {
    match tls::explain(&error) {
        Some(meaning) => TlsFailure(format!("{meaning} ({error})")).into(),
        // As text, so that a broken connection is never taken for a closed standard output.
        None => anyhow!("{error}"),
    }
}
