//! Parses the engineer's rules into bounds on a sum of signals, by recursive descent.
//!
//! ```text
//! rule      = sum test [("while" | "when" | "if") signal test]
//! sum       = signal {("+" | "-") signal}
//! test      = ["is"] ["always" | "never" | "not"] (state | comparison (number | sum) | "between" number "and" number)
//! ```

use anyhow::{Context, Result, bail, ensure};
use levee_history::{Frames, Label, counted};
use levee_shared::{Kind, Signal, Value, words};

use super::unknown_signal;

/// Longest first, so that `<=` is not read as `<`. Each says whether it bounds from above, and whether strictly.
const COMPARISONS: [(&str, bool, bool); 12] = [
    ("<=", true, false),
    (">=", false, false),
    ("<", true, true),
    (">", false, true),
    ("at most", true, false),
    ("at least", false, false),
    ("below", true, true),
    ("under", true, true),
    ("less than", true, true),
    ("above", false, true),
    ("over", false, true),
    ("more than", false, true),
];

/// A sum of signals stays within bounds, always or while one signal is on one side of a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub text: String,
    /// Each signal and its sign. The first has +1, and is the check's target.
    pub terms: Vec<(usize, f32)>,
    /// Inclusive. Either may be infinite.
    pub bounds: [f32; 2],
    pub condition: Option<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Condition {
    pub signal: usize,
    pub threshold: f32,
    pub is_above: bool,
}

pub struct Breach {
    /// A line for training's summary.
    pub line: String,
    /// The share of the history's frames that break the rule.
    pub share: f64,
}

impl Constraint {
    pub fn limits(signal: usize, [min, max]: [Option<f32>; 2], signals: &[Signal]) -> Result<Self> {
        let bounds = [min.unwrap_or(f32::NEG_INFINITY), max.unwrap_or(f32::INFINITY)];
        ensure!(bounds[0] <= bounds[1], "min must be a number that is not above max");
        let Signal { name, about, .. } = &signals[signal];
        let limits = match (min, max) {
            (Some(min), Some(max)) => format!("between {min} and {max}"),
            (Some(min), None) => format!("at least {min}"),
            _ => format!("at most {}", bounds[1]),
        };
        let text = format!("{name} is {limits} {}", about.unit).trim_end().to_owned();
        Ok(Self { text, terms: vec![(signal, 1.0)], bounds, condition: None })
    }

    /// `None` unless the constraint is broken in a frame that is not labelled as an attack.
    pub fn breach(&self, frames: &Frames) -> Option<Breach> {
        let is_broken = |&frame: &usize| {
            let row = frames.row(frame);
            let sum: f32 = self.terms.iter().map(|&(signal, sign)| sign * row[signal]).sum();
            let applies = |&Condition { signal, threshold, is_above }: &Condition| {
                !row[signal].is_nan() && (row[signal] > threshold) == is_above
            };
            let is_outside = sum < self.bounds[0] || sum > self.bounds[1];
            frames.labels[frame] != Label::Attack && is_outside && self.condition.iter().all(applies)
        };
        let broken: Vec<_> = (0..frames.len()).filter(is_broken).collect();
        let (first, last) = (frames.times[*broken.first()?], frames.times[*broken.last()?]);
        let count = counted(broken.len(), "frame");
        let line =
            format!("The history breaks the rule \"{}\" in {count}, first at {first} and last at {last}.", self.text);
        Some(Breach { line, share: broken.len() as f64 / frames.len() as f64 })
    }
}

pub fn parse(text: &str, signals: &[Signal]) -> Result<Constraint> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut parser = Parser { rest: &text, signals };
    let (terms, bounds) = parser.claim()?;
    let condition = parser.take_any(&["while", "when", "if"]).then(|| parser.condition()).transpose()?;
    parser.take(".");
    ensure!(
        parser.rest.is_empty(),
        "cannot read {:?}; a rule has one claim and at most one condition, such as \"P1 is never on while L1 > 6\", \
         and no unit but the one that [signals] gives",
        parser.rest
    );
    Ok(Constraint { text: text.clone(), terms, bounds, condition })
}

type Terms = Vec<(usize, f32)>;

struct Parser<'a> {
    rest: &'a str,
    signals: &'a [Signal],
}

