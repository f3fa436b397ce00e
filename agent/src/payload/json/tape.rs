//! JSON parsed into one reused list of nodes.
//!
//! serde_json would refuse the bare `NaN` that plants send, and would allocate for every message.
//! A source sends the same form again and again, so a message is first read as the last one with new values.

use std::iter;

use levee_shared::Value;

use super::scanner::{Content, Scanner, Span};
use crate::payload::{MAX_NESTING, Refusal};

const NOT_JSON: Refusal = Refusal::Malformed("it is not JSON, or is cut short");
/// Values past this many are part of the form.
const MAX_BLANKS: usize = 1 << 15;

#[derive(Clone, Copy)]
struct Entry {
    key: Span,
    content: Content,
    /// The position of the first entry that is not inside this one.
    next: u32,
}

/// A place in the form where a value goes.
#[derive(Clone, Copy)]
struct Blank {
    /// All that stands between the blank before and this one.
    lead: Span,
    entry: u32,
}

/// What is left of the form after its last blank, and how much of the tape's text the form needs.
#[derive(Clone, Copy)]
struct FormEnd {
    tail: Span,
    length: usize,
}

#[derive(Default)]
pub(super) struct Tape {
    /// The message that gave the form, then the latest one that filled it in.
    text: String,
    entries: Vec<Entry>,
    blanks: Vec<Blank>,
    /// `None` until a message has been parsed to its end.
    form: Option<FormEnd>,
}

impl Tape {
    /// Parses a message of one value, or of several as in JSON Lines, and takes it as the form.
    pub fn parse(&mut self, text: &str) -> Result<(), Refusal> {
        self.form = None;
        self.text.clear();
        self.entries.clear();
        self.blanks.clear();
        let scanner = Scanner::new(text, &mut self.text);
        let mut parser = Parser { scanner, entries: &mut self.entries, blanks: &mut self.blanks, filled: 0 };
        while parser.scanner.peek().is_some() {
            parser.value(Span::default(), 0)?;
        }
        self.form = Some(FormEnd { tail: Span::new(parser.filled, text.len()), length: self.text.len() });
        Ok(())
    }

    /// Takes the values of a message that differs from the form in nothing else. Any other needs [`Self::parse`].
    pub fn refill(&mut self, text: &str) -> Option<()> {
        let FormEnd { tail, length } = self.form?;
        self.text.truncate(length);
        let (mut scanner, entries) = (Scanner::new(text, &mut self.text), &mut self.entries[..]);
        for blank in &self.blanks {
            scanner.skip_same(blank.lead)?;
            entries[blank.entry as usize].content = scanner.scalar()?;
        }
        scanner.skip_same(tail).filter(|()| scanner.is_done())
    }

    pub fn roots(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes(0, self.entries.len() as u32)
    }

    fn nodes(&self, mut position: u32, end: u32) -> impl Iterator<Item = Node<'_>> {
        iter::from_fn(move || {
            let entry = self.entries.get(position as usize).filter(|_| position < end)?;
            Some(Node { tape: self, entry, position: std::mem::replace(&mut position, entry.next) })
        })
    }

    fn slice(&self, span: Span) -> &str {
        &self.text[span.range()]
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
    /// The same in every message that fills in one form.
    #[inline]
    pub fn place(self) -> usize {
        self.position as usize
    }

    /// Empty outside an object.
    pub fn key(self) -> &'a str {
        self.tape.slice(self.entry.key)
    }

    /// `None` for an object or an array. Booleans are 0 and 1.
    #[inline]
    pub fn value(self) -> Option<Value<'a>> {
        match self.entry.content {
            Content::Number(number) => Some(Value::Number(number)),
            Content::Text(span) => Some(Value::Text(self.tape.slice(span))),
            Content::Null => Some(Value::Bad),
            Content::Object | Content::Array => None,
        }
    }

    #[inline]
    pub fn number(self) -> Option<f64> {
        if let Content::Number(number) = self.entry.content { Some(number) } else { None }
    }

    pub fn is_array(self) -> bool {
        matches!(self.entry.content, Content::Array)
    }

    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        self.tape.nodes(self.position + 1, self.entry.next)
    }

    pub fn child(self, key: &str) -> Option<Self> {
        self.children()
            .find(|child| child.entry.key.range().len() == key.len() && child.key().eq_ignore_ascii_case(key))
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    entries: &'a mut Vec<Entry>,
    blanks: &'a mut Vec<Blank>,
    /// Where the latest blank ends.
    filled: usize,
}

impl Parser<'_> {
    #[inline(always)]
    fn value(&mut self, key: Span, depth: usize) -> Result<(), Refusal> {
        match self.scanner.peek().ok_or(NOT_JSON)? {
            b'{' => return self.container(key, Content::Object, b'}', depth),
            b'[' => return self.container(key, Content::Array, b']', depth),
            _ if depth == 0 => return Err(Refusal::Malformed("it is not a JSON object")),
            _ => {}
        }
        let (entry, lead) = (self.entries.len() as u32, Span::new(self.filled, self.scanner.position()));
        self.entries.push(Entry { key, content: self.scanner.scalar().ok_or(NOT_JSON)?, next: entry + 1 });
        if self.blanks.len() < MAX_BLANKS {
            self.blanks.push(Blank { lead, entry });
            self.filled = self.scanner.position();
        }
        Ok(())
    }

    fn container(&mut self, key: Span, content: Content, closer: u8, depth: usize) -> Result<(), Refusal> {
        if depth == MAX_NESTING {
            return Err(Refusal::Limit("16 levels of nesting"));
        }
        let position = self.entries.len();
        self.entries.push(Entry { key, content, next: 0 });
        self.scanner.skip(if closer == b'}' { b'{' } else { b'[' });
        let mut has_more = self.scanner.peek() != Some(closer);
        while has_more {
            let key = if closer == b'}' { self.scanner.key().ok_or(NOT_JSON)? } else { Span::default() };
            self.value(key, depth + 1)?;
            has_more = self.scanner.skip(b',');
        }
        self.entries[position].next = self.entries.len() as u32;
        if self.scanner.skip(closer) { Ok(()) } else { Err(NOT_JSON) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn spell<'a>(nodes: &mut dyn Iterator<Item = Node<'a>>) -> String {
        nodes.map(|node| format!("{}={:?}({})", node.key(), node.value(), spell(&mut node.children()))).collect()
    }

    fn message() -> impl Strategy<Value = String> {
        const VALUES: &[&str] =
            &["1", "1", "-2.50", "1e3", "NaN", "null", "true", r#""é""#, r#""\n""#, " 7", "[1]", "1,\"z\":2", "", "1x"];
        (select(VALUES), select(VALUES), select(&["", "", "", "\n{}", "}"][..]))
            .prop_map(|(first, second, end)| format!(r#"{{"\u0061": {first},"b":{{"c":{second}}}}}{end}"#))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn filling_in_a_form_gives_what_parsing_does(messages in prop::collection::vec(message(), 20)) {
            let mut tape = Tape::default();
            for message in messages {
                let mut fresh = Tape::default();
                let expected = fresh.parse(&message).map(|()| spell(&mut fresh.roots()));
                let read = if tape.refill(&message).is_some() { Ok(()) } else { tape.parse(&message) };
                prop_assert_eq!(read.map(|()| spell(&mut tape.roots())), expected);
                prop_assert_eq!(tape.refill(&message).is_some(), read.is_ok());
            }
        }
    }
}
