use std::io::Read;

use flate2::Compression;
use flate2::bufread::{GzEncoder, ZlibEncoder};
use prost::Message as _;

use super::*;
use crate::payload::sparkplug::proto::{self, Datum, Metric, Payload, PropertySet, PropertyValue, Template, datatype};

fn declared(name: &str, alias: u64, value: f64) -> Metric {
    Metric { alias: Some(alias), ..Metric::named(name, datatype::DOUBLE, Some(Datum::Double(value))) }
}

fn aliased(alias: u64, value: Datum) -> Metric {
    Metric { alias: Some(alias), value: Some(value), ..Metric::default() }
}

fn bd_seq(number: u64) -> Metric {
    Metric::named("bdSeq", datatype::INT64, Some(Datum::Long(number)))
}

impl Plant {
    fn sparkplug(&mut self, topic: &str, seq: u64, metrics: impl Into<Vec<Metric>>) -> String {
        self.send(&format!("spBv1.0/g/{topic}"), self.payload(seq, metrics.into()))
    }

    fn payload(&self, seq: u64, metrics: Vec<Metric>) -> Vec<u8> {
        let timestamp = Some(proto::millis(at(self.second)));
        Payload { timestamp, metrics, seq: Some(seq), ..Payload::default() }.encode_to_vec()
    }
}

#[test]
fn aliases_are_those_of_the_latest_birth_and_seq_wraps() {
    let mut plant = Plant::new(Format::Sparkplug, &["a", "b"]);
    assert_eq!(plant.sparkplug("NBIRTH/n", 254, [bd_seq(0), declared("a", 1, 1.0)]), "a=1@0");
    assert_eq!(plant.sparkplug("DBIRTH/n/d", 255, [declared("b", 2, 2.0)]), "b=2@0");
    assert_eq!(plant.sparkplug("DDATA/n/d", 0, [aliased(2, Datum::Double(3.0))]), "b=3@0");
    assert_eq!(plant.sparkplug("DDATA/n/d", 0, [aliased(2, Datum::Double(3.0))]), "repeated");
    let reborn = plant.sparkplug("NBIRTH/n", 0, [bd_seq(1), declared("a", 2, 4.0)]);
    assert_eq!(reborn, "lost:a lost:b a=4@0");
    assert_eq!(plant.sparkplug("NDATA/n", 1, [aliased(2, Datum::Double(5.0))]), "a=5@0");
    assert_eq!(plant.sparkplug("DDATA/n/d", 2, [aliased(2, Datum::Double(6.0))]), "no_birth");
}

