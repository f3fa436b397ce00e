//! The plant file of `levee train --plant`: units, groups, limits and rules. All are optional, and none can run code.

mod check;
mod draft;
mod rule;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use levee_history::Frames;
use levee_onnx::ModelFile;
use levee_shared::{Annotation, Frame, Priority, Role, Signal, SignalIndex, nearest_names};
use serde::Deserialize;
use toml::Spanned;

pub use self::draft::draft;
use self::rule::{Breach, Constraint};
use crate::models::TrainingSet;

const MAX_BYTES: u64 = 4 << 20;
const MAX_RULES: usize = 10_000;
const MAX_UNIT_BYTES: usize = 32;
/// For a description, a rule or the name of a group.
const MAX_TEXT_BYTES: usize = 500;
/// The history is cut into this many blocks, and a pair's signals are swapped in every other one.
const DUTY_BLOCKS: usize = 8;

type Name = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Content {
    rules: Vec<Spanned<String>>,
    signals: BTreeMap<Name, SignalEntry>,
    groups: BTreeMap<Name, Vec<Name>>,
    pairs: Vec<Spanned<Pair>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SignalEntry {
    unit: String,
    description: String,
    role: Option<Role>,
    priority: Option<Priority>,
    min: Option<f32>,
    max: Option<f32>,
}

/// Two machines that can do each other's work, with their signals in the same order.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair {
    duty: Vec<Name>,
    standby: Vec<Name>,
}

pub struct PlantFile {
    name: String,
    text: String,
    content: Content,
}

impl PlantFile {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            ensure!(fs::metadata(path)?.len() <= MAX_BYTES, "it is larger than 4 MiB");
            let bytes = fs::read(path)?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            ensure!(!is_malformed, "it is in an older encoding; save it as UTF-8");
            Ok(text.into_owned())
        };
        let text = read().with_context(|| format!("cannot read the plant file {}", path.display()))?;
        let mut file = Self { name: path.display().to_string(), text, content: Content::default() };
        let parsed = toml::from_str(&file.text);
        file.content =
            parsed.map_err(|error| anyhow!("{}: {}", file.place(error.span().unwrap_or(0..0)), error.message()))?;
        ensure!(file.content.rules.len() <= MAX_RULES, "{}: it has more than {MAX_RULES} rules", file.name);
        Ok(file)
    }

    /// Validates the file, annotates the signals and alternates each pair. Returns the rules that the history breaks.
    pub fn prepare(&self, data: &mut TrainingSet) -> Result<Vec<Breach>> {
        self.annotate(&mut data.signals)?;
        self.groups(&data.signals)?;
        let breaches = self.constraints(&data.signals)?.iter().filter_map(|rule| rule.breach(&data.frames)).collect();
        for pair in &self.content.pairs {
            let Pair { duty, standby } = pair.get_ref();
            let is_matched = duty.len() == standby.len();
            ensure!(is_matched, "{}: duty and standby need as many signals each", self.place(pair.span()));
            for (duty, standby) in duty.iter().zip(standby) {
                let both = [self.find(duty, &data.signals)?, self.find(standby, &data.signals)?];
                alternate_duty(both, data).with_context(|| self.place(standby.span()))?;
            }
        }
        Ok(breaches)
    }

    /// Adds the groups, limits and rules to a trained model, whose self-tests then have to be made again.
    pub fn add_to_model(&self, file: &mut ModelFile) -> Result<()> {
        file.manifest.groups = self.groups(&file.manifest.signals)?;
        self.constraints(&file.manifest.signals)?.iter().try_for_each(|constraint| check::add(constraint, file))
    }

    pub fn has_rules(&self) -> bool {
        !self.content.rules.is_empty() || self.content.signals.values().any(|entry| entry.min.or(entry.max).is_some())
    }

    fn annotate(&self, signals: &mut [Signal]) -> Result<()> {
        for (name, SignalEntry { unit, description, role, priority, .. }) in &self.content.signals {
            ensure!(
                is_one_line(unit, MAX_UNIT_BYTES) && is_one_line(description, MAX_TEXT_BYTES),
                "{}: a unit is one line of up to {MAX_UNIT_BYTES} bytes, and a description of up to {MAX_TEXT_BYTES}",
                self.place(name.span())
            );
            let (unit, description) = (unit.clone(), description.clone());
            signals[self.find(name, signals)?].about =
                Annotation { unit, description, role: *role, priority: *priority };
        }
        Ok(())
    }

    pub fn groups(&self, signals: &[Signal]) -> Result<BTreeMap<String, Vec<usize>>> {
        let group = |(name, members): (&Name, &Vec<Name>)| {
            let is_name = !name.as_ref().is_empty() && is_one_line(name.as_ref(), MAX_TEXT_BYTES);
            ensure!(is_name && !members.is_empty(), "{}: a group needs a name and a signal", self.place(name.span()));
            let mut members = members.iter().map(|member| self.find(member, signals)).collect::<Result<Vec<_>>>()?;
            members.sort_unstable();
            members.dedup();
            Ok((name.as_ref().clone(), members))
        };
        self.content.groups.iter().map(group).collect()
    }

    fn constraints(&self, signals: &[Signal]) -> Result<Vec<Constraint>> {
        let mut constraints = Vec::new();
        for (name, &SignalEntry { min, max, .. }) in &self.content.signals {
            if min.or(max).is_some() {
                let limits = Constraint::limits(self.find(name, signals)?, [min, max], signals);
                constraints.push(limits.with_context(|| self.place(name.span()))?);
            }
        }
        for text in &self.content.rules {
            let parse = |text: &String| {
                ensure!(text.len() <= MAX_TEXT_BYTES, "a rule may have up to {MAX_TEXT_BYTES} bytes");
                rule::parse(text, signals)
            };
            constraints.push(parse(text.as_ref()).with_context(|| self.place(text.span()))?);
        }
        Ok(constraints)
    }

    fn find(&self, name: &Name, signals: &[Signal]) -> Result<usize> {
        let exact = signals.iter().position(|signal| signal.name == *name.as_ref());
        let found = exact.or_else(|| SignalIndex::new(signals).find(name.as_ref()));
        found.with_context(|| format!("{}: {}", self.place(name.span()), unknown_signal(name.as_ref(), signals)))
    }

    fn place(&self, span: Range<usize>) -> String {
        format!("{}, line {}", self.name, self.text[..span.start].matches('\n').count() + 1)
    }
}

