//! Parses a chunk of delimited text into a block: a matrix of cells.

use std::borrow::Cow;

use levee_shared::Value;
use serde::{Deserialize, Serialize};

use super::cursor::WHITESPACE;
use super::{Cursor, number};
use crate::DecimalMark;

/// How one file writes its rows.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub separator: u8,
    pub decimal: Option<DecimalMark>,
    pub width: usize,
    /// The fewest cells in a row, which may omit trailing columns that have no name.
    pub least_width: usize,
    /// The header line as written, to recognise its repeats in concatenated files.
    pub header: Vec<u8>,
    /// The column that is text even where it looks like a number.
    pub verbatim: Option<usize>,
    /// The values of `--missing`.
    pub missing: Vec<String>,
    /// For each column, the unit that follows its numbers, if one does.
    pub units: Vec<Option<String>>,
}

/// A NaN-boxed cell of eight bytes: a number, or a NaN whose payload means empty (0), bad (1) or a text's index plus 2.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cell(f64);

impl Cell {
    const NAN: u64 = 0x7ff8 << 48;
    const EMPTY: Self = Self(f64::from_bits(Self::NAN));
    pub const BAD: Self = Self(f64::from_bits(Self::NAN + 1));
    const FIRST_TEXT: u64 = 2;

    #[inline]
    pub fn number_or_nan(self) -> f64 {
        self.0
    }

    fn is_empty(&self) -> bool {
        self.0.to_bits() == Self::NAN
    }
}

impl From<f64> for Cell {
    #[inline]
    fn from(number: f64) -> Self {
        Self(number)
    }
}

/// A line's number of cells, the number up to its last value, and whether the rest of the line was skipped unparsed.
struct LineWidth {
    count: usize,
    used: usize,
    is_skipped: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Block {
    width: usize,
    cells: Vec<Cell>,
    /// All text cells concatenated; `spans` has the byte range of each.
    text: String,
    spans: Vec<(u32, u32)>,
    /// Each row's line, counted from `first_line`.
    lines: Vec<u32>,
    pub first_line: u64,
    pub line_count: u64,
    /// The first line with too few or too many cells, and its number of cells. Parsing stops there.
    pub ragged: Option<(u64, usize)>,
}

impl Block {
    /// Parses the first `width` columns, and skips the rest of each line.
    pub fn parse(bytes: &[u8], dialect: &Dialect, width: usize) -> Self {
        let mut block =
            Self { width, cells: Vec::with_capacity(bytes.len() / 4 * width / dialect.width), ..Self::default() };
        let mut cursor = Cursor::new(bytes, dialect.separator);
        while !cursor.rest().is_empty() && block.ragged.is_none() {
            block.read_row(&mut cursor, dialect);
        }
        block.line_count = cursor.lines;
        block
    }

