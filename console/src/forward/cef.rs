//! Formats an event as an RFC 5424 syslog message whose text is in the Common Event Format.

use levee_protocol::event::{AlarmEvent, EventKind};
use levee_shared::Priority;

/// `local0`.
const FACILITY: u8 = 16;
/// In characters: CEF's limit for `msg`. Cut to this, a message fits rsyslog's usual 8 KiB.
const MAX_VALUE: usize = 1023;

pub fn message(agent: &str, detector: &str, event: &AlarmEvent) -> String {
    let (severity, cef_severity) = match event.priority {
        _ if !event.is_open() => (6, 0),
        _ if event.kind == EventKind::Advisory => (5, 2),
        Priority::Low => (4, 3),
        Priority::Medium => (3, 6),
        Priority::High => (2, 9),
    };
    let (kind, state, version) = (event.kind.name(), event.state.name(), env!("CARGO_PKG_VERSION"));
    let [time, onset] = [event.time, event.onset].map(|time| (time.micros() / 1000).to_string());
    let (suspects, sequence) = (event.suspect_names().collect::<Vec<_>>().join(", "), event.sequence.to_string());
    let fields = [
        ("rt", time.as_str()),
        ("start", &onset),
        ("externalId", &event.id),
        ("cn1Label", "sequence"),
        ("cn1", &sequence),
        ("dvchost", agent),
        ("cs1Label", "detector"),
        ("cs1", detector),
        ("cs2Label", "suspects"),
        ("cs2", &suspects),
        ("cs3Label", "priority"),
        ("cs3", event.priority.name()),
        ("msg", &event.reason),
    ];
    let extension = fields.map(|(key, value)| format!("{key}={}", escape(value))).join(" ");
    // No text from the broker goes into the CEF header, so that needs no escaping.
    let cef = format!("CEF:0|Levee|Levee|{version}|{kind}-{state}|Levee {kind} {state}|{cef_severity}|{extension}");
    format!("<{}>1 {} {} levee - {kind} - {cef}", 8 * FACILITY + severity, event.time, host_name(agent))
}

/// RFC 5424 allows 255 printable ASCII characters.
fn host_name(agent: &str) -> String {
    let name: String = agent.chars().take(255).map(|it| if it.is_ascii_graphic() { it } else { '_' }).collect();
    if name.is_empty() { "-".into() } else { name }
}

fn escape(value: &str) -> String {
    let plain = value.chars().take(MAX_VALUE).map(|letter| if letter.is_control() { ' ' } else { letter });
    plain.collect::<String>().replace('\\', r"\\").replace('=', r"\=")
}

#[cfg(test)]
#[test]
fn text_from_the_broker_adds_no_field_and_no_line() {
    use levee_shared::{Change, Time};
    let reason = "x\\ cs1=forged\n<0>1".into();
    let event = AlarmEvent { id: "a|b".into(), reason, ..AlarmEvent::new(Change::Raised, Time::from_seconds(1)) };
    let message = message("north gate\n", "plant", &event);
    assert!(message.starts_with("<131>1 1970-01-01T00:00:01Z north_gate_ levee - alarm - CEF:0|Levee|"), "{message}");
    assert!(message.ends_with(r"msg=x\\ cs1\=forged <0>1"));
    assert!(message.contains("|6|rt=1000 start=1000 externalId=a|b "));
}
