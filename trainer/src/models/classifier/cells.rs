//! Encodes a table's cells as the numbers that a model reads, without using the labels.

use foldhash::HashMap;
use levee_history::{Column, Frames, Label, Values};
use levee_shared::{Frame, Kind, Signal, Time, words};
use rayon::prelude::*;

/// A category keeps its commonest states, and the rest count as unseen.
pub const MAX_STATES: usize = 1000;
const MAX_STATE_BYTES: usize = 256;
/// Past this, sums and ranges overflow an `f32`.
const MAX_NUMBER: f64 = 1e30;
/// The state of a category whose field is left out.
pub const UNSET_STATE: &str = "-";
/// Zeek leaves these out of some connection records, even if no training row shows it.
const OPTIONAL_FIELDS: &[&str] = &["service", "duration", "src_bytes", "dst_bytes", "history"];

/// A signal for each column, and a frame for each row with no value missing.
pub fn encode(columns: &[&Column], labels: &[Label]) -> (Vec<Signal>, Frames) {
    let (signals, encoded): (Vec<_>, Vec<_>) = columns.par_iter().map(|column| encode_column(column)).unzip();
    let rows = labels.len();
    let frames = Frames {
        width: signals.len(),
        values: (0..rows).flat_map(|row| encoded.iter().map(move |column| column[row])).collect(),
        times: vec![Time::EPOCH; rows],
        skipped: vec![Frame::RESTART; rows],
        labels: labels.to_vec(),
    };
    (signals, frames)
}

fn encode_column(column: &Column) -> (Signal, Vec<f32>) {
    let is_optional = OPTIONAL_FIELDS.contains(&words::flow_field(&column.name));
    let (mut signal, values) = match &column.values {
        Values::Numbers(numbers) => analog(&column.name, numbers, is_optional),
        Values::Texts { words, codes } => category(&column.name, words, codes, is_optional),
    };
    (signal.min, signal.max) = range(values.iter().copied());
    (signal, values)
}

pub fn range(values: impl Iterator<Item = f32>) -> (f32, f32) {
    values.fold((f32::INFINITY, f32::NEG_INFINITY), |(min, max), value| (min.min(value), max.max(value)))
}

fn analog(name: &str, numbers: &[f64], is_optional: bool) -> (Signal, Vec<f32>) {
    let is_usable = |number: &f64| number.abs() <= MAX_NUMBER;
    let mut present: Vec<f32> =
        numbers.iter().filter(|number| is_usable(number)).map(|&number| number as f32).collect();
    // Seconds are not whole numbers, even in a log that rounds them.
    let is_whole = name != "duration" && present.iter().all(|number| number.fract() == 0.0);
    let unset =
        if is_optional { Some(0.0) } else { (present.len() < numbers.len()).then(|| imputed_value(&mut present)) };
    let values =
        numbers.iter().map(|number| if is_usable(number) { *number as f32 } else { unset.unwrap_or_default() });
    (Signal { resolution: f32::from(is_whole), unset, ..Signal::new(name, Kind::Analog, 0.0, 0.0) }, values.collect())
}

/// An empty cell counts as 0. Where 0 is far from every value, as for a pressure, it counts as the median.
fn imputed_value(present: &mut [f32]) -> f32 {
    let (min, max) = range(present.iter().copied());
    if present.is_empty() || min.abs().min(max.abs()) <= max - min {
        return 0.0;
    }
    *present.select_nth_unstable_by(present.len() / 2, f32::total_cmp).1
}

fn category(name: &str, texts: &[String], codes: &[u32], is_optional: bool) -> (Signal, Vec<f32>) {
    let states = commonest(texts, codes, is_optional);
    let positions: HashMap<String, f32> =
        states.iter().enumerate().map(|(code, state)| (key(state), code as f32)).collect();
    let recoded: Vec<f32> =
        texts.iter().map(|text| positions.get(&key(text)).copied().unwrap_or(Signal::UNSEEN as f32)).collect();
    let unset = positions.get(UNSET_STATE).copied();
    let signal = Signal { states, unset, resolution: 1.0, ..Signal::new(name, Kind::Category, 0.0, 0.0) };
    (signal, codes.iter().map(|&code| recoded[code as usize]).collect())
}

/// The unset state, if there is one, and then the others from the commonest down.
fn commonest(texts: &[String], codes: &[u32], is_optional: bool) -> Vec<String> {
    let mut rows = vec![0usize; texts.len()];
    codes.iter().for_each(|&code| rows[code as usize] += 1);
    let has_unset = is_optional || texts.iter().any(|text| words::is_unset(text.trim()));
    let mut ranked: Vec<_> = texts.iter().map(|text| text.trim()).zip(rows).collect();
    ranked.retain(|(text, _)| text.len() <= MAX_STATE_BYTES && !words::is_unset(text));
    ranked.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
    let mut seen = foldhash::HashSet::default();
    let others = ranked.into_iter().map(|(text, _)| text).filter(|text| seen.insert(key(text)));
    has_unset.then_some(UNSET_STATE).into_iter().chain(others).take(MAX_STATES).map(String::from).collect()
}

/// Equal for two texts that [`Signal::encode`] takes for the same state.
fn key(text: &str) -> String {
    let text = text.trim();
    if words::is_unset(text) { UNSET_STATE.into() } else { text.to_ascii_lowercase() }
}

#[cfg(test)]
mod tests {
    use levee_shared::Value;

    use super::*;

    #[test]
    fn training_reads_each_text_as_the_agent_will() {
        let texts = ["tcp", " TCP", "", "(empty)", "udp", &"x".repeat(300)].map(String::from);
        let (signal, values) = category("proto", &texts, &[0, 1, 2, 3, 4, 5], false);
        assert_eq!(signal.states, ["-", "tcp", "udp"]);
        assert_eq!(values, texts.map(|text| signal.encode(Value::Text(&text)) as f32));
    }

    #[test]
    fn a_million_distinct_texts_become_a_bounded_list() {
        let texts: Vec<_> = (0..1_000_000).map(|code| format!("q{code}")).collect();
        let codes: Vec<u32> = (0..1_000_000).chain([999_999]).collect();
        let (signal, values) = category("query", &texts, &codes, false);
        assert_eq!((signal.states.len(), signal.states[0].as_str()), (MAX_STATES, "q999999"));
        assert_eq!(values[500_000], Signal::UNSEEN as f32);
    }

    #[test]
    fn an_empty_cell_is_no_count_or_the_usual_level() {
        assert_eq!(analog("retries", &[1.0, f64::NAN, 7.0], false).1, [1.0, 0.0, 7.0]);
        assert_eq!(analog("hPa", &[1001.0, f64::INFINITY, 1003.0, 1002.0], false).0.unset, Some(1002.0));
        assert_eq!(analog("dst_pkts", &[1.0, 2.0], false).0.unset, None);
        assert_eq!(analog("orig_bytes", &[1.0, 2.0], true).0.unset, Some(0.0));
    }
}
