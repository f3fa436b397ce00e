//! Finds signals that need attention before training: dead, frozen, duplicated, mostly missing or with placeholders.

use std::hash::{DefaultHasher, Hasher};

use anyhow::Result;
use foldhash::HashMap;
use levee_shared::words::format_duration;
use levee_shared::{Kind, Signal};

use super::Survey;
use crate::History;

const MOSTLY_MISSING: f64 = 0.5;
/// A measurement that keeps one value, other than 0, for this share of the history and this many frames is frozen.
const FROZEN_SHARE: f64 = 0.1;
const MIN_FROZEN_FRAMES: u32 = 20;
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

/// A hash of a signal's values, to find duplicates, and its longest run of one non-zero value.
#[derive(Clone, Default)]
struct FrameStats {
    digest: DefaultHasher,
    /// A value, and for how many frames in a row.
    run: (f32, u32),
    longest_run: (f32, u32),
}

impl History {
    /// Reads the files once more.
    pub fn concerns(&self, survey: &Survey) -> Result<Vec<Concern>> {
        let (mut all_stats, mut frames) = (vec![FrameStats::default(); survey.signals.len()], 0.0);
        self.for_each_frame(&survey.signals, Some(survey.period), |frame, _| {
            all_stats.iter_mut().zip(frame.values).for_each(|(stats, &value)| stats.add(value));
            frames += 1.0;
            Ok(())
        })?;
        let (mut concerns, mut originals) = (Vec::new(), HashMap::default());
        for ((signal, stats), missing) in survey.signals.iter().zip(all_stats).zip(&survey.missing) {
            let Signal { name, min, max, .. } = signal;
            let mut note = |kind, text| concerns.push(Concern { signal: name.clone(), kind, text });
            if *missing > MOSTLY_MISSING {
                note("missing", format!("{:.0}% of it is missing", 100.0 * missing));
            }
            if let Some(value) = [min, max].into_iter().find(|value| PLACEHOLDERS.contains(value)) {
                note("placeholder", format!("{value} looks like a placeholder; if it is, pass --missing {value}"));
            }
            if min == max {
                note("dead", format!("it is always {}", signal.spell(*min)));
                continue;
            }
            let (value, length) = stats.longest_run;
            if signal.kind == Kind::Analog && length >= MIN_FROZEN_FRAMES && f64::from(length) > FROZEN_SHARE * frames {
                let time = format_duration(survey.period.saturating_mul(length));
                note("frozen", format!("it stays at {} for {time}", signal.spell(value)));
            }
            let original = *originals.entry(stats.digest.finish()).or_insert(name);
            if original != name {
                note("duplicate", format!("it is the same as {original} in every frame"));
            }
        }
        Ok(concerns)
    }
}

impl FrameStats {
    fn add(&mut self, value: f32) {
        self.digest.write_u32(value.to_bits());
        self.run = (value, if value == self.run.0 { self.run.1 + 1 } else { 1 });
        if value != 0.0 && self.run.1 > self.longest_run.1 {
            self.longest_run = self.run;
        }
    }
}
