//! Decodes every JSON format with one walk over the message, guided by a [`Layout`].

mod layout;
mod scanner;
mod tape;

use std::fmt::Write;

pub use layout::Layout;
use levee_shared::{Time, Value};
use tape::{Node, Tape};

use super::quality::telegraf_status;
use super::{Decoder, MAX_NAME_BYTES, Message, Refusal, Sink, text_of};

/// In microseconds since 1970.
const START_OF_1602: i64 = -11_612_937_600_000_000;

pub(super) struct Json {
    layout: Layout,
    tape: Tape,
    source: String,
    name: String,
}

impl Json {
    pub fn new(layout: Layout) -> Self {
        Self { layout, tape: Tape::default(), source: String::new(), name: String::new() }
    }
}

impl Decoder for Json {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        let Self { layout, tape, source, name } = self;
        let text = text_of(message.payload)?;
        if tape.refill(text).is_none() {
            sink.clear_match_cache();
            tape.parse(text)?;
        }
        name.clear();
        let mut walk = Walk { layout, topic: message.topic, source, name, sink };
        for root in tape.roots() {
            let records = walk.layout.records.find(root).unwrap_or(root);
            if records.is_array() {
                records.children().try_for_each(|record| walk.record(root, record))?;
            } else {
                walk.record(root, records)?;
            }
        }
        Ok(())
    }
}

/// What a value inherits from the enclosing record or entry.
#[derive(Clone, Copy)]
struct Details {
    time: Option<Time>,
    is_good: bool,
    is_in_entry: bool,
}

struct Walk<'a> {
    layout: &'a Layout,
    topic: &'a str,
    source: &'a mut String,
    /// The keys that lead to the current node, joined by dots.
    name: &'a mut String,
    sink: &'a mut Sink,
}

