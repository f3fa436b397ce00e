//! Splits a broker's byte stream into packets. Messages borrow from the buffer, so none allocates.

use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use bytes::BytesMut;
use rumqttc::mqttbytes::{self, Error};
use rumqttc::{Packet, PacketType};

/// Also the size limit of every packet other than a PUBLISH.
const INITIAL_BUFFER_BYTES: usize = 64 << 10;
/// A packet's type and length, and the longest topic with its length and a packet id.
const MAX_HEADER_BYTES: usize = 5 + 2 + u16::MAX as usize + 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    /// The broker had stored it before we subscribed, so it may be of any age.
    pub retained: bool,
}

pub enum InboxPacket<'a> {
    /// `oversized` is the length of a payload that was skipped; `id` asks for an acknowledgement.
    Publish {
        message: Message<'a>,
        oversized: Option<usize>,
        id: Option<u16>,
    },
    Other(Packet),
}

pub struct Inbox {
    buffer: Vec<u8>,
    /// What has been read and not yet handed out.
    start: usize,
    end: usize,
    /// How much of an oversized message is still to come.
    to_skip: usize,
    largest_payload: usize,
}

impl Inbox {
    pub fn new(largest_payload: usize) -> Self {
        Self { buffer: vec![0; INITIAL_BUFFER_BYTES], start: 0, end: 0, to_skip: 0, largest_payload }
    }

    /// Reads once. Call it only when [`Self::take`] has nothing, which is what bounds the buffer.
    pub fn fill(&mut self, stream: &mut impl Read) -> io::Result<usize> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end == self.buffer.len() {
            self.buffer.resize((2 * self.end).min(self.largest_payload + MAX_HEADER_BYTES), 0);
        }
        let count = stream.read(&mut self.buffer[self.end..])?;
        self.end += count;
        Ok(count)
    }

    pub fn take(&mut self) -> Result<Option<InboxPacket<'_>>> {
        let skipped = self.to_skip.min(self.end - self.start);
        (self.start, self.to_skip) = (self.start + skipped, self.to_skip - skipped);
        let bytes = &self.buffer[self.start..self.end];
        let length = match mqttbytes::check(bytes.iter(), usize::MAX) {
            Ok(header) => header.frame_length(),
            Err(Error::InsufficientBytes(lacking)) => bytes.len() + lacking,
            Err(error) => return Err(error).context("the broker does not speak MQTT"),
        };
        let Some(&first) = bytes.first() else { return Ok(None) };
        let packet = &bytes[..length.min(bytes.len())];
        let is_whole = packet.len() == length;
        let parcel = if first >> 4 == PacketType::Publish as u8 {
            let Some((mut message, id)) = split_publish(packet) else {
                return if is_whole { bail!("the broker sent a malformed message") } else { Ok(None) };
            };
            let payload_length = message.payload.len() + length - packet.len();
            let oversized = (payload_length > self.largest_payload).then_some(payload_length);
            match oversized {
                Some(_) => message.payload = &[],
                None if !is_whole => return Ok(None),
                None => {}
            }
            InboxPacket::Publish { message, oversized, id }
        } else if length > INITIAL_BUFFER_BYTES {
            bail!("the broker does not speak MQTT");
        } else if is_whole {
            InboxPacket::Other(
                Packet::read(&mut BytesMut::from(packet), length).context("the broker does not speak MQTT")?,
            )
        } else {
            return Ok(None);
        };
        self.to_skip = length;
        Ok(Some(parcel))
    }
}

/// Reads as much of a PUBLISH as has come; `None` if that ends before the payload starts.
fn split_publish(packet: &[u8]) -> Option<(Message<'_>, Option<u16>)> {
    let (flags, rest) = packet.split_first()?;
    let last_of_length = rest.iter().position(|byte| byte & 0x80 == 0)?;
    let (topic_length, rest) = rest[last_of_length + 1..].split_first_chunk()?;
    let (topic, mut payload) = rest.split_at_checked(u16::from_be_bytes(*topic_length).into())?;
    let mut id = None;
    if flags & 0b110 != 0 {
        let (bytes, rest) = payload.split_first_chunk()?;
        (id, payload) = (Some(u16::from_be_bytes(*bytes)), rest);
    }
    // A topic that is not text matches no filter but `#`, and names no signal.
    Some((Message { topic: str::from_utf8(topic).unwrap_or_default(), payload, retained: flags & 1 != 0 }, id))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rumqttc::{Publish, QoS};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn messages_survive_any_split_and_oversized_ones_are_stepped_over(
            sizes in prop::collection::vec(prop_oneof![0..300usize, 60_000..200_000usize], 1..8),
            chunk in prop_oneof![1..9usize, 1000..90_000usize],
        ) {
            const LARGEST: usize = 100_000;
            let mut stream = BytesMut::new();
            for &size in &sizes {
                let qos = if size % 2 == 0 { QoS::AtMostOnce } else { QoS::AtLeastOnce };
                let pkid = u16::from(size % 2 == 1);
                Publish { pkid, ..Publish::new("plant/a", qos, vec![7; size]) }.write(&mut stream).unwrap();
            }
            let (mut inbox, mut found) = (Inbox::new(LARGEST), Vec::new());
            for mut piece in stream.chunks(chunk) {
                while !piece.is_empty() {
                    prop_assert!(inbox.fill(&mut piece).unwrap() > 0);
                    while let Some(InboxPacket::Publish { message, oversized, id }) = inbox.take().unwrap() {
                        let size = oversized.unwrap_or(message.payload.len());
                        prop_assert_eq!((message.topic, oversized.is_some()), ("plant/a", size > LARGEST));
                        prop_assert_eq!(id.is_some(), size % 2 == 1);
                        found.push(size);
                    }
                }
            }
            prop_assert_eq!(found, sizes);
        }
    }
}
