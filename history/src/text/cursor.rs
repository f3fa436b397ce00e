//! A cursor over the cells of delimited text. Numbers are parsed in place, which accounts for most of the speed.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;
use memchr::{memchr, memchr_iter, memchr3};

use super::{number, swar};
use crate::DecimalMark;

/// As a separator, any run of spaces and tabs.
pub const WHITESPACE: u8 = b' ';

pub struct Cursor<'a> {
    rest: &'a [u8],
    separator: u8,
    /// How many lines have ended.
    pub lines: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], separator: u8) -> Self {
        Self { rest: bytes, separator, lines: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Takes the cell if it is a plainly written number.
    #[inline]
    pub fn number(&mut self, mark: DecimalMark) -> Option<f64> {
        self.skip_blanks();
        let (number, length) = number::at_start(self.rest, mark)?;
        let rest = &self.rest[length..];
        self.is_cell_end(rest).then(|| {
            self.rest = rest;
            number
        })
    }

    /// Fills `cells` with consecutive short numbers, each followed by the separator, and returns their count.
    #[inline(never)]
    pub fn short_numbers(&mut self, mark: DecimalMark, cells: &mut [impl From<f64>]) -> usize {
        let (mut rest, mark, separator) = (self.rest, mark.symbol() as u8, self.separator);
        let mut count = 0;
        while let (Some(cell), Some(&bytes)) = (cells.get_mut(count), rest.first_chunk())
            && let Some((number, length)) = swar::decimal(bytes, mark, separator)
        {
            (*cell, rest, count) = (number.into(), &rest[length + 1..], count + 1);
        }
        self.rest = rest;
        count
    }

    /// Takes the cell, without its quotes and the blanks around it.
    pub fn text(&mut self) -> Cow<'a, str> {
        self.skip_blanks();
        if let Some(inside) = self.quoted() {
            self.lines += memchr_iter(b'\n', inside).count() as u64;
            let text = decode(inside.trim_ascii());
            return if text.contains('"') { text.replace("\"\"", "\"").into() } else { text };
        }
        let length = match self.separator {
            WHITESPACE => self.rest.iter().position(|&byte| self.ends_cell(byte)),
            separator => memchr3(separator, b'\n', b'\r', self.rest),
        };
        let cell;
        (cell, self.rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        decode(cell.trim_ascii_end())
    }

    /// Steps past the end of a cell, and says whether its row has another.
    #[inline]
    pub fn advance(&mut self) -> bool {
        if self.separator == WHITESPACE {
            self.skip_blanks();
        }
        match self.rest {
            [byte, rest @ ..] if *byte == self.separator => {
                self.rest = rest;
                true
            }
            [b'\r', b'\n', rest @ ..] | [b'\r' | b'\n', rest @ ..] => {
                (self.rest, self.lines) = (rest, self.lines + 1);
                false
            }
            rest => !rest.is_empty(),
        }
    }

    pub fn is_at_row_end(&self) -> bool {
        matches!(self.rest, [] | [b'\r' | b'\n', ..])
    }

    /// Steps to the next row, unless a quote on the way may hide a line end.
    pub fn skip_row(&mut self) -> bool {
        let rest = &self.rest[memchr3(b'\n', b'\r', b'"', self.rest).unwrap_or(self.rest.len())..];
        let is_plain = !rest.starts_with(b"\"");
        if is_plain {
            self.rest = rest;
            self.advance();
        }
        is_plain
    }

    fn quoted(&mut self) -> Option<&'a [u8]> {
        let body = self.rest.strip_prefix(b"\"")?;
        let mut end = memchr(b'"', body)?;
        while body.get(end + 1) == Some(&b'"') {
            end += 2 + memchr(b'"', &body[end + 2..])?;
        }
        let padding = body[end + 1..].iter().take_while(|&&byte| byte == b' ' && byte != self.separator).count();
        let rest = &body[end + 1 + padding..];
        self.is_cell_end(rest).then(|| {
            self.rest = rest;
            &body[..end]
        })
    }

    #[inline]
    fn skip_blanks(&mut self) {
        while let [byte @ (b' ' | b'\t'), rest @ ..] = self.rest
            && (*byte == b' ' || self.separator != b'\t')
        {
            self.rest = rest;
        }
    }

    #[inline]
    fn is_cell_end(&self, rest: &[u8]) -> bool {
        rest.first().is_none_or(|&byte| self.ends_cell(byte))
    }

    #[inline]
    fn ends_cell(&self, byte: u8) -> bool {
        byte == self.separator || byte == b'\n' || byte == b'\r' || (byte == b'\t' && self.separator == WHITESPACE)
    }
}

/// Quotes the text if a cell of a file with this separator needs it.
pub fn as_cell(text: &str, separator: u8) -> Cow<'_, str> {
    let needs_quotes = text.contains([char::from(separator), '"', '\n', '\r']);
    if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")).into() } else { text.into() }
}

/// Falls back on Windows-1252, which WinCC and Excel write without declaring it.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::from)
}
