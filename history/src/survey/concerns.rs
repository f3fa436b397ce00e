//! Finds signals that need attention before training: dead, frozen, duplicated, mostly missing or with placeholders.

use foldhash::HashMap;
use levee_shared::words::format_duration;
use levee_shared::{Kind, Signal};

use crate::tally::Series;

const MOSTLY_MISSING: f64 = 0.5;
/// A measurement that keeps one value, other than 0, for this share of the history and this many readings is frozen.
const FROZEN_SHARE: f64 = 0.1;
const MIN_FROZEN_READINGS: u64 = 20;
/// What loggers and controllers write for "no value": runs of nines, and the ends of their integers.
const PLACEHOLDERS: &[f32] =
    &[-99999.0, -9999.0, -7999.0, -6999.0, -999.9, -999.0, -32768.0, -32767.0, 9999.0, 32767.0, 65535.0, 99999.0];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Concern {
    pub signal: String,
    /// `dead`, `missing`, `placeholder`, `frozen` or `duplicate`.
    pub kind: &'static str,
    pub text: String,
}

#[derive(Default)]
pub struct Concerns {
    pub found: Vec<Concern>,
    /// The first signal to have each digest.
    originals: HashMap<u64, String>,
}

impl Concerns {
    /// `missing` is the share of the signal's readings that are absent, and `times` is the length of the history.
    pub fn examine(&mut self, signal: &Signal, series: &Series, missing: f64, is_on_change: bool, times: u64) {
        let Signal { name, min, max, .. } = signal;
        let mut note = |kind, text| self.found.push(Concern { signal: name.clone(), kind, text });
        if missing > MOSTLY_MISSING {
            note("missing", format!("{:.0}% of it is missing", 100.0 * missing));
        }
        if let Some(value) = [min, max].into_iter().find(|value| PLACEHOLDERS.contains(value)) {
            note("placeholder", format!("{value} looks like a placeholder; if it is, pass --missing {value}"));
        }
        if min == max {
            return note("dead", format!("it is always {}", signal.spell(*min)));
        }
        let run = series.runs.longest;
        let readings = if is_on_change { run.steps() } else { run.readings };
        let is_long = readings >= MIN_FROZEN_READINGS && run.steps() as f64 > FROZEN_SHARE * times as f64;
        if signal.kind == Kind::Analog && is_long {
            let duration = format_duration(run.end.time.since(run.start.time));
            note("frozen", format!("it stays at {} for {duration}", signal.spell(run.value as f32)));
        }
        let original = self.originals.entry(series.digest).or_insert_with(|| name.clone());
        if original != name {
            note("duplicate", format!("it is the same as {original} in every frame"));
        }
    }
}