impl Walk<'_> {
    fn record(&mut self, root: Node<'_>, record: Node<'_>) -> Result<(), Refusal> {
        let layout = self.layout;
        let values = layout.values.find(record).filter(|values| values.value().is_none());
        let values = values.ok_or(Refusal::Malformed("it has no values where this format keeps them"))?;
        let stamp = layout.time.find(record);
        let status = layout.status.find(record).and_then(|node| match node.value()? {
            Value::Text(text) => Some((node, telegraf_status(text)?)),
            _ => None,
        });
        let is_good = (values == record || layout.is_good(record)) && status.is_none_or(|(_, is_good)| is_good);
        let details = Details { time: read_time(stamp)?, is_good, is_in_entry: false };
        self.enter(root, record)?;
        let is_entry = values == record && layout.value.find(record).is_some() && layout.is_entry(record, false);
        if values == record && layout.header.find(record).is_some() && !is_entry {
            return Ok(());
        }
        if values.is_array() || is_entry {
            self.nested(values, details)?;
        } else {
            self.members(values, status.map(|(node, _)| node).or(stamp), details)?;
        }
        for error in layout.errors.find(record).into_iter().flat_map(Node::children) {
            self.sink.put(error.key(), Value::Bad, details.time);
        }
        Ok(())
    }

    fn enter(&mut self, root: Node<'_>, record: Node<'_>) -> Result<(), Refusal> {
        self.source.clear();
        let publisher = [record, root].into_iter().find_map(|node| self.layout.publisher.find(node));
        append(self.source, '/', publisher.and_then(Node::value))?;
        append(self.source, '/', Some(Value::Text(self.topic)))?;
        for node in self.layout.source.find_all(record).flat_map(|node| [node].into_iter().chain(node.children())) {
            append(self.source, '/', node.value())?;
        }
        self.sink.enter(self.source);
        Ok(())
    }

    fn members(&mut self, object: Node<'_>, except: Option<Node<'_>>, details: Details) -> Result<(), Refusal> {
        let is_flat = self.name.is_empty() && details.is_good;
        for member in object.children().filter(|&member| Some(member) != except) {
            // Fast path: a number whose name is cached, as is nearly every member of flat JSON.
            let is_put = member
                .number()
                .is_some_and(|number| is_flat && self.sink.put_cached(member.index(), number, details.time));
            if !is_put {
                self.member(member, is_flat, details)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn member(&mut self, member: Node<'_>, is_flat: bool, details: Details) -> Result<(), Refusal> {
        match member.value() {
            Some(value) if is_flat => {
                self.sink.put_and_cache(member.index(), member.key(), value, details.time);
                Ok(())
            }
            _ => self.under(Some(Value::Text(member.key())), |walk| walk.nested(member, details)),
        }
    }

    fn nested(&mut self, node: Node<'_>, details: Details) -> Result<(), Refusal> {
        if let Some(value) = node.value() {
            self.put(value, details);
            Ok(())
        } else if node.is_array() {
            node.children().zip(0..).try_for_each(|(item, position)| {
                let is_named = self.layout.name.find(item).is_some();
                let position = (!is_named).then_some(Value::Number(f64::from(position)));
                self.under(position, |walk| walk.nested(item, details))
            })
        } else if self.layout.is_entry(node, details.is_in_entry) {
            let name = self.layout.name.find_all(node).filter_map(Node::value).find(|&name| name != Value::Bad);
            self.under(name, |walk| walk.entry(node, details))
        } else {
            self.members(node, None, Details { is_in_entry: false, ..details })
        }
    }

    fn entry(&mut self, entry: Node<'_>, around: Details) -> Result<(), Refusal> {
        let mut stamps = self.layout.value_time.find_all(entry).map(|stamp| read_time(Some(stamp)));
        let time = stamps.find(|time| *time != Ok(None)).unwrap_or(Ok(None));
        // An entry with an unreadable time spoils only its own signal.
        let is_good = around.is_good && self.layout.is_good(entry) && time.is_ok();
        let details = Details { time: time.ok().flatten().or(around.time), is_good, is_in_entry: true };
        match self.layout.value.find(entry).filter(|&value| value != entry) {
            Some(value) => return self.nested(value, details),
            None => self.put(Value::Bad, details),
        }
        Ok(())
    }

    /// Runs `walk` with `part` appended to the name.
    fn under(
        &mut self,
        part: Option<Value<'_>>,
        walk: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let length = self.name.len();
        append(self.name, '.', part)?;
        walk(self)?;
        self.name.truncate(length);
        Ok(())
    }

    fn put(&mut self, value: Value<'_>, details: Details) {
        let value = if details.is_good { value } else { Value::Bad };
        match self.name.as_str() {
            "" => self.sink.put_topic(self.topic, value, details.time),
            name => self.sink.put(name, value, details.time),
        }
    }
}

fn append(name: &mut String, separator: char, part: Option<Value<'_>>) -> Result<(), Refusal> {
    let separator = (!name.is_empty()).then_some(separator);
    match part {
        Some(Value::Text(text)) => {
            name.extend(separator);
            name.push_str(text);
        }
        Some(Value::Number(number)) => {
            name.extend(separator);
            _ = write!(name, "{number}");
        }
        Some(Value::Bad) | None => {}
    }
    if name.len() > MAX_NAME_BYTES { Err(Refusal::Limit("512 bytes in a name")) } else { Ok(()) }
}

fn read_time(stamp: Option<Node<'_>>) -> Result<Option<Time>, Refusal> {
    let time = match stamp.map(Node::value) {
        None | Some(Some(Value::Bad)) => return Ok(None),
        Some(Some(Value::Number(count))) => Time::from_unix(count),
        Some(Some(Value::Text(text))) => text.parse().map_or_else(|_| text.parse().ok(), Time::from_unix),
        Some(None) => None,
    };
    // OPC UA sends the year 1, or 1601, to mean that there is no time.
    time.map(|time| Some(time).filter(|time| time.micros() > START_OF_1602))
        .ok_or(Refusal::Malformed("its time is neither RFC 3339 nor a Unix time"))
}
