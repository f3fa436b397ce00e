//! Tests of each payload format, as its vendor writes it.

use clap::ValueEnum;
use levee_shared::{Timeline, Value};

use super::*;

#[track_caller]
fn reads(format: Format, payload: &str, expected: &str) {
    assert_eq!(Plant::new(format, &["a", "b", "pump/amps"]).send("plant", payload), expected, "{payload}");
}

#[test]
fn flat_json_takes_what_plants_send_and_a_bad_value_spoils_only_its_signal() {
    let reads = |payload, expected| reads(Format::Json, payload, expected);
    reads(r#"{"a": 1.5, "B": true, "other": [], "time": "2026-01-01T01:00:05+01:00"}"#, "a=1.5@5 b=1@5");
    reads(r#"{"a": "2.5", "b": "Open", "timestamp": 1767225600000}"#, "a=2.5@0 b=1@0");
    reads(r#"{"a": NaN, "b": 2}"#, "a=NaN b=2");
    reads(r#"{"a": null, "b": -Infinity}"#, "a=NaN b=-inf");
    reads(r#"{"\u0061": "I\/O \"Timeout\"", "b": 1e3}"#, "a=NaN b=1000");
    reads("\u{feff}{\"pump\": {\"amps\": 4.1}}\0", "pump/amps=4.1");
    reads(r#"[{"ts": 1767225601, "a": 2}, {"ts": 1767225600, "a": 1}]"#, "a=1@0 a=2@1");
}

#[test]
fn a_message_like_the_last_is_still_read_by_its_own_names_and_source() {
    let mut plant = Plant::new(Format::Json, &["left/a", "right/a", "b"]);
    for (topic, payload, expected) in [
        ("left", r#"{"a":1,"b":2}"#, "left/a=1 b=2"),
        ("left", r#"{"a":3.25,"b":"Open"}"#, "left/a=3.25 b=1"),
        ("left", r#"{"b":4,"a":5}"#, "b=4 left/a=5"),
        ("left", r#"{"b":4,"a":5"#, "malformed"),
        ("left", r#"{"a":6}"#, "left/a=6"),
        ("right", r#"{"a":7}"#, "right/a=7"),
        ("other", r#"{"a":8}"#, "unmatched"),
    ] {
        assert_eq!(plant.send(topic, payload), expected, "{payload}");
    }
}

#[test]
fn a_message_that_fails_half_way_yields_nothing() {
    for payload in [r#"{"a": 1, "b": "#, r#"{"a": 1 "b": 2}"#, r#"{"a": 1, "time": "soon"}"#, r#"{"a": 1}x"#, "1"] {
        reads(Format::Json, payload, "malformed");
    }
    reads(Format::Influx, "m a=1\nm b", "malformed");
    reads(Format::Json, &"[".repeat(100_000), "past_limit");
    reads(Format::Json, &" ".repeat(MAX_PAYLOAD_BYTES + 1), "past_limit");
}

#[test]
fn each_preset_reads_its_makers_shape() {
    let kepware = r#"{"timestamp": 1767225609000, "values": [{"id": "Ch1.PLC1.a", "v": 1, "q": true, "t": 1767225600000},
        {"id": "Ch1.PLC1.a", "v": 2, "q": true, "t": 1767225602000}, {"id": "Ch1.PLC1.b", "v": 0, "q": false, "t": 1767225600000}]}"#;
    reads(Format::Kepware, kepware, "a=1@0 b=NaN@0 a=2@2");

    let metric = r#"{"fields": {"a": 1}, "name": "modbus", "tags": {"plc": "p1"}, "timestamp": 1767225600}"#;
    reads(Format::Telegraf, metric, "a=1@0");
    reads(Format::Telegraf, &format!(r#"{{"metrics": [{metric}]}}"#), "a=1@0");

    let opcua = r#"{"Messages": [{"Payload": {"a": {"Value": 1, "SourceTimestamp": "2026-01-01T00:00:00.1234567Z"},
        "b": {"Status": {"Code": 2147483648}, "SourceTimestamp": "2026-01-01T00:00:00.1234567Z"}}}]}"#;
    reads(Format::Opcua, opcua, "a=1@0 b=NaN@0");
    reads(Format::Opcua, r#"{"a": 1, "b": {"Value": {"Type": 11, "Body": 2}, "Status": {}}}"#, "a=1 b=2");
    reads(Format::Opcua, r#"{"Payload": {"a": {"Value": 1, "StatusCode": 1073741824}}}"#, "a=NaN");

    reads(Format::Opcua, r#"{"Messages": [{"MessageType": "ua-keepalive", "SequenceNumber": 7}]}"#, "");

    let neuron = r#""timestamp": 1767225600000, "node": "plc1", "group": "g""#;
    reads(Format::Neuron, &format!(r#"{{{neuron}, "values": {{"a": 1}}, "errors": {{"b": 2014}}}}"#), "a=1@0 b=NaN@0");
    let tags = r#"[{"name": "a", "value": 1}, {"name": "b", "error": 2014}]"#;
    reads(Format::Neuron, &format!(r#"{{{neuron}, "tags": {tags}}}"#), "a=1@0 b=NaN@0");

    reads(Format::ThinEdge, r#"{"time": 1767225600.5, "pump": {"amps": 4.1}}"#, "pump/amps=4.1@0");
    reads(Format::Umh, r#"{"timestamp_ms": 1767225600000, "a": 1, "b": 2}"#, "a=1@0 b=2@0");
}

#[test]
fn a_topic_names_a_bare_value() {
    let mut plant = Plant::new(Format::Bare, &["tank1.level", "pump"]);
    assert_eq!(plant.send("plant/tank1/level", " 512.3\n"), "tank1.level=512.3");
    assert_eq!(plant.send("plant/pump", "\"ON\""), "pump=1");
    assert_eq!(plant.send("plant/pump", ""), "pump=NaN");
    let umh = r#"{"timestamp_ms": 1767225600000, "value": 1}"#;
    assert_eq!(Plant::new(Format::Umh, &["pump"]).send("umh/v1/works/_historian/pump", umh), "pump=1@0");
}

#[test]
fn influx_lines_have_escapes_types_and_optional_times() {
    let mut plant = Plant::new(Format::Influx, &["tank level", "p 1/a", "b"]);
    let lines = "# comment\nm,plc=p\\ 1 tank\\ level=1.5,note=\"x, \\\"y\\\"\n\",a=-2i 1767225600000000000\r\nm b=T";
    assert_eq!(plant.send("plant", lines), "tank level=1.5@0 p 1/a=-2@0 b=1");
}

#[test]
fn paths_in_the_config_describe_any_other_json() {
    let config = r#"
        names = { level = "LIT101" }
        paths = { records = "body.rows", time = "at", name = "tag", value = "val", quality = "qual" }"#;
    let mut plant = Plant::new(toml::from_str::<Config>(config).unwrap(), &["level", "b"]);
    let rows = r#"[{"at": 1767225600, "tag": "LIT101", "val": 1, "qual": 192}, {"tag": "b", "val": 2, "qual": 0}]"#;
    assert_eq!(plant.send("plant", format!(r#"{{"body": {{"rows": {rows}}}}}"#)), "level=1@0 b=NaN");
}

#[test]
fn a_flow_field_is_unset_when_left_out_unless_it_never_arrives() {
    let signal = |name| Signal { unset: Some(0.0), ..Signal::new(name, Kind::Analog, 0.0, 1.0) };
    let signals = ["src_bytes", "dst_port", "dns_rcode"].map(signal);
    let mut intake = Intake::new(&Format::Zeek.into(), &signals, None).unwrap();
    let mut row = |payload: &str| {
        let taken = intake.take(Publication::new("zeek", payload).as_message(), Now::at(at(0)));
        let values: Vec<_> = taken.readings.iter().map(|reading| reading.value).collect();
        (format!("{values:?}"), intake.diagnosis().is_some_and(|diagnosis| diagnosis.contains("dns_rcode")))
    };
    assert_eq!(row(r#"{"ts": 1.5, "id.resp_p": 502}"#), ("[0.0, 502.0, NaN]".into(), true));
    assert_eq!(row(r#"{"orig_bytes": 7, "id": {"resp_p": 53}, "dns_rcode": 3}"#), ("[7.0, 53.0, 3.0]".into(), false));
    assert_eq!(row(r#"{"id.resp_p": 502}"#), ("[0.0, 502.0, 0.0]".into(), false));
}

#[test]
fn every_format_carries_the_same_frames() {
    let names = ["tank level", "a,b=c", "Ch1.flow"];
    let signals = names.map(|name| Signal::new(name, Kind::Analog, 0.0, 1.0));
    let period = Duration::from_secs(60);
    let row = |minute: i64| [minute as f64 / 3.0, 1.0, if minute == 7 { f64::NAN } else { -1e9 }];
    let expected: Vec<_> =
        (0..300).map(|minute| format!("{} {:?}", at(60 * minute), row(minute).map(|x| x as f32))).collect();
    for &format in Format::value_variants() {
        let mut encoder = Encoder::new(format, "plant", names.map(String::from).into()).unwrap();
        let mut intake = Intake::new(&format.into(), &signals, Some(period)).unwrap();
        let (mut timeline, mut frames) = (Timeline::new(&signals, period, None), Vec::new());
        for minute in 0..300 {
            let now = Now::at(at(60 * minute));
            for message in encoder.encode(Some(now.wall), &row(minute).map(Value::Number)).unwrap() {
                let readings = intake.take(message.as_message(), now).readings;
                timeline.receive(&message.topic, readings, now, &mut |frame, _| {
                    frames.push(format!("{} {:?}", frame.time, frame.values))
                });
            }
        }
        timeline.finish(&mut |frame, _| frames.push(format!("{} {:?}", frame.time, frame.values)));
        assert_eq!(frames, expected, "{format}");
        assert_eq!(intake.diagnosis(), None, "{format}");
    }
}

#[test]
fn opc_ua_structures_samples_publishers_and_null_times_are_understood() {
    let names = ["Pump.Speed", "Pump.Status", "Tank.Value", "Value", "p1/plant/1/a", "p2/plant/1/a", "b"];
    let reads =
        |payload: &str, expected| assert_eq!(Plant::new(Format::Opcua, &names).send("plant", payload), expected);
    let structures =
        r#"{"Payload": {"Pump": {"Value": {"Speed": 3, "Status": 1}}, "Tank": {"Value": {"Value": 8, "Max": 9}}}}"#;
    reads(structures, "Pump.Speed=3 Pump.Status=1 Tank.Value=8");
    reads(r#"{"b": 2, "Value": 50}"#, "b=2 Value=50");
    let sample = r#"{"NodeId": "ns=2;s=x", "DisplayName": "b", "SequenceNumber": 4,
        "Value": {"Value": 5, "SourceTimestamp": "2026-01-01T00:00:07Z"}}"#;
    reads(&format!("[{sample}]"), "b=5@7");
    let no_time =
        r#"{"Value": 1, "SourceTimestamp": "0001-01-01T00:00:00Z", "ServerTimestamp": "2026-01-01T00:00:03Z"}"#;
    reads(&format!(r#"{{"Payload": {{"b": {no_time}}}}}"#), "b=1@3");
    for (publisher, expected) in [("p1", "p1/plant/1/a=1"), ("p2", "p2/plant/1/a=1")] {
        let messages = r#"[{"DataSetWriterId": 1, "Payload": {"a": 1}}]"#;
        reads(&format!(r#"{{"PublisherId": "{publisher}", "Messages": {messages}}}"#), expected);
    }
}

#[test]
fn telegraf_s_quality_field_counts_and_a_signal_called_quality_does_not() {
    for (quality, expected) in [
        (r#""OK (0x0)""#, "a=1"),
        (r#""The operation succeeded. StatusGood (0x0)""#, "a=1"),
        (r#""No communication. StatusBadNoCommunication (0x80310000)""#, "a=NaN"),
        ("3.5", "a=1"),
    ] {
        let metric = format!(r#"{{"name": "opcua", "fields": {{"a": 1, "Quality": {quality}}}}}"#);
        reads(Format::Telegraf, &metric, expected);
        reads(Format::Influx, &format!("opcua a=1,Quality={quality}"), expected);
    }
}

#[test]
fn good_quality_codes_can_be_listed() {
    let config = r#"paths = { value = "val", quality = "qc", quality_codes = [2, 3] }"#;
    let mut plant = Plant::new(toml::from_str::<Config>(config).unwrap(), &["a", "b"]);
    assert_eq!(plant.send("plant", r#"{"a": {"val": 7, "qc": 3}, "b": {"val": 7, "qc": 1}}"#), "a=7 b=NaN");
}

#[test]
fn a_rejected_value_is_shown_and_a_trailing_nul_costs_nothing() {
    let mut plant = Plant::new(Format::Json, &["a"]);
    assert_eq!(plant.send("plant", r#"{"a": "[300]"}"#), "a=NaN");
    plant.assert_diagnosed(&[r#""a" came as "[300]""#]);
    reads(Format::Influx, "m a=1,b=2\0", "a=1 b=2");
}