    /// Copies rows from other blocks, keeping their line numbers.
    pub fn gather<'a>(width: usize, rows: impl Iterator<Item = (&'a Self, usize)>) -> Self {
        let mut gathered = Self { width, ..Self::default() };
        for (block, row) in rows {
            for (column, &cell) in block.cells(row).iter().enumerate() {
                let cell = match block.value(row, column) {
                    Some(Value::Text(text)) => gathered.store_text(text),
                    _ => cell,
                };
                gathered.cells.push(cell);
            }
            gathered.lines.push(u32::try_from(block.line(row)).unwrap_or(u32::MAX));
        }
        gathered
    }

    /// Removes trailing rows that have no time and begin with a word, such as `Total`. Returns the first one's line.
    pub fn remove_summary(&mut self, time_column: usize, has_time: impl Fn(&Self, usize) -> bool) -> Option<u64> {
        let is_summary = |&row: &usize| {
            let first = (0..=time_column).find_map(|column| self.value(row, column));
            // A word followed by digits in the time column is a data row with a key and a damaged time.
            let is_damaged =
                first != self.value(row, time_column) && self.display(row, time_column).contains(char::is_numeric);
            !has_time(self, row)
                && !is_damaged
                && matches!(first, Some(Value::Text(text)) if text.starts_with(char::is_alphabetic))
        };
        let first = (0..self.rows()).rev().take_while(is_summary).last()?;
        let line = self.line(first);
        self.lines.truncate(first);
        Some(line)
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn has_empty_cell_in(&self, column: usize) -> bool {
        (0..self.rows()).any(|row| self.value(row, column).is_none())
    }

    pub fn line(&self, row: usize) -> u64 {
        self.first_line + u64::from(self.lines[row])
    }

    #[inline]
    pub fn cells(&self, row: usize) -> &[Cell] {
        &self.cells[row * self.width..][..self.width]
    }

    /// `None` for an empty cell.
    #[inline]
    pub fn value(&self, row: usize, column: usize) -> Option<Value<'_>> {
        let Cell(number) = self.cells[row * self.width + column];
        if !number.is_nan() {
            return Some(Value::Number(number));
        }
        match number.to_bits() - Cell::NAN {
            0 => None,
            1 => Some(Value::Bad),
            payload => {
                let (start, end) = self.spans[(payload - Cell::FIRST_TEXT) as usize];
                Some(Value::Text(&self.text[start as usize..end as usize]))
            }
        }
    }

    /// Empty unless the cell holds text.
    pub fn text(&self, row: usize, column: usize) -> &str {
        if let Some(Value::Text(text)) = self.value(row, column) { text } else { "" }
    }

    /// Whatever the cell holds, as text.
    pub fn display(&self, row: usize, column: usize) -> Cow<'_, str> {
        match self.value(row, column) {
            Some(Value::Number(number)) => number.to_string().into(),
            Some(Value::Bad) => "NaN".into(),
            _ => self.text(row, column).into(),
        }
    }

    pub fn set_text(&mut self, row: usize, column: usize, text: &str) {
        let cell = self.store_text(text);
        self.set(row, column, cell);
    }

    pub fn set(&mut self, row: usize, column: usize, cell: Cell) {
        self.cells[row * self.width + column] = cell;
    }

    fn read_row(&mut self, cursor: &mut Cursor<'_>, dialect: &Dialect) {
        let (raw, line, start) = (cursor.rest(), cursor.lines, self.rows() * self.width);
        self.cells.resize(start + self.width, Cell::EMPTY);
        let may_skip = self.width < dialect.width && !raw.starts_with(b"#");
        let LineWidth { count, used, is_skipped } = self.read_cells(cursor, dialect, start, may_skip);
        let fits = is_skipped || (count >= dialect.least_width && used <= dialect.width);
        let written = raw[..raw.len() - cursor.rest().len()].trim_ascii();
        if used == 0 || is_non_data_line(written, fits, dialect) || (!fits && is_footer(written, count, dialect)) {
            self.cells[start..][..used.min(self.width)].fill(Cell::EMPTY);
        } else if fits {
            self.lines.push(line as u32);
        } else {
            self.ragged = Some((line, count));
        }
    }

    /// Reads a line into the cells from `start`.
    fn read_cells(&mut self, cursor: &mut Cursor<'_>, dialect: &Dialect, start: usize, may_skip: bool) -> LineWidth {
        let mark = dialect.decimal.unwrap_or_default();
        // Numbers are parsed in place, unless `--missing` is given or the decimal mark is also the separator.
        let is_plain = dialect.missing.is_empty() && mark.symbol() != char::from(dialect.separator);
        // The fast path for consecutive numbers stops before a verbatim cell and before the last cell.
        // Whitespace-separated rows do not use it, since any of their cells may be the last.
        let has_runs = is_plain && dialect.separator != WHITESPACE;
        let runs_end = if has_runs { dialect.verbatim.unwrap_or(usize::MAX).min(self.width - 1) } else { 0 };
        let (mut count, mut used) = (0, 0);
        loop {
            if count < runs_end {
                let run = cursor.short_numbers(mark, &mut self.cells[start + count..start + runs_end]);
                count += run;
                used = if run > 0 { count } else { used };
            }
            let is_verbatim = dialect.verbatim == Some(count);
            let number = if is_plain && !is_verbatim { cursor.number(mark) } else { None };
            let cell = number.map_or_else(|| self.parse_cell(&cursor.text(), count, dialect), Cell);
            if let Some(kept) = self.cells.get_mut(start + count) {
                *kept = cell;
            }
            count += 1;
            used = if cell.is_empty() { used } else { count };
            let is_skipped =
                may_skip && count == self.width && !cell.is_empty() && !cursor.is_at_row_end() && cursor.skip_row();
            if is_skipped || !cursor.advance() {
                return LineWidth { count, used, is_skipped };
            }
        }
    }

    #[inline(never)]
    fn parse_cell(&mut self, text: &str, column: usize, dialect: &Dialect) -> Cell {
        if text.is_empty() {
            return Cell::EMPTY;
        }
        if dialect.verbatim != Some(column) {
            let unit = dialect.units.get(column).and_then(Option::as_deref);
            let bare = unit.and_then(|unit| text.strip_suffix(unit)).map_or(text, str::trim_end);
            let number = number::parse(bare, dialect.decimal);
            let matches_cell =
                |word: &String| word.eq_ignore_ascii_case(text) || (number.is_some() && word.parse().ok() == number);
            if dialect.missing.iter().any(matches_cell) {
                return Cell::BAD;
            }
            if let Some(number) = number {
                return Cell(number);
            }
        }
        self.store_text(text)
    }

    fn store_text(&mut self, text: &str) -> Cell {
        let (start, payload) = (self.text.len(), Cell::FIRST_TEXT + self.spans.len() as u64);
        self.text.push_str(text);
        self.spans.push((start as u32, self.text.len() as u32));
        Cell(f64::from_bits(Cell::NAN + payload))
    }
}

/// A comment, a WinCC marker or a repeated header. A line that has the table's width may be data starting with `#N/A`.
fn is_non_data_line(line: &[u8], fits: bool, dialect: &Dialect) -> bool {
    let is_marker = line.strip_prefix(b"\"").unwrap_or(line).starts_with(b"$RT_");
    is_marker
        || (!fits && line.starts_with(b"#"))
        || line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line) == dialect.header
}

/// Whether a line of the wrong width is a footer (a sentence, a ruled line or `Rows:,400`) and not a truncated row.
fn is_footer(line: &[u8], cells: usize, dialect: &Dialect) -> bool {
    let first = Cursor::new(line, dialect.separator).text();
    let line = line.strip_prefix(b"\"").unwrap_or(line).trim_ascii_start();
    let is_sentence_or_rule = line.contains(&b' ') || !line.iter().any(u8::is_ascii_alphanumeric);
    !line.first().is_some_and(u8::is_ascii_digit) && (first.ends_with(':') || (cells == 1 && is_sentence_or_rule))
}
