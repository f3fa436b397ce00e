//! A compact payload for sensor firmware, with no allocator.
//!
//! | Bytes | Content |
//! |---|---|
//! | 3 | [`MAGIC`] |
//! | 1 | [`VERSION`] |
//! | any | The [`Message`] in postcard |
//! | 4 | CRC-32C of the message, little-endian |

use crc::{CRC_32_ISCSI, Crc};
use serde::{Deserialize, Serialize};

pub const MAGIC: [u8; 3] = *b"LVE";
pub const VERSION: u8 = 1;
/// The most samples that the agent takes in one message. A larger plant sends several.
pub const MAX_SAMPLES: usize = 256;

const HEADER: usize = MAGIC.len() + 1;
static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample<'a> {
    pub signal: &'a str,
    /// `None` for a bad measurement.
    pub value: Option<f64>,
}

/// `N` only bounds the samples; it does not change the bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message<'a, const N: usize = MAX_SAMPLES> {
    /// Microseconds since 1970, from a device that has a clock.
    pub time: Option<i64>,
    #[serde(borrow)]
    pub samples: heapless::Vec<Sample<'a>, N>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a Levee wire message")]
    NotLevee,
    #[error("wire format version {0} is not the supported version {VERSION}")]
    Version(u8),
    #[error("the message is cut short, corrupt or has too many samples")]
    Corrupt,
    #[error("the buffer is too small for the message")]
    BufferFull,
}

impl<'a, const N: usize> Message<'a, N> {
    /// Writes the message at the start of `buffer` and returns the part used.
    pub fn encode<'b>(&self, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        let (header, body) = buffer.split_first_chunk_mut::<HEADER>().ok_or(Error::BufferFull)?;
        *header = [MAGIC[0], MAGIC[1], MAGIC[2], VERSION];
        let used = postcard::to_slice_crc32(self, body, CRC.digest()).map_err(|_| Error::BufferFull)?.len();
        Ok(&buffer[..HEADER + used])
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        match bytes.strip_prefix(&MAGIC).and_then(<[u8]>::split_first).ok_or(Error::NotLevee)? {
            (&VERSION, body) => match postcard::take_from_bytes_crc32(body, CRC.digest()) {
                Ok((message, [])) => Ok(message),
                _ => Err(Error::Corrupt),
            },
            (&version, _) => Err(Error::Version(version)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> Message<'static, 2> {
        let samples = [Sample { signal: "L_T1", value: Some(0.73) }, Sample { signal: "S_PU1", value: None }];
        Message { time: Some(1_483_488_000_000_000), samples: samples.into() }
    }

    #[test]
    fn a_message_survives_the_trip() {
        assert_eq!(Message::decode(message().encode(&mut [0; 64]).unwrap()), Ok(message()));
        assert_eq!(message().encode(&mut [0; 16]), Err(Error::BufferFull));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let bytes = message().encode(&mut [0; 64]).unwrap().to_vec();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Message::<2>::decode(&damaged).is_err(), "bit {bit}");
            assert!(Message::<2>::decode(&bytes[..bit / 8]).is_err());
        }
    }
}