impl<'a> Parser<'a> {
    fn claim(&mut self) -> Result<(Terms, [f32; 2])> {
        let mut terms = self.sum()?;
        self.take("is");
        self.take("always");
        let is_negated = self.take_any(&["never", "not"]);
        let signal = &self.signals[terms[0].0];
        let bounds = if let Some(&(_, is_upper, is_strict)) = COMPARISONS.iter().find(|(word, ..)| self.take(word)) {
            let limit = if self.peek_signal().is_none() && self.is_number_ahead() {
                self.number(signal)?
            } else {
                terms.extend(self.sum()?.into_iter().map(|(signal, sign)| (signal, -sign)));
                0.0
            };
            match (is_upper != is_negated, is_strict != is_negated) {
                (true, is_strict) => [f32::NEG_INFINITY, if is_strict { limit.next_down() } else { limit }],
                (false, is_strict) => [if is_strict { limit.next_up() } else { limit }, f32::INFINITY],
            }
        } else if self.take("between") {
            ensure!(
                !is_negated,
                "a signal cannot be kept out of a range; write a rule for each side, with a condition"
            );
            let low = self.number(signal)?;
            ensure!(self.take("and"), "`between` needs `and` and a second number");
            let high = self.number(signal)?;
            [low.min(high), low.max(high)]
        } else {
            self.take_any(&["==", "="]);
            self.state(signal, is_negated)?
        };
        let repeats = |(at, term): (usize, &(usize, f32))| terms[..at].iter().any(|other| other.0 == term.0);
        ensure!(!terms.iter().enumerate().any(repeats), "a signal is named twice in one claim");
        Ok((terms, bounds))
    }

    fn condition(&mut self) -> Result<Condition> {
        let (terms, [low, high]) = self.claim()?;
        let [(signal, _)] = terms[..] else { bail!("a condition is about one signal") };
        match (low.is_finite(), high.is_finite()) {
            (true, false) => Ok(Condition { signal, threshold: low.next_down(), is_above: true }),
            (false, true) => Ok(Condition { signal, threshold: high, is_above: false }),
            _ => bail!("a condition says that its signal is above or below something, or on or off"),
        }
    }

    /// The bounds of a state such as `on`, `Auto` or `2`, or of all the others.
    fn state(&mut self, signal: &Signal, is_negated: bool) -> Result<[f32; 2]> {
        let (word, name) = (self.peek_word(), &signal.name);
        ensure!(!word.is_empty(), "{name} needs a test, such as `is on` or `< 6`");
        let is_on = words::digital_state(word).filter(|_| signal.kind != Kind::Category);
        let bounds = match (is_on, signal.kind) {
            // A status that is coded 1 and 2 is on at 2, and a flow is on above 5% of its maximum.
            (Some(is_on), kind) => {
                let on_threshold = match kind {
                    Kind::Switch => 0.5,
                    Kind::Status => signal.max - 0.5,
                    _ => signal.max.abs() / 20.0,
                };
                if is_on { [on_threshold.next_up(), f32::INFINITY] } else { [f32::NEG_INFINITY, on_threshold] }
            }
            (None, _) => {
                let code = signal.encode(Value::Text(word)) as f32;
                let is_state = signal.is_discrete() && code >= 0.0;
                ensure!(is_state, "{word:?} is neither a state of {name} nor a comparison");
                let is_binary = signal.kind == Kind::Switch;
                let (lowest, highest) = if is_binary { (0.0, 1.0) } else { (signal.min, signal.max) };
                let low = if code <= lowest && code < highest { f32::NEG_INFINITY } else { code - 0.5 };
                [low, if code >= highest && low.is_finite() { f32::INFINITY } else { code + 0.5 }]
            }
        };
        self.take(word);
        match bounds {
            _ if !is_negated => Ok(bounds),
            [f32::NEG_INFINITY, high] => Ok([high.next_up(), f32::INFINITY]),
            [low, f32::INFINITY] => Ok([f32::NEG_INFINITY, low.next_down()]),
            _ => bail!("{word:?} lies between other states of {name}, so a rule can demand it but not forbid it"),
        }
    }

    fn sum(&mut self) -> Result<Terms> {
        let mut terms = vec![(self.signal()?, 1.0)];
        while let Some((_, sign)) = [("+", 1.0), ("-", -1.0)].into_iter().find(|(word, _)| self.take(word)) {
            terms.push((self.signal()?, sign));
        }
        Ok(terms)
    }

    fn signal(&mut self) -> Result<usize> {
        let signal = self.peek_signal().with_context(|| unknown_signal(self.peek_word(), self.signals))?;
        self.take(&self.signals[signal].name);
        Ok(signal)
    }

