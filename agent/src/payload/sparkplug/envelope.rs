//! Decodes a Sparkplug payload, which Ignition and Tahu may have compressed inside another.

use std::io::Read;

use flate2::bufread::{GzDecoder, ZlibDecoder};
use prost::Message as _;

use super::proto::{Datum, Outline, Payload};
use crate::payload::Refusal;

const COMPRESSED: &str = "SPBV1.0_COMPRESSED";
const MAX_METRICS: usize = 30_000;
const MAX_INFLATED_BYTES: usize = 4 << 20;

pub(super) fn open(bytes: &[u8]) -> Result<Payload, Refusal> {
    let outer = parse(bytes)?;
    if outer.uuid() != COMPRESSED {
        return Ok(outer);
    }
    let algorithm = outer.metrics.iter().find_map(|metric| match &metric.value {
        Some(Datum::Text(name)) if metric.name() == "algorithm" => Some(name.to_ascii_uppercase()),
        _ => None,
    });
    // Java's DEFLATE is the zlib format.
    let inner = parse(&match algorithm.as_deref() {
        None | Some("DEFLATE") => inflate(ZlibDecoder::new(outer.body()))?,
        Some("GZIP") => inflate(GzDecoder::new(outer.body()))?,
        Some(_) => return Err(Refusal::Malformed("it is compressed with neither DEFLATE nor GZIP")),
    })?;
    if inner.uuid() == COMPRESSED {
        return Err(Refusal::Malformed("it is compressed twice"));
    }
    Ok(Payload { seq: inner.seq.or(outer.seq), timestamp: inner.timestamp.or(outer.timestamp), ..inner })
}

fn inflate(decoder: impl Read) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    match decoder.take(MAX_INFLATED_BYTES as u64 + 1).read_to_end(&mut bytes) {
        Ok(0..=MAX_INFLATED_BYTES) => Ok(bytes),
        Ok(_) => Err(Refusal::Limit("4 MiB in a compressed payload")),
        Err(_) => Err(Refusal::Malformed("its compressed body is damaged")),
    }
}

/// An empty metric is two bytes in a message and over a hundred in memory, so a large message is counted first.
fn parse(bytes: &[u8]) -> Result<Payload, Refusal> {
    let malformed = |_| Refusal::Malformed("it is not a Sparkplug B payload");
    if bytes.len() > 2 * MAX_METRICS && Outline::decode(bytes).map_err(malformed)?.count_metrics() > MAX_METRICS {
        return Err(Refusal::Limit("30,000 metrics in a message"));
    }
    Payload::decode(bytes).map_err(malformed)
}
