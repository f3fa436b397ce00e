//! A model's input signals: their kinds and ranges, how values are encoded and shown, and lookup by name.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{CalendarTerm, Priority, Value, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Analog,
    /// Only ever 0 or 1.
    Switch,
    /// A few small whole numbers that stand for states, such as 1 and 2 for stopped and running.
    Status,
    /// A totaliser. Frames carry its increase since the frame before.
    Counter,
    /// One of [`Signal::states`]. Frames carry the state's position.
    Category,
    Calendar(CalendarTerm),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Operators set the signal, so nothing predicts it, and it may step or stay constant.
    SetPoint,
    /// It says whether the plant, or a part of it, is running.
    RunningFlag,
}

/// What the engineer has said of a signal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Annotation {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The priority of the alarms that this signal explains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
}

impl Annotation {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub name: String,
    pub kind: Kind,
    /// The range seen in training, as frames carry it.
    pub min: f32,
    pub max: f32,
    /// The range of every reading in training, where the history had readings between the ticks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_range: Option<[f32; 2]>,
    /// The step that values were rounded to; 0 where none shows.
    pub resolution: f32,
    /// The longest routine wait between readings, where that is more than one period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Duration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<String>,
    /// In a flow record, what it means when this field is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unset: Option<f32>,
    #[serde(default, skip_serializing_if = "Annotation::is_empty")]
    pub about: Annotation,
}

impl Signal {
    /// The code of a state that training never saw.
    pub const UNSEEN: f64 = -1.0;

    pub fn new(name: impl Into<String>, kind: Kind, min: f32, max: f32) -> Self {
        let (raw_range, hold, states, unset, about) = Default::default();
        Self { name: name.into(), kind, min, max, raw_range, resolution: 0.0, hold, states, unset, about }
    }

    /// Whether a source has to send this signal.
    pub fn is_measured(&self) -> bool {
        !matches!(self.kind, Kind::Calendar(_))
    }

    /// Whether its values are states, with nothing between them.
    pub fn is_discrete(&self) -> bool {
        matches!(self.kind, Kind::Switch | Kind::Status | Kind::Category)
    }

    /// Its name, and its description if it has one.
    pub fn title(&self) -> String {
        match self.about.description.as_str() {
            "" => self.name.clone(),
            description => format!("{} ({description})", self.name),
        }
    }

    /// A value as an operator would read it: a state as a state, and a measurement with its unit.
    pub fn spell(&self, value: f32) -> String {
        match self.kind {
            Kind::Category => {
                let state = self.states.get(value.round() as usize).filter(|_| value > -0.5);
                state.map_or("a state that training never saw", String::as_str).to_owned()
            }
            // A sensor that has only ever read 0 is classed as a switch, but may not be one.
            Kind::Switch if self.max == 0.0 => self.format_amount(value),
            Kind::Switch if value.abs() < 0.5 => "off".into(),
            Kind::Switch if (0.5..1.5).contains(&value) => "on".into(),
            _ => self.format_amount(value),
        }
    }

    /// A number of its units, to about four digits of its range.
    pub fn format_amount(&self, value: f32) -> String {
        let (decimals, space) = (self.decimals(), if self.about.unit.is_empty() { "" } else { " " });
        let number =
            if value.abs() < 1e9 { format!("{:.decimals$}", self.round(value)) } else { format!("{value:.3e}") };
        format!("{number}{space}{}", self.about.unit)
    }

    /// Rounds a value to the digits that are displayed.
    pub fn round(&self, value: f32) -> f32 {
        let scale = 10_f64.powi(self.decimals() as i32);
        ((f64::from(value) * scale).round() / scale) as f32 + 0.0
    }

    /// The width of the training range, and never 0.
    pub fn span(&self) -> f32 {
        if self.max > self.min { self.max - self.min } else { self.max.abs().max(1.0) }
    }

    fn decimals(&self) -> usize {
        let step = if self.is_discrete() { 1.0 } else { self.resolution.max(self.span() / 1e3) };
        (-step.log10() - 1e-3).ceil().clamp(0.0, 9.0) as usize
    }

    /// The number that stands for `value`; NaN if it is no good value of this signal.
    pub fn encode(&self, value: Value<'_>) -> f64 {
        match (value, self.kind) {
            (Value::Bad, _) => f64::NAN,
            (Value::Text(text), _) => self.encode_text(text.trim()),
            (Value::Number(number), Kind::Category) if !number.is_nan() => {
                self.code_of_number(number).unwrap_or(Self::UNSEEN)
            }
            (Value::Number(number), _) => number,
        }
    }

