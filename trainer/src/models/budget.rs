//! The false-alarm budget: the rate of false alarms that operators accept.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

const DAY: f64 = 86_400.0;
pub const MONTH: Duration = Duration::from_mins(43_830);
const SPANS: [(&str, f64); 5] =
    [("hour", 3_600.0), ("day", DAY), ("week", 7.0 * DAY), ("month", MONTH.as_secs_f64()), ("year", 365.25 * DAY)];
const NUMBERS: [&str; 12] =
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];

/// A rate of false alarms, spelled `4/year` or `four a year`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Budget {
    alarms: f64,
    /// A position in [`SPANS`].
    span: usize,
}

impl Budget {
    /// The false alarms allowed in `frames` frames.
    pub fn allowed(self, frames: usize, period: Duration) -> f64 {
        self.alarms * frames as f64 * period.as_secs_f64() / SPANS[self.span].1
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self { alarms: 4.0, span: SPANS.len() - 1 }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.alarms, SPANS[self.span].0)
    }
}

impl FromStr for Budget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowercase = text.to_lowercase();
        let words: Vec<_> =
            lowercase.split(['/', ' ']).filter(|word| !matches!(*word, "" | "a" | "an" | "per")).collect();
        let parse = || {
            let [count, span] = words[..] else { return None };
            let spelled = || NUMBERS.iter().position(|&word| word == count).map(|index| index as f64 + 1.0);
            let alarms =
                count.parse().ok().or_else(spelled).filter(|alarms: &f64| alarms.is_finite() && *alarms > 0.0)?;
            Some(Self { alarms, span: SPANS.iter().position(|&(name, _)| name == span)? })
        };
        parse().with_context(|| {
            format!("`{text}` is not a rate of false alarms; write it as 4/year, with hour, day, week, month or year")
        })
    }
}

impl TryFrom<String> for Budget {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Budget> for String {
    fn from(budget: Budget) -> Self {
        budget.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_spellings_mean_the_same() {
        for text in ["4/year", "Four a year", "4 per year"] {
            assert_eq!(text.parse::<Budget>().unwrap(), Budget::default());
        }
        assert_eq!("1/day".parse::<Budget>().unwrap().allowed(48, Duration::from_secs(3_600)), 2.0);
        assert!(["0/year", "4", "4/fortnight"].iter().all(|text| text.parse::<Budget>().is_err()));
    }
}