#[test]
fn silence_means_unchanged_until_a_death_of_the_same_life_or_a_gap() {
    let mut plant = Plant::new(Format::Sparkplug, &["a", "b", "c"]);
    plant.sparkplug("NBIRTH/n", 0, [bd_seq(7), declared("a", 1, 1.0), declared("b", 2, 2.0)]);
    plant.sparkplug("DBIRTH/n/d", 1, [declared("c", 3, 3.0)]);
    plant.second = 9000;
    assert!(plant.expire().is_empty());
    assert_eq!(plant.sparkplug("NDEATH/n", 99, [bd_seq(6)]), "");
    assert_eq!(plant.sparkplug("DDEATH/n/d", 2, []), "lost:c");
    assert_eq!(plant.sparkplug("NDATA/n", 4, [aliased(1, Datum::Double(5.0))]), "");
    plant.second = 9002;
    assert_eq!(plant.expire(), "lost:a lost:b a=5@9000");
    assert_eq!(plant.sparkplug("NDEATH/n", 99, [bd_seq(7)]), "lost:a");
    assert_eq!(plant.send("spBv1.0/STATE/host", r#"{"online": true}"#), "");
}

#[test]
fn a_rebirth_is_asked_for_only_if_allowed_and_not_too_often() {
    let data = || [aliased(1, Datum::Double(1.0))];
    let mut passive = Plant::new(Format::Sparkplug, &["a"]);
    assert_eq!(passive.sparkplug("NDATA/n", 5, data()), "no_birth");
    passive.assert_diagnosed(&["--rebirth"]);

    let mut plant = Plant::new(Config { rebirth: true, ..Format::Sparkplug.into() }, &["a"]);
    assert_eq!(plant.sparkplug("NDATA/n", 5, data()), "spBv1.0/g/NCMD/n no_birth");
    assert_eq!(plant.sparkplug("NDATA/n", 6, data()), "no_birth");
    plant.second = 30;
    assert_eq!(plant.sparkplug("NDATA/n", 7, data()), "spBv1.0/g/NCMD/n no_birth");
}

#[test]
fn a_broken_connection_forgets_aliases_that_may_have_changed() {
    let mut plant = Plant::new(Format::Sparkplug, &["a"]);
    plant.sparkplug("NBIRTH/n", 0, [declared("a", 1, 1.0)]);
    plant.intake.lose_sources();
    assert_eq!(plant.sparkplug("NDATA/n", 1, [aliased(1, Datum::Double(2.0))]), "no_birth");
}

#[test]
fn signs_nulls_quality_history_and_templates_are_understood() {
    let mut plant = Plant::new(Format::Sparkplug, &["a", "pump.amps"]);
    let pump = |is_definition, amps| {
        let metrics = vec![Metric::named("amps", datatype::INT8, Some(Datum::Int(amps)))];
        let template = Datum::Template(Template { metrics, is_definition });
        Metric { alias: Some(2), ..Metric::named("pump", 19, Some(template)) }
    };
    let short = Metric { alias: Some(1), ..Metric::named("a", datatype::INT16, Some(Datum::Int(65_449))) };
    assert_eq!(plant.sparkplug("NBIRTH/n", 0, [pump(true, 9), short, pump(false, 255)]), "a=-87@0 pump.amps=-1@0");

    let one = || aliased(1, Datum::Int(1));
    let quality = |code| {
        let values = vec![PropertyValue { int_value: Some(code), long_value: None }];
        Metric { properties: Some(Box::new(PropertySet { keys: vec!["Quality".into()], values })), ..one() }
    };
    let cases = [
        (aliased(1, Datum::Int(4_294_967_209)), "a=-87@0"),
        (Metric { is_null: true, ..one() }, "a=NaN@0"),
        (Metric { is_historical: true, ..one() }, ""),
        (quality(192), "a=1@0"),
        (quality(500), "a=NaN@0"),
        (Metric { name: None, ..pump(false, 3) }, "pump.amps=3@0"),
    ];
    for ((metric, expected), seq) in cases.into_iter().zip(1..) {
        assert_eq!(plant.sparkplug("NDATA/n", seq, [metric]), expected);
    }
}

#[test]
fn a_filter_that_would_miss_deaths_is_refused() {
    let config = Config::from(Format::Sparkplug);
    assert!(config.check_topic("spBv1.0/g/+/n/#").is_ok());
    assert!(config.check_topic("spBv1.0/g/DDATA/#").is_err());
    assert!(config.check_topic("spBv1.0/g/+/n/device").is_err());
    assert!(config.check_topic("spBv1.0/g/+/n").is_err());
}

#[test]
fn swapped_and_repeated_messages_cost_nothing() {
    let mut plant = Plant::new(Config { rebirth: true, ..Format::Sparkplug.into() }, &["a", "b"]);
    let birth = || [bd_seq(0), declared("a", 1, 0.0), declared("b", 2, 0.0)];
    plant.sparkplug("NBIRTH/n", 0, birth());
    let mut send = |seq: u8| {
        plant.second = seq.into();
        plant.sparkplug("NDATA/n", seq.into(), [aliased(1, Datum::Double(seq.into()))])
    };
    assert_eq!([2, 1, 3, 1, 2, 4].map(&mut send), ["", "a=1@1 a=2@2", "a=3@3", "repeated", "repeated", "a=4@4"]);
    plant.second = 0;
    assert_eq!(plant.sparkplug("NBIRTH/n", 0, birth()), "repeated");
    plant.second = 60;
    assert_eq!(plant.expire(), "");
}

#[test]
fn a_death_with_the_wrong_number_is_logged_and_sets_the_values_aside_until_the_node_speaks() {
    let mut plant = Plant::new(Format::Sparkplug, &["a", "b"]);
    plant.sparkplug("NBIRTH/n", 0, [bd_seq(1), declared("a", 1, 1.0)]);
    plant.sparkplug("DBIRTH/n/d", 1, [declared("b", 2, 2.0)]);
    let death = Publication::new("spBv1.0/g/NDEATH/n", plant.payload(0, vec![bd_seq(0)]));
    assert!(plant.intake.take(death.as_message(), Now::at(at(0))).warnings[0].contains("bdSeq 0"));
    plant.second = 2;
    assert_eq!(plant.expire(), "lost:a lost:b");
    assert_eq!(plant.sparkplug("NDATA/n", 2, [aliased(1, Datum::Double(3.0))]), "a=3@2 b=2@2");
}

#[test]
fn a_date_and_time_asks_for_no_rebirth() {
    let mut plant = Plant::new(Config { rebirth: true, ..Format::Sparkplug.into() }, &["a"]);
    let stamp = Datum::Long(proto::millis(at(0)));
    let clock = Metric { alias: Some(2), ..Metric::named("clock", datatype::DATE_TIME, Some(stamp.clone())) };
    plant.sparkplug("NBIRTH/n", 0, [declared("a", 1, 1.0), clock]);
    assert_eq!(plant.sparkplug("NDATA/n", 1, [aliased(1, Datum::Double(2.0)), aliased(2, stamp)]), "a=2@0");
}

#[test]
fn compressed_payloads_are_read_up_to_a_limit() {
    let compressed = |algorithm: Option<&str>, bytes: &[u8]| {
        let mut body = Vec::new();
        match algorithm {
            Some("GZIP") => GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut body).unwrap(),
            _ => ZlibEncoder::new(bytes, Compression::fast()).read_to_end(&mut body).unwrap(),
        };
        let metric = |name: &str| Metric::named("algorithm", datatype::STRING, Some(Datum::Text(name.into())));
        let (uuid, metrics) = (Some("SPBV1.0_COMPRESSED".into()), algorithm.into_iter().map(metric).collect());
        Payload { uuid, metrics, body: Some(body), ..Payload::default() }.encode_to_vec()
    };
    for algorithm in [None, Some("DEFLATE"), Some("GZIP")] {
        let mut plant = Plant::new(Format::Sparkplug, &["a"]);
        let birth = compressed(algorithm, &plant.payload(0, vec![declared("a", 1, 1.0)]));
        assert_eq!(plant.send("spBv1.0/g/NBIRTH/n", &birth), "a=1@0");
        assert_eq!(plant.send("spBv1.0/g/NDATA/n", compressed(algorithm, &birth)), "malformed");
        assert_eq!(plant.send("spBv1.0/g/NDATA/n", compressed(algorithm, &vec![0; 5 << 20])), "past_limit");
    }
}
