//! Recognises the columns to leave out: identifiers and copies of the label, which say nothing about behaviour.

use std::net::{IpAddr, SocketAddr};

use levee_history::{Column, Label, Values};
use levee_shared::{Time, words};

/// With fewer rows than this, any column can look like a row id or a label by chance.
const MIN_ROWS: usize = 30;
/// A label names a few kinds of attack at most.
const MAX_CLASSES: usize = 64;
/// The years 2001 to 2100, in seconds.
const UNIX_TIMES: std::ops::Range<f64> = 1e9..4.1e9;

/// The last words of names. `src_ip` is an address, and `src_ip_bytes` is not.
#[rustfmt::skip]
const LAST_WORDS: &[(Role, &[&str])] = &[
    (Role::Address, &["ip", "ipv4", "ipv6", "addr", "address", "mac", "srcip", "dstip", "saddr", "daddr", "smac", "dmac"]),
    (Role::Port, &["port", "sport", "dport", "dsport", "srcport", "dstport"]),
    (Role::RowId, &["uid", "uuid", "guid", "rowid", "flowid", "pkseqid"]),
    (Role::Time, &["ts", "timestamp", "date", "datetime", "stime", "ltime"]),
    (Role::SecondLabel, &["label", "labels"]),
];

#[rustfmt::skip]
const WHOLE_NAMES: &[(Role, &[&str])] = &[
    (Role::RowId, &["", "id", "index", "row", "no", "unnamed 0", "row id", "flow id", "record id", "session id", "community id", "tunnel parents"]),
    (Role::Time, &["time", "start time", "end time", "frame time"]),
    (Role::SecondLabel, &[
        "type", "class", "target", "category", "subcategory", "attack", "is attack", "attack cat", "attack category",
        "attack type", "attack name", "att flag", "anomaly", "changepoint",
    ]),
];

/// Why a column is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Address,
    Port,
    RowId,
    Time,
    SecondLabel,
    Empty,
}

impl Role {
    pub fn is_identifier(self) -> bool {
        matches!(self, Self::Address | Self::Port | Self::RowId | Self::Time)
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Address => "addresses",
            Self::Port => "ports",
            Self::RowId => "row ids",
            Self::Time => "times",
            Self::SecondLabel => "second labels",
            Self::Empty => "empty columns",
        }
    }

    pub fn of(column: &Column, labels: &[Label]) -> Option<Self> {
        Self::by_name(&column.name).or_else(|| Self::by_content(&column.values, labels))
    }

    fn by_name(name: &str) -> Option<Self> {
        let name = spaced(words::flow_field(name));
        let last = name.rsplit(' ').next().unwrap_or_default();
        let find =
            |lists: &[(Self, &[&str])], word| lists.iter().find(|(_, list)| list.contains(&word)).map(|entry| entry.0);
        find(WHOLE_NAMES, name.as_str()).or_else(|| find(LAST_WORDS, last))
    }

    fn by_content(values: &Values, labels: &[Label]) -> Option<Self> {
        let identifier = match values {
            Values::Numbers(numbers) => Self::of_numbers(numbers),
            Values::Texts { words, codes } => Self::of_texts(words, codes.len()),
        };
        identifier.or_else(|| repeats_label(values, labels).then_some(Self::SecondLabel))
    }

    fn of_numbers(numbers: &[f64]) -> Option<Self> {
        let mut present: Vec<f64> = numbers.iter().copied().filter(|number| number.is_finite()).collect();
        let rows = present.len();
        if rows < MIN_ROWS {
            return present.is_empty().then_some(Self::Empty);
        }
        let is_sorted = present.is_sorted();
        present.sort_unstable_by(f64::total_cmp);
        present.dedup();
        let (least, most) = (present[0], present[present.len() - 1]);
        let is_time_in = |unit: &f64| UNIX_TIMES.contains(&(least / unit)) && UNIX_TIMES.contains(&(most / unit));
        let is_dense = present.iter().all(|number| number.fract() == 0.0) && most - least < 2.0 * rows as f64;
        if [1.0, 1e3, 1e6, 1e9].iter().any(is_time_in) {
            Some(Self::Time)
        } else {
            let counts_rows = (is_dense && present.len() == rows) || (is_sorted && present.len() > rows / 2);
            counts_rows.then_some(Self::RowId)
        }
    }

    fn of_texts(texts: &[String], rows: usize) -> Option<Self> {
        let sample: Vec<&str> =
            texts.iter().map(|text| text.trim()).filter(|text| !words::is_unset(text)).take(1000).collect();
        let mostly = |test: fn(&str) -> bool| sample.iter().filter(|text| test(text)).count() * 10 >= sample.len() * 9;
        if sample.is_empty() {
            Some(Self::Empty)
        } else if mostly(is_address) {
            Some(Self::Address)
        } else if mostly(|text| text.parse::<Time>().is_ok()) {
            Some(Self::Time)
        } else {
            (rows >= MIN_ROWS && texts.len() > rows / 2).then_some(Self::RowId)
        }
    }
}

