//! JSON parsed into one reused list of nodes.
//!
//! serde_json would refuse the bare `NaN` that plants send, and would allocate for every message.

use std::iter;

use levee_shared::Value;

use crate::payload::{DEEPEST_NESTING, Refusal};

const NOT_JSON: Refusal = Refusal::Malformed("it is not JSON, or is cut short");

#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
}

#[derive(Clone, Copy)]
enum Content {
    Number(f64),
    Text(Span),
    Null,
    Object,
    Array,
}

#[derive(Clone, Copy)]
struct Entry {
    key: Span,
    content: Content,
    /// The position of the first entry that is not inside this one.
    next: u32,
}

#[derive(Default)]
pub(super) struct Tape {
    /// The message, then the plain form of each of its strings that has escapes.
    text: String,
    entries: Vec<Entry>,
}

impl Tape {
    /// Parses a message of one value, or of several as in JSON Lines, and returns those.
    pub fn parse(&mut self, text: &str) -> Result<impl Iterator<Item = Node<'_>>, Refusal> {
        text.clone_into(&mut self.text);
        self.entries.clear();
        let mut parser = Parser { text, at: 0, tape: self };
        while parser.peek().is_some() {
            parser.value(Span::default(), 0)?;
        }
        Ok(self.nodes(0, self.entries.len() as u32))
    }

    fn nodes(&self, mut position: u32, end: u32) -> impl Iterator<Item = Node<'_>> {
        iter::from_fn(move || {
            let entry = self.entries.get(position as usize).filter(|_| position < end)?;
            Some(Node { tape: self, entry, position: std::mem::replace(&mut position, entry.next) })
        })
    }

    fn slice(&self, span: Span) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    tape: &'a Tape,
    entry: &'a Entry,
    position: u32,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

impl<'a> Node<'a> {
    /// Empty outside an object.
    pub fn key(self) -> &'a str {
        self.tape.slice(self.entry.key)
    }

    /// `None` for an object or an array. Booleans are 0 and 1.
    pub fn value(self) -> Option<Value<'a>> {
        match self.entry.content {
            Content::Number(number) => Some(Value::Number(number)),
            Content::Text(span) => Some(Value::Text(self.tape.slice(span))),
            Content::Null => Some(Value::Bad),
            Content::Object | Content::Array => None,
        }
    }

    pub fn is_array(self) -> bool {
        matches!(self.entry.content, Content::Array)
    }

    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        self.tape.nodes(self.position + 1, self.entry.next)
    }

    pub fn child(self, key: &str) -> Option<Self> {
        self.children().find(|child| {
            let Span { start, end } = child.entry.key;
            (end - start) as usize == key.len() && child.key().eq_ignore_ascii_case(key)
        })
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    tape: &'a mut Tape,
}

impl Parser<'_> {
    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space, or the NUL that C firmware leaves at the end.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                ..=b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    fn value(&mut self, key: Span, depth: usize) -> Result<(), Refusal> {
        let content = match self.peek().ok_or(NOT_JSON)? {
            b'{' => return self.container(key, Content::Object, b'}', depth),
            b'[' => return self.container(key, Content::Array, b']', depth),
            _ if depth == 0 => return Err(Refusal::Malformed("it is not a JSON object")),
            b'"' => Content::Text(self.string().ok_or(NOT_JSON)?),
            _ => self.literal().ok_or(NOT_JSON)?,
        };
        let next = self.tape.entries.len() as u32 + 1;
        self.tape.entries.push(Entry { key, content, next });
        Ok(())
    }

    fn container(&mut self, key: Span, content: Content, closer: u8, depth: usize) -> Result<(), Refusal> {
        if depth == DEEPEST_NESTING {
            return Err(Refusal::Limit("16 levels of nesting"));
        }
        let position = self.tape.entries.len();
        self.tape.entries.push(Entry { key, content, next: 0 });
        self.at += 1;
        let mut has_more = self.peek() != Some(closer);
        while has_more {
            let key = if closer == b'}' { self.key().ok_or(NOT_JSON)? } else { Span::default() };
            self.value(key, depth + 1)?;
            has_more = self.skip(b',');
        }
        self.tape.entries[position].next = self.tape.entries.len() as u32;
        if self.skip(closer) { Ok(()) } else { Err(NOT_JSON) }
    }

    #[inline(always)]
    fn key(&mut self) -> Option<Span> {
        let key = self.string()?;
        self.skip(b':').then_some(key)
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Span> {
        let start = self.skip(b'"').then_some(self.at)?;
        let length = self.rest().iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        if self.rest()[length] == b'\\' {
            return self.escaped_string();
        }
        self.at += length + 1;
        Some(Span { start: start as u32, end: (start + length) as u32 })
    }

    #[cold]
    fn escaped_string(&mut self) -> Option<Span> {
        let mut strings = serde_json::Deserializer::from_str(&self.text[self.at - 1..]).into_iter::<String>();
        let start = self.tape.text.len() as u32;
        self.tape.text.push_str(&strings.next()?.ok()?);
        self.at += strings.byte_offset() - 1;
        Some(Span { start, end: self.tape.text.len() as u32 })
    }

    /// A number, `NaN` and `Infinity` included, or one of JSON's three words.
    #[inline(always)]
    fn literal(&mut self) -> Option<Content> {
        let (content, length) = match self.rest() {
            [b't', b'r', b'u', b'e', ..] => (Content::Number(1.0), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Content::Number(0.0), 5),
            [b'n', b'u', b'l', b'l', ..] => (Content::Null, 4),
            rest => {
                let (number, length) = short_decimal(rest).or_else(|| fast_float2::parse_partial(rest).ok())?;
                (Content::Number(number), length)
            }
        };
        self.at += length;
        Some(content)
    }
}

/// The usual number, and its length. Up to 15 digits and their power of ten are exact, so one division rounds right.
#[inline(always)]
fn short_decimal(bytes: &[u8]) -> Option<(f64, usize)> {
    const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let (mut digits, mut point) = (0_i64, None);
    for (at, &byte) in bytes.iter().take(POWERS.len() + 1).enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if at > 0 && point.is_none() => point = Some(at + 1),
            b',' | b'}' if at > 0 => return Some((digits as f64 / POWERS[at - point.unwrap_or(at)], at)),
            _ => break,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_decimal_is_what_the_standard_library_reads() {
        for (seed, decimals) in (0..50_000_u64).zip((0..14).cycle()) {
            let digits = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) % 10_u64.pow(14);
            let text = format!("{:.decimals$}", digits as f64 / 10_f64.powi(decimals as i32));
            assert_eq!(short_decimal(format!("{text},").as_bytes()), Some((text.parse().unwrap(), text.len())));
        }
    }
}
