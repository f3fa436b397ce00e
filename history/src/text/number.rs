//! Parses numbers with a decimal point or comma, and optional thousands separators.

use levee_shared::decimal::short_decimal;

use crate::DecimalMark::{self, Comma, Point};

impl DecimalMark {
    pub(crate) fn symbol(self) -> char {
        if self == Point { '.' } else { ',' }
    }
}

/// The number that `bytes` start with, and its length. Never NaN.
#[inline]
pub fn at_start(bytes: &[u8], mark: DecimalMark) -> Option<(f64, usize)> {
    short_decimal(bytes, mark.symbol() as u8).or_else(|| {
        fast_float2::parse_partial::<f64, _>(bytes).ok().filter(|(number, _)| mark == Point && !number.is_nan())
    })
}

/// Parses a whole cell. If the decimal mark is unknown, either is accepted, but the ambiguous `1,234` is rejected.
pub fn parse(text: &str, mark: Option<DecimalMark>) -> Option<f64> {
    match mark {
        // Nearly every row has a time, so reject times cheaply.
        _ if matches!(text.as_bytes(), [.., b':', _, _] | [.., b'Z']) => None,
        Some(mark) => parse_with(text, mark),
        None if !text.contains(',') => parse_with(text, Point),
        None => parse_with(text, Point).xor(parse_with(text, Comma)),
    }
}

/// Whether the text is a number under either mark.
pub fn is_number(text: &str) -> bool {
    parse_with(text, Point).or_else(|| parse_with(text, Comma)).is_some()
}

/// Whether the text is a number with something like a unit after it, as `4.2 bar` is.
pub fn has_unit(text: &str) -> bool {
    let number = text.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    (1..=8).contains(&(text.len() - number.len())) && is_number(number)
}

/// `4.2 bar` as `4.2` and `bar`.
pub fn split_unit(text: &str) -> Option<(&str, &str)> {
    let start = text.find(|letter: char| !letter.is_ascii_digit() && !"+-−.,' \u{a0}".contains(letter))?;
    let (number, unit) = text.split_at(start);
    let is_set_off = number.ends_with(char::is_whitespace) || unit.starts_with(['%', '°']);
    (is_set_off && unit.len() <= 12 && is_number(number.trim_end())).then(|| (number.trim_end(), unit))
}

/// The decimal mark, by majority among the cells that parse under only one mark.
pub fn infer_mark<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Option<DecimalMark> {
    let votes = |mark: DecimalMark, other| {
        let needs = |text: &&str| {
            text.contains(mark.symbol()) && parse_with(text, mark).is_some() && parse_with(text, other).is_none()
        };
        cells.clone().filter(needs).count()
    };
    match (votes(Point, Comma), votes(Comma, Point)) {
        (0, 0) => None,
        (point, comma) => Some(if point >= comma { Point } else { Comma }),
    }
}

fn parse_with(text: &str, mark: DecimalMark) -> Option<f64> {
    // Some exports put an apostrophe before a minus sign, so that spreadsheets do not take it for a formula.
    let text = text.strip_prefix('\'').unwrap_or(text);
    if let Some((number, length)) = at_start(text.as_bytes(), mark)
        && length == text.len()
    {
        return Some(number);
    }
    // Spreadsheets may put a negative number in brackets, and SAP puts its sign last.
    let negated = text
        .strip_prefix(['-', '−'])
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let (sign, unsigned) = negated.map_or((1.0, text), |unsigned| (-1.0, unsigned));
    let unsigned = unsigned.strip_prefix('+').unwrap_or(unsigned);
    if !unsigned.starts_with(|letter: char| letter.is_ascii_digit()) || unsigned.contains(':') {
        return None;
    }
    let (whole, fraction) = unsigned.split_once(mark.symbol()).unwrap_or((unsigned, ""));
    let groups = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}']);
    let fits = |(rank, group): (usize, &str)| match rank {
        0 => group.len() == whole.len() || (group.len() <= 3 && !group.starts_with('0')),
        _ => group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()),
    };
    groups.clone().enumerate().all(fits).then_some(())?;
    let point = if fraction.is_empty() { "" } else { "." };
    let plain: String = groups.chain([point, fraction]).collect();
    fast_float2::parse::<f64, _>(plain).ok().map(|size| sign * size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_groups_are_read_and_the_ambiguous_is_not() {
        for (text, mark, number) in [
            ("512,3", None, Some(512.3)),
            ("1,234", None, None),
            ("0,234", None, Some(0.234)),
            ("1,234", Some(Point), Some(1234.0)),
            ("-1.234,5", Some(Comma), Some(-1234.5)),
            ("1 234,5", Some(Comma), Some(1234.5)),
            ("1,5E-3", Some(Comma), Some(0.0015)),
            ("1.5", Some(Comma), None),
            ("12,5", Some(Point), None),
            ("192.168.100.200", None, None),
            ("(12.5)", None, Some(-12.5)),
            ("12.5-", None, Some(-12.5)),
            ("NaN", None, None),
            ("-", None, None),
        ] {
            assert_eq!(parse(text, mark), number, "{text}");
        }
    }
}