fn is_one_line(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes && !text.contains(char::is_control)
}

fn unknown_signal(name: &str, signals: &[Signal]) -> String {
    match nearest_names(name, signals.iter().map(|signal| signal.name.as_str())).as_slice() {
        [] => format!("there is no signal {name:?}; `levee inspect` lists them"),
        nearest => format!("there is no signal {name:?} (nearest: {})", nearest.join(", ")),
    }
}

/// Rewrites the history so that each signal of a pair spends time on duty, with a gap at each changeover.
fn alternate_duty([first, second]: [usize; 2], data: &mut TrainingSet) -> Result<()> {
    let TrainingSet { signals, frames, .. } = data;
    let Ok([one, other]) = signals.get_disjoint_mut([first, second]) else {
        bail!("a signal cannot stand by for itself")
    };
    // A standby's flow that has only ever been 0 looks like a switch, so both take the kind of the wider signal.
    let wider = if one.max - one.min >= other.max - other.min { one.clone() } else { other.clone() };
    ensure!(one.states == other.states, "{} and {} have different states", one.name, other.name);
    for signal in [one, other] {
        (signal.kind, signal.resolution) = (wider.kind, wider.resolution);
        (signal.min, signal.max) = (signal.min.min(wider.min), signal.max.max(wider.max));
    }
    swap_in_alternate_blocks([first, second], frames);
    Ok(())
}

fn swap_in_alternate_blocks([first, second]: [usize; 2], frames: &mut Frames) {
    let block = frames.len().div_ceil(DUTY_BLOCKS).max(1);
    for frame in 0..frames.len() {
        if frame % block == 0 {
            frames.skipped[frame] = Frame::RESTART;
        }
        if (frame / block).is_multiple_of(2) {
            frames.row_mut(frame).swap(first, second);
        }
    }
}
