//! InfluxDB line protocol: `measurement,tag=value field=1.5,other=2i 1767225600000000000`.

use std::borrow::Cow;

use levee_shared::{Time, Value};

use super::quality::telegraf_status;
use super::{Decoder, Message, Refusal, Sink, text_of};

const NOT_A_LINE: Refusal = Refusal::Malformed("a line is not `measurement field=value [time]`");

#[derive(Default)]
pub(super) struct Influx {
    /// The topic, the measurement and the tags' values.
    source: String,
}

impl Decoder for Influx {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        let mut rest = text_of(message.payload)?.trim_start();
        while !rest.is_empty() {
            if rest.starts_with('#') {
                take_until(&mut rest, b"\n");
            } else {
                self.read_series(message.topic, &mut rest, sink)?;
                read_fields(&mut rest, sink)?;
            }
            rest = rest.trim_start();
        }
        Ok(())
    }
}

impl Influx {
    fn read_series(&mut self, topic: &str, rest: &mut &str, sink: &mut Sink) -> Result<(), Refusal> {
        topic.clone_into(&mut self.source);
        loop {
            let (word, end) = take_until(rest, b",= \n");
            match end {
                Some(b'=') => continue,
                Some(b',' | b' ') => self.source.extend(["/", &*unescape(word)]),
                _ => return Err(NOT_A_LINE),
            }
            if end == Some(b' ') {
                sink.enter(&self.source);
                return Ok(());
            }
        }
    }
}

fn read_fields(rest: &mut &str, sink: &mut Sink) -> Result<(), Refusal> {
    let (first, mut is_good) = (sink.count(), true);
    let end = loop {
        let (name, Some(b'=')) = take_until(rest, b",= \n") else { return Err(NOT_A_LINE) };
        let quoted = take_quoted(rest)?;
        let (word, end) = take_until(rest, b", \n");
        match quoted.as_deref().filter(|_| name.eq_ignore_ascii_case("Quality")).and_then(telegraf_status) {
            Some(status) => is_good = status,
            None => sink.put(&unescape(name), quoted.as_deref().map_or_else(|| unquoted(word), Value::Text), None),
        }
        if end != Some(b',') {
            break end;
        }
    };
    if !is_good {
        sink.mark_bad_from(first);
    }
    let stamp = if end == Some(b' ') { take_until(rest, b"\n").0.trim() } else { "" };
    if !stamp.is_empty() {
        let time = stamp.parse().ok().and_then(Time::from_unix);
        sink.stamp_from(first, time.ok_or(Refusal::Malformed("a line's time is not a number"))?);
    }
    Ok(())
}

/// A float, an integer such as `1i` or `1u`, or a boolean.
fn unquoted(word: &str) -> Value<'_> {
    let digits = word.trim_end().trim_end_matches(['i', 'u']);
    fast_float2::parse(digits).map_or(Value::Text(word), Value::Number)
}

fn take_quoted<'a>(rest: &mut &'a str) -> Result<Option<Cow<'a, str>>, Refusal> {
    let Some(opened) = rest.strip_prefix('"') else { return Ok(None) };
    *rest = opened;
    let (text, end) = take_until(rest, b"\"");
    end.map(|_| Some(unescape(text))).ok_or(Refusal::Malformed("a string is not closed"))
}

/// Takes the text before the first of `ends` that is not escaped, and that end.
fn take_until<'a>(rest: &mut &'a str, ends: &[u8]) -> (&'a str, Option<u8>) {
    let (text, mut is_escaped) = (*rest, false);
    for (at, byte) in text.bytes().enumerate() {
        if !is_escaped && ends.contains(&byte) {
            *rest = &text[at + 1..];
            return (&text[..at], Some(byte));
        }
        is_escaped = !is_escaped && byte == b'\\';
    }
    (std::mem::take(rest), None)
}

fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut plain, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        plain.push(letters.next_if(|next| letter == '\\' && ",= \"\\".contains(*next)).unwrap_or(letter));
    }
    plain.into()
}
