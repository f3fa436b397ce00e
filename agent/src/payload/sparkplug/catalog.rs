//! Keeps the aliases and types that a Sparkplug birth declares, and uses them to read later metrics.

use foldhash::HashMap;
use levee_shared::{Time, Value};

use super::proto::{self, Datum, Metric, datatype};
use crate::payload::{MAX_NAME_BYTES, MAX_NESTING, Refusal, Sink};

/// Integers below this mean the same in every type.
const SAME_IN_EVERY_TYPE: u64 = 128;

#[derive(Debug, Default)]
pub(super) struct Catalog {
    names: HashMap<u64, String>,
    /// Only for integers, since other values carry their own type.
    types: HashMap<String, u32>,
}

/// How the metrics of one message are stamped.
#[derive(Clone, Copy)]
pub(super) struct Stamping {
    pub sent: Option<Time>,
    /// A birth's values are valid at the time it is sent, however long ago each one changed.
    pub is_birth: bool,
}

impl Catalog {
    pub fn of_birth(metrics: &[Metric]) -> Result<Self, Refusal> {
        let mut catalog = Self::default();
        catalog.declare(metrics, "", 0)?;
        Ok(catalog)
    }

    pub fn size(&self) -> usize {
        self.names.len() + self.types.len()
    }

    fn declare(&mut self, metrics: &[Metric], parent: &str, depth: usize) -> Result<(), Refusal> {
        for metric in metrics {
            let Some(name) = metric.name.as_deref() else { continue };
            let name = member_name(parent, name, depth)?;
            match (&metric.value, metric.datatype) {
                (Some(Datum::Template(template)), _) if template.is_definition => continue,
                (Some(Datum::Template(template)), _) => self.declare(&template.metrics, &name, depth + 1)?,
                (_, Some(code @ (1..=8 | datatype::DATE_TIME))) => _ = self.types.insert(name.clone(), code),
                _ => {}
            }
            self.names.extend(metric.alias.map(|alias| (alias, name)));
        }
        Ok(())
    }

    /// Puts every live value that can be read, and returns whether that was all of them.
    pub fn read(&self, metrics: &[Metric], stamping: Stamping, sink: &mut Sink) -> Result<bool, Refusal> {
        self.read_members(metrics, ("", 0), true, stamping, sink)
    }

    fn read_members(
        &self,
        metrics: &[Metric],
        (parent, depth): (&str, usize),
        is_good: bool,
        stamping: Stamping,
        sink: &mut Sink,
    ) -> Result<bool, Refusal> {
        let mut is_complete = true;
        for metric in metrics.iter().filter(|metric| !metric.is_historical) {
            let name = match (metric.name.as_deref(), metric.alias.and_then(|alias| self.names.get(&alias))) {
                (None | Some(""), Some(name)) => name,
                (None | Some(""), None) => {
                    is_complete = false;
                    continue;
                }
                (Some(name), _) => &member_name(parent, name, depth)?,
            };
            let own_time = proto::time(metric.timestamp);
            let time = if stamping.is_birth { stamping.sent.or(own_time) } else { own_time.or(stamping.sent) };
            let is_good = is_good && metric.is_good();
            match &metric.value {
                Some(Datum::Template(template)) if template.is_definition => {}
                Some(Datum::Template(template)) => {
                    let stamping = Stamping { sent: time, ..stamping };
                    is_complete &= self.read_members(&template.metrics, (name, depth + 1), is_good, stamping, sink)?;
                }
                _ if name == super::BIRTH_NUMBER || name.starts_with("Node Control/") => {}
                _ if !is_good => sink.put(name, Value::Bad, time),
                _ => {
                    let value = self.value(name, metric);
                    is_complete &= value.is_some();
                    sink.put(name, value.unwrap_or(Value::Bad), time);
                }
            }
        }
        Ok(is_complete)
    }

    /// `None` for an integer whose sign depends on a type that is not known.
    fn value<'a>(&self, name: &str, metric: &'a Metric) -> Option<Value<'a>> {
        Some(match &metric.value {
            Some(Datum::Float(number)) => Value::Number((*number).into()),
            Some(Datum::Double(number)) => Value::Number(*number),
            Some(Datum::Boolean(state)) => Value::Number((*state).into()),
            Some(Datum::Text(text)) => Value::Text(text),
            Some(Datum::Int(_) | Datum::Long(_)) => {
                let declared = metric.datatype.filter(|&code| code != 0).or_else(|| self.types.get(name).copied());
                Value::Number(integer(metric.bits()?, declared)?)
            }
            Some(Datum::Template(_)) | None => Value::Bad,
        })
    }
}

/// Signed integers are sent in unsigned fields, with or without sign extension.
fn integer(bits: u64, declared: Option<u32>) -> Option<f64> {
    Some(match declared {
        Some(datatype::INT8) => (bits as i8).into(),
        Some(datatype::INT16) => (bits as i16).into(),
        Some(datatype::INT32) => (bits as i32).into(),
        Some(datatype::INT64) => bits as i64 as f64,
        None if bits >= SAME_IN_EVERY_TYPE => return None,
        _ => bits as f64,
    })
}

fn member_name(parent: &str, name: &str, depth: usize) -> Result<String, Refusal> {
    if depth == MAX_NESTING {
        Err(Refusal::Limit("16 levels of nesting"))
    } else if parent.len() + name.len() > MAX_NAME_BYTES {
        Err(Refusal::Limit("512 bytes in a name"))
    } else {
        Ok(if parent.is_empty() { name.to_owned() } else { format!("{parent}/{name}") })
    }
}
