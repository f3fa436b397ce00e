//! The `bare` format: one topic for each signal, with only the value as its payload.

use levee_shared::Value;

use super::{Decoder, Message, Refusal, Sink, text_of};

pub(super) struct Bare;

impl Decoder for Bare {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        let text = text_of(message.payload)?.trim();
        if text.starts_with(['{', '[']) || text.contains(['=', '\n']) {
            return Err(Refusal::Malformed("it holds more than one value"));
        }
        // An empty payload withdraws the value.
        let value = if text.is_empty() { Value::Bad } else { Value::Text(text.trim_matches('"')) };
        sink.put_topic(message.topic, value, None);
        Ok(())
    }
}
