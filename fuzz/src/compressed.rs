//! Compressed Sparkplug payloads. The first byte says how; the rest is tried as the body, and as what is in it.

use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use flate2::bufread::{GzEncoder, ZlibEncoder};
use levee_agent::payload::sparkplug::proto::{Datum, Metric, Payload, datatype};
use levee_agent::payload::{Encoder, Format, Intake, Publication};
use levee_shared::{Kind, Now, Signal, Time, Value};
use prost::Message as _;

use crate::add_seed;

const ALGORITHMS: [&str; 2] = ["DEFLATE", "GZIP"];
const TOPIC: &str = "spBv1.0/plant/NBIRTH/replay";

pub fn check(input: &[u8]) {
    let [choice, bytes @ ..] = input else { return };
    let algorithm = ALGORITHMS[usize::from(choice % 2)];
    read(envelope(algorithm, bytes.to_vec()));
    let is_compressed = Payload::decode(bytes).is_ok_and(|payload| payload.uuid.is_some());
    assert!(is_compressed || read(envelope(algorithm, compress(algorithm, bytes))) == read(bytes.to_vec()));
}

fn read(payload: Vec<u8>) -> String {
    let signals = [Signal::new("level", Kind::Analog, 0.0, 1.0)];
    let mut intake = Intake::new(&Format::Sparkplug.into(), &signals, Some(Duration::from_secs(1))).unwrap();
    format!("{:?}", intake.take(Publication::new(TOPIC, payload).as_message(), Now::at(Time::EPOCH)))
}

fn envelope(algorithm: &str, body: Vec<u8>) -> Vec<u8> {
    let metrics = vec![Metric::named("algorithm", datatype::STRING, Some(Datum::Text(algorithm.into())))];
    Payload { uuid: Some("SPBV1.0_COMPRESSED".into()), metrics, body: Some(body), ..Payload::default() }.encode_to_vec()
}

fn compress(algorithm: &str, bytes: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    match algorithm {
        "GZIP" => GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut body).unwrap(),
        _ => ZlibEncoder::new(bytes, Compression::fast()).read_to_end(&mut body).unwrap(),
    };
    body
}

pub fn seed() {
    let mut encoder = Encoder::new(Format::Sparkplug, "plant", vec!["level".into()]).unwrap();
    let birth = encoder.encode(Some(Time::EPOCH), &[Value::Number(0.5)]).unwrap().remove(0).payload;
    for (choice, algorithm) in (0..).zip(ALGORITHMS) {
        let bodies = [birth.clone(), compress(algorithm, &birth), compress(algorithm, &vec![0; 5 << 20])];
        for (number, body) in bodies.iter().enumerate() {
            add_seed(&format!("{algorithm}-{number}"), &[&[choice], &body[..]].concat());
        }
    }
}
