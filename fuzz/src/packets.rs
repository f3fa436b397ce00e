//! A broker's byte stream through the MQTT packet reader, in pieces whose size the first byte gives.

use levee_protocol::mqtt::{Inbox, InboxPacket};

use crate::add_seed;

const MAX_PAYLOAD: usize = 64;

pub fn check(input: &[u8]) {
    let [size, stream @ ..] = input else { return };
    let (in_pieces, whole) = (read(stream, usize::from(*size) + 1), read(stream, usize::MAX));
    assert_eq!(in_pieces, whole);
}

/// The messages up to the first error.
fn read(stream: &[u8], piece: usize) -> Vec<(String, Vec<u8>, Option<usize>)> {
    let (mut inbox, mut messages) = (Inbox::new(MAX_PAYLOAD), Vec::new());
    for mut piece in stream.chunks(piece) {
        while !piece.is_empty() {
            assert!(inbox.fill(&mut piece).unwrap() > 0);
            loop {
                match inbox.take() {
                    Ok(Some(InboxPacket::Publish { message, oversized, .. })) => {
                        assert!(message.payload.len() <= MAX_PAYLOAD);
                        messages.push((message.topic.to_owned(), message.payload.to_vec(), oversized));
                    }
                    Ok(Some(InboxPacket::Other(_))) => {}
                    Ok(None) => break,
                    Err(_) => return messages,
                }
            }
        }
    }
    messages
}

/// A CONNACK, a SUBACK, a PUBLISH at each QoS, a PUBACK and a PINGRESP.
pub fn seed() {
    add_seed("session", b"\x03\x20\x02\0\0\x90\x03\0\x01\0\x30\x05\0\x01a12\x33\x06\0\x01a\0\x071\x40\x02\0\x01\xd0\0");
}
