//! Columns that say whether a value is good.

use levee_shared::Value;

use crate::names::is_among;
use crate::text::{Block, Cell};

/// OPC's code for a good value.
const OPC_GOOD: f64 = 192.0;

#[derive(Clone, Copy, Debug)]
pub struct Quality {
    /// The column of values. `column` holds their quality.
    pub value: usize,
    pub column: usize,
    pub good: GoodCodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoodCodes {
    /// 1 in WinCC's validity, 100 in GE's percentage, 128 in Siemens' codes and from 192 in OPC's.
    Positive,
    /// 0 is good too, as in OPC UA's status codes.
    AlsoZero,
    /// 0 is good and 1 is bad, as in Wonderware.
    ZeroButNotOne,
}

impl Quality {
    /// Most readings are good, so 0 is taken as good if over 80% of the values have it and no code reaches 100.
    pub fn new(value: usize, column: usize, name: &str, sample: &Block) -> Self {
        let has_number = |&row: &usize| matches!(sample.value(row, value), Some(Value::Number(_)));
        let codes: Vec<_> =
            (0..sample.rows()).filter(has_number).map(|row| sample.cells(row)[column].number_or_nan()).collect();
        let is_mostly_zero = 10 * codes.iter().filter(|&&code| code == 0.0).count() > 8 * codes.len();
        let good = if is_among(&["status", "statuscode"], name) {
            GoodCodes::AlsoZero
        } else if is_mostly_zero && codes.iter().all(|&code| code < 100.0) && !is_among(&["validity"], name) {
            GoodCodes::ZeroButNotOne
        } else {
            GoodCodes::Positive
        };
        Self { value, column, good }
    }

    /// Marks as bad each value whose quality says so.
    pub fn apply(&self, block: &mut Block) {
        for row in 0..block.rows() {
            if block.value(row, self.column).is_some_and(|quality| !self.good.include(quality)) {
                block.set(row, self.value, Cell::BAD);
            }
        }
    }
}

impl GoodCodes {
    fn include(self, quality: Value<'_>) -> bool {
        match decoded(quality) {
            Value::Number(0.0) => self != Self::Positive,
            Value::Number(1.0) => self != Self::ZeroButNotOne,
            Value::Number(code) => matches!(code, 100.0 | 128.0 | OPC_GOOD..256.0),
            Value::Text(text) => says_good(text) || is_among(&["ok", "true", "valid"], text),
            Value::Bad => false,
        }
    }
}

/// Whether most of the column is OPC's good code or the word `Good`, and the rest other codes or words.
pub fn holds_qualities(sample: &Block, column: usize) -> bool {
    let cells = || (0..sample.rows()).filter_map(|row| sample.value(row, column)).map(decoded);
    let is_good =
        |cell: &Value<'_>| *cell == Value::Number(OPC_GOOD) || matches!(cell, Value::Text(text) if says_good(text));
    holds_codes(sample, column) && 2 * cells().filter(is_good).count() > cells().count()
}

/// Whether the column has no fractions. A measurement named `quality`, such as that of water, would have some.
pub fn holds_codes(sample: &Block, column: usize) -> bool {
    (0..sample.rows()).all(|row| !matches!(sample.value(row, column), Some(Value::Number(code)) if code.fract() != 0.0))
}

fn says_good(text: &str) -> bool {
    text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("good")) || is_among(&["gut", "bon", "bueno"], text)
}

/// `0xC0` is 192.
fn decoded(quality: Value<'_>) -> Value<'_> {
    let Value::Text(text) = quality else { return quality };
    let code = text.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    code.map_or(quality, |code| Value::Number(code.into()))
}
