//! JSON parsed into one reused list of nodes.
//!
//! serde_json would refuse the bare `NaN` that plants send, and would allocate for every message.
//! A source repeats one structure, so the last parsed message is kept as a template with a slot for each scalar.
//! A new message is first matched against the template, and is parsed in full only if that fails.

use std::iter;

use levee_shared::Value;

use super::scanner::{Content, Scanner, Span};
use crate::payload::{MAX_NESTING, Refusal};

const NOT_JSON: Refusal = Refusal::Malformed("it is not JSON, or is cut short");
/// Further values become fixed text of the template.
const MAX_SLOTS: usize = 1 << 15;

#[derive(Clone, Copy)]
struct Entry {
    key: Span,
    content: Content,
    /// The position of the first entry that is not inside this one.
    next: u32,
}

/// A position in the template where a scalar goes.
#[derive(Clone, Copy)]
struct Slot {
    /// The fixed text between the previous slot and this one.
    lead: Span,
    entry: u32,
}

/// The template's text after its last slot, and the length of the tape's text that belongs to the template.
#[derive(Clone, Copy)]
struct TemplateEnd {
    tail: Span,
    length: usize,
}

#[derive(Default)]
pub(super) struct Tape {
    /// The template's message, followed by the latest message that matched it.
    text: String,
    entries: Vec<Entry>,
    slots: Vec<Slot>,
    /// `None` until a message has been parsed to its end.
    template: Option<TemplateEnd>,
}

impl Tape {
    /// Parses a message of one value, or of several as in JSON Lines, and makes it the template.
    pub fn parse(&mut self, text: &str) -> Result<(), Refusal> {
        self.template = None;
        self.text.clear();
        self.entries.clear();
        self.slots.clear();
        let scanner = Scanner::new(text, &mut self.text);
        let mut parser = Parser { scanner, entries: &mut self.entries, slots: &mut self.slots, filled: 0 };
        while parser.scanner.peek().is_some() {
            parser.value(Span::default(), 0)?;
        }
        self.template = Some(TemplateEnd { tail: Span::new(parser.filled, text.len()), length: self.text.len() });
        Ok(())
    }

    /// Reads a message that differs from the template only in its values. Any other message needs [`Self::parse`].
    pub fn refill(&mut self, text: &str) -> Option<()> {
        let TemplateEnd { tail, length } = self.template?;
        self.text.truncate(length);
        let (mut scanner, entries) = (Scanner::new(text, &mut self.text), &mut self.entries[..]);
        for slot in &self.slots {
            scanner.skip_same(slot.lead)?;
            entries[slot.entry as usize].content = scanner.scalar()?;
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
    /// The same in every message that matches one template.
    #[inline]
    pub fn index(self) -> usize {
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
    slots: &'a mut Vec<Slot>,
    /// Where the latest slot ends.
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
        if self.slots.len() < MAX_SLOTS {
            self.slots.push(Slot { lead, entry });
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
        fn filling_in_a_template_gives_what_parsing_does(messages in prop::collection::vec(message(), 20)) {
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