    /// The signal whose name comes next. The longest match wins, since a name may hold spaces or signs.
    fn peek_signal(&self) -> Option<usize> {
        let ahead = self.signals.iter().enumerate().filter(|(_, signal)| self.after(&signal.name).is_some());
        ahead.max_by_key(|(_, signal)| (signal.name.len(), self.rest.starts_with(&signal.name))).map(|(index, _)| index)
    }

    /// A number, optionally followed by the signal's unit.
    fn number(&mut self, signal: &Signal) -> Result<f32> {
        let parsed = fast_float2::parse_partial::<f32, _>(self.rest).ok().filter(|(number, _)| number.is_finite());
        let (number, length) = parsed.with_context(|| format!("{:?} is not a number", self.peek_word()))?;
        self.rest = self.rest[length..].trim_start();
        self.take(&signal.about.unit);
        Ok(number)
    }

    fn is_number_ahead(&self) -> bool {
        self.rest.trim_start_matches(['-', '+', '.']).starts_with(|first: char| first.is_ascii_digit())
    }

    fn peek_word(&self) -> &'a str {
        self.rest.split([' ', '<', '>', '=']).next().unwrap_or_default().trim_end_matches('.')
    }

    /// What follows `word`, if that comes next and is not the start of a longer one.
    fn after(&self, word: &str) -> Option<&'a str> {
        let (start, rest) = self.rest.split_at_checked(word.len())?;
        let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
        let is_whole = !(word.ends_with(is_letter) && rest.starts_with(is_letter));
        (!word.is_empty() && start.eq_ignore_ascii_case(word) && is_whole).then(|| rest.trim_start())
    }

    fn take(&mut self, word: &str) -> bool {
        self.after(word).map(|rest| self.rest = rest).is_some()
    }

    fn take_any(&mut self, words: &[&str]) -> bool {
        words.iter().any(|word| self.take(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let mode = Signal {
            states: ["Auto", "Hand", "Off"].map(String::from).into(),
            ..Signal::new("mode", Kind::Category, 0.0, 2.0)
        };
        let analog = |name| Signal::new(name, Kind::Analog, 0.0, 10.0);
        let signals = [Signal::new("S_PU3", Kind::Switch, 0.0, 1.0), analog("L_T3"), analog("tank level-2"), mode];
        let Constraint { terms, bounds: [low, high], condition, .. } =
            parse(text, &signals).map_err(|error| error.to_string())?;
        let condition = condition
            .map(|it| format!(" if {} {} {:.1}", it.signal, if it.is_above { ">" } else { "<" }, it.threshold));
        Ok(format!("{terms:?} in {low:.1}..{high:.1}{}", condition.unwrap_or_default()))
    }

    #[test]
    fn rules_read_as_an_engineer_means_them() {
        for (text, expected) in [
            ("S_PU3 is never on while L_T3 > 6", "[(0, 1.0)] in -inf..0.5 if 1 > 6.0"),
            ("s_pu3 is always ON when l_t3 is below 1.5.", "[(0, 1.0)] in 0.5..inf if 1 < 1.5"),
            ("L_T3<=6", "[(1, 1.0)] in -inf..6.0"),
            ("L_T3 > 0 if S_PU3 is not off", "[(1, 1.0)] in 0.0..inf if 0 > 0.5"),
            ("L_T3 is never above tank level-2", "[(1, 1.0), (2, -1.0)] in -inf..0.0"),
            (
                "L_T3 + tank level-2 is between -1 and 9 while mode is Auto",
                "[(1, 1.0), (2, 1.0)] in -1.0..9.0 if 3 < 0.5",
            ),
            ("mode is Hand while S_PU3 = 1", "[(3, 1.0)] in 0.5..1.5 if 0 > 0.5"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_read_says_why() {
        for (text, phrase) in [
            ("PU3 is never on", "nearest: S_PU3"),
            ("L_T3 < L_T4", "nearest: L_T3"),
            ("L_T3", "needs a test"),
            ("L_T3 < 6,5", "cannot read \",5\""),
            ("S_PU3 is on while L_T3 > 1 and mode is Auto", "at most one condition"),
            ("mode is Remote", "neither a state"),
            ("mode is never Hand", "not forbid"),
            ("", "no signal"),
        ] {
            assert!(read(text).unwrap_err().contains(phrase), "{text}: {:?}", read(text));
        }
    }
}
