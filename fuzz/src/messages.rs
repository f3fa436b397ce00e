//! A run of messages through one intake and on into a timeline.
//!
//! An input is a byte that picks the format, a byte of options, and messages joined by [`SEPARATOR`].
//! A message is a byte of events, a topic, a newline and a payload.

use std::time::Duration;

use levee_agent::payload::{Config, Encoder, Format, Intake, Message};
use levee_shared::{Frame, Kind, Now, Signal, Time, Timeline, Value, wire};

use crate::add_seed;

/// No part of UTF-8, and rare in protobuf.
const SEPARATOR: u8 = 0xFE;
const PERIOD: Duration = Duration::from_secs(1);
const START: Duration = Duration::from_secs(1_767_225_600);

const BY_EXCEPTION: u8 = 1;
const INDEPENDENT_ROWS: u8 = 2;

const RETAINED: u8 = 0x80;
const RECONNECTED: u8 = 0x40;
const SECONDS_LATER: u8 = 0x0F;

fn signals() -> Vec<Signal> {
    let signal = |name: &str, kind| Signal::new(name, kind, 0.0, 1.0);
    vec![
        signal("level", Kind::Analog),
        signal("pump.on", Kind::Switch),
        Signal { unset: Some(0.0), ..signal("src_bytes", Kind::Counter) },
        Signal { states: vec!["Auto".into(), "1".into()], ..signal("mode", Kind::Category) },
    ]
}

pub fn check(formats: &[Format], input: &[u8]) {
    let [choice, options, messages @ ..] = input else { return };
    let (format, signals) = (formats[usize::from(*choice) % formats.len()], signals());
    let by_exception = Some(options & BY_EXCEPTION != 0);
    let config = Config { by_exception, rebirth: format == Format::Sparkplug, ..Config::from(format) };
    let period = (options & INDEPENDENT_ROWS == 0).then_some(PERIOD);
    let mut intake = Intake::new(&config, &signals, period).unwrap();
    let mut timeline = Timeline::new(&signals, PERIOD, None);
    let mut check_frame = |frame: &Frame<'_>, _: &[f64]| assert!(frame.values.iter().all(|x| !x.is_infinite()));
    let mut time = Time::EPOCH + START;

    for (events, topic, payload) in messages.split(|&byte| byte == SEPARATOR).filter_map(split_message) {
        time = time + Duration::from_secs(u64::from(events & SECONDS_LATER));
        let now = Now { wall: time, uptime: time.since(Time::EPOCH + START) };
        if events & RECONNECTED != 0 {
            intake.lose_sources();
            timeline.lose_sources(&mut check_frame);
        }
        intake.expire(now, timeline.patience()).feed(&mut timeline, "", now, &mut check_frame);
        timeline.advance(now, &mut check_frame);
        timeline.news(&signals);
        for payload in [payload.to_vec()].into_iter().chain(resealed(payload)) {
            let taken = intake.take(Message { topic, payload: &payload, retained: events & RETAINED != 0 }, now);
            assert!(taken.refusal.is_none() || taken.readings.is_empty());
            assert!(taken.readings.iter().filter_map(|reading| reading.time).is_sorted());
            if period.is_some() {
                taken.feed(&mut timeline, topic, now, &mut check_frame);
            } else {
                assert!(taken.readings.is_empty() || taken.readings.len() == signals.len());
            }
        }
    }
    intake.diagnosis();
}

fn split_message(message: &[u8]) -> Option<(u8, &str, &[u8])> {
    let (&events, rest) = message.split_first()?;
    let newline = rest.iter().position(|&byte| byte == b'\n')?;
    Some((events, str::from_utf8(&rest[..newline]).ok()?, &rest[newline + 1..]))
}

/// A wire message with its checksum made right, so that mutations get past it.
fn resealed(payload: &[u8]) -> Option<Vec<u8>> {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    let (sealed, _) = payload.split_last_chunk::<4>().filter(|_| payload.starts_with(&wire::MAGIC))?;
    let checksum = CRC.checksum(sealed.get(wire::MAGIC.len() + 1..)?).to_le_bytes();
    Some([sealed, &checksum[..]].concat())
}

/// What the encoders write: two rows, a death where the format has one, and a third row.
pub fn seed(formats: &[Format]) {
    for (choice, &format) in formats.iter().enumerate() {
        let names = signals().into_iter().map(|signal| signal.name).collect();
        let (mut encoder, mut messages) = (Encoder::new(format, "plant", names).unwrap(), Vec::new());
        let mode = if format == Format::Postcard { Value::Number(1.0) } else { Value::Text("Auto") };
        for (second, level) in [(0, Value::Number(0.5)), (1, Value::Bad), (2, Value::Number(-2e9))] {
            let time = Time::EPOCH + START + Duration::from_secs(second);
            messages
                .extend(encoder.encode(Some(time), &[level, Value::Number(1.0), Value::Number(77.0), mode]).unwrap());
            if second == 1 {
                messages.extend(encoder.leave());
            }
        }
        for options in [0, BY_EXCEPTION, INDEPENDENT_ROWS] {
            let mut input = vec![choice as u8, options];
            for message in &messages {
                input.push(1);
                input.extend(message.topic.bytes().chain([b'\n']).chain(message.payload.iter().copied()));
                input.push(SEPARATOR);
            }
            add_seed(&format!("{format}-{options}"), &input);
        }
    }
}