    fn encode_text(&self, text: &str) -> f64 {
        if words::is_unset(text) {
            return self.unset.map_or(f64::NAN, f64::from);
        }
        if self.kind != Kind::Category {
            return words::number(text).unwrap_or(f64::NAN);
        }
        self.state_code(|state| state == text)
            .or_else(|| self.state_code(|state| state.eq_ignore_ascii_case(text)))
            .or_else(|| self.state_code(|state| Some(state) == text.strip_prefix('\'')))
            .or_else(|| self.code_of_number(words::number(text)?))
            .unwrap_or(if words::is_status(text) { f64::NAN } else { Self::UNSEEN })
    }

    /// `1`, `1.0`, `T` and `true` are one state, however training saw it spelt. Two words for one number stay apart.
    fn code_of_number(&self, number: f64) -> Option<f64> {
        let means_it = |state: &str| words::number(state) == Some(number);
        let is_plain = || self.states.iter().filter(|state| means_it(state)).count() == 1;
        self.state_code(|state| state.parse() == Ok(number))
            .or_else(|| self.state_code(means_it).filter(|_| is_plain()))
    }

    fn state_code(&self, matches: impl Fn(&str) -> bool) -> Option<f64> {
        self.states.iter().position(|state| matches(state)).map(|code| code as f64)
    }
}

/// Finds signals by name: exactly if it can, and otherwise whatever the case.
#[derive(Clone, Debug, Default)]
pub struct SignalIndex {
    exact: HashMap<String, usize>,
    /// `None` where two signals differ only in case.
    lowercase: HashMap<String, Option<usize>>,
}

impl SignalIndex {
    pub fn new(signals: &[Signal]) -> Self {
        let mut index = Self::default();
        for (position, signal) in signals.iter().enumerate().filter(|(_, signal)| signal.is_measured()) {
            index.insert(&signal.name, position);
        }
        index
    }

    /// Adds a name, or another name, for the signal at `position`.
    pub fn insert(&mut self, name: &str, position: usize) {
        self.exact.insert(name.to_owned(), position);
        let entry = self.lowercase.entry(name.to_ascii_lowercase()).or_insert(Some(position));
        *entry = entry.filter(|&other| other == position);
    }

    /// Ignores the leading apostrophe that makes a name safe for spreadsheets.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.exact.get(name.strip_prefix('\'')?)).copied().or_else(|| {
            let mut lowercase = heapless::String::<256>::try_from(name).ok()?;
            lowercase.make_ascii_lowercase();
            *self.lowercase.get(lowercase.as_str())?
        })
    }
}

/// Up to three of `names` that `wanted` may have meant, likeliest first.
pub fn nearest_names<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let prefixed = name.ends_with(&wanted) || wanted.ends_with(&name);
        strsim::normalized_damerau_levenshtein(&wanted, &name) + f64::from(prefixed)
    };
    let mut ranked: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).collect();
    ranked.retain(|&(likeness, _)| likeness >= 0.5);
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(3).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_become_states_and_status_text_is_missing() {
        let valve = Signal::new("valve", Kind::Switch, 0.0, 1.0);
        assert_eq!(valve.encode(Value::Text(" Open")), 1.0);
        assert_eq!(valve.encode(Value::Text("0")), 0.0);
        assert!(valve.encode(Value::Text("I/O Timeout")).is_nan());

        let states = vec!["Auto".into(), "Hand".into()];
        let mode = Signal { states, ..Signal::new("mode", Kind::Category, 0.0, 1.0) };
        assert_eq!(mode.encode(Value::Text("hand")), 1.0);
        assert_eq!(mode.encode(Value::Text("Remote")), Signal::UNSEEN);
        assert!(mode.encode(Value::Text("Bad Input")).is_nan());
    }

    #[test]
    fn a_boolean_is_one_state_in_every_spelling() {
        for states in [["F", "T"], ["false", "true"], ["0", "1"], ["False", "True"]] {
            let flag = Signal { states: states.map(String::from).into(), ..Signal::new("", Kind::Category, 0.0, 1.0) };
            let spellings = [Value::Number(1.0), Value::Text("T"), Value::Text("true"), Value::Text("1.0")];
            assert_eq!(spellings.map(|value| flag.encode(value)), [1.0; 4], "{states:?}");
            assert_eq!([Value::Number(0.0), Value::Text("F")].map(|value| flag.encode(value)), [0.0; 2]);
        }
    }

    #[test]
    fn case_is_ignored_unless_it_tells_two_signals_apart() {
        let index = SignalIndex::new(&["L_T1", "Ph", "pH"].map(|name| Signal::new(name, Kind::Analog, 0.0, 1.0)));
        assert_eq!(["l_t1", "pH", "PH"].map(|name| index.find(name)), [Some(0), Some(2), None]);
    }

    #[test]
    fn a_prefixed_name_is_the_nearest() {
        assert_eq!(nearest_names("L_T1", ["flow", "L_T2", "Ch1.PLC1.L_T1"]), ["Ch1.PLC1.L_T1", "L_T2"]);
    }
}
