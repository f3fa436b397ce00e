use prost::Message as _;
use serde_json::{Value, json};

use super::*;
use crate::payload::sparkplug::proto::{Datum, Payload};

fn alarm(state: &str) -> Update {
    let event = json!({
        "id": "a1", "sequence": 0, "state": state, "time": "2026-01-01T01:00:00Z", "onset": "2026-01-01T00:00:00Z",
        "score": 2.0, "suspects": [{"signal": "L_T1", "observed": 1.0, "expected": 3.0}], "model": "00",
        "timing_us": {"decode": 1.0, "inference": 1.0, "end_to_end": 1.0},
    });
    Update::Alarm(serde_json::from_value(event).unwrap())
}

fn after(update: Update) -> Condition {
    let mut condition = Condition::default();
    condition.apply(update);
    condition
}

fn metric(publication: &Publication, name: &str) -> Option<Datum> {
    let payload = Payload::decode(&publication.payload[..]).unwrap();
    payload.metrics.into_iter().find(|metric| metric.name() == name).unwrap().value
}

#[test]
fn an_edge_node_is_born_blind_and_each_death_names_its_birth() {
    let mut node = sparkplug::Sparkplug::new("works", "gate").unwrap();
    let conditions = Conditions::from([("plant".to_owned(), Condition::default())]);
    for session in 0..2 {
        let (will, birth) = (node.will(), node.full_state(&conditions, Time::EPOCH).remove(0));
        assert_eq!((&*will.topic, &*birth.topic), ("spBv1.0/works/NDEATH/gate", "spBv1.0/works/NBIRTH/gate"));
        assert_eq!(metric(&will, "bdSeq"), Some(Datum::Long(session)));
        assert_eq!(metric(&birth, "bdSeq"), Some(Datum::Long(session)));
        assert_eq!(metric(&birth, "plant/Blind"), Some(Datum::Boolean(true)));
    }
    let data = node.report("plant", &after(alarm("raised")), Time::EPOCH).remove(0);
    assert_eq!(metric(&data, "plant/Alarm"), Some(Datum::Boolean(true)));
    assert_eq!(metric(&data, "plant/Suspects"), Some(Datum::Text("L_T1".into())));
}

#[test]
fn a_thin_edge_alarm_is_retained_once_and_cleared_by_an_empty_message() {
    let mut edge = thin_edge::ThinEdge::new("te/device/main//", "gate").unwrap();
    let raised = edge.report("plant", &after(alarm("raised")), Time::EPOCH).remove(0);
    assert_eq!((&*raised.topic, raised.retain), ("te/device/main///a/levee_gate_plant_alarm", true));
    let body: Value = serde_json::from_slice(&raised.payload).unwrap();
    assert_eq!((&body["severity"], &body["time"]), (&json!("critical"), &json!("2026-01-01T00:00:00Z")));
    assert_eq!(edge.report("plant", &after(alarm("raised")), Time::EPOCH), []);

    let mut condition = after(alarm("raised"));
    condition.apply(Update::State(StateReport {
        takes_commands: false,
        open: Vec::new(),
        accepted: Vec::new(),
        maintenance: Vec::new(),
        state: State::Normal,
        reason: String::new(),
        blind: false,
        missing: Vec::new(),
        shelved: Vec::new(),
        retrain: false,
        model: String::new(),
    }));
    assert_eq!(edge.report("plant", &condition, Time::EPOCH), [Publication { payload: Vec::new(), ..raised }]);
}

#[test]
fn a_cleared_event_clears_the_thin_edge_alarm_but_a_restart_does_not() {
    let mut edge = thin_edge::ThinEdge::new("te/device/main//", "gate").unwrap();
    assert_eq!(edge.report("plant", &Condition::default(), Time::EPOCH), []);
    assert_eq!(edge.report("plant", &after(alarm("cleared")), Time::EPOCH)[0].payload, b"");
}
