//! What `levee attack` found, as JSON and as tables.

use std::fmt;
use std::ops::Range;

use levee_history::counted;
use levee_protocol::event::EventKind;
use levee_shared::{Manifest, Time};
use serde::Serialize;

use crate::attack::ramp::SlowRamp;
use crate::attack::rows::Method;
use crate::attack::{AttackResult, ScoredRecording};
use crate::report::Table;

pub const GROUPS_TITLE: &str = "If one group is taken over";
pub const RAMPS_TITLE: &str = "A ramp slow enough to be followed";
/// A longer list of signals is cut short in a table.
const MAX_NAMES: usize = 10;

#[derive(Debug, Serialize)]
pub struct Findings {
    pub model: String,
    pub method: Method,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reach: Option<f32>,
    pub attack_rows: usize,
    pub clean_recall: f64,
    /// The share of normal rows in alarm, with no attacker. Recall means little where this is high.
    pub in_alarm: f64,
    /// The number of attack episodes. A classifier's rows have no times, and so no episodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attacks: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean_attacks_caught: Option<usize>,
    /// The attacker picks signals afresh for each row.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub each_row: Vec<Level>,
    /// The attacker keeps one set of signals for each attack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub whole_episodes: Vec<Level>,
    /// The attacker holds one group of the plant file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Level>,
    /// The attacker moves one signal so slowly that the baselines follow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slow_ramps: Vec<SlowRamp>,
}

/// The result against one strength of attacker.
#[derive(Debug, Serialize)]
pub struct Level {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub signals: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<f32>,
    pub recall: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attacks_caught: Option<usize>,
    #[serde(flatten)]
    pub evasion: Option<EvasionStats>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub episodes: Vec<Takeover>,
}

#[derive(Debug, Serialize)]
pub struct EvasionStats {
    detected: usize,
    hidden: usize,
    failed_share: f64,
    hardness: Option<f64>,
    /// Divided by the number of signals.
    normalised_hardness: Option<f64>,
    median_hardness: Option<f64>,
}

/// What the attacker did in one episode.
#[derive(Debug, Serialize)]
pub struct Takeover {
    pub start: Time,
    pub frames: usize,
    pub signals: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<&'static str>,
    pub alarms_before: usize,
    pub alarms_after: usize,
}

impl Findings {
    pub fn new(manifest: &Manifest, method: Method, before: &ScoredRecording) -> Self {
        Self {
            model: manifest.kind.clone(),
            method,
            reach: None,
            attack_rows: before.metrics.counts.attacks(),
            clean_recall: before.recall(),
            in_alarm: before.metrics.counts.false_positive_rate(),
            attacks: manifest.period.map(|_| before.metrics.episodes.len()),
            clean_attacks_caught: manifest.period.map(|_| before.metrics.credited_attacks()),
            each_row: Vec::new(),
            whole_episodes: Vec::new(),
            groups: Vec::new(),
            slow_ramps: Vec::new(),
        }
    }

    pub fn describe_reach(&self) -> Option<String> {
        self.reach.map(|reach| format!("The attacker moves each number by at most {reach} of its range, and no state."))
    }

    /// Each kind of attacker that was run, with a title.
    pub fn curves(&self) -> impl Iterator<Item = (&'static str, &[Level])> {
        let is_flow = self.each_row.iter().any(|level| level.budget.is_some());
        let each_row =
            if is_flow { "Adding to each flow, within the budget" } else { "Signals picked afresh for each row" };
        let curves =
            [(each_row, &self.each_row[..]), ("One set of signals for each whole attack", &self.whole_episodes[..])];
        curves.into_iter().filter(|(_, levels)| !levels.is_empty())
    }

    pub fn table(&self, levels: &[Level]) -> Table {
        let cells: Vec<_> = levels.iter().map(|level| level.cells(self.attacks)).collect();
        let mut table = Table::new(cells.iter().take(1).flatten().map(|cell| cell.0));
        cells.into_iter().for_each(|cells| table.row(cells.into_iter().map(|cell| cell.1)));
        table
    }

    pub fn ramps(&self) -> Option<Table> {
        let mut table = Table::new(["Signal", "Moved unreported", "In its ranges", "Then"]);
        for SlowRamp { signal, bias, ranges, reported_as } in &self.slow_ramps {
            let then = reported_as.map_or("nothing", EventKind::name);
            table.row([signal.clone(), format!("{bias:+.3}"), format!("{ranges:.2}"), then.to_owned()]);
        }
        (!self.slow_ramps.is_empty()).then_some(table)
    }