/// `SrcAddr`, `src_addr` and ` Src Addr` all become `src addr`.
fn spaced(name: &str) -> String {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for letter in name.chars() {
        if follows_lowercase && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        follows_lowercase = letter.is_lowercase();
    }
    spaced.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_address(text: &str) -> bool {
    let is_octet = |part: &str| part.len() == 2 && u8::from_str_radix(part, 16).is_ok();
    let is_mac = text.len() == 17 && text.split([':', '-']).all(is_octet);
    is_mac || text.parse::<IpAddr>().is_ok() || text.parse::<SocketAddr>().is_ok()
}

/// A label by another name has one value for normal rows, and a few others for attacks.
fn repeats_label(values: &Values, labels: &[Label]) -> bool {
    let key = |row: usize| match values {
        Values::Numbers(numbers) => numbers[row].to_bits(),
        Values::Texts { codes, .. } => u64::from(codes[row]),
    };
    let mut counts = foldhash::HashMap::<u64, [usize; 2]>::default();
    for (row, &label) in labels.iter().enumerate().filter(|(_, label)| **label != Label::Unknown) {
        counts.entry(key(row)).or_default()[usize::from(label == Label::Attack)] += 1;
        if counts.len() > MAX_CLASSES {
            return false;
        }
    }
    let [normal, attacks] = [0, 1].map(|class| counts.values().map(|count| count[class]).sum::<usize>());
    let is_normal_value = |count: &[usize; 2]| count[0] * 1000 >= normal * 999 && count[1] * 1000 <= attacks;
    normal + attacks >= MIN_ROWS && counts.values().any(is_normal_value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_known_by_their_names_in_any_dialect() {
        for (role, names) in [
            (Some(Role::Address), &["src_ip", "id.resp_h", " Source IP", "SrcAddr", "IPV4_DST_ADDR"][..]),
            (Some(Role::Port), &["id.orig_p", "Dst Port", "dsport", "tcp.srcport"]),
            (Some(Role::RowId), &["uid", "Flow ID", "Unnamed: 0"]),
            (Some(Role::Time), &["ts", "StartTime"]),
            (Some(Role::SecondLabel), &["type", "attack_cat", "detailed-label"]),
            (None, &["src_ip_bytes", "ip_proto", "dns_qtype", "response_time", "transport", "unit_id"]),
        ] {
            names.iter().for_each(|name| assert_eq!(Role::by_name(name), role, "{name}"));
        }
    }

    #[test]
    fn identifiers_under_other_names_are_known_by_what_they_hold() {
        let labels: Vec<_> = (0..100).map(|row| if row % 2 == 0 { Label::Normal } else { Label::Attack }).collect();
        let numbers = |value: fn(u32) -> u32| {
            Role::by_content(&Values::Numbers((0..100).map(value).map(f64::from).collect()), &labels)
        };
        assert_eq!(numbers(|row| row * 37 % 100), Some(Role::RowId));
        assert_eq!(numbers(|row| 1_600_000_000 + row * 7 % 13), Some(Role::Time));
        assert_eq!(numbers(|row| row % 2 * (1 + row % 5)), Some(Role::SecondLabel));
        assert_eq!(numbers(|row| row * 7919 % 1500), None);

        let texts = |words: [&str; 3]| {
            let values =
                Values::Texts { words: words.map(String::from).into(), codes: (0..100).map(|row| row % 3).collect() };
            Role::by_content(&values, &labels)
        };
        assert_eq!(texts(["10.0.0.1", "fe80::1", "00:1b:44:11:3a:b7"]), Some(Role::Address));
        assert_eq!(texts(["2026-01-01 00:00:00", "2026-01-02T00:00:00Z", "-"]), Some(Role::Time));
        assert_eq!(texts(["tcp", "udp", "-"]), None);
    }
}
