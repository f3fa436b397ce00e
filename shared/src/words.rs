//! Text helpers: the words that plants send in place of numbers, and lists and durations formatted for people.

use std::borrow::Cow;
use std::time::Duration;

use jiff::SignedDuration;

const ON: &[&str] = &["true", "t", "on", "open", "opened", "running", "run", "started", "active", "yes", "enabled"];
const OFF: &[&str] = &["false", "f", "off", "closed", "close", "stopped", "stop", "inactive", "no", "disabled"];

/// What historians write where they have no value.
#[rustfmt::skip]
const STATUS: &[&str] = &[
    "nan", "null", "none", "na", "n/a", "#n/a", "#value!", "#div/0!", "#num!", "#ref!", "?", "bad", "bad input",
    "bad data", "bad value", "bad quality", "i/o timeout", "shutdown", "no data", "no sample", "comm fail",
    "calc failed", "scan off", "intf shut", "pt created", "not connect", "configure", "out of serv", "over range",
    "under range", "invalid data", "unavailable", "undefined",
];

fn among(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The state that a word such as `Open` or `Stopped` stands for.
pub fn digital_state(text: &str) -> Option<bool> {
    [(ON, true), (OFF, false)].into_iter().find_map(|(words, state)| among(words, text).then_some(state))
}

/// The number that a numeral or a word such as `Open` stands for.
pub fn number(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| digital_state(text).map(f64::from))
}

/// Whether the text says that there is no good value, as `I/O Timeout` does.
pub fn is_status(text: &str) -> bool {
    among(STATUS, text)
}

/// Whether the text is how a flow log spells a field that does not apply to the record.
pub fn is_unset(text: &str) -> bool {
    matches!(text, "" | "-" | "(empty)")
}

/// Text that a spreadsheet will show, and never run as a formula.
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// ToN_IoT's name for a field of a Zeek connection record. Other names are returned unchanged.
pub fn flow_field(name: &str) -> &str {
    match name {
        "id.orig_h" => "src_ip",
        "id.orig_p" => "src_port",
        "id.resp_h" => "dst_ip",
        "id.resp_p" => "dst_port",
        "orig_bytes" => "src_bytes",
        "resp_bytes" => "dst_bytes",
        "orig_pkts" => "src_pkts",
        "resp_pkts" => "dst_pkts",
        "orig_ip_bytes" => "src_ip_bytes",
        "resp_ip_bytes" => "dst_ip_bytes",
        other => other,
    }
}

/// A few of the items, and how many more there are.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(6).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Such as `1h 30m`. From a second up, it is to the millisecond.
pub fn format_duration(duration: Duration) -> String {
    let excess = if duration.as_secs() > 0 { duration.subsec_nanos() % 1_000_000 } else { 0 };
    let duration = duration - Duration::from_nanos(excess.into());
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}
