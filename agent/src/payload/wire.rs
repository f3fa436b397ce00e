//! The postcard format of [`levee_shared::wire`].

use levee_shared::{Time, Value, wire};

use super::{Decoder, Message, Refusal, Sink};

pub(super) struct Wire;

impl Decoder for Wire {
    fn decode(&mut self, message: Message<'_>, sink: &mut Sink) -> Result<(), Refusal> {
        let decoded: wire::Message<'_> = wire::Message::decode(message.payload)?;
        let time = decoded.time.map(Time::from_micros);
        sink.enter(message.topic);
        for sample in &decoded.samples {
            sink.put(sample.signal, sample.value.map_or(Value::Bad, Value::Number), time);
        }
        Ok(())
    }
}
