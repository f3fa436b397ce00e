//! The tokeniser for JSON messages.

use std::ops::Range;

use levee_shared::decimal::short_decimal;

/// A part of the text that a [`Scanner`] stores.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    Number(f64),
    Text(Span),
    Null,
    Object,
    Array,
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    /// What is left of the text.
    rest: &'a [u8],
    store: &'a mut String,
    /// Where the text ends in the store.
    end: usize,
}

impl<'a> Scanner<'a> {
    /// Appends the text to `store`. The unescaped form of each string that has escapes is appended later.
    pub fn new(text: &'a str, store: &'a mut String) -> Self {
        store.push_str(text);
        Self { text, rest: text.as_bytes(), end: store.len(), store }
    }

    /// The current offset in the store.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// Skips white space, and the NUL that C firmware leaves at the end, and returns the next byte.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        while let [..=b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    #[inline(always)]
    pub fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    /// Skips the same bytes as `earlier` has, if they come next.
    #[inline(always)]
    pub fn skip_same(&mut self, earlier: Span) -> Option<()> {
        self.rest = self.rest.strip_prefix(&self.store.as_bytes()[earlier.range()])?;
        Some(())
    }

    #[inline(always)]
    pub fn key(&mut self) -> Option<Span> {
        let key = self.string()?;
        self.skip(b':').then_some(key)
    }

    /// A string, a number (including `NaN` and `Infinity`), `true`, `false` or `null`.
    #[inline(always)]
    pub fn scalar(&mut self) -> Option<Content> {
        if let Some((number, length)) = short_decimal(self.rest, b'.') {
            self.rest = &self.rest[length..];
            return Some(Content::Number(number));
        }
        let (content, length) = match self.rest {
            [b'"', ..] => return self.string().map(Content::Text),
            [b't', b'r', b'u', b'e', ..] => (Content::Number(1.0), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Content::Number(0.0), 5),
            [b'n', b'u', b'l', b'l', ..] => (Content::Null, 4),
            rest => fast_float2::parse_partial(rest).map(|(number, length)| (Content::Number(number), length)).ok()?,
        };
        self.rest = &self.rest[length..];
        Some(content)
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Span> {
        let start = self.skip(b'"').then(|| self.position())?;
        let length = self.rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        if self.rest[length] == b'\\' {
            let quote = self.text.len() - self.rest.len() - 1;
            let (plain, length) = unescape(&self.text[quote..], self.store)?;
            self.rest = &self.rest[length - 1..];
            return Some(plain);
        }
        self.rest = &self.rest[length + 1..];
        Some(Span::new(start, start + length))
    }
}

/// Stores the string that `text` starts with. Returns where, and its length in `text`.
#[cold]
fn unescape(text: &str, store: &mut String) -> Option<(Span, usize)> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let start = store.len();
    store.push_str(&strings.next()?.ok()?);
    Some((Span::new(start, store.len()), strings.byte_offset()))
}