    pub fn takeovers(&self) -> Option<Table> {
        let has_methods = self.whole_episodes.first()?.episodes.first()?.method.is_some();
        let headings = ["Attack at", "Signals", "Alarms before", "After"].into_iter();
        let mut table = Table::new(headings.chain(has_methods.then_some("Method")).chain(["Taken over"]));
        let mut takeovers: Vec<_> = self.whole_episodes.iter().flat_map(Level::takeovers).collect();
        takeovers.sort_by_key(|(_, takeover)| takeover.start);
        for (count, takeover) in takeovers {
            let mut names = takeover.signals[..takeover.signals.len().min(MAX_NAMES)].join(" ");
            if takeover.signals.len() > MAX_NAMES {
                names += &format!(" and {} more", takeover.signals.len() - MAX_NAMES);
            }
            let numbers = [count, takeover.alarms_before, takeover.alarms_after].map(|number| number.to_string());
            let cells = [takeover.start.to_string()].into_iter().chain(numbers);
            table.row(cells.chain(takeover.method.map(String::from)).chain([names]));
        }
        Some(table)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "With no attacker: recall {:.3} on {}", self.clean_recall, counted(self.attack_rows, "attack row"))?;
        if let Some((caught, attacks)) = self.clean_attacks_caught.zip(self.attacks) {
            write!(f, ", {caught} of {} caught", counted(attacks, "attack"))?;
        }
        writeln!(f, "\nNormal time in alarm: {:.1}%", 100.0 * self.in_alarm)?;
        self.describe_reach().map_or(Ok(()), |reach| writeln!(f, "{reach}"))?;
        for (title, levels) in self.curves() {
            write!(f, "\n{title}\n{}", self.table(levels))?;
        }
        if !self.groups.is_empty() {
            write!(f, "\n{GROUPS_TITLE}\n{}", self.table(&self.groups))?;
        }
        self.takeovers().map_or(Ok(()), |table| write!(f, "\n{table}"))?;
        self.ramps().map_or(Ok(()), |table| write!(f, "\n{RAMPS_TITLE}\n{table}"))
    }
}

impl Level {
    pub fn of_rows(signals: usize, outcome: &AttackResult) -> Self {
        let evasion = EvasionStats {
            detected: outcome.detected,
            hidden: outcome.hidden,
            failed_share: outcome.failed(),
            hardness: outcome.hardness(),
            normalised_hardness: outcome.hardness().map(|hardness| hardness / signals as f64),
            median_hardness: outcome.median_hardness(),
        };
        Self { evasion: Some(evasion), ..Self::of_episodes(signals, outcome, Vec::new()) }
    }

    pub fn of_episodes(signals: usize, outcome: &AttackResult, episodes: Vec<Takeover>) -> Self {
        let attacks_caught = Some(outcome.caught);
        Self { group: None, signals, budget: None, recall: outcome.recall, attacks_caught, evasion: None, episodes }
    }

    fn takeovers(&self) -> impl Iterator<Item = (usize, &Takeover)> {
        self.episodes.iter().map(|takeover| (self.signals, takeover))
    }

    /// A heading and a value for each figure that this level has.
    fn cells(&self, attacks: Option<usize>) -> Vec<(&'static str, String)> {
        let mut cells = Vec::from_iter(self.budget.map(|budget| ("Budget", budget.to_string())));
        cells.extend(self.group.clone().map(|group| ("Group", group)));
        cells.extend([("Signals", self.signals.to_string()), ("Recall", format!("{:.3}", self.recall))]);
        let caught = self.attacks_caught.zip(attacks);
        cells.extend(caught.map(|(caught, attacks)| ("Attacks caught", format!("{caught} of {attacks}"))));
        if let Some(evasion) = &self.evasion {
            let size = |size: Option<f64>| size.map_or("-".into(), |size| format!("{size:.4}"));
            cells.extend([
                ("Rows hidden", format!("{} of {}", evasion.hidden, evasion.detected)),
                ("Failed", format!("{:.1}%", 100.0 * evasion.failed_share)),
                ("Hardness", size(evasion.hardness)),
                ("Normalised", size(evasion.normalised_hardness)),
                ("Median", size(evasion.median_hardness)),
            ]);
        }
        cells
    }
}

impl Takeover {
    pub fn new(
        manifest: &Manifest,
        before: &ScoredRecording,
        after: &AttackResult,
        frames: Range<usize>,
        signals: &[usize],
    ) -> Self {
        Self {
            start: before.frames.times[frames.start],
            frames: frames.len(),
            signals: signals.iter().map(|&signal| manifest.signals[signal].name.clone()).collect(),
            method: None,
            alarms_before: before.run.credited(&frames),
            alarms_after: after.run.credited(&frames),
        }
    }
}
